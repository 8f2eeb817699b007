"""A training picture in the making, which keeps track of how much of each person is still in view."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from doortally.lab.training.people.cutouts import HEAD_M, Cutout
from doortally.lab.training.people.photos import COLUMNS, DOUBTFUL, PERSON, LabelledPhoto
from doortally.system.arrays import Floats, Image

SIDE = 192
_Window = tuple[slice, slice]


def placement(
    anchor: Sequence[float], at: Sequence[float] | Floats, scale: float, turn: float, stretch: float
) -> Floats:
    """The affine map that widens by `stretch` (mirrors, if negative), turns by degrees and moves `anchor`."""
    cos, sin = scale * math.cos(math.radians(turn)), scale * math.sin(math.radians(turn))
    rows = (cos * stretch, sin, at[0]), (-sin * stretch, cos, at[1])
    return np.array([(a, b, to - a * anchor[0] - b * anchor[1]) for a, b, to in rows])


class Canvas:
    def __init__(self, grey: Image) -> None:
        self.grey = grey
        self._owners = np.zeros((SIDE, SIDE), np.uint8)  # the number of the cut-out that covers each pixel
        self._boxed: list[list[float]] = []  # labels of people in photos, who have no outline
        self._pasted: list[tuple[float, float, float]] = []  # each pasted person's head

    def lay(self, photo: LabelledPhoto, move: Floats, *, feathered: bool = False) -> None:
        """Adds a photo and its people. Photos go in before pasted people."""
        opacity = _feather(*photo.grey.shape) if feathered else np.full_like(photo.grey, 255)
        if warped := _warped(cv2.merge([photo.grey, opacity]), move):
            self._blend(*warped)
            self._owners[warped[0]][warped[2] > 127] = 0
        linear, size = move[:, :2], _scale(move)
        for left, top, right, bottom, kind, x, y, head, _ in photo.labels.tolist():
            spans = linear * ((right - left) / 2, (bottom - top) / 2)
            # A turned person fills neither the corners of their box nor just the oval within it.
            half = 0.85 * np.hypot(*spans.T) + 0.15 * np.abs(spans).sum(1)
            middle = move @ ((left + right) / 2, (top + bottom) / 2, 1)
            corners = np.concatenate([middle - half, middle + half]).clip(0, SIDE)
            width, height = corners[2:] - corners[:2]
            if min(width, height) > 2:
                x, y = move @ (x, y, 1)
                in_view = max(abs(x - SIDE / 2), abs(y - SIDE / 2)) < SIDE / 2 + 0.15 * head * size
                slight = width * height < 4 * half.prod() * (0.2 if min(width, height) < 30 else 0.12)
                kind = DOUBTFUL if slight or max(width, height) < 14 else kind
                self._boxed.append([*corners, kind, x, y, head * size, in_view])

    def paste(self, cutout: Cutout, move: Floats, gain: float, haze: float) -> None:
        if warped := _warped(cutout.pixels, move):
            window, grey, opacity = warped
            self._blend(window, cv2.convertScaleAbs(grey, alpha=gain, beta=haze), opacity)
            if cutout.head:
                x, y = move @ (*cutout.head, 1)
                self._pasted.append((x, y, HEAD_M * cutout.metre * _scale(move)))
            self._owners[window][opacity > 127] = len(self._pasted) if cutout.head else 255

    def shade(self, cutout: Cutout, move: Floats, depth: float, blur: int) -> None:
        """Casts the cut-out's shadow."""
        if warped := _warped(cutout.pixels, move, blur):
            window, _, opacity = warped
            light = 255 - cv2.convertScaleAbs(cv2.blur(opacity, (blur, blur)), alpha=depth)
            self.grey[window] = cv2.multiply(self.grey[window], light, scale=1 / 255)

    def labels(self) -> Floats:
        """A box holds what shows of a person. Those of whom too little shows are doubtful."""
        rows = []
        for row in self._boxed:
            left, top, right, bottom = map(int, row[:4])
            hidden = self._owners[top:bottom, left:right]
            rows.append(
                [*row[:4], DOUBTFUL if np.count_nonzero(hidden) > 0.4 * hidden.size else row[4], *row[5:]]
            )
        for number, (x, y, side) in enumerate(self._pasted, 1):
            shown = cv2.erode((self._owners == number).view(np.uint8), np.ones((2, 2), np.uint8))
            if area := cv2.countNonZero(shown):
                left, top, width, height = cv2.boundingRect(shown)
                head = shown[
                    tuple(slice(max(int(v - side / 2), 0), max(int(v + side / 2), 0)) for v in (y, x))
                ]
                in_view = int(np.count_nonzero(head)) > 0.25 * side**2
                kind = PERSON if in_view or area > 2.2 * side**2 else DOUBTFUL
                rows.append([left - 1, top - 1, left + width, top + height, kind, x, y, side, in_view])
        return np.array(rows, np.float32).reshape(-1, COLUMNS)

    def _blend(self, window: _Window, grey: Image, opacity: Image) -> None:
        below = cv2.multiply(self.grey[window], 255 - opacity, scale=1 / 255)
        self.grey[window] = cv2.add(below, cv2.multiply(grey, opacity, scale=1 / 255))


def _scale(move: Floats) -> float:
    return math.sqrt(abs(move[0, 0] * move[1, 1] - move[0, 1] * move[1, 0]))


def _warped(pixels: Image, move: Floats, margin: int = 0) -> tuple[_Window, Image, Image] | None:
    """The part of the canvas that the pixels land on, and their grey and opacity there."""
    rows, columns = pixels.shape[:2]
    corners = move @ ((0, columns, 0, columns), (0, 0, rows, rows), (1, 1, 1, 1))
    xs, ys = corners.tolist()
    left, top = max(int(min(xs)) - margin, 0), max(int(min(ys)) - margin, 0)
    right, bottom = min(int(max(xs)) + 1 + margin, SIDE), min(int(max(ys)) + 1 + margin, SIDE)
    if left >= right or top >= bottom:
        return None
    move = move - ((0, 0, left), (0, 0, top))
    if _scale(move) < 0.5 and min(rows, columns) > 2:
        pixels, move = cv2.pyrDown(pixels), move * (2, 2, 1)
    size = right - left, bottom - top
    grey, opacity = (cv2.warpAffine(plane, move, size) for plane in cv2.split(pixels))
    return (slice(top, bottom), slice(left, right)), grey, opacity


@cache
def _feather(rows: int, columns: int) -> Image:
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 1 for n in (rows, columns))
    return np.asarray(
        255 * np.outer((24 * down / rows).clip(0, 1), (7 * across / columns).clip(0, 1)), np.uint8
    )
