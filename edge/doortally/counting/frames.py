"""A frame, as every source yields it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2

from doortally.system.arrays import Box, Floats, Image


class Chroma(NamedTuple):
    """A decoder's colour planes, upright and of any resolution, and the 3×4 matrix from YUV to BGR."""

    u: Image
    v: Image
    to_bgr: Floats


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright picture.

    `gray` may be a view of a decoder's luma plane. `time` is in seconds and rises: a file's own time, or the
    monotonic time of capture. `colour` makes the whole BGR picture, at any resolution. For a part of it or a
    small copy, `patch` is cheaper.
    """

    gray: Image
    time: float
    colour: Callable[[], Image]
    chroma: Callable[[], Chroma] | None = None

    def patch(self, box: Box, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> Image:
        """The part of `box` that lies in the frame, in BGR, resized to this width and height.

        Where the source has colour planes, only the pixels of the result are converted.
        """

        def resized(picture: Image) -> Image:
            return cv2.resize(self._cut(picture, box), size, interpolation=interpolation)

        if self.chroma is None:
            return resized(self.colour())
        u, v, to_bgr = self.chroma()
        return cv2.transform(cv2.merge([resized(self.gray), resized(u), resized(v)]), to_bgr)

    def part(self, box: Box) -> "Frame":
        """The frame of a camera that saw only `box`. Nothing is copied."""
        planes = self.chroma

        def chroma() -> Chroma:
            assert planes
            u, v, to_bgr = planes()
            return Chroma(self._cut(u, box), self._cut(v, box), to_bgr)

        return replace(
            self,
            gray=self._cut(self.gray, box),
            colour=lambda: self._cut(self.colour(), box),
            chroma=chroma if planes else None,
        )

    def _cut(self, picture: Image, box: Box) -> Image:
        """A view of `box`, at least one pixel large, in a picture of this frame at any resolution."""
        x, y, width, height = box
        rows = _span(y, height, len(picture), len(self.gray))
        return picture[rows, _span(x, width, picture.shape[1], self.gray.shape[1])]


def _span(start: float, length: float, pixels: int, frame_pixels: int) -> slice:
    zoom = pixels / frame_pixels
    first = min(max(round(start * zoom), 0), pixels - 1)
    return slice(first, max(round((start + length) * zoom), first + 1))
