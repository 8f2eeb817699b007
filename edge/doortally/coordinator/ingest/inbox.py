"""Between the link's thread and the coordinator's: bounds what comes in by size, rate and total."""

import logging
import re
import threading
import time
from collections import Counter, deque
from typing import NamedTuple

from doortally.config.values import ID_PATTERN
from doortally.protocol.link import Message
from doortally.protocol.messages import LIMITS, Bucket
from doortally.system.clock import Clock

log = logging.getLogger(__name__)

MAX_BYTES = 32 * 1024 * 1024
MAX_TOPICS = 20_000
# What a waiting message costs beside its payload.
_OVERHEAD = 512
_LOG_S = 60.0


class Arrival(NamedTuple):
    """`sender` is a node, or a command's area. `time` is the clock's monotonic time."""

    kind: str
    sender: str
    message: Message
    time: float


class Inbox:
    """`dropped` counts by reason. A dropped report loses nothing: its node sends the passages again."""

    def __init__(self, clock: Clock) -> None:
        self.dropped: Counter[str] = Counter()
        self.wake = threading.Event()
        self._clock = clock
        self._queue: deque[Arrival] = deque()
        self._bytes = 0
        self._buckets: dict[tuple[str, str], Bucket] = {}
        self._logged: dict[str, float] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._queue)

    def lag(self) -> float:
        """How long the oldest message has waited."""
        with self._lock:
            return self._clock.monotonic() - self._queue[0].time if self._queue else 0.0

    def put(self, message: Message) -> None:
        """Takes a message whose topic ends in `<sender>/<kind>`."""
        sender, kind = message.topic.split("/")[-2:]
        limit, now = LIMITS[kind], time.monotonic()
        if not re.fullmatch(ID_PATTERN, sender):
            return self.drop("malformed", "a topic that holds no id")
        if len(message.payload) > limit.size:
            return self.drop("oversized", sender)
        if len(self._buckets) >= MAX_TOPICS:
            self._buckets.clear()
        if (kind, sender) not in self._buckets:
            self._buckets[kind, sender] = Bucket(limit, now)
        if not self._buckets[kind, sender].take(now):
            return self.drop("too_fast", sender)
        if self._bytes > MAX_BYTES:
            return self.drop("overloaded", sender)
        with self._lock:
            self._bytes += len(message.payload) + _OVERHEAD
            self._queue.append(Arrival(kind, sender, message, self._clock.monotonic()))
        self.wake.set()

    def take(self) -> Arrival | None:
        with self._lock:
            arrival = self._queue.popleft() if self._queue else None
            if arrival:
                self._bytes -= len(arrival.message.payload) + _OVERHEAD
        return arrival

    def drop(self, reason: str, sender: str) -> None:
        """Counts it, and logs each reason once a minute at most."""
        with self._lock:
            self.dropped[reason] += 1
        if (now := time.monotonic()) >= self._logged.get(reason, 0):
            self._logged[reason] = now + _LOG_S
            log.warning("dropped (%s) from %s; %d so far", reason, sender, self.dropped[reason])
