"""Recordings on one clock, as fast as they can be read."""

import heapq
import itertools
import logging
import math
import threading
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

from doortally.app.standalone.annotation import Annotator
from doortally.app.standalone.counted import Sequel
from doortally.app.standalone.station import Station
from doortally.counting.pipeline import Report
from doortally.counting.reports import TrackClosed
from doortally.errors import UsageError
from doortally.face.pack import Pack
from doortally.node.gaps import FrameGaps
from doortally.node.service import View, make_pipeline
from doortally.node.sources import Source
from doortally.protocol.messages import Health
from doortally.protocol.tracks import Verdict
from doortally.system.clock import ManualClock
from doortally.system.process import usable_cores

log = logging.getLogger(__name__)

# A track closes some time after its person passed. The coordinator's clock runs this many seconds behind the
# frames, so that it meets the passages in the order in which they happened.
_HOLD = 10.0


class Replay:
    """Nothing here depends on how fast the machine is, so the same files give the same events."""

    def __init__(
        self,
        station: Station,
        clock: ManualClock,
        annotator: Annotator | None = None,
        sequels: Mapping[int, Sequel] | None = None,
    ) -> None:
        self.verdicts: Counter[Verdict] = Counter()
        self._sequels = sequels or {}
        self._annotator = annotator
        self._station = station
        self._clock = clock
        self._held: list[tuple[float, int, int, TrackClosed | Health]] = []
        self._errors: list[UsageError] = []

    def play(self, sources: Sequence[Source], pack: Pack, stop: threading.Event) -> None:
        """A file that turns out to be damaged raises its error after the events that came before."""
        end = 0.0
        for uplink in self._station.uplinks:
            uplink.set_health(Health(camera="ok"))
        self._station.settle()
        cameras = [self._steps(camera, source, pack) for camera, source in enumerate(sources)]
        steps = heapq.merge(*cameras, key=lambda step: step[0])
        for end, camera, reports, view in itertools.takewhile(lambda _: not stop.is_set(), steps):
            for closed in (report for report in reports if isinstance(report, TrackClosed)):
                if closed.verdict is Verdict.PASSED:
                    if camera in self._sequels and not self._sequels[camera].is_new(closed):
                        continue
                    news = replace(closed, since=max(closed.since, 0), time=max(closed.time, 0))
                    heapq.heappush(self._held, (news.time, camera, news.track, news))
                self.verdicts[closed.verdict] += closed.time >= 0
                if self._annotator:
                    self._annotator.close(camera, closed)
            if self._annotator and view:
                self._annotator.see(camera, view, end)
            self._catch_up(end - _HOLD)
        for unread in cameras:
            unread.close()
        self._catch_up(max([end, *(held[0] for held in self._held)]))
        self._station.coordinator.flush()
        if self._errors:
            raise self._errors[0]

    def _steps(
        self, camera: int, source: Source, pack: Pack
    ) -> Generator[tuple[float, int, list[Report], View | None], None, None]:
        """After each frame: its time, the camera, the reports and, for the annotator, the view."""
        time, pipeline = 0.0, make_pipeline(self._station.uplinks[camera].node, pack)
        gaps, slow, warned = FrameGaps(), False, False
        source.hurry(usable_cores())
        try:
            for frame in self._sequels.get(camera, source).frames(pipeline.wants):
                gaps.look(time := frame.time)
                if slow != bool(gaps.problem):
                    slow = not slow
                    heapq.heappush(self._held, (time, camera, -1, Health(camera="slow" if slow else "ok")))
                    if not warned:
                        warned = True
                        log.warning("at %.0f s, %s %s", time, source.name, gaps.problem)
                reports = pipeline.process(frame)
                view = View(frame, tuple(pipeline.tracks())) if self._annotator else None
                yield time, camera, reports, view
        except UsageError as error:
            self._errors.append(error)
        yield time, camera, pipeline.finish(), None

    def _catch_up(self, until: float) -> None:
        while self._held and self._held[0][0] <= until:
            time, camera, _, news = heapq.heappop(self._held)
            self._advance(time)
            if isinstance(news, Health):
                self._station.uplinks[camera].set_health(news)
            else:
                self._station.uplinks[camera].send(news)
            self._station.settle()
        self._advance(until)

    def _advance(self, seconds: float) -> None:
        if (second := math.floor(seconds)) > self._clock.seconds:
            self._clock.seconds = second
            self._station.coordinator.tick()
        self._clock.seconds = max(self._clock.seconds, seconds)
