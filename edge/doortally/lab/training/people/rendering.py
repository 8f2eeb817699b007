"""Draws a figure as a camera would see it, from any height."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from doortally.lab.training.people.cutouts import Cutout
from doortally.lab.training.people.figures import Figure, Stuff
from doortally.system.arrays import Floats, Image, Ints

_METRE = 84  # pixels, at the height of the shoulders
_FAR = -1e4


def rendered(figure: Figure, elevation: float, cloths: Sequence[Floats], rng: np.random.Generator) -> Cutout:
    """`elevation` is in degrees, 90 from straight above. `cloths` are patterns whose mean is 1."""
    balls = np.vstack(
        [*figure.balls, [*(figure.head if figure.head is not None else figure.balls[0][0, :3]), 0, 0]]
    )
    turn, tilt = rng.uniform(0, 2 * np.pi), np.radians(elevation)
    x, y, z = (balls[:, :3] - (0, 0, 1.4)).T * [[1], [1], [rng.uniform(0.88, 1.08)]]
    x, y = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)
    down, near = -z * np.cos(tilt) - y * np.sin(tilt), z * np.sin(tilt) - y * np.cos(tilt)
    distance = np.exp(rng.uniform(0.1, 1.9))
    scale = _METRE * distance / (distance - near)
    places, radii = np.column_stack([x, down]) * scale[:, None], np.rint(balls[:, 3] * scale).astype(int)
    places = np.rint(places - (places - radii[:, None]).min(0) + 2).astype(int)
    width, height = (places + radii[:, None]).max(0) + 3

    layers = np.full((len(Stuff), height, width), _FAR, np.float32)
    rows = zip(
        places.tolist(), radii.tolist(), (near * _METRE).tolist(), balls[:-1, 4].astype(int), strict=False
    )
    for (column, row), radius, depth, stuff in rows:
        patch = layers[stuff, row - radius : row + radius + 1, column - radius : column + radius + 1]
        np.maximum(patch, _dome(radius) + depth, out=patch)
    # Bending the picture a little makes rods look like cloth.
    ys, xs = np.indices((height, width), np.float32)
    xs, ys = (axis + rng.uniform(0.3, 1.3) * noise(height, width, 8, 8, rng) for axis in (xs, ys))
    depths, stuffs = layers.max(0), layers.argmax(0)
    solid = depths > _FAR / 2
    grey = _shaded(np.where(solid, depths, depths[solid].min() - 5), stuffs, cloths, rng)
    opacity = solid * np.float32(255)
    if figure.head is None and rng.random() < 0.4:  # glass shows mainly at its rim
        clear = (cv2.erode(opacity, np.ones((3, 3), np.uint8)) > 0) & (stuffs == Stuff.TOP)
        opacity[clear] = rng.uniform(20, 120)
    bent, mask = (cv2.remap(plane, xs, ys, cv2.INTER_LINEAR) for plane in (grey, opacity))
    head = None if figure.head is None else (float(places[-1, 0]), float(places[-1, 1]))
    return Cutout.trimmed(
        cv2.convertScaleAbs(bent), cv2.convertScaleAbs(cv2.blur(mask, (2, 2))), _METRE, head
    )


def noise(height: int, width: int, across: float, down: float, rng: np.random.Generator) -> Floats:
    """Smooth noise whose grains have about this size."""
    grains = rng.standard_normal((int(height / down) + 2, int(width / across) + 2), np.float32)
    return np.asarray(cv2.resize(grains, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def _shaded(depths: Floats, stuffs: Ints, cloths: Sequence[Floats], rng: np.random.Generator) -> Floats:
    height, width = depths.shape
    tones = 12 + 230 * rng.random(len(Stuff)) ** np.array([1.7, 2.2, 1, 5, 2, 2])
    tones[Stuff.SKIN] = rng.uniform(60, 210)
    grey = tones.astype(np.float32)[stuffs]
    for stuff in (Stuff.TOP, Stuff.TROUSERS, Stuff.BAG, Stuff.HAIR):
        pattern = cv2.resize(cloths[int(rng.integers(len(cloths)))], (width, height))
        np.multiply(
            grey, pattern ** rng.uniform(0.1, 1.1 if stuff == Stuff.TOP else 0.6), grey, where=stuffs == stuff
        )
    folds = noise(height, width, rng.uniform(3, 10), rng.uniform(3, 10), rng) * rng.uniform(0.2, 1.4)
    strands = noise(height, width, rng.uniform(1.2, 4), rng.uniform(1.2, 4), rng) * rng.uniform(0.1, 0.6)
    relief = cv2.GaussianBlur(depths, (0, 0), 1.1)
    relief += np.where(stuffs == Stuff.HAIR, strands, folds * (stuffs != Stuff.SKIN))
    steepest = rng.uniform(0.5, 2.5)  # or every figure would have the same dark rim
    slope_y, slope_x = np.clip(np.gradient(relief), -steepest, steepest)
    light_x, light_y = rng.normal(0, 0.6), rng.normal(-0.3, 0.6)
    lit = (1 - light_x * slope_x - light_y * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    lit = np.maximum(lit / (1 + light_x**2 + light_y**2) ** 0.5, 0)
    hollows = np.clip((cv2.blur(depths, (13, 13)) - depths) / 12, 0, 1)
    direct, shine = rng.uniform(0.15, 0.75), 45 * rng.random() ** 2
    grey = grey * (1.15 - direct + direct * lit) + shine * lit**4
    return np.asarray(grey * (1 - rng.uniform(0.1, 0.6) * hollows), np.float32)


@cache
def _dome(radius: int) -> Floats:
    squares = (radius + 0.3) ** 2 - (np.square(np.indices((2 * radius + 1,) * 2) - radius)).sum(0)
    return np.where(squares >= 0, np.sqrt(np.abs(squares)), _FAR).astype(np.float32)


def floor(side: int, rng: np.random.Generator) -> Floats:
    """An empty floor or wall: tiles, mats, frames, stains and pools of light."""
    between = rng.uniform
    grey = np.full((side, side), between(30, 220), np.float32)
    if rng.random() < 0.5:
        across, down = rng.integers(6, 70, 2)
        ys, xs = np.indices(grey.shape)
        xs = xs + ys // down % 2 * rng.choice([0, across // 2])
        grey += rng.normal(0, between(0, 16), (side, side))[ys // down, xs // across]
        grey[(ys % down == 0) | (xs % across == 0)] += between(-60, 35)
    for _ in range(rng.integers(14)):
        centre, tone = (between(0, side), between(0, side)), (between(0, 255),)
        size = np.exp(between(0.3, 4.6)), np.exp(between(1.5, 5.8))
        shape = centre, size, rng.choice([0, 90, between(0, 180)])
        if rng.random() < 0.2:
            cv2.ellipse(grey, shape, tone, int(rng.choice([-1, 1, 3])))
        else:
            cv2.fillConvexPoly(grey, cv2.boxPoints(shape).astype(np.int32), tone)
    for grain, most in ((90, 0.3), (20, 0.1), (between(1, 4), 0.1)):
        grey *= 1 + most * rng.random() ** 2 * noise(side, side, grain, grain, rng)
    return grey.clip(0, 255)


def scrap(surface: Image, rng: np.random.Generator) -> Cutout:
    """An angular piece of a floor, which teaches that not all that is pasted is a person."""
    size = rng.integers(20, 70), rng.integers(30, 150)
    mask = np.zeros(surface.shape, np.uint8)
    cv2.fillConvexPoly(
        mask, cv2.convexHull(rng.integers(0, size, (rng.integers(6, 14), 2), np.int32) + 2), (255,)
    )
    return Cutout.trimmed(surface, cv2.blur(mask, (2, 2)), _METRE, None)
