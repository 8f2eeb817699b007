"""One camera's stages, in order: gate, track, detect, judge, describe."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter

from doortally.arrays import Image
from doortally.face.pack import Pack
from doortally.node.doorway import Doorway
from doortally.node.frames import Frame
from doortally.node.motion import MotionGate
from doortally.node.passages import judge
from doortally.node.picture import Picture
from doortally.node.reflections import note_reflections
from doortally.node.reports import TrackClosed, TrackOpened, TrackView, Verdict
from doortally.node.search import FaceSearch
from doortally.node.spot import Spot
from doortally.node.track import Track
from doortally.node.tracking import Tracker

# Seconds between the frames that are looked at. Faster cameras add cost and no people.
INTERVAL = 0.1

Report = TrackOpened | TrackClosed


class Pipeline:
    """Turns frames into track reports. It has no clock and no I/O, so equal frames give equal reports.

    `doorway` may be replaced at any time. If `timings` is given, each stage appends its seconds to the list
    under its name: gate, track, detect or features.
    """

    def __init__(
        self, pack: Pack, doorway: Doorway | None = None, timings: dict[str, list[float]] | None = None
    ) -> None:
        self.doorway = doorway or Doorway()
        self._pack = pack
        self._timings = timings
        self._gate = MotionGate()
        self._search = FaceSearch()
        self._tracker = Tracker(keep_colour=pack.needs_colour)
        self._due = -math.inf
        self._size = 0, 0

    def wants(self, time: float) -> bool:
        """Whether `process` would look at a frame of this time."""
        return time >= self._due - INTERVAL / 4

    def process(self, frame: Frame) -> list[Report]:
        if not self.wants(frame.time):
            return []
        self._due = max(self._due, frame.time - INTERVAL / 4) + INTERVAL
        size = frame.gray.shape[1], frame.gray.shape[0]
        reports = self.finish() if size != self._size else []
        self._size = size

        with self._stage("gate"):
            moving = self._gate.moving(frame.gray)
        if moving is None and not self._tracker.tracks:
            return reports
        with self._stage("track"):
            picture = Picture.of(frame)
            self._tracker.carry(picture, partial(_moves, moving, size))
        if moving is not None:
            with self._stage("detect"):
                seen = self._tracker.seen(frame.time)
                note_reflections(picture, seen)
                tracked = [track.last.spot for track in seen]
                detections = self._search.find(picture, self.doorway.watched(moving), tracked)
                reports += [
                    TrackOpened(track.number, frame.time)
                    for track in self._tracker.admit(picture, detections)
                ]
        return reports + [self._close(track) for track in self._tracker.retire(frame.time, size)]

    def finish(self) -> list[Report]:
        """Close every track, because the frames have stopped. More frames may follow."""
        return [self._close(track, cut_short=True) for track in self._tracker.clear()]

    def tracks(self) -> list[TrackView]:
        return [
            TrackView(
                track.number,
                track.last.spot.box,
                tuple(step.spot[:2] for step in track.path),
                track.yaw,
                track.pitch,
            )
            for track in self._tracker.tracks
        ]

    def _close(self, track: Track, *, cut_short: bool = False) -> TrackClosed:
        verdict = judge(track, self.doorway, self._size, cut_short=cut_short)
        template = None
        if verdict is Verdict.PASSED:
            with self._stage("features"):
                template = self._pack.fuse(track.shots)
        return TrackClosed(track.number, track.first.time, track.last.time, verdict, template)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        yield
        if self._timings is not None:
            self._timings.setdefault(name, []).append(perf_counter() - started)


def _moves(moving: Image | None, size: tuple[int, int], spot: Spot) -> bool:
    if moving is None:
        return False
    x, y, reach = (value * moving.shape[1] / size[0] for value in (spot.x, spot.y, spot.size / 2))
    return bool(
        moving[max(0, int(y - reach)) : int(y + reach) + 1, max(0, int(x - reach)) : int(x + reach) + 1].any()
    )
