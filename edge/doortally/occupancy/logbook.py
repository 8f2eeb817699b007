"""An area's recent passages and corrections in order of time, whatever the order in which they arrived.

The belief is worked out from this log alone, so a late passage gives the count that it would have given on
time. The log holds bare times, and no visit or face.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doortally.occupancy import tuning
from doortally.occupancy.belief import Belief
from doortally.occupancy.lulls import Lull, first_lull
from doortally.occupancy.records import Journal, Marks, Opening, decode

# Past these limits, the older half of the log is summed up early.
MAX_PASSAGES, MAX_MARKS = 200_000, 200
# Passages in one stored record.
_PAGE = 32


class Check(NamedTuple):
    """The belief after a lull or a correction. It covers the first `passages`, and was known at `time`."""

    time: float
    passages: int
    belief: Belief
    lull: Lull | None = None


class Logbook:
    """What is older than `keep` seconds is summed up in an opening belief."""

    def __init__(self, area: str, journal: Journal, saved: Mapping[str, bytes], keep: float) -> None:
        self._area, self._journal, self._keep = area, journal, keep
        key = f"opening/{area}"
        opening = decode(key, saved[key], Opening) if key in saved else Opening(-math.inf)
        self._checks = [Check(opening.time, 0, _read_belief(opening))]
        key = f"marks/{area}"
        self._marks = decode(key, saved[key], Marks) if key in saved else Marks()

        pages = {
            int(key.rpartition("/")[2]): decode(key, value, list[tuple[float, int]])
            for key, value in saved.items()
            if key.startswith(f"passages/{area}/")
        }
        # The time of the latest passage on each stored page, and the passages on the page that is filling.
        self._page_ends = {number: max(page)[0] for number, page in sorted(pages.items())}
        self._page: list[tuple[float, int]] = []
        passages = [passage for page in pages.values() for passage in page if passage[0] > opening.time]
        passages += [(time, -1) for _, time in self._marks.unseen_exits]
        passages.sort(key=lambda passage: (passage[0], -passage[1]))
        self._times = np.array([time for time, _ in passages], np.float64)
        self._steps = np.array([step for _, step in passages], np.int8)

    def add(self, time: float, step: int, *, uncertain: bool = False) -> int:
        """Log an entry (1) or an exit (-1). Returns by how much that changes the plain count now."""
        if uncertain and step > 0:
            # It may really have come before exits that found the area empty.
            checked = max(check.time for check in self._checks if check.time <= max(time, self._opened))
            time = min(time, max(checked, float(self._times.min(initial=time))))
        if time <= self._opened or any(time == corrected for corrected, _ in self._marks.corrections):
            time = math.nextafter(max(time, self._opened), math.inf)
        change = self._withdraw_unseen_exits(time) if step < 0 else 0
        self._store(time, step)
        return change + self._insert(time, step)

    def add_unseen_exit(self, since: float, time: float) -> int:
        """Someone left unseen between these times. A late exit from that span takes its place."""
        if time <= self._opened:
            return 0
        self._marks.unseen_exits.append((since, time))
        self._store_marks()
        return self._insert(time, -1)

    def add_correction(self, time: float, count: int) -> None:
        time = max(time, math.nextafter(self._opened, math.inf))
        others = [correction for correction in self._marks.corrections if correction[0] != time]
        self._marks.corrections = sorted([*others, (time, count)])
        self._store_marks()
        self._reopen(time)

    def add_unwatched(self, time: float) -> None:
        """People may have passed unseen."""
        unwatched = self._marks.unwatched
        # One mark between two checks is enough.
        if not unwatched or unwatched[-1] <= self._checks[-1].time or time - unwatched[-1] > tuning.HOUR:
            unwatched.append(time)
            self._store_marks()
            self._reopen(time)

    def add_stay(self, entered: float, left: float) -> None:
        """A face shows that someone was inside between these times."""
        if left - entered < tuning.LULL:
            return
        self.belief(left)
        for check in self._checks:
            if check.lull and entered <= check.lull.began and check.time < left:
                middle = check.lull.began + tuning.LULL / 2
                self._marks.stays[middle] = self._marks.stays.get(middle, 0) + 1
                self._store_marks()
                self._reopen(middle)
                return

    def fall(self, now: float) -> int:
        """By how much the count is under its peak of the last few hours."""
        backwards = self._steps[self._passages_until(now - tuning.LULL) :][::-1]
        return -int(np.cumsum(backwards).min(initial=0))

    def belief(self, now: float) -> Belief:
        while check := self._next_check(now):
            self._checks.append(check)
        last, passages = self._checks[-1], len(self._times)
        still_quiet = passages - last.passages < tuning.LULL_AFTER
        if last.lull and still_quiet and now < last.lull.began + tuning.LONGEST_VISIT:
            # Where no miss has been measured, wait the night out: the people left over may yet come out.
            before = self._belief_at(passages, now, self._checks[-2])
            if not before.shows_misses:
                return before
        return self._belief_at(passages, now)

    def sum_up_old(self, now: float) -> None:
        """Call now and then."""
        marks, times = self._marks, self._times
        marked = [time for time, _ in marks.corrections] + marks.unwatched
        marked += [time for _, time in marks.unseen_exits]
        if len(times) > MAX_PASSAGES:
            self._open_at(float(times[len(times) // 2]), now)
        elif len(marked) > MAX_MARKS:
            self._open_at(sorted(marked)[len(marked) // 2], now)
        elif min([*times[:1].tolist(), *marked, now]) < now - self._keep:
            # A good part goes at once, so that this is seldom done.
            self._open_at(now - 0.9 * self._keep, now)

    @property
    def unseen_exits(self) -> int:
        return len(self._marks.unseen_exits)

    @property
    def _opened(self) -> float:
        return self._checks[0].time

    def _insert(self, time: float, step: int) -> int:
        self._reopen(time)
        # Of passages at the same moment, entries come first.
        index = int(np.searchsorted(self._times, time, "left" if step > 0 else "right"))
        corrected_since = any(corrected >= time for corrected, _ in self._marks.corrections[-1:])
        before = None if index == len(self._times) else self._plain_count()
        self._times, self._steps = np.insert(self._times, index, time), np.insert(self._steps, index, step)
        return 0 if corrected_since else step if before is None else self._plain_count() - before

    def _plain_count(self) -> int:
        last = self._checks[-1]
        corrections = [correction for correction in self._marks.corrections if correction[0] > last.time]
        if corrections:
            first, start = self._passages_until(corrections[-1][0]), corrections[-1][1]
        else:
            first, start = last.passages, last.belief.plain_count
        net = np.cumsum(self._steps[first:])
        return int(net[-1] + max(start, -net.min())) if len(net) else start

    def _withdraw_unseen_exits(self, exit_time: float) -> int:
        """This exit may be the one that was thought missed. Returns the change of the plain count."""
        withdrawn = [span for span in self._marks.unseen_exits if span[0] <= exit_time <= span[1]]
        if not withdrawn:
            return 0
        self._reopen(exit_time)
        before = self._plain_count()
        for span in withdrawn:
            self._marks.unseen_exits.remove(span)
            index = self._passages_until(span[1]) - 1
            self._times, self._steps = np.delete(self._times, index), np.delete(self._steps, index)
        self._store_marks()
        return self._plain_count() - before

    def _reopen(self, time: float) -> None:
        """Forget the checks that did not know of something at this time."""
        index = int(np.searchsorted(self._times, time))
        while len(self._checks) > 1:
            last = self._checks[-1]
            if last.time < time and not (last.lull and index <= last.lull.passages):
                break
            self._checks.pop()

    def _passages_until(self, time: float) -> int:
        return int(np.searchsorted(self._times, time, "right"))

    def _belief_at(self, passages: int, time: float, last: Check | None = None) -> Belief:
        last = last or self._checks[-1]
        belief = last.belief.after(self._steps[last.passages : passages])
        unwatched = any(last.time < marked <= time for marked in self._marks.unwatched)
        return replace(belief, unwatched=True) if unwatched else belief

    def _next_check(self, now: float) -> Check | None:
        last = self._checks[-1]
        correction = next((mark for mark in self._marks.corrections if mark[0] > last.time), None)
        until = correction[0] if correction else now
        lull = first_lull(self._times, self._steps, last.passages, last.time, until)
        if lull and (correction is None or lull.known < until):
            stays = sum(n for at, n in self._marks.stays.items() if lull.began <= at <= lull.known)
            return Check(
                lull.known, lull.lowest, self._belief_at(lull.lowest, lull.known).after_lull(stays), lull
            )
        if correction:
            end = self._passages_until(until)
            return Check(until, end, self._belief_at(end, until).after_correction(correction[1]))
        return None

    def _open_at(self, time: float, now: float) -> None:
        self.belief(now)
        # Cutting at a check keeps its lull whole.
        time = max((c.time for c in self._checks[1:] if c.time <= time + tuning.LULL), default=time)
        if time <= self._opened:
            return
        last = [check for check in self._checks if check.time <= time][-1]
        cut = self._passages_until(time)
        belief = self._belief_at(cut, time, last)
        self._checks = [Check(time, 0, belief)]
        self._times, self._steps = self._times[cut:], self._steps[cut:]
        marks = self._marks
        self._marks = Marks(
            [correction for correction in marks.corrections if correction[0] > time],
            [marked for marked in marks.unwatched if marked > time],
            [span for span in marks.unseen_exits if span[1] > time],
            {at: stays for at, stays in marks.stays.items() if at > time},
        )
        self._store_marks()
        self._journal.records[f"opening/{self._area}"] = _opening(time, belief)
        for number in [number for number, end in self._page_ends.items() if end <= time]:
            del self._page_ends[number]
            self._journal.records[f"passages/{self._area}/{number}"] = None
        self._page = []

    def _store(self, time: float, step: int) -> None:
        number = next(reversed(self._page_ends), 0)
        if len(self._page) in (0, _PAGE):
            number, self._page = number + 1, []
        self._page.append((time, step))
        self._page_ends[number] = max(self._page)[0]
        self._journal.records[f"passages/{self._area}/{number}"] = self._page

    def _store_marks(self) -> None:
        self._journal.records[f"marks/{self._area}"] = self._marks


def _opening(time: float, belief: Belief) -> Opening:
    arrays = np.vstack([belief.chance, belief.start, belief.start_variance, belief.dip])
    return Opening(time, 0, arrays.astype("<f8").tobytes(), belief.entries, belief.exits, belief.unwatched)


def _read_belief(opening: Opening) -> Belief:
    if not opening.arrays:
        return Belief.new(opening.count)
    arrays = np.frombuffer(opening.arrays, "<f8").reshape(10, len(tuning.RATES) ** 2)
    return Belief(
        arrays[:3], arrays[3:6], arrays[6:9], arrays[9], opening.entries, opening.exits, opening.unwatched
    )
