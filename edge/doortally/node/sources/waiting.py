"""A live camera's pictures on their way to the reader, each with the time at which it was taken.

On Wi-Fi pictures arrive in clumps, so the time of arrival says little. Nothing here reads a clock or locks.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from doortally.counting.frames import Frame
from doortally.node.sources.base import Wants
from doortally.system.arrays import Image

# A reader that is further behind than this many seconds loses pictures.
MAX_WAIT = 2.0
# Past this, every second picture is given up.
MAX_BYTES = 32 << 20
# In seconds: longer than any silence that a connection survives.
_CLOCK_MEMORY = 5.0
# Pictures with no stamp that arrive within so many seconds are one clump.
_CLUMP = 0.04
# The least step from one picture's time to the next.
_TICK = 1e-4


@dataclass(frozen=True, slots=True)
class Grab:
    """A captured picture that may not be decoded yet.

    `develop` makes its frame, given the time, or None if it is damaged. `sample` is some of its bytes, for
    telling a frozen camera. A predicted picture has none, as it repeats exactly whenever the scene is quiet.
    `stamp` is in seconds on the camera's own clock, and `size` is the bytes of memory that it holds.
    """

    develop: Callable[[float], Frame | None]
    sample: Image | None
    stamp: float | None = None
    size: int = 0


class CameraClock:
    """Turns a camera's stamps into our time, by the shortest delay of the last few seconds.

    Forgetting older delays lets it follow a clock that drifts or runs at the wrong rate.
    """

    def __init__(self) -> None:
        # When a picture arrived, and how long after its stamp. Both rise along the queue.
        self._delays: deque[tuple[float, float]] = deque()
        self._stamp = -math.inf

    def taken(self, stamp: float, arrived: float) -> float:
        delays, delay = self._delays, arrived - stamp
        if stamp <= self._stamp:
            delays.clear()
        self._stamp = stamp
        while delays and delays[-1][1] >= delay:
            delays.pop()
        delays.append((arrived, delay))
        while delays[0][0] < arrived - _CLOCK_MEMORY:
            delays.popleft()
        return stamp + delays[0][1]


class _Timed(NamedTuple):
    grab: Grab
    taken: float
    arrived: float


class WaitingPictures:
    """A queue that is bounded in age and in bytes. `dropped` counts the wanted pictures that it gave up."""

    def __init__(self) -> None:
        self.wants: Wants | None = None
        self.dropped = 0
        self._timed: deque[_Timed] = deque()
        self._clump: list[tuple[Grab, float]] = []
        self._clock = CameraClock()
        self._latest = -math.inf

    @property
    def clump_ends(self) -> float:
        """When the pictures that still have no time will get theirs."""
        return self._clump[0][1] + _CLUMP if self._clump else math.inf

    def put(self, grab: Grab, now: float) -> None:
        if grab.stamp is not None or now >= self.clump_ends:
            self._spread_clump()
        if grab.stamp is None:
            self._clump.append((grab, now))
        else:
            self._append(grab, self._clock.taken(grab.stamp, now), now)
        while self._timed and self._timed[0].arrived < now - MAX_WAIT:
            self._give_up(self._timed.popleft())
        if sum(picture.grab.size for picture in self._timed) > MAX_BYTES:
            pictures = list(self._timed)
            self._timed = deque(pictures[::2])
            for picture in pictures[1::2]:
                self._give_up(picture)

    def ready(self, now: float) -> bool:
        """Whether there is a wanted picture to `take`."""
        if now >= self.clump_ends:
            self._spread_clump()
        while self._timed and self.wants and not self.wants(self._timed[0].taken):
            self._timed.popleft()
        return bool(self._timed)

    def take(self) -> tuple[Grab, float]:
        return self._timed.popleft()[:2]

    def _spread_clump(self) -> None:
        """With no stamps to go by, a clump was taken evenly over the silence before it."""
        if clump := self._clump:
            self._clump, end = [], clump[-1][1]
            start = self._latest if end - self._latest < _CLOCK_MEMORY else clump[0][1]
            for index, (grab, arrived) in enumerate(clump, 1):
                self._append(grab, start + (end - start) * index / len(clump), arrived)

    def _append(self, grab: Grab, taken: float, arrived: float) -> None:
        self._latest = max(taken, self._latest + _TICK)
        self._timed.append(_Timed(grab, self._latest, arrived))

    def _give_up(self, picture: _Timed) -> None:
        self.dropped += bool(self.wants and self.wants(picture.taken))
