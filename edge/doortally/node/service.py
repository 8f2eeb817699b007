"""One camera's service: frames in, through the pipeline, reports and health out."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from doortally.config.services import NodeConfig
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pacing import INTERVAL
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed, TrackOpened, TrackView
from doortally.face.pack import Pack
from doortally.node.delivery.uplink import Uplink
from doortally.node.gaps import FrameGaps
from doortally.node.health import CameraWatch
from doortally.node.sender import Sender
from doortally.node.sources import Capture, CertificatePin, LiveSource, Source, open_source
from doortally.protocol.messages import CameraState, Health
from doortally.protocol.tracks import Verdict

log = logging.getLogger(__name__)

# In seconds.
_POLL = 0.25
_HEALTH_EVERY = 1.0
# Reports go out from another thread, which must not go on saying `ok` if the frame thread hangs.
_HEALTH_LASTS = 7.0


@dataclass(frozen=True, slots=True)
class View:
    """A frame, and the tracks that were open after it."""

    frame: Frame
    tracks: tuple[TrackView, ...]


def open_camera(
    config: NodeConfig, key: str, state_dir: Path | None = None, *, trial: bool = False
) -> Source:
    """The camera's certificate is remembered in `state_dir`. A `trial` reads that, and writes nothing."""
    capture = Capture(config.size, config.fps, config.rotate, config.aspect, config.transport, INTERVAL)
    pin = CertificatePin(state_dir, config.certificate, read_only=trial)
    return open_source(config.source, key, capture, pin)


def doorway_of(config: NodeConfig) -> Doorway:
    return Doorway(config.line, config.ignore, config.floor_line, config.inside)


def make_pipeline(config: NodeConfig, pack: Pack) -> Pipeline:
    return Pipeline(
        pack,
        doorway_of(config),
        direction=config.direction,
        hidden_faces=config.hidden_faces,
        faces="faces" in config.match,
        clothes="clothes" in config.match,
    )


class Node:
    """`run` does the work, on one thread. Other threads, such as a page's, may use everything else."""

    def __init__(self, config: NodeConfig, source: Source, pack: Pack, uplink: Uplink) -> None:
        self.config = config
        self.source = source
        self.pack = pack
        self.uplink = uplink
        self.health = Health(camera="starting")
        # What is wrong with the camera, in a sentence that holds no password.
        self.problem = ""
        # Self-checks that go out with the health: each name's problem, or "" if it passed.
        self.checks: dict[str, str] = {}
        self._pipeline = make_pipeline(config, pack)
        self._send: Callable[[TrackOpened | TrackClosed, bytes | None], None] = uplink.send
        self.wants = self._pipeline.wants
        # Replace it, and the next frame is judged by the new one.
        self.doorway = self._pipeline.doorway
        # These are called on the frame thread, so they must be quick.
        self.on_frame: list[Callable[[View], None]] = []
        self.on_closed: list[Callable[[TrackClosed], None]] = []
        self.thumbnail: Callable[[TrackClosed], bytes | None] | None = None
        self._looked = 0
        self._health_at = time.monotonic()

    def run(self, stop: threading.Event, progress: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is set or a recording ends. `progress` is called unless something hangs."""
        with self.uplink.outbox.saving_behind():
            if isinstance(self.source, LiveSource):
                with Sender(self.pack, self.uplink.send) as sender:
                    self._pipeline.defers_faces, self._send = True, sender.send
                    self._watch(self.source, stop, progress)
            else:
                self._play(stop, progress)

    def _watch(self, source: LiveSource, stop: threading.Event, progress: Callable[[], None]) -> None:
        watch = CameraWatch(source, time.monotonic())
        self.on_closed.append(lambda track: watch.saw_someone() if track.verdict is Verdict.PASSED else None)
        while not stop.is_set():
            if frame := source.read(self.wants, _POLL):
                watch.saw(frame, time.monotonic())
                self.process(frame)
            now = time.monotonic()
            state, problem = watch.check(now)
            self._explain(state, problem)
            if state != self.health.camera and state in ("offline", "stalled"):
                # No frame will come to close the open tracks.
                self._report(self._pipeline.finish())
            self._publish(Health(camera=state, dropped=source.dropped, reopened=source.reopened), now)
            # A restart would not bring an unplugged camera back, but it does free a driver that hangs.
            if not source.hung and self.uplink.alive:
                progress()
        self._report(self._pipeline.finish())

    def _play(self, stop: threading.Event, progress: Callable[[], None]) -> None:
        """A recording, in real time. On a slow board it runs late rather than drop a frame."""
        start, gaps = time.monotonic(), FrameGaps()
        # The pipeline keeps the recording's own clock, so it decides exactly as it does in `doortally run`.
        try:
            for frame in self.source.frames(self.wants):
                due = start + frame.time
                while (early := due - time.monotonic()) > 0 and not stop.wait(min(early, _POLL)):
                    progress()
                if stop.is_set():
                    break
                self.process(frame, start)
                gaps.look(frame.time)
                state: CameraState = "slow" if gaps.problem else "ok"
                self._explain(state, gaps.problem)
                self._publish(Health(camera=state), time.monotonic())
                if self.uplink.alive:
                    progress()
        finally:
            self._report(self._pipeline.finish(), start)
            self._publish(Health(camera="ended"), time.monotonic())

    def process(self, frame: Frame, start: float = 0.0) -> None:
        """One frame of `run`. `start` is the monotonic time at which the frames' clock read 0."""
        self._pipeline.doorway = self.doorway
        reports = self._pipeline.process(frame)
        self._looked += 1
        if listeners := self.on_frame:
            view = View(frame, tuple(self._pipeline.tracks()))
            for listener in listeners:
                listener(view)
        self._report(reports, start)

    def _report(self, reports: Iterable[TrackOpened | TrackClosed], start: float = 0.0) -> None:
        for report in reports:
            thumbnail = None
            if isinstance(report, TrackClosed):
                report = replace(report, since=report.since + start, time=report.time + start)
                thumbnail = self.thumbnail(report) if self.thumbnail else None
                for listener in self.on_closed:
                    listener(report)
            else:
                report = replace(report, time=report.time + start)
            self._send(report, thumbnail)

    def _explain(self, state: CameraState, problem: str) -> None:
        """Logs a new state of the camera, or a new reason for it."""
        name = self.config.name or self.config.id
        before, self.problem = self.problem, problem and f"{name} {problem} ({self.source.name})"
        if problem and (self.problem != before or state != self.health.camera):
            log.warning("%s: camera %s: %s %s", self.config.id, state, self.source.name, problem)
        elif state != self.health.camera and self.source.live:
            log.info("%s: camera %s: %s", self.config.id, state, self.source.name)

    def _publish(self, health: Health, now: float) -> None:
        elapsed = now - self._health_at
        if elapsed >= _HEALTH_EVERY or health.camera != self.health.camera:
            fps = round(self._looked / max(elapsed, _HEALTH_EVERY), 1)
            self.health = msgspec.structs.replace(
                health, fps=fps, checks={**self.checks, "camera": self.problem[:500]}
            )
            self._looked, self._health_at = 0, now
            self.uplink.set_health(self.health, _HEALTH_LASTS if self.source.live else math.inf)
