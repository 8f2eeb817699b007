"""The coordinator's steady time, and how a node's monotonic times are placed on it.

Steady time starts as Unix time and then never steps, so dwell and order owe nothing to the wall clock. What
is published is steady time plus `skew`, which follows the wall clock.
"""

import math
from dataclasses import dataclass

from msgspec import Struct

from doortally.protocol.messages import Report, SentPassage, decode, encode
from doortally.system.bounded import remember
from doortally.system.clock import Clock

# A smaller difference from the wall clock is the time between two readings, not a step.
STEP_S = 1.0
ROUNDING_S = 0.001
# After a reboot, for how long and by how much it may turn out that the coordinator was off for longer.
UNSURE_S = 600.0
MAX_CATCH_UP_S = 7 * 86400.0
MAX_BOOTS = 16
# No passage is placed further back than this, and no downtime is believed to be longer.
MAX_AGE_S = 366 * 86400.0


class _Saved(Struct):
    boot: str
    offset: float
    skew: float
    latest: float


class Timeline:
    """`changed` says that `to_bytes()` should be stored."""

    def __init__(self, clock: Clock, saved: bytes | None = None) -> None:
        self.clock = clock
        last = decode(saved, _Saved) if saved else _Saved("", 0.0, 0.0, -math.inf)
        self.offset, self.skew = last.offset, last.skew
        self.changed = last.boot != clock.boot or self.now() < last.latest
        self._allowance = MAX_CATCH_UP_S if self.changed and saved else 0.0
        self._unsure_until, self._skew_before = clock.monotonic() + UNSURE_S, last.skew
        # The anchors of nodes heard since the start, which move with a catch-up.
        self.anchored: dict[int, tuple[dict[str, float], str]] = {}
        self.has_passages = False
        if self.changed:
            # Only the wall clock knows how long the machine was off, and it may have forgotten.
            # Taken as downtime, a date years ahead would end every visit and erase the history.
            start = clock.wall() - self.skew
            believable = not saved or 0 <= start - last.latest <= MAX_AGE_S
            self.offset = (start if believable else last.latest) - clock.monotonic()
        self.follow_wall()

    def now(self) -> float:
        return self.clock.monotonic() + self.offset

    def wall(self) -> float:
        return self.now() + self.skew

    def follow_wall(self) -> None:
        before, wall, after = self.now(), self.clock.wall(), self.now()
        if not before - STEP_S < wall - self.skew < after + STEP_S:
            # A board with no clock of its own learns its downtime when NTP steps it. Once passages have been
            # placed, catching up would lengthen their visits.
            if not self.has_passages:
                self.catch_up(wall - self._skew_before - after)
            self.skew, self.changed = wall - self.now(), True

    @property
    def unsure(self) -> bool:
        return self._allowance > 0 and self.clock.monotonic() < self._unsure_until

    def catch_up(self, seconds: float) -> None:
        """The machine was off for this much longer than its wall clock said."""
        if self.unsure and STEP_S < seconds <= self._allowance:
            self._allowance -= seconds
            self.offset += seconds
            self.skew -= seconds
            self.changed = True
            for known, boot in self.anchored.values():
                known[boot] += seconds

    def to_bytes(self) -> bytes:
        return encode(_Saved(self.clock.boot, self.offset, self.skew, self.now()))


@dataclass(frozen=True, slots=True)
class Placed:
    time: float
    uncertain: bool


class Anchors(Struct):
    """For each recent boot of one node, the steady time at which its monotonic clock read zero."""

    known: dict[str, float] = {}
    guessed: dict[str, float] = {}
    # When its latest passage happened.
    latest: float = -math.inf

    def observe(self, report: Report, arrived: float, timeline: Timeline) -> bool:
        """Anchors the report's boot, given the monotonic time it arrived. Says if that is worth storing.

        The report left before it arrived, and after the reply that it echoes. The anchor moves only as far as
        those bounds force it, so a delayed report leaves it alone and a drifting clock is followed.
        """
        before = self.known.get(report.boot)
        if before is not None and id(self) not in timeline.anchored:
            # It stayed up while the coordinator was off.
            timeline.catch_up(before - timeline.offset - (arrived - report.sent))
        upper = timeline.offset + (arrived - report.sent)
        lower = -math.inf if report.echo is None else report.echo - report.sent - ROUNDING_S
        # On the coordinator's own machine, both read the same clock.
        belief = timeline.offset if report.boot == timeline.clock.boot else before
        anchor = upper if belief is None else min(max(belief, lower), upper)
        remember(self.known, report.boot, anchor, MAX_BOOTS)
        if timeline.unsure:
            timeline.anchored[id(self)] = (self.known, report.boot)
        return before is None or abs(anchor - before) > STEP_S

    def place(self, passage: SentPassage, report: Report, timeline: Timeline) -> Placed:
        now, timeline.has_passages = timeline.now(), True
        uncertain = passage.boot not in self.known
        if uncertain:
            # That boot began and ended unheard: after the passage before, and before the present boot.
            end = min(self.known[report.boot], now)
            if passage.boot not in self.guessed:
                guess = self._guess(passage, report, end, timeline.skew)
                remember(self.guessed, passage.boot, guess, MAX_BOOTS)
            time = max(min(self.guessed[passage.boot] + passage.time, end), self.latest + 0.001)
        else:
            time = self.known[passage.boot] + passage.time
        placed = min(max(time, now - MAX_AGE_S, 0.0), now)
        self.latest = max(self.latest, placed)
        return Placed(placed, uncertain or abs(placed - time) > STEP_S)

    def _guess(self, passage: SentPassage, report: Report, end: float, skew: float) -> float:
        """The node's own wall clock if it can be right. Else as late as can be, so that it still counts."""
        last = max(other.time for other in report.passages if other.boot == passage.boot)
        anchor = passage.wall - skew - passage.time
        start = max(self.latest, end - MAX_CATCH_UP_S)
        return anchor if start <= anchor + passage.time and anchor + last <= end else end - last
