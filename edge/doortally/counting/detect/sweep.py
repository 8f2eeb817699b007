"""When the person detector runs, and what it is shown."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from statistics import median

import cv2
import numpy as np

from doortally.counting.detect.motion import moves
from doortally.counting.detect.people import STRIDE
from doortally.counting.doorway import Doorway
from doortally.counting.pacing import INTERVAL
from doortally.counting.picture import Picture
from doortally.counting.track.sighting import SURE, Sighting
from doortally.system.arrays import Floats, Image

# From a grey picture, the look before it and the scene, to rows as `PersonDetector.detect` gives them.
Detect = Callable[[Image, Image, Image], Floats]
# The left, top, right and bottom of a part of the frame, in its pixels.
Window = tuple[int, int, int, int]

# The detector is shown enough pixels for three faces in four to be this large, within these limits.
_FACE_PIXELS, _FEWEST, _MOST = 13, 192 * 160, 256 * 224
# The most pixels that it is shown in a second. Small people need many, but go few in a look, so optical flow
# can carry them over the looks that are left out.
_BUDGET = 355_000
# How far from the floor line people are looked for, in their own scale: above it, and on its other sides.
_ABOVE, _AROUND = 2.8, 1.6
# The sightings that are remembered, and the scale that is tried until there are some, as a share of the
# picture's shorter side.
_KEPT, _SMALL = 200, 1 / 12
# The window changes when people's size has changed by about this share.
_CHANGE = 0.2
# Motion that has shown nobody for so many seconds is taken for leaves or a screen, and is searched at this
# interval.
_FRUITLESS, _CALM = 1.0, 0.27
# A face is this share of its head's side, and lies this share of that side lower.
_FACE, _LOWER = 0.8, 0.14
# A box holds something new if it differs from the scene by this share of its own contrast.
_NEW = 0.45


class Sweep:
    """It looks around the floor line, as closely as the people whom this camera sees need."""

    def __init__(self, detect: Detect) -> None:
        self._detect = detect
        self._seen: deque[Sighting] = deque(maxlen=_KEPT)
        self._scale: float | None = None
        self._face = 1.0
        self._searches = 0
        self._searched_at = self._hoped_at = self._paid_at = -math.inf
        self._windows: dict[tuple[Doorway, float], Window] = {}

    def is_rested(self, time: float) -> bool:
        """Whether the budget allows another search."""
        return time >= self._paid_at - INTERVAL / 2

    def is_due(
        self, time: float, moving: Image, doorway: Doorway, size: tuple[int, int], *, is_empty: bool
    ) -> bool:
        waited = time - self._searched_at
        if not is_empty or waited > 2 * _CALM:
            self._hoped_at = time
        if time - self._hoped_at > _FRUITLESS and waited < _CALM:
            return False
        left, top, right, bottom = self._window(doorway, size)
        return self._scale is None or moves(moving, size, (left, top, right - left, bottom - top))

    def _window(self, doorway: Doorway, size: tuple[int, int]) -> Window:
        if self._scale is None and self._searches % 2 == 0:
            return 0, 0, *size
        key = doorway, self._scale or _SMALL * min(size)
        if key not in self._windows:
            self._windows = {key: _around(*key, size)}
        return self._windows[key]

    def find(self, layers: Sequence[Picture], doorway: Doorway) -> list[Sighting]:
        """`layers` are this picture, the one before it and the scene."""
        picture = layers[0]
        left, top, right, bottom = window = self._window(doorway, picture.size)
        self._searches, self._searched_at = self._searches + 1, picture.time
        wanted = (right - left) * (bottom - top) * (_FACE_PIXELS / self._face) ** 2
        columns, rows = size = input_size(right - left, bottom - top, min(max(wanted, _FEWEST), _MOST))
        self._paid_at = max(self._paid_at, picture.time - INTERVAL / 2) + columns * rows / _BUDGET
        across, down = (right - left) / columns, (bottom - top) / rows
        found = []
        now, before, scene = (_cut(layer, window, size) for layer in layers)
        # Lamps flicker and cameras change their exposure, which is no motion.
        before = cv2.convertScaleAbs(before, alpha=picture.light / layers[1].light)
        for row in self._detect(now, before, scene).tolist():
            x, y, width, height, score, u, v, side, _, shows, feet_x, feet_y, doubt = row
            body = left + x * across, top + y * down, width * across, height * down
            head = left + (u + side / 2) * across, top + (v + side * (0.5 + _LOWER)) * down
            feet = left + feet_x * across, top + feet_y * down, doubt * down
            face = _FACE * side * (across + down) / 2
            person = Sighting(picture.time, *body, score, *head, face, shows, *feet)
            part = np.s_[int(y) : int(y + height) + 1, int(x) : int(x + width) + 1]
            # With no floor line, only a head can show that someone has passed.
            if (doorway.floor_line or person.has_head) and _is_new(now[part], scene[part]):
                found.append(person)
        self._learn([person for person in found if person.score > SURE])
        return found

    def _learn(self, people: list[Sighting]) -> None:
        self._seen.extend(people)
        if people and (self._scale is None or self._searches % 10 == 0):
            scale = median(person.scale for person in self._seen)
            face = sorted(person.head_size for person in self._seen)[len(self._seen) // 4]
            if max(abs(math.log(face / self._face)), abs(math.log(scale / (self._scale or 1)))) > _CHANGE:
                self._scale, self._face = scale, face


def input_size(width: int, height: int, pixels: float = _FEWEST) -> tuple[int, int]:
    """The size, of about so many pixels, at which the detector is shown a picture of this shape."""
    strides = math.sqrt(pixels / (width * height)) / STRIDE
    return max(round(width * strides), 1) * STRIDE, max(round(height * strides), 1) * STRIDE


def _around(doorway: Doorway, scale: float, size: tuple[int, int]) -> Window:
    if doorway.floor_line is None:
        return 0, 0, *size
    ends = np.clip(doorway.floor_line, 0, 1) * size
    corners = *ends.min(0) - np.multiply(scale, (_AROUND, _ABOVE)), *ends.max(0) + scale * _AROUND
    left, top, right, bottom = np.clip(corners, 0, size * 2).round().astype(int).tolist()
    return left, top, right, bottom


def _is_new(now: Image, scene: Image) -> bool:
    """Whether a box differs from the scene by more than its light. A poster or a mannequin does not."""
    return bool(cv2.meanStdDev(now.astype(np.int16) - scene)[1] > _NEW * cv2.meanStdDev(now)[1])


def _cut(picture: Picture, window: Window, size: tuple[int, int]) -> Image:
    left, top, right, bottom = window
    level, pixel = picture.level((right - left) / size[0])
    rows, columns = (
        slice(int(start / pixel), math.ceil(end / pixel)) for start, end in ((top, bottom), (left, right))
    )
    return cv2.resize(level[rows, columns], size)
