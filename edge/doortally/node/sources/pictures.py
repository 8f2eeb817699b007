"""From a decoder's picture to an upright frame, touching as few pixels as possible."""

import threading
from dataclasses import dataclass
from functools import cache, partial
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from doortally.counting.frames import Chroma, Frame
from doortally.node.sources.base import Capture
from doortally.system.arrays import Floats, Image

# Formats whose planes are Y, U and V, with a byte for each sample.
_YUV = frozenset(
    f"yuv{kind}{layout}p" for kind in ("", "j", "a") for layout in (410, 411, 420, 422, 440, 444)
)
# Formats whose first plane is the grey picture.
_PLANAR = _YUV | {"gray", "nv12", "nv21", "nv16"}
# FFmpeg's numbers for the colours of high-definition video, and for levels that run from 0 to 255.
_BT709, _FULL_RANGE = 1, 2
# Recorders keep 1080p and 720p at half their width, as "1080N" and "720N", and do not say so in the stream.
_HALF_WIDTH = dict.fromkeys([(960, 1080), (944, 1080), (640, 720)], 16 / 9)


@dataclass(frozen=True, slots=True)
class Orientation:
    """One of the eight ways to lay a picture down: transposed or not, then flipped."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def clockwise(degrees: int) -> "Orientation":
        return Orientation(degrees in (90, 270), degrees in (90, 180), degrees in (180, 270))

    @staticmethod
    def of(picture: av.VideoFrame) -> "Orientation":
        """What the picture's display matrix asks for, as phones record it."""
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return Orientation()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)

    def __call__(self, image: Image) -> Image:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image


@cache
def yuv_to_bgr(*, high_definition: bool = False, full_range: bool = False) -> Floats:
    """The matrix of ITU-R BT.709 or BT.601, with the offsets in its last column."""
    red, blue = (0.2126, 0.0722) if high_definition else (0.299, 0.114)
    luma = np.array([blue, 1 - red - blue, red])
    to_yuv = np.array([luma, ([1, 0, 0] - luma) / (2 - 2 * blue), ([0, 0, 1] - luma) / (2 - 2 * red)])
    levels, black = ([255, 255, 255], 0) if full_range else ([219, 224, 224], 16)
    matrix = np.linalg.inv(to_yuv) * 255 / levels
    return np.column_stack([matrix, -matrix @ [black, 128, 128]])


def plane_of(picture: av.VideoFrame, index: int = 0) -> Image:
    """A view of the plane, without the padding at the end of its rows."""
    plane = picture.planes[index]
    return np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]


def stretched(image: Image, aspect: float | None) -> Image:
    """The picture at its own height, and `aspect` times as wide."""
    height, width = image.shape[:2]
    wanted = max(round(height * aspect), 1) if aspect else width
    return image if abs(wanted - width) <= 1 else cv2.resize(image, (wanted, height))


class Converter:
    """Makes the frames of one stream."""

    def __init__(self, stream: av.VideoStream, capture: Capture) -> None:
        self._mounted = Orientation.clockwise(capture.rotate)
        self._aspect = capture.aspect
        self._recorded: Orientation | None = None
        # Analogue-era formats have oblong pixels. The detector bears a tenth of distortion, not more.
        aspect = float(stream.sample_aspect_ratio or 1)
        self._stretch = aspect if abs(aspect - 1) > 0.1 and 0.25 <= aspect <= 4 else None
        # Setting a conversion up costs more than running it. A page asks for colour from its own thread.
        self._to_gray, self._to_colour = VideoReformatter(), VideoReformatter()
        self._colour_lock = threading.Lock()

    def frame(self, picture: av.VideoFrame, time: float) -> Frame:
        if self._recorded is None:
            self._recorded = Orientation.of(picture)
        planar = picture
        if picture.format.name not in _PLANAR:
            planar = self._to_gray.reformat(picture, format="gray", threads=1)
        chroma = cache(partial(self._chroma, picture)) if picture.format.name in _YUV else None
        gray = self._upright(self._stretched(plane_of(planar)))
        return Frame(gray, time, cache(partial(self._colour, picture)), chroma)

    def _chroma(self, picture: av.VideoFrame) -> Chroma:
        matrix = yuv_to_bgr(
            high_definition=picture.colorspace == _BT709, full_range=picture.color_range == _FULL_RANGE
        )
        return Chroma(self._upright(plane_of(picture, 1)), self._upright(plane_of(picture, 2)), matrix)

    def _colour(self, picture: av.VideoFrame) -> Image:
        with self._colour_lock:
            packed = self._to_colour.reformat(picture, format="bgr24", threads=1)
        return self._upright(self._stretched(packed.to_ndarray()))

    def _stretched(self, image: Image) -> Image:
        height, width = image.shape[:2]
        stated = self._stretch and self._stretch * width / height
        return stretched(image, self._aspect or stated or _HALF_WIDTH.get((width, height)))

    def _upright(self, image: Image) -> Image:
        assert self._recorded is not None
        return self._mounted(self._recorded(image))
