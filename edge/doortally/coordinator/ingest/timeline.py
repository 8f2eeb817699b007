"""The coordinator's steady time, and how a node's monotonic times are placed on it.

Steady time starts as Unix time and then never steps, so dwell and order owe nothing to the wall clock. What
is published is steady time plus `skew`, which follows a step of the wall clock once that has lasted.

A reboot breaks the steady time, and the date that a board boots with may be anything. A node that stayed up
knows how long the break was, and is called a witness. The date is believed only if no witness reports, and
even then no history is erased for that time until NTP has confirmed it.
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
# A step of the date by over `SMALL_STEP_S` is believed only once it has lasted `STEP_LASTS_S`. It may be a
# slip, which would fire the daily reset and spoil the totals. The first step by NTP is believed at once.
SMALL_STEP_S, STEP_LASTS_S = 60.0, 900.0
# For this long after a reboot, the downtime may still be lengthened, by `MAX_CATCH_UP_S` at most.
UNSURE_S = 600.0
MAX_CATCH_UP_S = 7 * 86400.0
# If the date claims a downtime of over `SHORT_DOWNTIME_S`, a witness or NTP has `WITNESS_S` to speak first.
SHORT_DOWNTIME_S, WITNESS_S = 600.0, 60.0
MAX_BOOTS = 16
MAX_UNPROVEN = 100
# No passage is placed further back than this, and no downtime is believed to be longer.
MAX_AGE_S = 366 * 86400.0


class _Unproven(Struct, frozen=True, array_like=True):
    """A downtime that only the wall clock vouches for, and the `skew` at which that clock then stood."""

    start: float
    end: float
    skew: float


class _Saved(Struct):
    boot: str
    offset: float
    skew: float
    latest: float
    unproven: list[_Unproven] = []


class Timeline:
    """`changed` says that `to_bytes()` should be stored.

    While it is `waiting` for a witness, its time is too early by the downtime, and no passage is placed.
    """

    def __init__(self, clock: Clock, saved: bytes | None = None) -> None:
        self.clock = clock
        self._last = last = decode(saved, _Saved) if saved else _Saved("", 0.0, 0.0, clock.wall())
        self.offset, self.skew, self._unproven = last.offset, last.skew, last.unproven
        self.changed = last.boot != clock.boot or self.now() < last.latest
        if self.changed:
            self.offset = last.latest - clock.monotonic()
        self.waiting = self._rebooted = self.changed and saved is not None
        self._allowance = MAX_CATCH_UP_S if self._rebooted else 0.0
        self._started, self._witnessed = clock.monotonic(), False
        # Since when the wall clock has stood apart from the published time.
        self._stepped: float | None = None if self._rebooted else -math.inf
        self._synchronised = False
        # The anchors of nodes heard since the start, which move with a catch-up.
        self.anchored: dict[int, tuple[dict[str, float], str]] = {}
        self.has_passages = False
        self.follow_wall()

    def now(self) -> float:
        return self.clock.monotonic() + self.offset

    def wall(self) -> float:
        return self.now() + self.skew

    @property
    def claimed(self) -> float:
        """By how much the wall clock says that the coordinator was off for longer than is allowed for."""
        return self.clock.wall() - self._last.skew - self.now()

    @property
    def last_running(self) -> float:
        """The latest time at which the coordinator is known to have run before this start."""
        return self._last.latest

    @property
    def unsure(self) -> bool:
        return self._rebooted and self.clock.monotonic() < self._started + UNSURE_S

    def follow_wall(self) -> None:
        if self.waiting:
            doubtful = SHORT_DOWNTIME_S < self.claimed <= MAX_AGE_S and not self.clock.synchronised()
            if not doubtful or self.clock.monotonic() >= self._started + WITNESS_S:
                self.believe_wall()
            return
        first_from_ntp = not self._synchronised and self.clock.synchronised()
        self._synchronised |= first_from_ntp
        before, wall, after = self.now(), self.clock.wall() - self.skew, self.now()
        if before - STEP_S < wall < after + STEP_S:
            self._stepped = None
            return
        self._stepped = self.clock.monotonic() if self._stepped is None else self._stepped
        lasted = self.clock.monotonic() >= self._stepped + STEP_LASTS_S
        # A board with no clock of its own learns its downtime when NTP steps it. Once passages have been
        # placed, catching up would lengthen their visits.
        if not self.has_passages and not self._witnessed and self._may_catch_up(self.claimed):
            self._catch_up_with_wall()
        elif abs(wall - after) > SMALL_STEP_S and not (lasted or first_from_ntp):
            return
        self.skew, self.changed, self._stepped = self.clock.wall() - self.now(), True, None

    def believe_wall(self) -> None:
        """Stops waiting: no witness will come."""
        if self.waiting:
            self.waiting, allowance = False, self._allowance
            if 0 <= self.claimed <= MAX_AGE_S:
                self._catch_up_with_wall()
            self._allowance = allowance
            self.follow_wall()

    def witness(self, seconds: float) -> None:
        """A node that stayed up says that the coordinator was off for so many seconds more."""
        if self.waiting:
            self.waiting = False
            self._allowance += self.claimed
        if self._may_catch_up(seconds):
            self._catch_up(seconds)
        self._witnessed = self._witnessed or self.unsure
        self.follow_wall()

    def is_measured_since(self, time: float) -> bool:
        """Whether the time since then is known. Across a reboot, that takes a witness or NTP."""
        spans_reboot = self._rebooted and time < self._started + self.offset
        return not spans_reboot or self._witnessed or self.clock.synchronised()

    def surely_before(self, seconds: float) -> float:
        """The latest time that is certainly so many seconds ago."""
        if self._unproven and not self.unsure and self.clock.synchronised():
            # The downtimes that NTP bears out are those after which the date was not put back.
            left = [each for each in self._unproven if self.skew < each.skew - SHORT_DOWNTIME_S]
            self._unproven, self.changed = left, self.changed or left != self._unproven
        time = self.now() - seconds
        for each in reversed(self._unproven):
            if time < each.end:
                time -= each.end - each.start
        return time

    def to_bytes(self) -> bytes:
        # While the downtime is unknown the old record stays, so that a restart waits for a witness again.
        latest = _Saved(self.clock.boot, self.offset, self.skew, self.now(), self._unproven)
        return encode(self._last if self.waiting else latest)

    def _may_catch_up(self, seconds: float) -> bool:
        return self.unsure and STEP_S < seconds <= self._allowance

    def _catch_up_with_wall(self) -> None:
        start, seconds = self.now(), self.claimed
        if seconds > SHORT_DOWNTIME_S:
            downtime = _Unproven(start, start + seconds, self._last.skew)
            self._unproven = [*self._unproven[1 - MAX_UNPROVEN :], downtime]
        self._catch_up(seconds)

    def _catch_up(self, seconds: float) -> None:
        self._allowance -= seconds
        self.offset += seconds
        self.changed = True
        for known, boot in self.anchored.values():
            known[boot] += seconds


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

    def testify(self, report: Report, arrived: float, timeline: Timeline) -> None:
        """If the node stayed up while the coordinator was off, it tells the timeline for how long."""
        if timeline.unsure and report.boot in self.known and id(self) not in timeline.anchored:
            timeline.witness(self.known[report.boot] - timeline.offset - (arrived - report.sent))

    def observe(self, report: Report, arrived: float, timeline: Timeline) -> bool:
        """Anchors the report's boot, given the monotonic time it arrived. Says if that is worth storing.

        The report left before it arrived, and after the reply that it echoes. The anchor moves only as far as
        those bounds force it, so a delayed report leaves it alone and a drifting clock is followed.
        """
        self.testify(report, arrived, timeline)
        before = self.known.get(report.boot)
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
