"""A frame at the sizes that the searches and the optical flow work on."""

import cv2

from doortally.counting.frames import Frame
from doortally.system.arrays import Image

# The shorter side of the working picture. A fixed size makes cost and behaviour the same at any resolution.
WORKING_SIDE = 360
_HALVINGS = 3


class Picture:
    """`small` is the frame divided by `scale`. Boxes are always in the frame's own pixels.

    It does not keep its frame alive, so the last few cost little memory.
    """

    def __init__(self, frame: Frame) -> None:
        self.time = frame.time
        height, width = frame.gray.shape
        self.size = width, height
        self.scale = min(height, width) / WORKING_SIDE
        gray = frame.gray
        while min(gray.shape) >= 2 * WORKING_SIDE:
            gray = _halved(gray)
        self.small = cv2.resize(gray, (round(width / self.scale), round(height / self.scale)))
        self._levels = [self.small]

    def level(self, step: float) -> tuple[Image, float]:
        """The copy to sample at steps of so many of the frame's pixels, and the size of its own pixels."""
        halvings = min(max(int(step / self.scale * 1.2).bit_length() - 1, 0), _HALVINGS)
        while len(self._levels) <= halvings:
            self._levels.append(_halved(self._levels[-1]))
        return self._levels[halvings], self.scale * 2**halvings


def _halved(gray: Image) -> Image:
    """Halving averages the noise away, and is far quicker than area resampling by any other factor."""
    rows, columns = gray.shape[0] // 2, gray.shape[1] // 2
    return cv2.resize(gray[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
