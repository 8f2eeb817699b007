"""One area's decisions: what a passage, the passing of time and a correction do to its visits and count."""

from __future__ import annotations

import math

import numpy as np

from doortally.occupancy.area_records import AreaRecords
from doortally.occupancy.duplicates import Doorstep
from doortally.occupancy.dwell import dwell_bins
from doortally.occupancy.gallery import Sighting
from doortally.occupancy.headcount import Headcount
from doortally.occupancy.inputs import AreaSettings
from doortally.occupancy.ledger import Ledger, SiteOutput
from doortally.protocol.events import CorrectionReason, ExpiryReason

MAX_VISITS = 50_000
MAX_PENDING = 1000
# An exit settles once it is this sure and this many seconds old, or when the window has passed.
_CERTAIN, _HOLD = 0.998, 30.0
WINDOW = 4 * 3600.0
# Once an area has been empty for so long, no evidence is still to come.
_EMPTY_FOR = 600.0
# A published match gives way only to one that is likelier by this much.
_LOYALTY = 0.1
# The chance at which a visit ends because its person has come in again.
_RETURNED = 0.9
# With more pending exits than this, no passage waits for the whole area to be solved.
_YOUNG = 100
# Seconds between reviews while passages come, and while none do.
_BUSY, _QUIET = 0.8, 15.0


