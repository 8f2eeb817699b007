"""How many people are inside: entries less exits, less those who left unseen, plus those who came in unseen.

It rests on chances and not on the published matches, so doubt about who left does not change how many did.
"""

from __future__ import annotations

import math

import numpy as np

from doortally.coordinator.assignment import Assignment
from doortally.coordinator.gallery import Sighting
from doortally.coordinator.records import Tally

# The count follows the estimate once they differ by this many people, plus so many standard deviations.
_SLACK, _SLACK_DEVIATIONS = 0.8, 0.3
# Matched exits that an area must have seen before it adds people whom no camera saw.
_EXPERIENCE = 50


class Headcount:
    def __init__(self, assignment: Assignment, tally: Tally) -> None:
        self._assignment, self._tally = assignment, tally

    def estimate(self, now: float, ignoring_return_of: Sighting | None = None) -> float:
        people, gone, _ = self._parts(now, ignoring_return_of)
        seen = max(people - max(gone, self._tally.debt), 0)
        return seen * (1 + self._unseen_share(now))

    def proposal(self, now: float) -> int:
        """The count to publish. It stays put while the estimate is within its own noise of it."""
        estimate = self.estimate(now)
        variance = self._parts(now)[2] + estimate * self._unseen_share(now)
        near = abs(estimate - self._tally.count) < _SLACK + _SLACK_DEVIATIONS * math.sqrt(variance)
        return self._tally.count if near else round(estimate)

    def anchor(self, count: float, now: float) -> None:
        """Make the estimate `count`, by adding people with no visit or by owing some visits."""
        tally = self._tally
        people, gone, _ = self._parts(now)
        missing = count / (1 + self._unseen_share(now)) - (people - max(gone, tally.debt))
        if missing > 0:
            repaid = min(missing, max(tally.debt - gone, 0))
            tally.debt -= repaid
            self._set_extra(tally.extra + missing - repaid)
        else:
            spent = min(-missing, tally.extra)
            self._set_extra(tally.extra - spent)
            if -missing - spent > 1e-9:
                tally.debt = max(gone, tally.debt) - missing - spent

    def settle(self, unmatched: list[Sighting]) -> None:
        """Exits that settle with no visit may still have taken someone out of the count."""
        if unmatched:
            uncounted, extra = self._assignment.causes(self._assignment.rows(unmatched))
            spent = min(float(extra.sum()), self._tally.extra)
            self._set_extra(self._tally.extra - spent)
            self._tally.debt += float((1 - uncounted).sum()) - spent

    def repay(self) -> None:
        """A visit has ended with no exit: it was probably one of those owed."""
        self._tally.debt = max(self._tally.debt - 1, 0)
        self.bound()

    def bound(self) -> None:
        self._tally.debt = min(self._tally.debt, len(self._assignment.visits))

    def forget_extra(self) -> None:
        self._set_extra(0)

    def _set_extra(self, extra: float) -> None:
        self._tally.extra = self._assignment.extra = float(extra)

    def _unseen_share(self, now: float) -> float:
        """People inside whose entry was missed, for each one whose entry was seen."""
        habits = self._assignment.habits
        return habits.proof * min(habits.missed_in, 0.15) * habits.seen**2 / (habits.seen**2 + _EXPERIENCE**2)

    def _parts(self, now: float, ignoring_return_of: Sighting | None = None) -> tuple[float, float, float]:
        """The people whom no seen exit has removed, how many of them have gone, and the variance of that."""
        assignment = self._assignment
        rows, slots = assignment.exits.slots(), assignment.visits.slots()
        uncounted, extra = assignment.causes(rows)
        untaken = assignment.untaken(slots)
        gone, back = assignment.gone(slots, now)
        gone = np.maximum(assignment.habits.believed(gone * untaken), back * untaken * (back > 0.5))
        if ignoring_return_of is not None:
            gone[slots == ignoring_return_of.slot] = 0
        # Exits that are counted against visits although they match none cannot outnumber those visits.
        spare = self._tally.extra - float(extra.sum())
        doubtful = float((assignment.nobody(rows) - uncounted - extra).sum()) + max(-spare, 0)
        excess = max(doubtful - float(untaken @ assignment.contested(slots)), 0)
        people = len(slots) + self._tally.extra - float((1 - uncounted).sum()) + excess
        return people, float(gone.sum()), float(np.sum(gone * (1 - gone)))
