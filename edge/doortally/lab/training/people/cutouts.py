"""Cut-outs: people and things with an outline, ready to be pasted into scenes."""

from dataclasses import dataclass

import cv2
import numpy as np

from doortally.system.arrays import Floats, Image

HEAD_M = 0.23  # the side of a head's box


@dataclass(frozen=True)
class Cutout:
    pixels: Image  # (height, width, 2): grey and opacity
    metre: float  # in pixels
    head: tuple[float, float] | None  # its centre. A thing has none

    @classmethod
    def trimmed(cls, grey: Image, mask: Image, metre: float, head: tuple[float, float] | None) -> "Cutout":
        x, y, width, height = cv2.boundingRect(mask)
        pixels = np.dstack([grey, mask])[y : y + height, x : x + width].copy()
        return cls(pixels, metre, head and (head[0] - x, head[1] - y))


def pedestrian(grey: Image, mask: Image) -> Cutout:
    """A whole, standing person. The head is taken to be the top of the mask."""
    _, top, _, height = cv2.boundingRect(mask)
    metre = height / 1.72
    side = HEAD_M * metre
    head = float(np.nonzero(mask[top : top + round(0.7 * side) + 1])[1].mean()), top + side / 2
    # Masks are drawn a little wide, and a rim of background would give every pasted person away.
    return Cutout.trimmed(grey, cv2.blur(cv2.erode(mask, np.ones((2, 2), np.uint8)), (2, 2)), metre, head)


def restyled(person: Cutout, portrait: Image, cloth: Floats, rng: np.random.Generator) -> Cutout:
    """The same outline in other clothes, often with the head of `portrait`, a photo like LFW's."""
    assert person.head
    zoom = 2 if rng.random() < 0.3 else 1  # the portrait has detail enough for someone who is very near
    side = HEAD_M * person.metre * zoom
    margin = round(side / 3)
    pixels = np.pad(
        cv2.resize(person.pixels, None, fx=zoom, fy=zoom), ((margin, 0), (margin, margin), (0, 0))
    )
    grey, mask = pixels[..., 0].astype(np.float32), pixels[..., 1].copy()
    x, y = zoom * person.head[0] + margin, zoom * person.head[1] + margin
    neck, waist = round(y + 0.6 * side), round(y + rng.uniform(3, 4.5) * side)
    for part in (grey[neck:waist], grey[waist:]):
        if part.size and rng.random() < 0.7:
            pattern = cv2.resize(cloth, part.shape[::-1])
            part *= min(rng.uniform(15, 190) / (part.mean() + 1), 2.5) * pattern ** rng.uniform(0, 0.6)
    if zoom > 1 or rng.random() < 0.3:
        scale = side / 145 * rng.uniform(0.95, 1.2)
        small = cv2.resize(portrait, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        shift = np.array([[1, 0, x - small.shape[1] / 2], [0, 1, y - small.shape[0] * 0.45]])
        oval = _oval(mask, x, y, 52 * scale, 72 * scale)
        grey += oval * (cv2.warpAffine(small, shift, mask.shape[::-1]) * rng.uniform(0.4, 1.1) - grey)
        mask = np.maximum(mask, (255 * oval).astype(np.uint8))
    if rng.random() < 0.25:  # a mask, a scarf or a face in deep shade
        low = rng.uniform(0.05, 0.3)
        grey += _oval(mask, x, y + low * side, 0.32 * side, (0.5 - low) * side) * (
            rng.uniform(10, 230) - grey
        )
    return Cutout.trimmed(cv2.convertScaleAbs(grey), mask, zoom * person.metre, (x, y))


def foreshortened(person: Cutout, portrait: Image, rng: np.random.Generator) -> Cutout:
    """A standing person as if seen from steeply above: real clothes, shortened, under the portrait's hair."""
    assert person.head
    side, (rows, columns) = HEAD_M * person.metre, person.pixels.shape[:2]
    x, neck = person.head[0], person.head[1] + 0.4 * side
    length, narrowing = rng.uniform(0.18, 0.55) * rows, rng.uniform(0.4, 0.8)
    standing = [(0, neck), (columns, neck), (0, rows), (columns, rows)]
    seen = [
        (side + x + (u - x) * (1.15 if v == neck else narrowing), side + length * (v == rows))
        for u, v in standing
    ]
    warp = cv2.getPerspectiveTransform(np.array(standing, np.float32), np.array(seen, np.float32))
    pixels = cv2.warpPerspective(person.pixels, warp, (round(columns + 2 * side), round(length + side)))
    pixels[: round(side)] = 0
    x, y = x + side, side * rng.uniform(0.8, 1.25)
    crown = portrait[len(portrait) // 16 : len(portrait) // 5, len(portrait) // 3 : -len(portrait) // 3]
    shape = round(side), round(side * 1.1)
    hair = cv2.resize(np.vstack([crown, crown[::-1]]), shape, interpolation=cv2.INTER_AREA)
    hair = cv2.warpAffine(
        hair, np.array([[1, 0, x - side / 2], [0, 1, y - 0.55 * side]]), pixels.shape[1::-1]
    )
    oval = _oval(pixels[..., 0], x, y, side * rng.uniform(0.38, 0.46), side * rng.uniform(0.44, 0.52))
    grey = pixels[..., 0] + oval * (hair * rng.uniform(0.35, 1) - pixels[..., 0])
    mask = np.maximum(pixels[..., 1], (255 * oval).astype(np.uint8))
    return Cutout.trimmed(cv2.convertScaleAbs(grey), mask, person.metre, (x, y))


def _oval(like: Image, x: float, y: float, half_width: float, half_height: float) -> Floats:
    oval = np.zeros(like.shape, np.float32)
    cv2.ellipse(oval, ((x, y), (2 * half_width, 2 * half_height), 0), (1.0,), -1)
    return np.asarray(cv2.blur(oval, (3, 3)), np.float32)
