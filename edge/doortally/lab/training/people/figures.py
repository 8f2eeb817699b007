"""Invented people and things in three dimensions, as rods with round ends.

No training photo shows anyone from above, so these stand in. Lengths are metres: x runs to the figure's side,
y ahead of it, and z up from the floor.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from doortally.system.arrays import Floats


class Stuff(IntEnum):
    TOP = 0
    TROUSERS = 1
    SKIN = 2
    HAIR = 3
    BAG = 4
    TRIM = 5  # shoes, hats, straps and tubes


@dataclass
class Figure:
    balls: list[Floats] = field(default_factory=list)  # rows of x, y, z, radius and stuff
    head: Floats | None = None

    def rod(self, stuff: Stuff, start: ArrayLike, end: ArrayLike, radius: float, taper: float = 1) -> None:
        first, last = (
            np.array([*np.asarray(start), radius, stuff]),
            np.array([*np.asarray(end), radius * taper, stuff]),
        )
        count = int(np.linalg.norm((last - first)[:3]) / (0.7 * radius)) + 2
        self.balls.append(first + (last - first) * (np.arange(count) / (count - 1))[:, None])

    def ball(self, stuff: Stuff, centre: ArrayLike, radius: float) -> None:
        self.balls.append(np.array([[*np.asarray(centre), radius, stuff]]))

    def slab(self, stuff: Stuff, centre: ArrayLike, width: float, height: float, radius: float) -> None:
        """A bag or a case, whose width runs ahead."""
        for y in np.linspace(-width / 2, width / 2, int(width / radius) + 2):
            self.rod(stuff, np.add(centre, (0, y, -height / 2)), np.add(centre, (0, y, height / 2)), radius)


def walker(rng: np.random.Generator) -> Figure:
    """Someone in mid-stride or standing, with whatever people wear and carry."""
    figure, between = Figure(), rng.uniform
    build, stride = between(0.85, 1.3), between(-0.45, 0.45) * rng.random() ** 0.5
    hips, neck = np.array([0, 0, 0.92]), np.array([between(-0.03, 0.03), between(-0.02, 0.14), 1.44])
    sleeve = Stuff.TOP if rng.random() < 0.7 else Stuff.SKIN
    twist, span, hem = between(-0.05, 0.05), between(0.14, 0.18) * build**0.6, rng.choice([0, 0.1, 0.35])
    legs = Stuff.TROUSERS if rng.random() < 0.85 else Stuff.SKIN
    for side in (-1, 1):
        out = np.array([side, 0, 0])
        hip, swing = hips + 0.085 * out, side * stride
        knee = hip + 0.43 * _hanging(swing + 0.1, 0.03 * side)
        ankle = knee + 0.43 * _hanging(swing - between(0, 0.6), 0)
        figure.rod(Stuff.TROUSERS, hip, knee, 0.09 * build, 0.7)
        figure.rod(legs, knee, ankle, 0.062 * build, 0.75)
        figure.rod(Stuff.TRIM, ankle, ankle + np.array([0.03 * side, 0.17, -0.03]), 0.047)
        figure.rod(Stuff.TOP, hips + 0.07 * out - (0, 0, hem), neck + 0.07 * out - (0, 0, 0.12), 0.12 * build)
        shoulder = neck + span * out + (0, side * twist, -0.06)
        figure.rod(Stuff.TOP, neck - (0, 0.02, 0), shoulder, 0.07 * build)
        swing = -0.8 * swing + between(-0.2, 0.3)
        elbow = shoulder + 0.29 * _hanging(swing, side * between(0.05, 0.3))
        bend = between(0.1, 0.6) if rng.random() < 0.6 else between(1, 2.3)
        hand = elbow + 0.27 * _hanging(swing + bend, -side * bend * between(-0.1, 0.4))
        figure.rod(Stuff.TOP, shoulder, elbow, between(0.055, 0.075) * build, 0.85)
        figure.rod(sleeve, elbow, hand, between(0.042, 0.056) * build, 0.8)
        figure.ball(Stuff.SKIN, hand + 0.2 * (hand - elbow), 0.04)
        if rng.random() < 0.15:
            figure.slab(
                Stuff.BAG, hand - (0, 0, 0.2), between(0.1, 0.3), between(0.05, 0.25), between(0.04, 0.08)
            )
    if rng.random() < 0.3:
        back = neck - (0, 0.2 * build, between(0.15, 0.25))
        for x in (-0.06, 0.06):
            figure.rod(
                Stuff.BAG, back + np.array([x, 0, 0]), back + np.array([x, -0.04, -0.24]), between(0.08, 0.11)
            )
            figure.rod(
                Stuff.BAG, neck + np.array([2 * x, -0.1, 0.01]), neck + np.array([2 * x, 0.06, 0.01]), 0.035
            )
    _add_head(figure, neck, rng)
    return figure


def _add_head(figure: Figure, neck: Floats, rng: np.random.Generator) -> None:
    turn, nod = rng.normal(0, 0.45), rng.uniform(0, 0.06)
    ahead, up = np.array([np.sin(turn), np.cos(turn), 0]), np.array([0, 0, 1])
    head = figure.head = neck + (0.02 + nod) * ahead + (0.19 - nod / 2) * up
    size = rng.uniform(0.074, 0.088)
    figure.rod(Stuff.SKIN, neck, head, 0.052)
    figure.rod(Stuff.SKIN, head + 0.015 * up, head + 0.035 * ahead - 0.06 * up, size, 0.7)
    figure.ball(Stuff.SKIN, head + 0.095 * ahead - 0.02 * up, 0.017)
    for side in (-1, 1):
        out = side * np.array([ahead[1], -ahead[0], 0])
        figure.ball(Stuff.SKIN, head + size * out - 0.01 * up, 0.018)
        figure.ball(Stuff.HAIR, head + 0.032 * out + (size - 0.012) * ahead + 0.01 * up, 0.014)
    style = rng.choice(
        ["short", "long", "tied", "bald", "cap", "hood"], p=[0.46, 0.26, 0.1, 0.05, 0.07, 0.06]
    )
    crown = head + 0.03 * up - 0.012 * ahead
    cover = {"cap": Stuff.TRIM, "hood": Stuff.TOP}.get(style, Stuff.HAIR)
    if style == "bald":
        figure.ball(Stuff.HAIR, head - 0.02 * ahead, size)
    else:
        figure.rod(
            cover, crown + nod / 3 * ahead, crown - 0.025 * (ahead + up), size + rng.uniform(0.002, 0.018)
        )
    if style in ("long", "hood"):
        for x in (-0.035, 0.035):
            end = neck + np.array([1.5 * x, -0.09, rng.uniform(-0.18, 0.05)])
            figure.rod(cover, crown - 0.03 * ahead + (x, 0, -0.02), end, 0.072, 0.8)
    elif style == "tied":
        figure.rod(cover, crown - 0.11 * ahead, crown - 0.14 * ahead - rng.uniform(0, 0.22) * up, 0.04, 0.7)
    elif style == "cap":
        figure.rod(cover, crown + 0.05 * ahead, crown + 0.1 * ahead, 0.05)
    if rng.random() < 0.25:  # a collar, a scarf or a hood that is down
        figure.rod(
            Stuff.TOP, neck + np.array([-0.05, -0.07, 0.04]), neck + np.array([0.05, -0.07, 0.04]), 0.07
        )


def thing(elevation: float, rng: np.random.Generator) -> Figure:
    """Something that passes a door or stands by one, and is nobody, to be seen from this many degrees."""
    figure, between = Figure(), rng.uniform
    kind = rng.choice(
        ["trolley", "pram", "case", "bottle", "bottle", "dog", "chair", "furniture", "furniture"]
    )
    if kind == "bottle" and elevation > 40:  # from above, its cap and shoulders are too like a person's
        kind = "pram"
    half, length, height = between(0.18, 0.3), between(0.25, 0.45), between(0.5, 0.95)
    if kind in ("trolley", "pram", "chair"):
        for x in (-half, half):
            figure.rod(Stuff.TRIM, (x, length, 0.1), (x, -length, height + 0.1), 0.018)
            for y in (-length, length):
                figure.rod(Stuff.TRIM, (x, y, 0.1), (x, y, height), 0.018)
                figure.ball(Stuff.HAIR, (x, y, 0.07), between(0.03, 0.09))
        figure.rod(Stuff.TRIM, (-half, -length, height + 0.1), (half, -length, height + 0.1), 0.022)
    if kind == "trolley":
        for y in np.linspace(-length, length, 5):
            figure.rod(Stuff.TRIM, (-half, y, height), (half, y, height), 0.018)
        for stuff in rng.choice(len(Stuff), rng.integers(5)):
            centre = between(-half, half) * 0.7, between(-length, length) * 0.6, height - 0.1
            figure.slab(Stuff(stuff), centre, between(0.05, 0.3), 0.15, between(0.05, 0.1))
    elif kind == "pram":
        figure.rod(Stuff.BAG, (0, -length / 2, 0.55), (0, length * 0.7, 0.5), half)
        figure.ball(Stuff.TOP, (0, -length / 2, 0.7), half * 1.05)
    elif kind in ("case", "chair"):
        for x in np.linspace(-1, 1, 4) * half * between(0.2, 0.9):
            figure.slab(
                Stuff.TOP, (x, 0, height / 2), length, height * (0.8 if kind == "case" else 0.05), 0.07
            )
    elif kind == "furniture":
        _add_furniture(figure, rng)
    elif kind == "bottle":  # or a bin, a bollard, a post
        radius, top = half * between(0.4, 1), 1.3 * height
        neck, waist = top + radius * between(0.8, 3.5), top * between(0.3, 0.7)
        figure.rod(Stuff.TOP, (0, 0, 0), (0, 0, top), radius * between(0.85, 1.1))
        if rng.random() < 0.5:
            figure.rod(Stuff.BAG, (0, 0, waist), (0, 0, top * 0.8), radius)
        figure.rod(Stuff.TOP, (0, 0, top), (0, 0, neck), radius, 0.35)
        figure.rod(Stuff.HAIR, (0, 0, neck), (0, 0, neck + between(0, 0.08)), radius * between(0.3, 0.5))
    else:
        figure.rod(Stuff.TOP, (0, -length, 0.4), (0, length / 2, 0.42), 0.11)
        figure.rod(Stuff.TOP, (0, length / 2 + 0.1, 0.55), (0, length / 2 + 0.28, 0.5), 0.08, 0.5)
        for x, y in ((-0.07, -length), (0.07, -length), (-0.07, length / 2), (0.07, length / 2)):
            figure.rod(Stuff.TOP, (x, y, 0.4), (x, y + between(-0.15, 0.15), 0), 0.035)
    return figure


def _add_furniture(figure: Figure, rng: np.random.Generator) -> None:
    """Cushions, rails and hoops, put together anyhow: seats, turnstiles, handles and bicycles."""
    for _ in range(rng.integers(2, 6)):
        centre = rng.uniform((-0.3, -0.3, 0.2), (0.3, 0.3, 1.2))
        one, other = np.linalg.qr(
            rng.normal(size=(3, 3)) + rng.choice([0, 20]) * np.eye(3)[rng.permutation(3)]
        )[0][:2]
        size, part = rng.uniform(0.1, 0.3), rng.choice(["cushion", "rail", "hoop"])
        if part == "cushion":
            for middle in centre + np.linspace(-0.2, 0.2, 8)[:, None] * other:
                figure.rod(Stuff.TOP, middle - size * one, middle + size * one, 0.07)
        elif part == "rail":
            figure.rod(Stuff.TRIM, centre - 2 * size * one, centre + 2 * size * one, 0.02)
        else:
            turns = np.linspace(0, rng.uniform(3, 7), 12)[:, None]
            for start, end in pairwise(centre + size * (np.cos(turns) * one + np.sin(turns) * other)):
                figure.rod(Stuff.TRIM, start, end, 0.02)


def _hanging(ahead: float, aside: float) -> Floats:
    """The direction of a limb that has swung by these angles, in radians."""
    return np.array([np.sin(aside), np.sin(ahead) * np.cos(aside), -np.cos(ahead) * np.cos(aside)])
