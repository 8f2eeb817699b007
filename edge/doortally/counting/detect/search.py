"""The search for new faces: a Haar scan of what moves and is not yet tracked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2

from doortally.counting.picture import Picture
from doortally.counting.track.face_position import FacePosition, square
from doortally.face.cascade import load_cascade, stock_cascade
from doortally.face.detector import grid, scan_level
from doortally.system.arrays import Image

# From a picture, its mask of motion and the faces already tracked, to detections.
Search = Callable[[Picture, Image, Sequence[FacePosition]], Sequence[FacePosition]]

_SCALE_FACTOR = 1.25
_STEP = 2
# The levels cover faces of 1/18 to 1/2 of the picture's shorter side.
_LEVELS = 11
_FAR_LEVELS = 4
# The landmark network has the last word, so the cascade stops early and passes more turned and dim faces.
_STAGES = 17
# The least standard deviation of a face, as a share of the picture's mean grey.
_FLAT = 0.04
# The most detections of one frame, which bounds the time that a frame takes.
_MOST = 8


class FaceSearch:
    def __init__(self) -> None:
        cascade = load_cascade(stock_cascade())
        self._cascade = replace(cascade, stages=cascade.stages[:_STAGES], _tables={})
        self._searches = 0

    def find(self, picture: Picture, moving: Image, tracked: Sequence[FacePosition]) -> list[FacePosition]:
        """Likely faces whose centres lie in the `moving` mask, the likeliest first."""
        self._searches += 1
        side = self._cascade.window[0]
        flat = max(2.0, _FLAT * cv2.mean(picture.small)[0])
        height, width = picture.small.shape
        # Successive searches start at different scales, so that together they try the sizes in between.
        first = _SCALE_FACTOR ** (self._searches // 2 % 2 / 2)
        level = picture.small
        windows = []
        for number in range(_LEVELS):
            # Far faces cost the most and stay the longest, so their levels take turns.
            if number < _FAR_LEVELS and (number + self._searches) % 2:
                continue
            shrink = first * _SCALE_FACTOR**number
            size = round(width / shrink), round(height / shrink)
            level = cv2.resize(level, size)
            scale = picture.size[0] / size[0]
            wanted = self._wanted(size, scale, moving, tracked)
            left, top, across, down = cv2.boundingRect(wanted)
            if across:
                x, y = left * _STEP, top * _STEP
                part = level[y : y + (down - 1) * _STEP + side, x : x + (across - 1) * _STEP + side].copy()
                wanted = wanted[top : top + down, left : left + across].copy()
                corners = scan_level(self._cascade, part, wanted, step=_STEP, flat=flat)
                x, y = x + side // 2, y + side // 2
                windows += [
                    FacePosition((x + dx) * scale, (y + dy) * scale, side * scale)
                    for dx, dy in corners.tolist()
                ]
        return _grouped(windows)[:_MOST]

    def _wanted(
        self, size: tuple[int, int], scale: float, moving: Image, tracked: Sequence[FacePosition]
    ) -> Image:
        """The windows of one level that are centred on motion, and not on a tracked face."""
        side = self._cascade.window[0]
        across, down = grid(self._cascade, size, _STEP)
        cells = cv2.resize(moving, (size[0] // _STEP, size[1] // _STEP), interpolation=cv2.INTER_NEAREST)
        for spot in tracked:
            if side * scale < 1.7 * spot.size:
                cells[square(*(value / scale / _STEP for value in (spot.x, spot.y, 0.4 * spot.size)))] = 0
        half = side // 2 // _STEP
        return cells[half : half + down, half : half + across]


def _grouped(windows: Sequence[FacePosition]) -> list[FacePosition]:
    """The mean of each cluster of windows, the most numerous first."""
    groups: list[tuple[FacePosition, int]] = []
    for window in windows[: 40 * _MOST]:
        for n, (mean, count) in enumerate(groups):
            if mean.coincides(window):
                groups[n] = mean.towards(window, 1 / (count + 1)), count + 1
                break
        else:
            groups.append((window, 1))
    return [mean for mean, _ in sorted(groups, key=lambda group: -group[1])]
