"""Best-shot selection: the few good and varied views of a track that are worth describing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import cv2
import numpy as np

from doortally.arrays import Box, Floats, Image

if TYPE_CHECKING:
    from doortally.face.landmarks import Landmarks

MAX_SHOTS = 5
# A crop spans this many box widths. Larger faces than `_LARGEST_FACE` pixels are shrunk: no pack sees more.
_MARGIN = 1.8
_LARGEST_FACE = 128
_THUMBNAIL = 24
# Views whose thumbnails correlate this well are one view, and only the better is kept.
_SAME_VIEW = 0.95
# An approaching face improves a little in every frame, and each shot kept costs a crop and perhaps a colour
# conversion. So a newcomer must be clearly better than the shot it displaces.
_CLEARLY_BETTER = 1.08
# A shot this much worse than the best adds more noise than it averages away.
_WORTH_FUSING = 0.35


@dataclass(frozen=True, slots=True, eq=False)
class Shot:
    """An unaligned crop around a face. `box` is in the crop's pixels, and `quality` is from 0 to 1."""

    gray: Image = field(repr=False)
    colour: Image | None = field(repr=False)
    box: Box
    quality: float
    look: Floats = field(repr=False)


class BestShots:
    """Keeps at most `limit` shots of one track, in bounded memory."""

    def __init__(self, limit: int = MAX_SHOTS) -> None:
        self._limit = limit
        self._shots: list[Shot] = []  # best first

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[Shot]:
        """The shots worth fusing, best first."""
        return (shot for shot in self._shots if shot.quality >= _WORTH_FUSING * self._shots[0].quality)

    def offer(self, gray: Image, landmarks: Landmarks, colour: Callable[[], Image] | None = None) -> bool:
        """Keep this view if it earns a place. `colour` gives the same picture in BGR, at any resolution."""
        ceiling = _geometry(landmarks)
        if ceiling <= self._bar():
            return False
        thumbnail = _thumbnail(gray, landmarks.box)
        if thumbnail is None:
            return False
        clarity, look = _appearance(thumbnail)
        quality = ceiling * clarity
        if not self._make_room(quality, look):
            return False
        self._insert(_crop(gray, colour() if colour else None, landmarks.box, quality, look))
        return True

    def merge(self, other: BestShots) -> None:
        """Take in the shots of another fragment of the same track."""
        for shot in list(other._shots):
            if self._make_room(shot.quality, shot.look):
                self._insert(shot)

    def _bar(self) -> float:
        return self._shots[-1].quality * _CLEARLY_BETTER if len(self._shots) == self._limit else 0.0

    def _make_room(self, quality: float, look: Floats) -> bool:
        if quality <= self._bar():
            return False
        twins = [shot for shot in self._shots if look.dot(shot.look) > _SAME_VIEW]
        if twins and quality <= twins[0].quality * _CLEARLY_BETTER:
            return False
        if twins:
            self._shots.remove(twins[-1])
        elif len(self._shots) == self._limit:
            self._shots.pop()
        return True

    def _insert(self, shot: Shot) -> None:
        self._shots.append(shot)
        self._shots.sort(key=lambda kept: -kept.quality)


def _geometry(landmarks: Landmarks) -> float:
    """Quality by size, pose and confidence: a ceiling that costs no pixel."""
    size = 1 / (1 + (50 / max(landmarks.box[2], 1)) ** 2)
    pose = 1 / (1 + (landmarks.yaw / 35) ** 2 + (landmarks.pitch / 35) ** 2)
    return size * pose * max(landmarks.confidence, 1e-3)


def _thumbnail(gray: Image, box: Box) -> Image | None:
    """The middle of the face, or None if that is mostly outside the picture."""
    x, y, width, height = box
    left, top = max(round(x + 0.15 * width), 0), max(round(y + 0.2 * height), 0)
    middle = gray[top : max(round(y + 0.9 * height), 0), left : max(round(x + 0.85 * width), 0)]
    if middle.size <= 0.7 * (0.7 * width) * (0.7 * height):
        return None
    return cv2.resize(middle, (_THUMBNAIL, _THUMBNAIL))


def _appearance(thumbnail: Image) -> tuple[float, Floats]:
    """Quality by sharpness and exposure, and the thumbnail as a unit vector for telling views apart."""
    look = thumbnail.ravel().astype(np.float32)
    mean = cv2.sumElems(thumbnail)[0] / look.size
    look -= mean
    length = math.sqrt(look.dot(look)) + 1e-3
    look /= length
    # Relative to contrast, so that a dim face is not also called blurred.
    detail = cv2.norm(cv2.Laplacian(thumbnail, cv2.CV_16S)) / length
    sharpness = 1 / (1 + (0.5 / max(detail, 1e-3)) ** 2)
    contrast = length / _THUMBNAIL
    exposure = contrast / (contrast + 4) * min(1.0, (256 - mean) / 40)
    return sharpness * exposure, look


def _crop(gray: Image, colour: Image | None, box: Box, quality: float, look: Floats) -> Shot:
    x, y, width, height = box
    reach = _MARGIN * width / 2
    left, top = max(round(x + width / 2 - reach), 0), max(round(y + height / 2 - reach), 0)
    crop = gray[top : round(y + height / 2 + reach), left : round(x + width / 2 + reach)]
    rows, columns = crop.shape
    shrink = min(1.0, _LARGEST_FACE / width)
    size = max(round(columns * shrink), 1), max(round(rows * shrink), 1)
    if colour is not None:
        zoom_x, zoom_y = colour.shape[1] / gray.shape[1], colour.shape[0] / gray.shape[0]
        colour = colour[round(top * zoom_y) : round((top + rows) * zoom_y)]
        colour = _resized(colour[:, round(left * zoom_x) : round((left + columns) * zoom_x)], size)
    moved = ((x - left) * shrink, (y - top) * shrink, width * shrink, height * shrink)
    return Shot(_resized(crop, size), colour, moved, quality, look)


def _resized(picture: Image, size: tuple[int, int]) -> Image:
    """Always a copy, so that a shot does not keep its frame alive."""
    area = picture.shape[1] > 1.5 * size[0]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if area else cv2.INTER_LINEAR)
