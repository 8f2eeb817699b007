"""When something moves in H.264 or H.265, found by decoding about one picture in each second.

Most pictures are stored as a change to the one before. Such a picture can be decoded without its
predecessors: FFmpeg then applies the change to plain grey, or to the key frame if it was given that. A still
scene changes by noise only, whereas anyone who walks leaves a mark. Unlike the size of a packet, this also
works when the camera holds its bit rate constant.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import av
import cv2
import numpy as np

from doortally.node.sources.base import MAX_PIXELS
from doortally.node.sources.decoding import Packet
from doortally.node.sources.pictures import plane_of
from doortally.node.sources.video import Stretch
from doortally.system.arrays import Floats

# Seconds of footage from which one picture is tried.
_WINDOW = 1.0
# The first pictures after a key frame are large because they sharpen it, and not because anything moves.
_SHARPENING = 3
# Cells along the picture's shorter side.
_CELLS = 60
# Recorders burn a ticking clock into the top or the bottom of the picture. Nobody passes only there.
_TOP, _BOTTOM = 0.12, 0.9
# In grey levels. On plain grey, a mark is a change of this much over a patch of five cells by five.
_FAINT = 1.5
# On the key frame, it is a change of one cell by this much. Noise raises the bar, up to a limit.
_MARK, _ABOVE_NOISE, _SURE_MARK = 10.0, 8.0, 24.0
# People are faint in a dark picture, so the bar is never over this share of its brightness.
_CONTRAST = 0.15
# A picture that is over this share of its key frame's size is too noisy to be judged on plain grey.
_NOISY = 0.2
_OPTIONS = {
    # Otherwise a picture that cannot be decoded alone comes out as a copy of some earlier one.
    "err_detect": "explode",
    "flags": "+output_corrupt",
    "flags2": "+showall",
    "skip_loop_filter": "all",
    "max_pixels": str(MAX_PIXELS),
}


class Moment(NamedTuple):
    """`moves()` says whether something moves at this `time` of the file."""

    time: float
    moves: Callable[[], bool]


class Stillness:
    """For one video stream. Whatever cannot be shown to be still is said to move."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._codec: av.VideoCodecContext | None = None
        if (name := stream.codec_context.name) in ("h264", "hevc"):
            self._codec = av.CodecContext.create("h264" if name == "h264" else "hevc", "r")
            self._codec.extradata = stream.codec_context.extradata
            self._codec.thread_count, self._codec.options = 1, dict(_OPTIONS)

    def moments(self, stretch: Stretch) -> list[Moment]:
        """About one for each second of this stretch, in order. Nothing is decoded until one is asked."""
        packets, length = stretch.packets, stretch.end - stretch.start
        changes = np.arange(_SHARPENING + 1, len(packets))
        windows = np.array_split(changes, max(math.ceil(length / _WINDOW - 0.1), 1))
        if not self._codec or not len(windows[-1]) or not packets[0].is_keyframe:
            return [Moment(time, lambda: True) for time in (stretch.start, stretch.end)]
        moments = []
        for window in windows:
            # The largest picture holds the most change.
            largest = sorted(window.tolist(), key=lambda number: -packets[number].size)[:3]
            moves = partial(self._moves, packets[0], [packets[number] for number in largest])
            moments.append(Moment(stretch.start + length * largest[0] / len(packets), cache(moves)))
        return moments

    def _moves(self, key: Packet, changes: list[Packet]) -> bool:
        """The look on plain grey is cheap, and clears most empty footage. That on the key frame is surer."""
        # Some pictures cannot be decoded out of turn. The next largest is then tried.
        quiet = changes if changes[0].size < _NOISY * key.size else []
        cells = next((cells for change in quiet for cells in self._cells(change)), None)
        if cells is not None and cv2.blur(abs(cells - np.median(cells)), (5, 5)).max() < _FAINT:
            return False
        for change in changes:
            if len(pictures := self._cells(key, change)) == 2:
                marks = abs(pictures[1] - pictures[0])
                noise, brightness = float(np.median(marks)), float(np.median(pictures[0]))
                return bool(
                    marks.max() > min(_MARK + _ABOVE_NOISE * noise, _SURE_MARK, _CONTRAST * brightness)
                )
        return True

    def _cells(self, *packets: Packet) -> list[Floats]:
        """A coarse copy of each picture that these packets give by themselves."""
        assert self._codec
        try:
            pictures = [picture for packet in (*packets, None) for picture in self._codec.decode(packet)]
        except av.FFmpegError:
            pictures = []
        self._codec.flush_buffers()
        return [_coarse(picture) for picture in pictures if picture.format.components[0].bits == 8]


def _coarse(picture: av.VideoFrame) -> Floats:
    gray = plane_of(picture)
    rows, columns = (round(side * _CELLS / min(gray.shape)) for side in gray.shape)
    samples = cv2.resize(gray, (4 * columns, 4 * rows)).astype(np.float32)
    cells = cv2.resize(samples, (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(cells[round(_TOP * rows) : round(_BOTTOM * rows)], np.float32)
