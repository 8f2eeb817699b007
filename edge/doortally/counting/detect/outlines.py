"""Heads and shoulders in the foreground of a picture, whatever the face shows."""

import cv2
import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.face_position import FacePosition
from doortally.system.arrays import Floats, Image

# Cells along the frame's shorter side, and the widths of a head in cells.
_CELLS = 120
_WIDTHS = (7, 9, 12, 15, 19, 24, 30)
_PAD = 3 * _WIDTHS[-1]
# How much of a frame enters the background: little where someone stands, or they would fade into it.
_BLEND_EMPTY, _BLEND_COVERED = 0.1, 0.004
# Parts of an outline as left, top, right and bottom, in head widths from the head's centre.
_HEAD = (-0.45, -0.55, 0.45, 0.5)
_BODY = (-0.9, 1.0, 0.9, 2.5)
_AROUND = ((-0.5, -1.1, 0.5, -0.8), (-0.95, -0.6, -0.6, 0.3), (0.6, -0.6, 0.95, 0.3))
# By how much the head and body must be fuller than their surroundings, from 0 to 1.
_FIT = 0.72


class OutlineFinder:
    """Needs the plain background around a head, so it misses people who walk in front of others."""

    def __init__(self) -> None:
        self._background: Floats | None = None

    def find(self, picture: Picture) -> list[FacePosition]:
        """The heads, best fit first. One head may appear at several sizes."""
        foreground = self._foreground(picture.small)
        padded = cv2.copyMakeBorder(foreground, _PAD, _PAD, _PAD, _PAD, cv2.BORDER_REPLICATE)
        sums = cv2.integral(padded, sdepth=cv2.CV_32F)
        scale = min(picture.size) / _CELLS
        found = []
        for width in _WIDTHS:
            step = width // 5
            head, body, *around = (_filled(sums, part, width, step) for part in (_HEAD, _BODY, *_AROUND))
            fit = np.minimum(head, body + 0.15) - np.maximum.reduce(around)
            peaks = (fit > _FIT) & (fit == cv2.dilate(fit, np.ones((5, 5), np.uint8)))
            for y, x in np.argwhere(peaks).tolist():
                found.append((fit[y, x], FacePosition(x * step * scale, y * step * scale, width * scale)))
        return [spot for _, spot in sorted(found, reverse=True)]

    def _foreground(self, gray: Image) -> Image:
        shrink = _CELLS / min(gray.shape)
        cells = cv2.resize(gray, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA).astype(np.float32)
        if self._background is None or self._background.shape != cells.shape:
            self._background = cells
        change = cells - self._background
        covered = np.abs(change) > 5 + 0.1 * self._background
        self._background += change * np.where(covered, np.float32(_BLEND_COVERED), np.float32(_BLEND_EMPTY))
        return cv2.morphologyEx(covered.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def _filled(sums: Image, part: tuple[float, ...], width: int, step: int) -> Floats:
    """For a head centred on every `step`th cell, the share of this part that is foreground."""
    rows, columns = (side - 2 * _PAD - 1 for side in sums.shape)
    x0, y0, x1, y1 = (_PAD + round(width * edge) for edge in part)
    a, b, c, d = (sums[y : y + rows : step, x : x + columns : step] for y in (y0, y1) for x in (x0, x1))
    shares: Floats = (a + d - b - c) / ((x1 - x0) * (y1 - y0))
    return shares
