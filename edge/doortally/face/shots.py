"""Best-shot selection: the few good and varied views of a track that are worth describing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

import cv2
import numpy as np

from doortally.system.arrays import Box, Floats, Image

if TYPE_CHECKING:
    from doortally.face.landmarks import Landmarks

MAX_SHOTS = 8
# A crop spans this many box widths. Larger faces than `_LARGEST_FACE` pixels are shrunk: no pack sees more.
_MARGIN = 1.8
_LARGEST_FACE = 128
_THUMBNAIL = 24
# A view is no news if its thumbnail correlates this well with the last that was, at nearly the same size.
_SAME_LOOK = 0.98
_SAME_SIZE = 0.06
# An approaching face improves a little in every frame, and each shot kept costs a crop and perhaps a colour
# conversion. So a newcomer must be clearly better than the shot it displaces.
_CLEARLY_BETTER = 1.1
# A shot this much worse than the best adds more noise than it averages away.
_WORTH_FUSING = 0.2


@dataclass(frozen=True, slots=True, eq=False)
class Shot:
    """An unaligned crop around a face. `box` is in the crop's pixels, and `quality` is from 0 to 1."""

    gray: Image = field(repr=False)
    colour: Image | None = field(repr=False)
    box: Box
    quality: float


@dataclass(slots=True, eq=False)
class _Stretch:
    """So many consecutive new views, and the best of them. It is cropped only once it is sure to stay."""

    views: int
    quality: float
    shot: Shot | None = None


class BestShots:
    """Keeps at most `MAX_SHOTS` shots of one track: the best of each stretch of the walk.

    The very best frames are neighbours, with one pose under one lamp, and match worse than a spread. So the
    track is cut into stretches of equal change. Standing still is no change, and uses none up.
    """

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self._last_news: tuple[Floats, float] | None = None

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[Shot]:
        """The shots worth fusing, oldest first."""
        bar = self._bar()
        return (s.shot for s in self._stretches if s.shot and s.quality >= bar)

    def spread(self, count: int) -> list[Shot]:
        """At most `count` shots: the best in each of that many equal parts of the walk."""
        shots = list(self)
        parts = (shots[i * len(shots) // count : (i + 1) * len(shots) // count] for i in range(count))
        return [max(part, key=lambda shot: shot.quality) for part in parts if part]

    def offer(self, gray: Image, landmarks: Landmarks, colour: Callable[[], Image] | None = None) -> bool:
        """Keep this view if it earns a place. `colour` gives the same picture in BGR, at any resolution."""
        thumbnail = _thumbnail(gray, landmarks.box)
        if thumbnail is None:
            return False
        clarity, look = _appearance(thumbnail)
        quality = clarity * _geometry(landmarks)
        if self._is_news(look, landmarks.box[2]):
            self._stretches.append(_Stretch(1, quality))
            self._thin()
        else:
            self._stretches[-1] = _joined(self._stretches[-1], _Stretch(0, quality))
        newest = self._stretches[-1]
        if newest.shot:
            return False
        newest.shot = _crop(gray, colour() if colour else None, landmarks.box, quality)
        return True

    def _is_news(self, look: Floats, size: float) -> bool:
        if self._last_news:
            old_look, old_size = self._last_news
            if abs(size / old_size - 1) < _SAME_SIZE and look.dot(old_look) > _SAME_LOOK:
                return False
        self._last_news = look, size
        return True

    def _bar(self) -> float:
        return _WORTH_FUSING * max([stretch.quality for stretch in self._stretches], default=0)

    def _thin(self) -> None:
        """Drops the stretches that are not worth fusing, or else joins the shortest neighbours."""
        stretches = self._stretches
        while len(stretches) > MAX_SHOTS:
            worst = min(stretches, key=lambda stretch: stretch.quality)
            if worst.quality < self._bar():
                stretches.remove(worst)
                continue
            lengths = [a.views + b.views for a, b in pairwise(stretches)]
            i = lengths.index(min(lengths))
            stretches[i : i + 2] = [_joined(stretches[i], stretches[i + 1])]


def _joined(old: _Stretch, new: _Stretch) -> _Stretch:
    best = new if new.quality > old.quality * _CLEARLY_BETTER else old
    return _Stretch(old.views + new.views, best.quality, best.shot)


def _geometry(landmarks: Landmarks) -> float:
    """Quality by size, pose and confidence."""
    size = 1 / (1 + (30 / max(landmarks.box[2], 1)) ** 2)
    pose = 1 / (1 + (landmarks.yaw / 35) ** 2 + (landmarks.pitch / 35) ** 2)
    # Nearly every tracked face is above 0.9. It is the odds that show which are half hidden.
    odds = (landmarks.confidence + 1e-9) / (1 - landmarks.confidence + 1e-9)
    return size * pose * min(max(math.log(odds) + 2, 0.5), 10) / 10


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
    return max(sharpness * exposure, 1e-6), look


def _crop(gray: Image, colour: Image | None, box: Box, quality: float) -> Shot:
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
    return Shot(_resized(crop, size), colour, moved, quality)


def _resized(picture: Image, size: tuple[int, int]) -> Image:
    """Always a copy, so that a shot does not keep its frame alive."""
    area = picture.shape[1] > 1.5 * size[0]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if area else cv2.INTER_LINEAR)
