"""One camera's stages, in order: gate, track, detect, judge, describe."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from time import perf_counter
from typing import Literal

from doortally.counting.detect.black_borders import BlackBorders
from doortally.counting.detect.motion import MotionGate, moves
from doortally.counting.detect.search import FaceSearch, Search
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.judge.passages import judge
from doortally.counting.judge.reflections import note_reflections
from doortally.counting.picture import Picture
from doortally.counting.reports import TrackClosed, TrackOpened, TrackView, Verdict, Way
from doortally.counting.track.heads import HeadTracker
from doortally.counting.track.track import Track
from doortally.counting.track.tracking import Tracker
from doortally.face.pack import Pack
from doortally.system.arrays import Image

# Seconds between the frames that are looked at. Faster cameras add cost and no people.
INTERVAL = 0.1

Report = TrackOpened | TrackClosed


class Pipeline:
    """Turns frames into track reports. It has no clock and no I/O, so equal frames give equal reports.

    `doorway` may be replaced at any time. If `timings` is given, each stage appends its seconds to the list
    under its name: gate, track, detect or features. `hidden_faces` also counts heads that show no face.
    `search` puts another detector in the Haar scan's place, for benchmarks.
    """

    def __init__(
        self,
        pack: Pack,
        doorway: Doorway | None = None,
        timings: dict[str, list[float]] | None = None,
        *,
        direction: Way | Literal["both"] = "in",
        hidden_faces: bool = False,
        faces: bool = True,
        search: Search | None = None,
    ) -> None:
        self.doorway = doorway or Doorway()
        self._pack = pack
        self._way: Way = "out" if direction == "out" else "in"
        self._faces = faces
        self._timings = timings
        numbers = count(1)
        self._gate = MotionGate()
        self._search = search or FaceSearch().find
        self._tracker = Tracker(numbers, keep_colour=pack.needs_colour)
        self._heads = HeadTracker(numbers) if hidden_faces else None
        self._due = -math.inf
        self._borders, self._size = BlackBorders(), (0, 0)

    def wants(self, time: float) -> bool:
        """Whether `process` would look at a frame of this time."""
        return time >= self._due - INTERVAL / 4

    def process(self, frame: Frame) -> list[Report]:
        if not self.wants(frame.time):
            return []
        self._due = INTERVAL + (self._due if frame.time < self._due + INTERVAL else frame.time)
        reports = []
        if frame.gray.shape[::-1] != self._borders.size:
            reports, self._borders = self.finish(), BlackBorders.of(frame.gray)
        whole, frame = frame, self._borders.crop(frame)
        size = self._size = frame.gray.shape[1], frame.gray.shape[0]

        with self._stage("gate"):
            moving = self._gate.moving(frame.gray)
        if not self._tracker.tracks and not self._heads and (moving is None or self._borders_moved(whole)):
            return reports
        with self._stage("track"):
            picture = Picture.of(frame)
            self._tracker.carry(picture, partial(moves, moving, size))
            note_reflections(picture, self._tracker.seen(frame.time))
            ended = self._follow_heads(picture)
        if moving is not None:
            with self._stage("detect"):
                reports += [TrackOpened(track.number, frame.time) for track in self._detect(picture, moving)]
        ended += self._tracker.retire(frame.time, size)
        return reports + [self._close(track) for track in ended]

    def finish(self) -> list[Report]:
        """Close every track, because the frames have stopped. More frames may follow."""
        if self._heads:
            self._heads.clear()
        return [self._close(track, cut_short=True) for track in self._tracker.clear()]

    def tracks(self) -> list[TrackView]:
        return [self._borders.around(track.view()) for track in self._tracker.tracks]

    @property
    def _doorway(self) -> Doorway:
        return self._borders.within(self.doorway)

    def _borders_moved(self, frame: Frame) -> bool:
        """Bars cannot be seen in the dark, so they are looked for again between people."""
        before, self._borders = self._borders, BlackBorders.of(frame.gray)
        if self._borders != before:
            self.finish()
        return self._borders != before

    def _detect(self, picture: Picture, moving: Image) -> list[Track]:
        tracked = [track.last.spot for track in self._tracker.seen(picture.frame.time)]
        return self._tracker.admit(picture, self._search(picture, self._doorway.watched(moving), tracked))

    def _follow_heads(self, picture: Picture) -> list[Track]:
        if not self._heads:
            return []
        faces = [track.expected(picture.frame.time) for track in self._tracker.tracks if track.established]
        return self._heads.update(picture, faces, partial(self._doorway.ignores, size=self._size))

    def _close(self, track: Track, *, cut_short: bool = False) -> TrackClosed:
        verdict = judge(track, self._doorway, self._size, cut_short=cut_short)
        template = None
        way = self._way if verdict is Verdict.PASSED else None
        if way and self._faces:
            with self._stage("features"):
                template = self._pack.fuse(track.shots)
        return TrackClosed(track.number, track.first.time, track.last.time, verdict, template, way)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        yield
        if self._timings is not None:
            self._timings.setdefault(name, []).append(perf_counter() - started)
