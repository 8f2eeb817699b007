"""Far more faces than there are photos: turned, and put together from several people.

A teacher can describe people who do not exist, which lets a few thousand photos stand in for millions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from doortally.face.features import Face
from doortally.face.landmarks import Landmarks
from doortally.lab.training.doors import Rng
from doortally.lab.training.mesh import landmarks_of
from doortally.lab.training.portraits import Portrait
from doortally.system.arrays import Floats, Image

_SCENE, _BOX = 136, 100  # pixels of a posed scene, and of the face in it


@dataclass(frozen=True)
class Sitter:
    """One person. Each view is a BGR picture and its landmarks."""

    portrait: Portrait
    bend: float
    seed: int

    def photographed(self) -> tuple[Image, Landmarks]:
        return self._posed(0, 0) if self.bend else (self.portrait.picture, self.portrait.landmarks)

    def turned(self, rng: Rng) -> tuple[Image, Landmarks]:
        """Mostly further the way the head is already turned, since that side is in the photo."""
        yaw = math.copysign(min(abs(rng.normal(0, 17)), 32), self.portrait.landmarks.yaw)
        return self._posed(yaw * rng.choice((1, 1, 1, -0.4)), np.clip(rng.normal(7, 11), -15, 30))

    def _posed(self, yaw: float, pitch: float) -> tuple[Image, Landmarks]:
        rng = np.random.default_rng(self.seed)
        picture, points = self.portrait.view(yaw, pitch, side=_SCENE, box=_BOX, rng=rng, bend=self.bend)
        return picture, landmarks_of(points)


class Cast:
    """Sitter `i` begins as `faces[order[i]]`."""

    def __init__(self, faces: Sequence[Face]) -> None:
        self.order = np.argsort([face.landmarks.yaw for face in faces])
        self._portraits = [Portrait.guessed(_colour(faces[i]), faces[i].landmarks.points) for i in self.order]

    def sitter(self, index: int, rng: Rng, *, made_up: bool) -> Sitter:
        portrait, bend = self._portraits[index], 0.0
        if made_up:
            bend = 0.014 * rng.random() ** 0.5
            for _ in range(rng.choice(3, p=(0.15, 0.65, 0.2))):
                other = self._portraits[(index + rng.integers(-150, 150)) % len(self._portraits)]
                if abs(other.landmarks.yaw - portrait.landmarks.yaw) < 12:
                    portrait = portrait.blended(other, _share(rng))
        return Sitter(portrait, bend, int(rng.integers(2**32)))


def _colour(face: Face) -> Image:
    return cv2.cvtColor(face.gray, cv2.COLOR_GRAY2BGR) if face.colour is None else face.colour


def _share(rng: Rng) -> Floats:
    """Whole features from one face or the other, alike on both sides. An even mix is an average face."""
    half = np.clip(rng.normal(0.5, 0.7, (9, 4)), 0, 1)
    return np.hstack([half, half[:, -2::-1]])