class Area:
    def __init__(self, name: str, settings: AreaSettings, output: SiteOutput, memory: AreaRecords) -> None:
        self.settings, self.memory, self.tally = settings, memory, memory.tally
        self.ledger = Ledger(name, self.tally, output)
        self._assignment = memory.assignment
        self.visits, self.exits = self._assignment.visits, self._assignment.exits
        self._headcount = Headcount(self._assignment, self.tally)
        self._doorsteps: dict[tuple[str, bool], Doorstep] = {}
        self._reviewed = self._fitted = self._oldest = -math.inf
        self._last_passage = self.tally.time
        self._unfitted = 0
        for sighting in (*self.visits, *self.exits):
            self._doorstep(sighting).remember(sighting)

    def absorb(self, new: Sighting) -> bool:
        """If this passage has been counted already, note the second view of it."""
        old = self._doorstep(new).original(new)
        if old is None:
            return False
        old.seen_by = list(dict.fromkeys(old.seen_by + new.seen_by))
        if old.slot >= 0:
            better = old.template is None and new.template is not None
            if better:
                old.template, old.camera = new.template, new.camera
                (self.exits if old.leaving else self.visits).describe(old)
                if old.leaving:
                    self._assignment.link(old)
            self.memory.write(old, template=better)
        return True

    def passage(self, sighting: Sighting, now: float) -> None:
        self._expire_overdue(min(now, sighting.time))
        self._doorstep(sighting).remember(sighting)
        self._last_passage = now
        corrected_at = self.tally.corrected_at
        # A correction has allowed for everything before it.
        known = (
            self._headcount.estimate(now)
            if corrected_at is not None and sighting.time < corrected_at
            else None
        )
        if sighting.leaving:
            self._leave(sighting, now, counts=known is None)
        else:
            self._enter(sighting, now, counts=known is None)
        if known is not None:
            self._headcount.anchor(known, now)

    def tick(self, now: float) -> float:
        """Expire what is overdue. Returns for how long a review has been due; negative if it is not."""
        self._expire_overdue(now)
        if not (self.visits or self.exits or self.tally.count):
            return -1
        pause = _BUSY * (1 + len(self.exits) / 200) if self._last_passage >= self._reviewed else _QUIET
        return now - self._reviewed - pause

    def review(self, now: float) -> None:
        """Revise matches, settle those that are due, and correct the count."""
        self._settle(self._due(self._revise(now), now), now)
        self._reconcile(now)

    def flush(self, now: float) -> None:
        self._expire_overdue(now)
        self._settle_all(now)
        self._reconcile(now)

    def correct(self, reason: CorrectionReason, count: int, time: float, now: float) -> None:
        """Exactly `count` people were inside at `time`. Only a reset may lie in the past."""
        self._settle_all(now)
        ended = [] if count else [visit for visit in self.visits if visit.time <= time or time >= now]
        if time < now:
            count = len(self.visits) - len(ended)
        self.ledger.corrected(reason, count, time)
        for visit in ended:
            self._close(visit, now - visit.time)
            self.ledger.expired(visit, "missed_exit", 0, time)
        self._headcount.balance(unended=len(ended))
        self.tally.corrected_at = time
        # The correction included whoever was inside unseen.
        self.watch_from(-math.inf)
        self._assignment.solve(now, 0)
        self._headcount.anchor(count, now)

    def watch_from(self, time: float) -> None:
        """People may have come in unseen until this time."""
        self.tally.watched_since = self._assignment.watched_since = time

    def _doorstep(self, sighting: Sighting) -> Doorstep:
        key = (sighting.door, sighting.leaving)
        if key not in self._doorsteps:
            self._doorsteps[key] = Doorstep(
                self.exits if sighting.leaving else self.visits, self._assignment.calibration
            )
        return self._doorsteps[key]

    def _enter(self, visit: Sighting, now: float, counts: bool) -> None:
        assignment = self._assignment
        if len(self.visits) >= MAX_VISITS:
            self._expire({next(iter(self.visits)): now}, "max_dwell", now)
        found = assignment.lookalike(visit)
        if found and found[0].time <= visit.time and counts:
            self._came_back(found[0], found[1], visit.time, now)
        assignment.add_visit(visit)
        self._oldest = min(self._oldest, visit.time)
        self.memory.write(visit, template=True)
        self.ledger.entered(visit, int(counts))
        if found and found[0].slot >= 0 and found[0].time > visit.time and counts:
            self._came_back(visit, found[1], found[0].time, now)

    def _came_back(self, visit: Sighting, odds: float, time: float, now: float) -> None:
        assignment = self._assignment
        if odds > assignment.returned[visit.slot]:
            assignment.returned[visit.slot], assignment.returned_at[visit.slot] = odds, time
            self.memory.write(visit)
        slots = assignment.rows([visit])
        if visit.partner is None and assignment.gone(slots, now)[1][0] > _RETURNED:
            # Knowing that this person left, a pending exit may turn out to have been theirs.
            if assignment.untaken(slots)[0] < 0.999:
                self._revise(now)
            else:
                self._expire({visit: time}, "missed_exit", now)

    def _leave(self, exit_: Sighting, now: float, counts: bool) -> None:
        assignment = self._assignment
        if len(self.exits) >= MAX_PENDING:
            oldest = next(iter(self.exits))
            self._settle([(oldest, assignment.confidence(oldest))], now)
        assignment.add_exit(exit_)
        self._unfitted += 1
        # A young area learns something from every exit, and should use it for that exit.
        if self._unfitted > assignment.habits.seen / 5 and len(self.exits) < _YOUNG:
            self._solve(now)
        visit, confidence = assignment.favourite(exit_, steal=True)
        loser = visit.partner if visit else None
        exit_.pair(visit)
        self.memory.write(exit_, template=True)
        uncounted = self._headcount.never_counted(exit_)
        self.ledger.exited(exit_, confidence, -1 if counts and not uncounted else 0)
        if loser:
            assignment.reconsider(loser)
            visit, confidence = assignment.favourite(loser, steal=False)
            loser.pair(visit)
            self.memory.write(loser)
            self.ledger.revised(loser, confidence)

    def _solve(self, now: float, rounds: int = 1) -> None:
        self._assignment.solve(now, 4)
        if rounds > 1 or self._unfitted > self._assignment.habits.seen / 30 or now - self._fitted >= 600:
            for _ in range(rounds):
                self._assignment.refit(now)
                self._assignment.solve(now, 4)
            self._fitted, self._unfitted = now, 0

    def _revise(self, now: float, *, last: bool = False) -> list[tuple[Sighting, float]]:
        """Solve the whole area again, and return each pending exit with its confidence, oldest first.

        Changed matches are published, unless this is the `last` review and they will be published as final.
        """
        assignment = self._assignment
        self._reviewed = now
        self._solve(now, rounds=8 if last else 1)
        exits = list(self.exits)
        visits, confidences = assignment.choose(0 if last else _LOYALTY)
        changed = [i for i, exit_ in enumerate(exits) if exit_.partner is not visits[i]]
        for i in changed:
            exits[i].pair(visits[i])
            if not last:
                self.memory.write(exits[i])
                self.ledger.revised(exits[i], confidences[i])

        slots = self.visits.slots()
        slots = slots[assignment.returned[slots] > 0]
        slots = slots[self._headcount.came_back(slots, now) > _RETURNED]
        back = {self.visits.sightings[slot]: float(assignment.returned_at[slot]) for slot in slots.tolist()}
        self._expire({visit: time for visit, time in back.items() if not visit.partner}, "missed_exit", now)
        return list(zip(exits, confidences.tolist(), strict=True))

    def _due(self, pending: list[tuple[Sighting, float]], now: float) -> list[tuple[Sighting, float]]:
        window = min(WINDOW, self.settings.max_dwell)
        empty = self.tally.count == 0 and now - self._last_passage >= _EMPTY_FOR
        # An exit with no visit waits for the whole window, in case its entry is still on its way.
        return [
            (exit_, confidence)
            for age, (exit_, confidence) in enumerate(pending)
            if now - exit_.arrived >= window
            or len(pending) - age > 0.8 * MAX_PENDING
            or (exit_.partner and (empty or (confidence >= _CERTAIN and now - exit_.arrived >= _HOLD)))
        ]

    def _settle_all(self, now: float) -> None:
        if self.exits:
            self._settle(self._revise(now, last=True), now)

    def _settle(self, settled: list[tuple[Sighting, float]], now: float) -> None:
        """Make matches final, and erase both templates."""
        if not settled:
            return
        exits = [exit_ for exit_, _ in settled]
        self._headcount.settle([exit_ for exit_ in exits if exit_.partner is None])
        for exit_, confidence in settled:
            self.ledger.revised(exit_, confidence, final=True)
            self.memory.erase(exit_)
        self._assignment.remove_exits(exits, now)
        for exit_ in exits:
            if visit := exit_.partner:
                exit_.pair(None)
                self._close(visit, None)
        self._headcount.balance(exits=len(exits))

    def _expire_overdue(self, now: float) -> None:
        limit, tally = now - self.settings.max_dwell, self.tally
        if tally.extra and tally.corrected_at is not None and tally.corrected_at <= limit:
            self._headcount.forget_extra()
            self.ledger.touch(publish=False)
        if self._oldest > limit:
            return
        slots = np.flatnonzero(self.visits.alive & (self.visits.time <= limit))
        overdue = [
            self.visits.sightings[slot] for slot in slots[np.argsort(self.visits.time[slots])].tolist()
        ]
        self._expire({visit: visit.time + self.settings.max_dwell for visit in overdue}, "max_dwell", now)
        self._oldest = float(self.visits.time[self.visits.alive].min(initial=math.inf))

    def _expire(self, ends: dict[Sighting, float], reason: ExpiryReason, now: float) -> None:
        """End visits at these times. One that a pending exit holds ends with that exit instead."""
        exits = [visit.partner for visit in ends if visit.partner]
        self._settle([(exit_, self._assignment.confidence(exit_)) for exit_ in exits], now)
        visits = [visit for visit in ends if visit.slot >= 0]
        if not visits:
            return
        before = self._headcount.estimate(now)
        for visit in visits:
            self._close(visit, math.inf if reason == "missed_exit" else self.settings.max_dwell)
        self._headcount.balance(unended=len(visits))
        after = self._headcount.estimate(now)
        # The count may have let some of these people go already.
        counted = round(max(before, self.tally.count - 0.3) - after)
        for index, visit in enumerate(visits):
            self.ledger.expired(visit, reason, -int(len(visits) - index <= counted), ends[visit])

    def _close(self, visit: Sighting, unended_for: float | None) -> None:
        if unended_for is not None:
            self._assignment.habits.unended[dwell_bins(unended_for)] += 1
            self._unfitted += 1
        self.memory.erase(visit)
        self._assignment.remove_visit(visit)
        self.memory.write_learnt()

    def _reconcile(self, now: float) -> None:
        count = self._headcount.proposal(now)
        if count != self.tally.count:
            self.ledger.corrected("inferred", count, now)
