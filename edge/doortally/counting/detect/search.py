"""The search for a face: a Haar scan around one person's head."""

from dataclasses import replace

import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.flow import face_patch
from doortally.counting.track.head_position import HeadPosition
from doortally.face.cascade import load_cascade, stock_cascade
from doortally.face.detector import grid, scan_level

# How far from each place the scan goes, and in what steps, in pixels of a window.
_REACH, _STEP = 10, 2
# The factor between the sizes that are tried.
_SIZES = 1.25
# The landmark network has the last word, so the cascade stops early and passes more turned and dim faces.
_STAGES = 17
# The least standard deviation of a face, in grey levels.
_FLAT = 2.0


class FaceSearch:
    def __init__(self) -> None:
        cascade = load_cascade(stock_cascade())
        self._cascade = replace(cascade, stages=cascade.stages[:_STAGES], _tables={})
        side = cascade.window[0] + 2 * _REACH
        across, down = grid(cascade, (side, side), _STEP)
        self._everywhere = np.ones((down, across), np.uint8)

    def near(self, picture: Picture, head: HeadPosition) -> HeadPosition | None:
        """The middle of the windows that hold a face, around this head, if any does."""
        side = self._cascade.window[0]
        windows = []
        for place in (head._replace(size=factor * head.size) for factor in (1 / _SIZES, 1, _SIZES)):
            patch = face_patch(picture, place, side, _REACH).astype(np.uint8)
            corners = scan_level(self._cascade, patch, self._everywhere, step=_STEP, flat=_FLAT)
            pixel = place.size / side
            windows += [
                (place.x + (x - _REACH) * pixel, place.y + (y - _REACH) * pixel, place.size)
                for x, y in corners.tolist()
            ]
        if not windows:
            return None
        return HeadPosition(*(sorted(values)[len(windows) // 2] for values in zip(*windows, strict=True)))
