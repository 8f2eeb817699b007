"""Consecutive recordings as one stream of frames, in which empty footage is not decoded."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from doortally.app.recordings.survey import KEY, Recording
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline, Report
from doortally.errors import UsageError
from doortally.node.gaps import LONGEST_STEP
from doortally.node.sources import Capture
from doortally.node.sources.stillness import Moment, Stillness
from doortally.node.sources.video import Stretch, VideoFile

# All in seconds. Names give whole seconds, so a file that begins nearer than this to the end of the one
# before it continues that one.
_JOINED = 0.99
# Nobody is followed across a longer gap than this.
_BREAK = 2.0
# Decoding begins this long before motion is found, and goes on this long after it.
_LEAD, _TRAIL = 2.0, 1.0


@dataclass
class _Piece:
    """A stretch of a file, which begins at `offset` on the stream's clock and at the Unix time `began`."""

    file: VideoFile
    stretch: Stretch
    moments: list[Moment]
    offset: float
    began: float
    is_last: bool

    @property
    def start(self) -> float:
        return self.offset + self.stretch.start

    @property
    def end(self) -> float:
        return self.offset + self.stretch.end


class Footage:
    """The recordings between two Unix times, through one pipeline.

    `filmed` holds the spans that have been dealt with, `problems` what was wrong with any file, and `slow`
    the seconds that had too few frames. With `decode_all`, empty footage is decoded too.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        capture: Capture,
        span: tuple[float, float] = (-math.inf, math.inf),
        *,
        threads: int = 1,
        decode_all: bool = False,
    ) -> None:
        self.filmed: list[tuple[float, float]] = []
        self.problems: list[str] = []
        self.slow = 0.0
        self._recordings, self._capture, self._span = recordings, capture, span
        self._threads, self._decode_all = threads, decode_all
        # Where each file begins on the stream's clock, and what must be added to get a Unix time there.
        self._shifts: list[tuple[float, float]] = []

    def unix_time(self, time: float) -> float:
        """Of a time on the frames' clock. Going by each file's own name keeps small errors from adding up."""
        return time + self._shifts[max(bisect_right(self._shifts, (time, math.inf)) - 1, 0)][1]

    def play(
        self, pipeline: Pipeline, goes_on: Callable[[], bool]
    ) -> Iterator[tuple[Frame | None, list[Report]]]:
        """Each look and its reports. There is no frame where the footage breaks off."""
        played = resumed = -math.inf
        decoding = None
        for piece, ahead in _with_lookahead(self._pieces()):
            if piece.start > played + _BREAK:
                yield None, pipeline.finish()
                decoding = None

            def is_needed(time: float, piece: _Piece = piece, ahead: Sequence[_Piece] = ahead) -> bool:
                if self._decode_all or pipeline.tracks():
                    return True
                # The latest come first, since motion there makes it needless to try the earlier ones.
                return any(
                    time - _TRAIL <= each.offset + moment.time <= piece.end + _LEAD and moment.moves()
                    for each in (*reversed(ahead), piece)
                    for moment in reversed(each.moments)
                )

            if is_needed(piece.start):
                resumed = resumed if decoding else piece.start
                if decoding is not piece.file:
                    piece.file.resume(piece.stretch, piece.start - resumed)
                decoding = piece.file
                for frame in self._frames(piece, pipeline):
                    yield frame, pipeline.process(frame)
                    if not is_needed(frame.time):
                        decoding = None
                        break
            else:
                decoding = None
            self._note(piece)
            played = max(played, piece.end)
            if not goes_on():
                break
        yield None, pipeline.finish()

    def _frames(self, piece: _Piece, pipeline: Pipeline) -> Iterator[Frame]:
        # Rounded, so that a frame has the same time wherever the files were cut. The pipeline wants no frame
        # that is older than its last, which leaves out the time that two files share.
        for frame in piece.file.frames_of(
            piece.stretch, lambda at: pipeline.wants(round(piece.offset + at, 6))
        ):
            yield replace(frame, time=round(piece.offset + frame.time, 6))

    def _note(self, piece: _Piece) -> None:
        file, stretch = piece.file, piece.stretch
        start, end = piece.began + stretch.start, piece.began + stretch.end
        if file.damaged and not file.pictures:
            end = start
        if self.filmed and start < self.filmed[-1][1] + _JOINED:
            start, before = self.filmed.pop()
            end = max(end, before)
        self.filmed.append((start, end))
        if stretch.end - stretch.start > LONGEST_STEP * len(stretch.packets):
            self.slow += stretch.end - stretch.start
        if piece.is_last:
            try:
                if stretch.is_last:
                    file.check(decoded=bool(file.damaged))
                if file.damaged:
                    self.problems.append(f"{KEY}: {file.name} has damaged frames, which were skipped")
            except UsageError as error:
                self.problems.append(str(error))
            file.close()

    def _pieces(self) -> Iterator[_Piece]:
        since, until = self._span
        # How far the footage has been read, as a Unix time and on the stream's clock.
        reached, time = -math.inf, 0.0
        for recording in self._recordings:
            gap = recording.start - reached
            is_joined = abs(gap) < _JOINED
            if reached >= until or (not is_joined and recording.end <= max(reached, since)):
                continue
            try:
                file = VideoFile(recording.path, KEY, self._capture)
            except UsageError as error:
                self.problems.append(str(error))
                continue
            file.hurry(self._threads)
            offset = time if is_joined or not self._shifts else time + gap
            self._shifts.append((max(time, offset), recording.start - offset))
            skipped = 0.0 if is_joined else max(reached, since) - recording.start
            stillness = Stillness(file.stream)
            for stretch in file.stretches(skipped):
                is_last = stretch.is_last or recording.start + stretch.end >= until
                if stretch.end > skipped or is_last:
                    yield _Piece(file, stretch, stillness.moments(stretch), offset, recording.start, is_last)
                if is_last:
                    break
            if offset + stretch.end > time:
                reached, time = recording.start + stretch.end, offset + stretch.end


def _with_lookahead(pieces: Iterator[_Piece]) -> Iterator[tuple[_Piece, Sequence[_Piece]]]:
    """Each piece, with those that begin soon enough after it for their motion to need it as a lead."""
    ahead: deque[_Piece] = deque()
    for piece in pieces:
        ahead.append(piece)
        # The second test bounds what footage with wrong time stamps can make it hold.
        while ahead[-1].end >= ahead[0].end + _LEAD - 0.01 or len(ahead) > 64:
            yield ahead.popleft(), ahead
    while ahead:
        yield ahead.popleft(), ahead
