"""An area's recent passages and checks in order of time, whatever the order in which they arrived.

The belief is worked out from this log alone, so a late passage gives the count that it would have given on
time. The log holds bare times, and no visit or face.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Mapping
from itertools import pairwise
from operator import attrgetter
from typing import TypeVar

import numpy as np

from doortally.occupancy.count import tuning
from doortally.occupancy.count.belief import PRIOR, Belief
from doortally.occupancy.count.marks import Blind, Check, Mark
from doortally.occupancy.inputs import BlindTime
from doortally.occupancy.pages import Pages
from doortally.occupancy.records import Journal, Opening, stored

# Past these limits, the older half of the log is summed up early.
MAX_PASSAGES, MAX_MARKS = 200_000, 200

M = TypeVar("M", bound=Mark)
_time = attrgetter("time")


class Logbook:
    """What is older than `keep` seconds is summed up in the belief at the time `opened`."""

    def __init__(self, area: str, journal: Journal, saved: Mapping[str, bytes], keep: float) -> None:
        self._area, self._journal, self._keep = area, journal, keep
        opening = stored(saved, f"opening/{area}", Opening, Opening(-math.inf))
        self.opened = opening.time
        arrays = np.frombuffer(opening.arrays, "<f8")
        chance, dip = arrays.reshape(2, len(PRIOR)) if len(arrays) else (PRIOR, 0 * PRIOR)
        # The belief at the opening, and after each of the first marks. The others are worked out on demand.
        self._beliefs = [Belief(chance, opening.count, dip, *opening.sums)]
        self._marks: list[Mark] = stored(saved, f"marks/{area}", list[Mark], [])

        self._pages = Pages(f"passages/{area}/", journal)
        passages = self._pages.read(saved, list[tuple[float, int]])
        passages = sorted((each for each in passages if each[0] > self.opened), key=lambda p: (p[0], -p[1]))
        self._times = np.array([time for time, _ in passages], np.float64)
        self._steps = np.array([step for _, step in passages], np.int8)

    def add(self, time: float, step: int, *, uncertain: bool = False) -> int:
        """Log an entry (1) or an exit (-1). Returns by how much that changes the plain count now."""
        checks = [check.time for check in self.marks(Check)]
        if uncertain and step > 0:
            # It may really have come before exits that found the area empty.
            checked = max((check for check in checks if check <= time), default=self.opened)
            time = min(time, max(checked, float(self._times.min(initial=time))))
        if time <= self.opened or time in checks:
            time = math.nextafter(max(time, self.opened), math.inf)
        # Of passages at the same moment, entries come first.
        index = int(np.searchsorted(self._times, time, "left" if step > 0 else "right"))
        if checks and time < checks[-1]:
            step_now, late = 0, False
        else:
            step_now, late = step, index < len(self._times) or any(m.time > time for m in self._marks[-1:])
        before = self.belief().plain_count if late else 0
        self._pages.append(time, step)
        self._times, self._steps = np.insert(self._times, index, time), np.insert(self._steps, index, step)
        self._reopen(math.nextafter(time, -math.inf))
        return self.belief().plain_count - before if late else step_now

    def mark(self, mark: Mark) -> None:
        mark.time = max(mark.time, math.nextafter(self.opened, math.inf))
        self._reopen(mark.time)
        insort(self._marks, mark, key=_time)
        self._journal.records[f"marks/{self._area}"] = self._marks

    def unmark(self, mark: Mark) -> None:
        del self._beliefs[self._marks.index(mark) + 1 :]
        self._marks.remove(mark)
        self._journal.records[f"marks/{self._area}"] = self._marks

    def add_blind(self, blind: BlindTime) -> float:
        """Returns about how many people have passed in the part of that time which follows the last check."""
        checks = [check.time for check in self.marks(Check) if blind.since < check.time <= blind.until]
        ways, people = ("in" in blind.ways, "out" in blind.ways), 0.0
        for start, end in pairwise([blind.since, *checks, blind.until]):
            # Some sites switch their cameras off every night, and have their daily reset then.
            people = max(self._traffic(start, end, routine=blind.routine or bool(checks)), blind.at_least)
            start = math.nextafter(max(start, self.opened), math.inf)
            for old in self.marks(Blind):
                if (old.time, old.entries > 0, old.exits > 0) == (start, *ways):
                    self.unmark(old)
            if people:
                self.mark(Blind(start, people * ways[0], people * ways[1]))
        return people

    @property
    def began(self) -> float:
        """The time of the area's first passage, or one that is no later. It is infinite if there was none."""
        return self.opened if self.opened > -math.inf else float(self._times.min(initial=math.inf))

    def marks(self, kind: type[M]) -> list[M]:
        return [mark for mark in self._marks if isinstance(mark, kind)]

    def belief(self) -> Belief:
        while (known := len(self._beliefs) - 1) < len(self._marks):
            mark = self._marks[known]
            self._beliefs.append(mark.after(self._after_passages(known, mark.time)))
        return self._after_passages(len(self._marks), math.inf)

    def since(self, time: float) -> Belief:
        """What the passages since then would do to an area that was too full to run empty."""
        steps = self._steps[self._passages_until(time) :]
        blind = [mark for mark in self.marks(Blind) if mark.time > time]
        belief = Belief(self.belief().chance, 2 * len(steps), 0 * PRIOR).after(steps)
        return belief._replace(
            unseen_in=sum(m.entries for m in blind), unseen_out=sum(m.exits for m in blind)
        )

    def swing(self, since: float) -> int:
        """The most by which entries less exits has differed between two moments since then."""
        return int(np.ptp(np.append(np.cumsum(self._steps[self._passages_until(since) :]), 0)))

    def sum_up_old(self, now: float) -> None:
        """Call now and then."""
        marks, times = self._marks, self._times
        if len(times) > MAX_PASSAGES:
            self._open_at(float(times[len(times) // 2]))
        elif len(marks) > MAX_MARKS:
            self._open_at(marks[len(marks) // 2].time)
        elif min([*times[:1].tolist(), *map(_time, marks[:1]), now]) < now - self._keep:
            # A good part goes at once, so that this is seldom done.
            self._open_at(now - 0.9 * self._keep)

    def _traffic(self, since: float, until: float, routine: bool) -> float:
        """How many pass in that time, going by the same hours of other days.

        Unless that time is `routine` and the usual hours are known, the minutes before it count too.
        """
        days = np.arange(0, tuning.LATEST, tuning.DAY)
        starts, ends = (np.searchsorted(self._times, edge - days, "right") for edge in (since, until))
        usual = float((ends - starts).max())
        first = float(self._times[0]) if len(self._times) else until
        if routine and first < until - tuning.DAY / 2:
            return usual
        rates = [(starts[0] - self._passages_until(since - span)) / span for span in (60, 600)]
        return max(usual, float(max(*rates, 1 / tuning.QUIETEST_DOOR)) * (until - since))

    def _reopen(self, time: float) -> None:
        """Forget the beliefs after the marks that are later than this."""
        del self._beliefs[bisect_right(self._marks, time, key=_time) + 1 :]

    def _passages_until(self, time: float) -> int:
        return int(np.searchsorted(self._times, time, "right"))

    def _after_passages(self, marks: int, until: float) -> Belief:
        """The belief after so many marks, and the passages between the last of them and that time."""
        first = self._passages_until(self._marks[marks - 1].time) if marks else 0
        return self._beliefs[marks].after(self._steps[first : self._passages_until(until)])

    def _open_at(self, time: float) -> None:
        self.belief()
        marks, cut = bisect_right(self._marks, time, key=_time), self._passages_until(time)
        belief = self._after_passages(marks, time)
        self.opened, self._beliefs = time, [belief]
        self._times, self._steps, self._marks = self._times[cut:], self._steps[cut:], self._marks[marks:]
        self._journal.records[f"marks/{self._area}"] = self._marks
        arrays = np.array([belief.chance, belief.dip], "<f8").tobytes()
        self._journal.records[f"opening/{self._area}"] = Opening(time, belief.start, arrays, belief[3:])
        self._pages.erase_until(time)
