"""Faces in photos, where no tracker says where to look."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from doortally.arrays import Box, Image
from doortally.face.features import Face
from doortally.face.landmarks import Landmarker, Landmarks
from doortally.face.shots import BestShots, Shot

if TYPE_CHECKING:
    from doortally.face.detector import Detector

_SURE = 0.5


class FaceFinder:
    """One for each thread."""

    def __init__(self) -> None:
        self._landmarker = Landmarker()

    @cached_property
    def _detector(self) -> Detector:
        from doortally.face.detector import Detector

        return Detector(min_neighbors=2, min_size=24)

    def face(self, shot: Shot) -> Face:
        """A shot's box came from one landmark pass, so one more settles it."""
        return Face(shot.gray, shot.colour, self._landmarker.locate(shot.gray, shot.box))

    def best_shots(self, views: Iterable[tuple[Image, Box | None]], *, colour: bool = True) -> BestShots:
        shots = BestShots()
        for picture, box in views:
            gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture
            landmarks = self.central(gray) if box is None else self._landmarker.refine(gray, box)
            if landmarks:
                shots.offer(
                    gray, landmarks, partial(np.asarray, picture) if colour and picture.ndim == 3 else None
                )
        return shots

    def central(self, gray: Image) -> Landmarks | None:
        rows, columns = gray.shape
        boxes = sorted(
            self._detector.detect(gray).tolist(),
            key=lambda b: (b[0] + b[2] / 2 - columns / 2) ** 2 + (b[1] + b[3] / 2 - rows / 2) ** 2,
        )
        for box in boxes:
            landmarks = self._landmarker.refine(gray, tuple(box))
            if landmarks.confidence >= _SURE:
                return landmarks
        return None
