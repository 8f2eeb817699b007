"""Invented people and things in three dimensions, as rods with round ends that wear real clothes and faces.

Only these can say where someone stands whose legs are hidden. Lengths are metres: x runs to the figure's
side, y ahead of it, and z up from the floor.
"""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from doortally.system.arrays import Floats, Image

TEXTURE = 48  # pixels a side
_ACROSS, _AHEAD, _UP = np.eye(3)


class Stuff(NamedTuple):
    """A texture's number, its mean grey, and how far it is drawn over the top of a rod."""

    texture: int
    tone: float
    wrap: float = 0.2


class Wardrobe:
    """Textures around a mean of 128, from crops of pedestrians and from portraits like those of LFW."""

    def __init__(self, crops: list[Image], portraits: list[Image]) -> None:
        self._outfits, self._heads = len(crops), len(portraits)
        pieces = [
            *(crop[22:64, 18:46] for crop in crops),
            *(crop[66:104, 25:39] for crop in crops),
            *(portrait[25:158, 50:136] for portrait in portraits),
            *(np.vstack([portrait[18:44, 68:118], portrait[44:18:-1, 68:118]]) for portrait in portraits),
        ]
        self._tones = [float(piece.mean()) + 1 for piece in pieces]
        self.textures = np.array(
            [
                cv2.convertScaleAbs(cv2.resize(piece, (TEXTURE, TEXTURE)), alpha=128 / tone)
                for piece, tone in zip(pieces, self._tones, strict=True)
            ]
        )

    def cloth(self, rng: random.Random, *, legs: bool = False) -> Stuff:
        texture = rng.randrange(self._outfits) + legs * self._outfits
        return Stuff(texture, self._tones[texture] if rng.random() < 0.4 else 10 + 220 * rng.random() ** 2)

    def face_and_hair(self, rng: random.Random) -> tuple[Stuff, Stuff]:
        face = 2 * self._outfits + rng.randrange(self._heads)
        hair = Stuff(face + self._heads, 8 + 170 * rng.random() ** 4, 0.45)
        return Stuff(face, rng.uniform(55, 190), 0), hair


@dataclass
class Figure:
    """A rod's row holds its two ends, a direction across it, its three radii and its stuff."""

    rods: list[Floats] = field(default_factory=list)

    def rod(
        self, stuff: Stuff, start: ArrayLike, end: ArrayLike, *radii: float, across: ArrayLike = _ACROSS
    ) -> None:
        """The radii are across, in depth and along the rod. One stands for all three."""
        self.rods.append(np.hstack([start, end, across, np.broadcast_to(radii, 3), stuff]))


