"""When the person detector runs, and which part of the picture it is shown."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from doortally.counting.detect.people import STRIDE
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.picture import Picture
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.track import Detection, Track
from doortally.system.arrays import Box, Floats, Image

# From a grey picture to rows as `PersonDetector.detect` gives them.
Detect = Callable[[Image], Floats]
# The left, top, right and bottom of a part of the frame, in its pixels.
Window = tuple[int, int, int, int]

# How many pixels the detector is shown, whatever part of the picture they cover.
_PIXELS = 256 * 192
# Seconds between searches while nothing moves at the door, and how many moving cells are something.
_CALM, _STIR = 0.27, 12
# Seconds between searches while everyone is safely followed, and after which motion that has shown nobody is
# taken for leaves or a screen.
_BRISK, _FRUITLESS = 0.15, 1.0
# People who are shorter than this for the detector get a closer look, if it magnifies them this much.
_SMALL, _WORTH_ZOOM = 48, 1.3


class Sweep:
    def __init__(self, detect: Detect) -> None:
        self._detect = detect
        self._searched_at = self._whole_at = self._hoped_at = -math.inf
        self._door: tuple[Doorway, Image] | None = None

    def is_due(self, time: float, moving: Image, doorway: Doorway, tracks: Sequence[Track]) -> bool:
        """Optical flow carries people between searches, and back from the one that first finds them."""
        waited = time - self._searched_at
        if tracks or waited > 2 * _CALM:
            self._hoped_at = time
        if waited >= _CALM:
            return True
        if time - self._hoped_at > _FRUITLESS:
            return False
        if tracks and waited < _BRISK and all(_is_safe(track, self._searched_at) for track in tracks):
            return False
        if self._door is None or self._door[0] is not doorway or self._door[1].shape != moving.shape:
            self._door = doorway, doorway.surroundings(moving.shape)
        return bool(np.count_nonzero(moving & self._door[1]) > _STIR)

    def find(self, frame: Frame, picture: Picture, doorway: Doorway, length: float | None) -> list[Detection]:
        """`length` is that of the people whom this camera sees, in the frame's pixels, if it has seen any."""
        self._searched_at = frame.time
        small = _SMALL * math.sqrt(picture.size[0] * picture.size[1] / _PIXELS)
        close_up = _close_up(doorway, picture.size, small) if (length or 0) < small else None
        if close_up and frame.time - self._whole_at < (_CALM if length else _CALM / 2):
            return self._search(frame, picture, close_up)
        self._whole_at = frame.time
        found = self._search(frame, picture, (0, 0, *picture.size))
        return [one for one in found if not (close_up and one.body and _is_for(close_up, one.body, small))]

    def _search(self, frame: Frame, picture: Picture, window: Window) -> list[Detection]:
        left, top, right, bottom = window
        step = math.sqrt((right - left) * (bottom - top) / _PIXELS)
        source, pixel = (picture.small, picture.scale) if step > picture.scale else (frame.gray, 1.0)
        part = source[round(top / pixel) : round(bottom / pixel), round(left / pixel) : round(right / pixel)]
        columns, rows = input_size(right - left, bottom - top)
        across, down = (right - left) / columns, (bottom - top) / rows
        found = []
        for x, y, w, h, score, u, v, a, b, shows in self._detect(cv2.resize(part, (columns, rows))).tolist():
            # Whoever the window cuts, and the picture does not, would be misjudged.
            is_cut = (x < 2 and left, y < 2 and top, x + w > columns - 2 and right < picture.size[0])
            if any(is_cut) or (y + h > rows - 2 and bottom < picture.size[1]):
                continue
            # A face is smaller than its head, and lower.
            head = HeadPosition(
                left + (u + a / 2) * across, top + (v + 0.64 * b) * down, 0.38 * (a * across + b * down)
            )
            body = left + x * across, top + y * down, w * across, h * down
            found.append(Detection(body, score, head, min(shows / 0.45, 1.0)))
        return found


def _is_safe(track: Track, searched_at: float) -> bool:
    return track.established and track.followed and track.sure_at >= searched_at


def input_size(width: int, height: int) -> tuple[int, int]:
    """The size at which the detector is shown a picture of this shape."""
    strides = math.sqrt(_PIXELS / (width * height)) / STRIDE
    return max(round(width * strides), 1) * STRIDE, max(round(height * strides), 1) * STRIDE


def _close_up(doorway: Doorway, size: tuple[int, int], small: float) -> Window | None:
    """The surroundings of the floor line for people who are this small, unless they fill the picture."""
    if doorway.floor_line is None:
        return None
    (left, right), (top, bottom) = (sorted(ends) for ends in np.multiply(doorway.floor_line, size).T.tolist())
    left, right = max(round(left - 0.6 * small), 0), min(round(right + 0.6 * small), size[0])
    top, bottom = max(round(top - 1.3 * small), 0), min(round(bottom + 0.7 * small), size[1])
    area = max(right - left, 0) * max(bottom - top, 0)
    return (left, top, right, bottom) if _PIXELS / 16 < area < size[0] * size[1] / _WORTH_ZOOM**2 else None


def _is_for(close_up: Window, body: Box, small: float) -> bool:
    """Whether the close-up is a better judge of this body than the whole picture."""
    (left, top, right, bottom), (x, y, width, height) = close_up, body
    return max(width, height) < small and left < x < right - width and top < y < bottom - height
