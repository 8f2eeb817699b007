"""A node's side of the link: takes closed tracks, and sees each passage through to the coordinator."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from msgspec.structs import replace

from doortally import __version__
from doortally.config.services import Config
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.errors import DoortallyError, UsageError
from doortally.face.template import Template
from doortally.node.delivery.handover import Handover
from doortally.node.delivery.health_topic import HealthTopic, within_limits
from doortally.node.delivery.outbox import Outbox
from doortally.protocol import messages
from doortally.protocol.link import Link, Message
from doortally.protocol.messages import HEARTBEAT_S, LIMITS, Bucket, Health, Limit, Reply, Report, SentPassage
from doortally.protocol.sealing import Content, seal
from doortally.protocol.tracks import Verdict
from doortally.system.board import board_model
from doortally.system.bounded import remember
from doortally.system.clock import Clock, SleepWatch
from doortally.system.process import in_background

log = logging.getLogger(__name__)

RETRY_S = 1.0
# How long another coordinator has to take a node that one of them does not know.
ELSEWHERE_S = 5.0
# Thumbnails, and templates that have no key yet, wait in memory only.
MAX_HELD = 2048
_HUNG = "the node has stopped looking at its pictures; restart it"
# Just under what the coordinator allows.
_PACE = Limit(LIMITS["report"].size // 2, 0.8 * LIMITS["report"].rate, LIMITS["report"].burst / 2)


class Uplink:
    """Use it as a context manager. No method waits for the broker unless its name says so.

    One batch is on its way at a time, always from the front of the outbox, so passages arrive in order. While
    the coordinator is silent, only empty reports go out.
    """

    def __init__(self, config: Config, pack: str, clock: Clock | None = None) -> None:
        assert config.node is not None
        self.node, self.topics = config.node, messages.Topics(config.prefix)
        self.refusal: str | None = None
        self.link = Link(
            config.broker, f"{config.prefix}-node-{self.node.id}", self.topics.node(self.node.id, "status")
        )
        self.link.subscribe(self.topics.to_node(self.node.id), self._received)
        self._health_topic = HealthTopic(self.link, self.topics, self.node)
        self.link.on_connect(lambda _: self._tell())
        self.outbox = Outbox(config.state_dir)
        self._pack, self._clock = pack, clock or Clock()
        self._board = board_model()[:100]
        self._run = secrets.token_hex(8)
        self._number = self._blind_spells = 0
        self._handover = Handover(config.state_dir, self._run, self._clock)
        self._health, self._health_until = Health(), math.inf
        self._watching_since: float | None = None
        self._held: dict[tuple[int, Content], bytes] = {}
        # The latest report sent, the latest answered, and the first that holds the latest news.
        self._serial = self._answered = self._news = 0
        # The serial of the batch on its way, and the outbox id that its reply confirms.
        self._batch = (0, 0)
        # How many faults this run has reported, and the serial of the first report that held them all.
        self._reported_faults = (0, 0)
        self._replies: list[tuple[Reply, float]] = []
        self._reply: Reply | None = None
        self._reply_clock = 0.0
        self._sent_at = -math.inf
        self._wanted_at = self._progress = time.monotonic()
        self._pace = Bucket(_PACE, time.monotonic())
        self._sending = threading.Lock()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._changed = threading.Condition()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.callback(self.outbox.close)
        self._stack.enter_context(self.link)
        self._stack.enter_context(in_background("uplink", self._work, self._halt, 10))
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        stopped = self._clock.monotonic()
        if self.link.session and self._reply and not self.refusal:
            self._wait(self._delivered, 2.0)
        self._stack.close()
        # The note says that nobody was missed until now, which hides any fault that has not been heard of.
        faults, serial = self._reported_faults
        if failure is None and faults == self._faults and self._answered >= serial:
            self._handover.leave_note(stopped)

    @property
    def _faults(self) -> int:
        return self._blind_spells + self.outbox.losses

    def _halt(self) -> None:
        self._stop.set()
        self._wake.set()
        with self._changed:
            self._changed.notify_all()

    def send(self, report: TrackOpened | TrackClosed, thumbnail: bytes | None = None) -> None:
        """Reports a track. A passage is in the outbox when this returns. Times are monotonic ones."""
        closed = report if isinstance(report, TrackClosed) else None
        if closed and closed.verdict == Verdict.PASSED:
            with self._sending:
                self._keep(closed, thumbnail)
            self._wake.set()
        verdict = closed.verdict.value if closed else None
        track = messages.TrackNotice(track=int(report.track), verdict=verdict)
        self.link.publish(self.topics.from_node(self.node.id, "track"), messages.encode(track), qos=0)

    def set_health(self, health: Health, lasts: float = math.inf) -> None:
        """Unless it is set again within `lasts` seconds, the camera is reported as stalled."""
        before, self._health, self._health_until = self._health, health, time.monotonic() + lasts
        if health.camera != before.camera:
            if self._watching_since is None:
                self._watching_since = self._clock.monotonic()
            self._blind_spells += health.blind and not before.blind
            self._tell()

    @property
    def watched(self) -> bool:
        """Whether someone looks at this camera on the coordinator's page, and both ends allow that."""
        reply = self._reply
        return bool(self.node.streams and reply and reply.watched and self.answered)

    @property
    def answered(self) -> bool:
        """Whether a coordinator has accepted a report lately."""
        return self._reply is not None and time.monotonic() - self._wanted_at < 3 * HEARTBEAT_S

    @property
    def alive(self) -> bool:
        return self.link.alive and not self._stop.is_set() and time.monotonic() - self._progress < 60

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Waits for the coordinator's first answer. Raises `UsageError` if that is a refusal."""
        return self._wait_or_fail(lambda: self._reply is not None, timeout)

    def drain(self, timeout: float | None = None) -> bool:
        """Waits until the coordinator has confirmed every passage. Raises `UsageError` if it refuses to."""
        return self._wait_or_fail(self._delivered, timeout)

    def _delivered(self) -> bool:
        return not len(self.outbox) and self._answered >= max(self._news, 1)

    def _wait(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self.refusal or self._stop.is_set(), timeout)
            return condition()

    def _wait_or_fail(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        done = self._wait(condition, timeout)
        if self.refusal:
            raise UsageError(self.refusal)
        if not done and self._stop.is_set():
            raise DoortallyError("the uplink has stopped; unconfirmed passages stay in the outbox")
        return done

    def _tell(self) -> None:
        """There is news, so the next report goes out at once."""
        with self._changed:
            self._news = self._serial + 1
        self._wake.set()

    def _keep(self, track: TrackClosed, thumbnail: bytes | None) -> None:
        self._number += 1
        if thumbnail and self.node.thumbnails and len(thumbnail) <= messages.MAX_THUMBNAIL_BYTES:
            self._hold("thumbnail", thumbnail)
        at, since = float(track.time), float(track.since)
        wall = self._clock.wall() - (self._clock.monotonic() - at)
        self.outbox.put(
            SentPassage(
                self._run,
                self._number,
                self._clock.boot,
                at,
                since,
                wall,
                template=self._seal_or_hold(track.template, "template"),
                clothes=self._seal_or_hold(track.clothes, "clothes"),
                direction=track.direction,
                along=None if track.along is None else float(track.along),
            )
        )

    def _seal_or_hold(self, vector: Template | None, content: Content) -> bytes | None:
        """Until the coordinator's key is known, a vector waits in memory and not in the outbox."""
        if vector and (key := self.outbox.public_key):
            return seal(vector.to_bytes(), key, self.node.id, content)
        if vector:
            self._hold(content, vector.to_bytes())
        return None

    def _hold(self, content: Content, data: bytes) -> None:
        remember(self._held, (self._number, content), data, MAX_HELD)

    def _received(self, message: Message) -> None:
        try:
            reply = messages.decode(message.payload, Reply)
        except messages.Malformed:
            return
        if reply.run == self._run and reply.serial <= self._serial and len(self._replies) < 100:
            self._replies.append((reply, self._clock.monotonic()))
            self._wake.set()

    def _work(self) -> None:
        sleeps = SleepWatch(self._clock)
        try:
            while not self._stop.is_set():
                self._wake.clear()
                self._progress = time.monotonic()
                self._blind_spells += sleeps.has_slept()
                if self._progress > self._health_until:
                    self.set_health(Health(camera="stalled", checks={"camera": _HUNG}))
                while self._replies:
                    self._read(*self._replies.pop(0))
                with self._changed:
                    self._changed.notify_all()
                pause = self._report(time.monotonic())
                self._health_topic.publish(
                    self._health, self.outbox.backlog(), self.refusal, time.monotonic()
                )
                self._wake.wait(pause)
        finally:
            self._halt()

    def _read(self, reply: Reply, arrived: float) -> None:
        if reply.refusal or reply.key is None:
            hopeless = not reply.elsewhere or (reply.serial - self._answered) * RETRY_S > ELSEWHERE_S
            if hopeless and reply.refusal != self.refusal:
                self.refusal = reply.refusal
                log.error("%s", self.refusal)
            return
        if self.refusal:
            log.info("the coordinator accepts this node again")
        if reply.warning and reply.warning != (self._reply and self._reply.warning):
            log.warning("%s", reply.warning)
        self.refusal, self._reply, self._reply_clock = None, reply, arrived
        self._wanted_at = time.monotonic()
        if reply.serial == self._batch[0]:
            self.outbox.confirm(self._batch[1])
            if self._serial > reply.serial:
                # A later report said that these still waited, and other nodes' backlogs may wait for them.
                self._tell()
        self.outbox.remember(reply.key, reply.epoch)
        self._answered = max(self._answered, reply.serial)
        if self._held:
            with self._sending:
                if not len(self.outbox):
                    self._held.clear()

    def _report(self, now: float) -> float:
        """Sends a report if one is due. Returns how long nothing more is."""
        loaded = bool(len(self.outbox)) and self._answered >= max(self._batch[0], 1) and not self.refusal
        interval = RETRY_S if self._answered < self._serial else HEARTBEAT_S
        if not (loaded or self._news > self._serial or now >= self._sent_at + interval):
            return self._sent_at + interval - now
        if not self.link.session:
            return RETRY_S
        if not self._pace.take(now):
            return 1 / _PACE.rate
        with self._changed:
            self._serial += 1
        if self._serial - self._answered == 10 and not self.refusal:
            log.warning("the coordinator does not answer, so passages wait here; check it, and the prefix")
        if self._faults != self._reported_faults[0]:
            self._reported_faults = self._faults, self._serial
        backlog = self.outbox.backlog()
        report = Report(
            run=self._run,
            serial=self._serial,
            name=self.node.name,
            area=self.node.area,
            door=self.node.door,
            direction=self.node.direction,
            pack=self._pack,
            release=__version__,
            board=self._board,
            matches=bool(self.node.match),
            boot=self._clock.boot,
            passages=self._next_batch() if loaded else (),
            sent=(sent := self._clock.monotonic()),
            echo=self._reply.now + sent - self._reply_clock if self._reply else None,
            health=within_limits(self._health),
            blind_spells=self._blind_spells,
            watching_since=self._watching_since,
            last_stop=self._handover.last_stop,
            epoch=self.outbox.epoch,
            outbox=backlog,
            losses=self.outbox.losses,
        )
        self.link.publish(self.topics.from_node(self.node.id, "report"), messages.encode(report), qos=0)
        self._sent_at = now
        return RETRY_S

    def _next_batch(self) -> tuple[SentPassage, ...]:
        batch, size, key = [], 0, self.outbox.public_key
        for number, passage in self.outbox.oldest():
            if self._held and passage.run == self._run and key:
                wanted: list[Content] = ["template", "clothes"]
                if self._reply and self._reply.thumbnails:
                    wanted.append("thumbnail")
                for content in wanted:
                    if data := self._held.get((passage.number, content)):
                        passage = replace(passage, **{content: seal(data, key, self.node.id, content)})
            batch.append(passage)
            self._batch = (self._serial, number)
            size += sum(len(part or b"") for part in (passage.template, passage.clothes, passage.thumbnail))
            if size > _PACE.size:
                break
        return tuple(batch)
