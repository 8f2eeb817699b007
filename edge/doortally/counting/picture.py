"""A frame at the sizes that the searches and the optical flow work on."""

from functools import cached_property

import cv2

from doortally.system.arrays import Image

# A picture is halved while its shorter side stays this long, so that cost barely grows with resolution.
_WORKING_SIDE = 360


class Picture:
    """`small` is a copy of a frame of this `size`, whose own pixels all boxes are in."""

    def __init__(self, time: float, gray: Image, size: tuple[int, int] | None = None) -> None:
        self.time, self.size = time, size or (gray.shape[1], gray.shape[0])
        self.small = gray
        while min(self.small.shape) >= 2 * _WORKING_SIDE:
            self.small = _halved(self.small)
        if self.small is gray:
            self.small = gray.copy()  # a source may use its buffer again
        self._levels = [self.small]

    @cached_property
    def light(self) -> float:
        """Its mean grey, which is never quite 0."""
        return cv2.mean(self.small)[0] + 1

    def level(self, step: float) -> tuple[Image, float]:
        """The copy to sample at steps of so many of the frame's pixels, and the size of its own pixels."""
        pixel = 2 ** (round(self.size[0] / self.small.shape[1]).bit_length() - 1)
        halvings = max(min(int(step / pixel), min(self.small.shape) // 2).bit_length() - 1, 0)
        while len(self._levels) <= halvings:
            self._levels.append(_halved(self._levels[-1]))
        return self._levels[halvings], pixel * 2**halvings


def _halved(gray: Image) -> Image:
    """Halving averages the noise away, and is far quicker than area resampling by any other factor."""
    rows, columns = gray.shape[0] // 2, gray.shape[1] // 2
    return cv2.resize(gray[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
