"""Viola-Jones face detection."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.cascade import Cascade, load_cascade, stock_cascade
from doortally.system.arrays import Image, Ints
from doortally_kernels.haar import scan

# OpenCV drops windows whose standard deviation is no more than this.
_FLAT = 10.0


def scan_level(
    cascade: Cascade, level: Image, wanted: Image, *, step: int, flat: float = _FLAT, skip: bool = False
) -> Ints:
    """The top left corners of the windows that pass, among those `wanted`, in one level of a pyramid."""
    # A few row lengths serve all sizes, so that few tables are made. They avoid powers of two, at which
    # every row of a window would fall in the same cache set.
    stride = (1 << (level.shape[1] - 1).bit_length()) + 32
    return scan(level, wanted, cascade.window, stride, step, flat, skip, cascade.tables(stride, step))


def grid(cascade: Cascade, size: tuple[int, int], step: int) -> tuple[int, int]:
    """How many window positions a level of this width and height has, across and down."""
    return (size[0] - cascade.window[0]) // step + 1, (size[1] - cascade.window[1]) // step + 1


class Detector:
    """Finds the windows that `cv2.CascadeClassifier.detectMultiScale` finds, several times sooner.

    `cascade_path` is an OpenCV Haar cascade with upright features; the default is `frontalface_alt`.
    A `scale_factor` nearer 1 finds more and costs more. `min_neighbors` is how many more windows must agree
    on a face, and 0 returns every raw window. `min_size` is in pixels. Threads may share a detector.
    """

    def __init__(
        self,
        cascade_path: str | PathLike[str] | None = None,
        scale_factor: float = 1.15,
        min_neighbors: int = 3,
        min_size: int = 40,
    ) -> None:
        if not scale_factor >= 1.001:
            raise UsageError(f"scale_factor is {scale_factor}: it must be 1.001 or more; 1.15 is usual")
        self._cascade = load_cascade(stock_cascade() if cascade_path is None else Path(cascade_path))
        self._scale_factor = scale_factor
        self._min_neighbors = min_neighbors
        self._min_size = min_size

    def detect(self, gray: Image) -> Ints:
        """An (n, 4) array of x, y, width and height, for an 8-bit grey picture."""
        if not isinstance(gray, np.ndarray) or gray.ndim != 2 or gray.dtype != np.uint8:
            raise UsageError(
                "detect takes a 2-D uint8 array; convert with cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)"
            )
        height, width = gray.shape
        found = [np.empty((0, 4), np.int32)]
        for scale in self._scales(width, height):
            size = round(np.float32(width) / scale), round(np.float32(height) / scale)
            step = 1 if scale >= 2 else 2
            level = cv2.resize(gray, size, interpolation=cv2.INTER_LINEAR_EXACT)
            everywhere = np.ones(grid(self._cascade, size, step)[::-1], np.uint8)
            corners = scan_level(self._cascade, level, everywhere, step=step, skip=True)
            windows = np.hstack([corners, np.tile(self._cascade.window, (len(corners), 1))])
            found.append(np.rint(windows.astype(np.float32) * scale).astype(np.int32))
        boxes = np.concatenate(found)
        if self._min_neighbors > 0:
            grouped, _ = cv2.groupRectangles(boxes.tolist(), self._min_neighbors, 0.2)
            boxes = np.array(grouped, np.int32).reshape(-1, 4)
        boxes[:, 2:] = np.minimum(boxes[:, 2:], (width, height) - boxes[:, :2])
        return boxes

    def _scales(self, width: int, height: int) -> Iterator[np.float32]:
        scale = 1.0
        while True:
            across, down = (round(side * scale) for side in self._cascade.window)
            if across > width or down > height:
                return
            if min(across, down) >= self._min_size:
                yield np.float32(scale)
            scale *= self._scale_factor
