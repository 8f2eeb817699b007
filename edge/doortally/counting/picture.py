"""A frame at the size that the search and the optical flow work on."""

from dataclasses import dataclass

import cv2

from doortally.counting.frames import Frame
from doortally.system.arrays import Image

# The shorter side of the working picture. A fixed size makes cost and behaviour the same at any resolution.
WORKING_SIDE = 360


@dataclass(frozen=True, slots=True)
class Picture:
    """`small` is the frame divided by `scale`. Boxes are always in the frame's own pixels."""

    frame: Frame
    small: Image
    scale: float

    @classmethod
    def of(cls, frame: Frame) -> "Picture":
        height, width = frame.gray.shape
        scale = min(height, width) / WORKING_SIDE
        gray = frame.gray
        # Halving averages the noise away and is far quicker than area resampling by any other factor.
        while min(gray.shape) >= 2 * WORKING_SIDE:
            rows, columns = gray.shape[0] // 2, gray.shape[1] // 2
            gray = cv2.resize(gray[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
        return cls(frame, cv2.resize(gray, (round(width / scale), round(height / scale))), scale)

    @property
    def size(self) -> tuple[int, int]:
        """The frame's width and height."""
        return self.frame.gray.shape[1], self.frame.gray.shape[0]