def walker(wardrobe: Wardrobe, rng: random.Random, stride: float) -> Floats:
    """Someone with whatever people wear and carry, whose legs swing by `stride`, from -1 to 1.

    The first two rods are the face and the hair.
    """
    figure, between = Figure(), rng.uniform
    top, trousers, trim = wardrobe.cloth(rng), wardrobe.cloth(rng, legs=True), wardrobe.cloth(rng)
    face, hair = wardrobe.face_and_hair(rng)
    skin = Stuff(trousers.texture, face.tone)
    build, lean, seated = between(0.85, 1.35), 0.35 * rng.random() ** 3, rng.random() < 0.03
    hips = np.array([0, -lean / 3, 0.55 if seated else 0.92])
    neck = hips + np.array([between(-0.04, 0.04) + 0.015 * stride, lean, 0.53 - lean**2])
    _add_head(figure, neck, face, rng.choice((hair,) * 7 + (top, trim, skin)), rng)
    figure.rod(skin, neck, neck + 0.1 * _UP, 0.052)
    hem = hips - rng.choice((0, 0.08, 0.3 * (not seated))) * _UP
    figure.rod(top, hem, neck - 0.11 * _UP, 0.185 * build**0.7, 0.125 * build, 0.13)
    span = between(0.15, 0.19) * build**0.6
    sleeve, shin = (cover if rng.random() < 0.8 else skin for cover in (top, trousers))
    for side in (-1, 1):
        swing = 1.5 if seated else 0.4 * side * stride
        hip = hips + 0.085 * side * _ACROSS
        knee = hip + 0.43 * _hanging(swing + 0.08, 0.03 * side)
        ankle = knee + 0.43 * _hanging(0 if seated else swing - between(0.05, 0.4), 0)
        figure.rod(trousers, hip, knee, 0.08 * build)
        figure.rod(shin, knee, ankle, 0.056 * build)
        figure.rod(trim, ankle, ankle + np.array([0.03 * side, 0.17, -0.03]), 0.047)
        shoulder = neck + np.array([side * span, -0.02 * side * stride, -0.08])
        figure.rod(top, neck - (0, 0.02, 0.02), shoulder, 0.068 * build, across=_AHEAD)
        swing = -0.3 * side * stride + (between(-0.2, 0.3) if rng.random() < 0.85 else between(0.4, 1.5))
        elbow = shoulder + 0.29 * _hanging(swing, side * between(0.05, 0.4))
        bend = between(0.1, 0.6) if rng.random() < 0.6 else between(1, 2.3)
        hand = elbow + 0.27 * _hanging(swing + bend, -side * bend * between(-0.1, 0.4))
        figure.rod(top, shoulder, elbow, between(0.052, 0.07) * build)
        figure.rod(sleeve, elbow, hand, between(0.04, 0.052) * build)
        figure.rod(skin, hand, hand + 0.3 * (hand - elbow), 0.036)
        if rng.random() < 0.2:
            bottom = hand - between(0.25, 0.5) * _UP
            figure.rod(wardrobe.cloth(rng), hand - 0.15 * _UP, bottom, between(0.04, 0.12), 0.17, 0.06)
        if seated:
            axle = np.array([0.3 * side, -0.05, 0.3])
            figure.rod(hair, axle, axle + 0.01 * _UP, 0.025, 0.3, 0.3)
    if rng.random() < 0.3:
        back = neck - (0, 0.2 * build, between(0.15, 0.25))
        figure.rod(trim, back, back - (0, 0.04 + lean / 2, 0.24), 0.16, between(0.08, 0.13), 0.1)
    return np.array(figure.rods)


def _add_head(figure: Figure, neck: Floats, face: Stuff, cover: Stuff, rng: random.Random) -> None:
    turn, nod, size = rng.gauss(0, 0.5), rng.uniform(-0.15, 0.7), rng.uniform(0.072, 0.084)
    across, level = np.array([np.cos(turn), -np.sin(turn), 0]), np.array([np.sin(turn), np.cos(turn), 0])
    ahead, up = np.cos(nod) * level - np.sin(nod) * _UP, np.sin(nod) * level + np.cos(nod) * _UP
    head = neck + 0.17 * up + 0.02 * ahead
    figure.rod(face, head - 0.03 * up, head + 0.03 * up, size, 1.2 * size, 1.1 * size, across=across)
    crown, thick = head + 0.045 * up - 0.02 * ahead, size + rng.uniform(0.004, 0.025)
    figure.rod(cover, crown - 0.04 * up - 0.015 * ahead, crown, thick, 1.15 * thick, thick, across=across)
    style = rng.random()
    if style < 0.3:  # long hair, or a hood
        end = neck - 0.09 * level + rng.uniform(-0.2, 0.05) * _UP
        figure.rod(cover, crown - 0.05 * ahead - 0.03 * up, end, 1.1 * thick, 0.06, 0.06, across=across)
    elif style < 0.4:  # a ponytail
        figure.rod(cover, crown - 0.11 * ahead, crown - 0.14 * ahead - rng.uniform(0, 0.22) * _UP, 0.035)
    elif style < 0.5:  # a brim
        figure.rod(cover, crown, crown + 0.1 * ahead, rng.uniform(0.08, 0.14), 0.015, 0.07, across=across)
    if rng.random() < 0.2:  # a mask, a scarf or a face in deep shade
        chin = head + 0.03 * ahead - rng.uniform(0, 0.06) * up
        cloth = cover._replace(tone=rng.uniform(10, 230))
        figure.rod(cloth, chin - 0.02 * up, chin, size, size, 0.06, across=across)


