"""From a decoder's picture to an upright frame, touching as few pixels as possible."""

from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from doortally.arrays import Image
from doortally.node.frames import Frame

# Formats whose first plane is the grey picture, a byte a pixel.
_PLANAR = frozenset(
    [f"yuv{kind}{layout}p" for kind in ("", "j", "a") for layout in (410, 411, 420, 422, 440, 444)]
    + ["gray", "nv12", "nv21", "nv16"]
)


@dataclass(frozen=True, slots=True)
class Turn:
    """One of the eight ways to lay a picture down: transposed or not, then flipped."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def clockwise(degrees: int) -> "Turn":
        return Turn(degrees in (90, 270), degrees in (90, 180), degrees in (180, 270))

    @staticmethod
    def of(picture: av.VideoFrame) -> "Turn":
        """What the picture's display matrix asks for, as phones record it."""
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return Turn()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)

    def __call__(self, image: Image) -> Image:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image


class Converter:
    """Makes the frames of one stream."""

    def __init__(self, stream: av.VideoStream, rotate: int) -> None:
        self._mounted = Turn.clockwise(rotate)
        self._recorded: Turn | None = None
        # Analogue-era formats have oblong pixels. The detector bears a tenth of distortion, not more.
        aspect = float(stream.sample_aspect_ratio or 1)
        self._stretch = aspect if abs(aspect - 1) > 0.1 and 0.25 <= aspect <= 4 else None
        self._to_gray = VideoReformatter()

    def frame(self, picture: av.VideoFrame, time: float) -> Frame:
        if self._recorded is None:
            self._recorded = Turn.of(picture)
        planar = picture if picture.format.name in _PLANAR else self._to_gray.reformat(picture, format="gray")
        plane = planar.planes[0]
        rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
        gray = self._upright(rows[:, : plane.width])
        return Frame(gray, time, cache(lambda: self._upright(picture.to_ndarray(format="bgr24"))))

    def _upright(self, image: Image) -> Image:
        assert self._recorded is not None
        if self._stretch:
            image = cv2.resize(image, None, fx=self._stretch, fy=1)
        return self._mounted(self._recorded(image))
