"""How many people are inside: entries less exits, less those who left unseen, plus those who came in unseen.

It rests on chances and not on the published matches, so doubt about who left does not change how many did.

Those chances are noisy, and where no passage is ever missed they could only do harm. So the count takes only
the near certain ones, until the area has shown that it misses passages.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from doortally.occupancy.assignment import Assignment
from doortally.occupancy.gallery import Sighting
from doortally.occupancy.records import Tally
from doortally.system.arrays import Floats, Ints

# The count follows the estimate once they differ by this many people, plus so many standard deviations.
_SLACK, _SLACK_DEVIATIONS = 0.8, 0.2
# So many standard deviations of drift prove that entries are missed, where every match is clear.
_DRIFT = 0.95
# Where matches are mostly guesses, so are misses, and plain counting does better.
_CLARITY = 0.55
# Matched exits that an area must have seen before it adds people whom no camera saw.
_EXPERIENCE = 50
# By so much are the odds of a miss discounted without proof, and for so many exits does proof last.
_DISTRUST, _PROOF_LASTS = 0.01, 3000
# Passages left over are forgotten over so many exits.
_BALANCE_MEMORY = 2000


class Parts(NamedTuple):
    """The `people` whom no seen exit has removed, how many of them have `gone`, and the doubt in both."""

    people: float
    gone: float
    deviation: float


class Headcount:
    def __init__(self, assignment: Assignment, tally: Tally) -> None:
        self._assignment, self._tally = assignment, tally

    @property
    def proven(self) -> bool:
        return self._tally.exits < self._tally.trusted_until and self._assignment.habits.clarity > _CLARITY

    def estimate(self, now: float) -> float:
        return self._seen(self._parts(now, self.proven)) * self._with_unseen()

    def proposal(self, now: float) -> int:
        """The count to publish. It stays put while the estimate is within its own noise of it."""
        tally = self._tally
        trusting, wary = self._parts(now, True), self._parts(now, False)
        if self._has_proof(trusting, wary):
            tally.trusted_until = tally.exits + _PROOF_LASTS
        parts = trusting if self.proven else wary
        estimate = self._seen(parts) * self._with_unseen()
        near = abs(estimate - tally.count) < _SLACK + _SLACK_DEVIATIONS * parts.deviation
        return tally.count if near and estimate > 0.2 else round(estimate)

    def never_counted(self, exit_: Sighting) -> bool:
        """Whether the evidence is that this person's entry was missed, so that the count is not to fall."""
        return bool(self._causes(self._assignment.rows([exit_]), self.proven)[0][0] > _SLACK)

    def came_back(self, slots: Ints, now: float) -> Floats:
        """For each visit, the chance that its person left unseen and has come in again."""
        assignment = self._assignment
        return self._came_back(assignment.gone(slots, now)[1], assignment.untaken(slots), self.proven)

    def anchor(self, count: float, now: float) -> None:
        """Make the estimate `count`, by adding people with no visit or by owing some visits."""
        tally = self._tally
        people, gone, _ = self._parts(now, self.proven)
        missing = count / self._with_unseen() - (people - max(gone, tally.debt))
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
        if not unmatched:
            return
        rows = self._assignment.exits.slots()
        uncounted, extra = self._causes(rows, self.proven)
        going = np.isin(rows, self._assignment.rows(unmatched))
        excess = self._excess(rows, uncounted) - self._excess(rows[~going], uncounted[~going])
        counted = float((1 - uncounted[going]).sum()) - excess
        spent = min(float(extra[going].sum()), self._tally.extra, counted)
        self._set_extra(self._tally.extra - spent)
        self._tally.debt += counted - spent
        self._tally.unmatched += len(unmatched) - round(self._assignment.known_before(rows[going]))

    def balance(self, *, exits: int = 0, unended: int = 0) -> None:
        """So many exits have settled, or so many visits have ended with none.

        A match that was not found leaves an exit and a visit, which cancel. What cannot cancel was missed.
        """
        tally, visits = self._tally, len(self._assignment.visits)
        tally.debt = min(max(tally.debt - unended, 0), visits)
        over = tally.unmatched - unended
        tally.unmatched = min(max(over, 0), visits)
        tally.unbalanced = tally.unbalanced * (1 - 1 / _BALANCE_MEMORY) ** exits + abs(over - tally.unmatched)
        emptied = not (visits or self._assignment.exits) and tally.exits > 2 * _EXPERIENCE
        tally.balanced = tally.unbalanced < 1 and (tally.balanced or emptied)
        if emptied and tally.balanced:
            tally.trusted_until = 0

    def forget_extra(self) -> None:
        self._set_extra(0)

    def _has_proof(self, trusting: Parts, wary: Parts) -> bool:
        habits = self._assignment.habits
        if habits.seen < _EXPERIENCE / 2:
            return False
        # An area that has balanced its books has probably only met poor likenesses.
        bar = 2 if self._tally.balanced else 1
        strangers = habits.clearly_missed > bar * (2.5 + 0.008 * habits.seen)
        # Only upwards: too many inside is also what people who stay all day look like.
        drift = self._seen(trusting) - self._seen(wary)
        too_few = (drift - 2) * habits.clarity**2 > bar * _DRIFT * trusting.deviation
        unbalanced = self._tally.unbalanced > 1 + 0.1 * math.sqrt(habits.seen)
        return strangers or too_few or unbalanced

    def _set_extra(self, extra: float) -> None:
        self._tally.extra = self._assignment.extra = float(extra)

    def _seen(self, parts: Parts) -> float:
        return max(parts.people - max(parts.gone, self._tally.debt), 0)

    def _with_unseen(self) -> float:
        """People inside for each one whose entry was seen."""
        habits = self._assignment.habits
        return 1 + self.proven * habits.unseen_share * habits.seen**2 / (habits.seen**2 + _EXPERIENCE**2)

    def _causes(self, rows: Ints, trusting: bool) -> tuple[Floats, Floats]:
        unseen, extra = self._assignment.causes(rows)
        uncounted = unseen if trusting else self._doubted(unseen)
        return uncounted, extra * (1 - uncounted) / (1 - unseen + 1e-12)

    def _parts(self, now: float, trusting: bool) -> Parts:
        assignment = self._assignment
        rows, slots = assignment.exits.slots(), assignment.visits.slots()
        uncounted = self._causes(rows, trusting)[0]
        untaken = assignment.untaken(slots)
        gone, back = assignment.gone(slots, now)
        gone, back = gone * untaken, self._came_back(back, untaken, trusting)
        gone = gone if trusting else self._doubted(gone)
        # Such visits look abandoned, but their exits are counted.
        gone *= 1 - min(sum(assignment.misplaced()) / (gone.sum() + 1e-9), 1)
        gone = np.maximum(gone, back)
        people = len(slots) + self._tally.extra - float((1 - uncounted).sum()) + self._excess(rows, uncounted)
        variance = float(gone @ (1 - gone) + uncounted @ (1 - uncounted))
        return Parts(people, float(gone.sum()), math.sqrt(max(variance, 0)))

    def _came_back(self, back: Floats, untaken: Floats, trusting: bool) -> Floats:
        # A return shows that someone left, and not that their exit was missed: it may be a poor likeness.
        return back * (back > 0.5) * (untaken if trusting else _discounted(untaken, _DISTRUST))

    def _excess(self, rows: Ints, uncounted: Floats) -> float:
        """How many of these exits came when there was nobody left to take out of the count."""
        visits, exits = self._assignment.visits, self._assignment.exits
        if len(rows) == 0:
            return 0.0
        entered = np.sort(np.where(visits.time_uncertain, -np.inf, visits.time)[visits.alive])
        left = np.where(exits.time_uncertain, np.inf, exits.time)[rows]
        order = np.argsort(left)
        short = np.cumsum(1 - uncounted[order]) - np.searchsorted(entered, left[order], "right")
        return max(float(short.max()) - self._tally.extra, 0)

    def _doubted(self, chances: Floats) -> Floats:
        trust = _DISTRUST if self._assignment.habits.clarity > _CLARITY else _DISTRUST**4
        return _discounted(chances, trust)


def _discounted(chances: Floats, trust: float) -> Floats:
    return chances * trust / (chances * trust + 1 - chances)