def thing(wardrobe: Wardrobe, rng: random.Random) -> Floats:
    """Something that passes a door and is nobody: a trolley, a pram, a case, a bottle or a dog."""
    figure, between = Figure(), rng.uniform
    body, tube = wardrobe.cloth(rng), wardrobe.cloth(rng, legs=True)
    kind = rng.choice(["trolley", "pram", "pram", "case", "bottle", "dog"])
    half, length, height = between(0.18, 0.3), between(0.25, 0.45), between(0.5, 0.95)
    if kind in ("trolley", "pram"):
        for x in (-half, half):
            figure.rod(tube, (x, length, 0.1), (x, -length, height + 0.1), 0.018)
            for y in (-length, length):
                figure.rod(tube, (x, y, 0.1), (x, y, height), 0.018)
                figure.rod(tube._replace(tone=20), (x, y, 0.09), (x, y, 0.1), 0.025, 0.09, 0.09)
        for y in np.linspace(-length, length, 5 if kind == "trolley" else 1):
            figure.rod(tube, (-half, y, height), (half, y, height), 0.02, across=_AHEAD)
        for _ in range(rng.randrange(5)):
            x, y, size = between(-half, half) * 0.7, between(-length, length) * 0.7, between(0.06, 0.16)
            figure.rod(
                wardrobe.cloth(rng), (x, y, 0.4), (x, y, height - 0.1), size, between(0.06, 0.16), 0.05
            )
    if kind == "pram":
        figure.rod(body, (0, -length / 2, 0.55), (0, length * 0.7, 0.5), half, 0.15, 0.15)
        figure.rod(wardrobe.cloth(rng), (0, -length / 2, 0.6), (0, -length / 2, 0.7), half * 1.05)
    elif kind == "case":
        figure.rod(body, (0, 0, 0.1), (0, between(0, 0.4), height * 0.8), half, half * between(0.4, 1), 0.04)
    elif kind == "bottle":  # or a bin, a bollard, a post
        radius, top = half * between(0.4, 1), 1.3 * height
        figure.rod(body, (0, 0, 0), (0, 0, top), radius, radius, radius * between(0.5, 2.5))
        figure.rod(
            tube, (0, 0, top * between(0.3, 0.6)), (0, 0, top * 0.8), 1.03 * radius, 1.03 * radius, 0.01
        )
        figure.rod(tube, (0, 0, top), (0, 0, top + radius * between(1, 3.5)), radius / 3, radius / 3, 0.01)
    elif kind == "dog":
        figure.rod(body, (0, -length, 0.4), (0, length / 2, 0.42), 0.11)
        figure.rod(body, (0, length / 2 + 0.1, 0.55), (0, length / 2 + 0.28, 0.5), 0.065)
        for x, y in ((-0.07, -length), (0.07, -length), (-0.07, length / 2), (0.07, length / 2)):
            figure.rod(body, (x, y, 0.4), (x, y + between(-0.15, 0.15), 0), 0.035)
    return np.array(figure.rods)


def fixture(wardrobe: Wardrobe, rng: random.Random) -> Floats:
    """Something that stands by a door and may hide people: a door's leaf, a seat or some rails."""
    figure, between = Figure(), rng.uniform
    panel, tube = wardrobe.cloth(rng, legs=True), wardrobe.cloth(rng, legs=True)
    kind, half = rng.choice(["leaf", "seat", "rails"]), between(0.2, 0.45)
    if kind == "leaf":  # the part above its panel is glass
        figure.rod(panel, (0, 0, 0), (0, 0, rng.choice((0.3, 1, 2))), half, 0.02, 0.01)
        for x in (-half, half):
            figure.rod(tube, (x, 0, 0), (x, 0, 2), between(0.02, 0.06))
    elif kind == "seat":
        figure.rod(panel, (0, 0, 0.45), (0, 0.4, 0.45), half, 0.06, 0.06)
        figure.rod(panel, (0, 0, 0.4), (0, -0.1, between(0.7, 1.1)), half, 0.06, between(0.03, 0.15))
    corner = np.array([half, 0, 0])
    for _ in range(rng.randint(1, 4)):
        start, corner = corner, np.array([between(-half, half), between(-0.3, 0.3), between(0.6, 1.9)])
        figure.rod(tube._replace(tone=between(30, 240)), start, corner, between(0.015, 0.03))
    return np.array(figure.rods)


def _hanging(ahead: float, aside: float) -> Floats:
    """The direction of a limb that has swung by these angles, in radians."""
    return np.array([np.sin(aside), np.sin(ahead) * np.cos(aside), -np.cos(ahead) * np.cos(aside)])
