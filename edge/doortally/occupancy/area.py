"""One area's decisions: what a passage, the passing of time and a correction do to its visits and count."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from doortally.config.services import AreaConfig
from doortally.face.bayes import JointBayes
from doortally.occupancy.area_records import AreaRecords
from doortally.occupancy.count import tuning
from doortally.occupancy.count.headcount import Headcount
from doortally.occupancy.count.logbook import Logbook
from doortally.occupancy.count.marks import AtLeast, Audit, Blind, UnseenExit
from doortally.occupancy.duplicates import Doorsteps
from doortally.occupancy.inputs import BlindTime, SiteSettings
from doortally.occupancy.ledger import Ledger, SiteOutput
from doortally.occupancy.matching.dwell import dwell_bins
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.pages import Pages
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
# A visit ends as a missed exit once two chances pass these: that its person has come in again, and that
# no pending exit is theirs.
_RETURNED, _UNTAKEN = 0.9, 0.999
# With more pending exits than this, no passage waits for the whole area to be solved.
_YOUNG = 100
# Seconds between reviews while passages come, once they have stopped, and long after.
_BUSY, _QUIET, _IDLE = 0.8, 15.0, 300.0


class Area:
    """`saved` holds this area's records."""

    def __init__(
        self, name: str, site: SiteSettings, bayes: JointBayes, output: SiteOutput, saved: Mapping[str, bytes]
    ) -> None:
        self.settings = site.areas.get(name, AreaConfig())
        # After so long, a visit expires and its template is erased.
        self._longest_visit = self.settings.max_dwell or tuning.LONGEST_VISIT
        self.records = AreaRecords(name, bayes, output.journal, output.now, saved)
        self.tally, self._assignment = self.records.tally, self.records.assignment
        self.visits, self.exits = self._assignment.visits, self._assignment.exits
        self._logbook = Logbook(name, output.journal, saved, site.logbook_span)
        self._headcount = Headcount(self._logbook, self._assignment, self.tally, self.settings)
        self.ledger = Ledger(name, self.tally, output, self._headcount, self._assignment.by_times_alone)
        views = Pages(f"views/{name}/", output.journal)
        self.doorsteps = Doorsteps(self._assignment, views, saved, site.logbook_span)
        self._reviewed = self._fitted = self._oldest = -math.inf
        self._last_passage = self.tally.time
        self._unfitted = 0
        # The visit of whoever came into the empty area, until anyone else passes.
        self._lone_visit: str | None = None
        # The time of the latest exit that settled without a sure match. It is not known after a restart.
        self._doubtful_exit = self.tally.time if self.tally.exits else -math.inf

    def lie_within(self, building: Area) -> None:
        self._headcount.building = building.tally
        building.ledger.rooms.append(self.ledger)

    def twin(self, elsewhere: Sighting, leaving: bool) -> Sighting | None:
        """This area's open sighting of a passage that another area on the same door holds."""
        gallery = self.exits if leaving else self.visits
        slots = np.flatnonzero(gallery.alive & (gallery.time == elsewhere.time)).tolist()
        at_that_time = (gallery.sightings[slot] for slot in slots)
        return next((old for old in at_that_time if old.seen_by == elsewhere.seen_by), None)

    def add_view(self, old: Sighting, new: Sighting) -> None:
        """Note a second view of a passage, and take its template if the first had none."""
        old.seen_by = list(dict.fromkeys(old.seen_by + new.seen_by))
        if old.slot >= 0:
            better = bool((new.template and not old.template) or (new.clothes and not old.clothes))
            if better:
                # Scores are calibrated by camera, which matters most for the face.
                old.camera = old.camera if old.template else new.camera
                old.template, old.clothes = old.template or new.template, old.clothes or new.clothes
                (self.exits if old.leaving else self.visits).describe(old)
                if old.leaving:
                    self._assignment.link(old)
            self.records.write(old, template=better)

    def passage(self, sighting: Sighting, now: float) -> None:
        self._expire_overdue(min(now, sighting.time))
        self._last_passage = now
        if sighting.leaving:
            sighting.lone_visit, self._lone_visit = self._lone_visit, None
            self._leave(sighting, now)
        else:
            self._lone_visit = None if self.tally.count else sighting.id
            self._enter(sighting, now)

    def tick(self, now: float) -> float:
        """Expire what is overdue. Returns for how long a review has been due; negative if it is not."""
        self._expire_overdue(now)
        self._logbook.sum_up_old(now)
        self.doorsteps.forget_old(now)
        if self._last_passage >= self._reviewed:
            return now - self._reviewed - _BUSY * (1 + len(self.exits) / 200)
        if not (self.visits or self.exits or self.tally.high):
            return -1
        return now - self._reviewed - min(max((now - self._last_passage) / 10, _QUIET), _IDLE)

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
        self._headcount.check(count, time)
        ended = [] if count else [visit for visit in self.visits if visit.time <= time or time >= now]
        for visit in ended:
            self._close(visit, now - visit.time)
        self.tally.added, self.tally.corrected_at = max(count - len(self.visits), 0), time
        self.ledger.corrected(reason, self._headcount.count, time)
        for visit in ended:
            self.ledger.expired(visit, "reset", 0, time)
        # The correction included whoever was inside unseen.
        self.tally.watched_since = self._assignment.watched_since = -math.inf
        self._assignment.solve(now, 0)
        self._reconcile(now)

    def hold_at_least(self, count: int, now: float) -> None:
        """Somebody said that so many are in one of this area's rooms."""
        if count > self.tally.count:
            self._logbook.mark(AtLeast(now, count))
            self._headcount.raise_to(count)
            self.ledger.corrected("inferred", self._headcount.count, now)
            self._reconcile(now)

    def hold_at_most(self, count: int, now: float) -> None:
        """Somebody said that so many are in the building around this room. Any of them may be elsewhere."""
        if count < self.tally.count:
            # The room was not counted, so the difference says nothing about its miss rates.
            self._logbook.mark(Blind(now, 0, self.tally.count))
            self.correct("inferred", count, now, now)
            self._logbook.mark(Blind(now, 0, count))
            self._reconcile(now)

    def unwatched(self, blind: BlindTime, now: float) -> float:
        people = self._logbook.add_blind(blind)
        if "in" in blind.ways and people >= 1:
            self.tally.watched_since = self._assignment.watched_since = blind.until
            self.ledger.touch(publish=False)
        self._reconcile(now, move_count=False)
        return people

    def audited(self, audit: Audit, now: float) -> None:
        for old in self._logbook.marks(Audit):
            if (old.id, old.leaving) == (audit.id, audit.leaving):
                self._logbook.unmark(old)
        self._logbook.mark(audit)
        self._reconcile(now, move_count=False)

    def _enter(self, visit: Sighting, now: float) -> None:
        assignment = self._assignment
        if len(self.visits) >= MAX_VISITS:
            self._expire({next(iter(self.visits)): now}, "max_dwell", now)
        found = assignment.lookalike(visit)
        if found and found[0].time <= visit.time:
            self._came_back(found[0], found[1], visit.time, now)
        assignment.add_visit(visit)
        self._oldest = min(self._oldest, visit.time)
        self.records.write(visit, template=True)
        self._headcount.passed(visit)
        self.ledger.entered(visit, self._delta(0, 1))
        if found and found[0].slot >= 0 and found[0].time > visit.time:
            self._came_back(visit, found[1], found[0].time, now)

    def _came_back(self, visit: Sighting, odds: float, time: float, now: float) -> None:
        assignment = self._assignment
        if odds > assignment.returned[visit.slot]:
            assignment.returned[visit.slot], assignment.returned_at[visit.slot] = odds, time
            self.records.write(visit)
        slots = assignment.rows([visit])
        if visit.partner is None and assignment.gone(slots, now)[1][0] > _RETURNED:
            # Knowing that this person left, a pending exit may turn out to have been theirs.
            if assignment.untaken(slots)[0] <= _UNTAKEN:
                self._revise(now)
            else:
                self._expire({visit: time}, "missed_exit", now)

    def _leave(self, exit_: Sighting, now: float) -> None:
        assignment = self._assignment
        if len(self.exits) >= MAX_PENDING:
            oldest = next(iter(self.exits))
            self._settle([(oldest, assignment.confidence(oldest))], now)
        assignment.add_exit(exit_)
        self._unfitted += 1
        # A young area learns something from every exit, and should use it for that exit.
        if self._unfitted > assignment.statistics.seen / 5 and len(self.exits) < _YOUNG:
            self._solve(now)
        visit, confidence = assignment.favourite(exit_, steal=True)
        loser = visit.partner if visit else None
        exit_.pair(visit)
        self.records.write(exit_, template=True)
        if loser:
            assignment.reconsider(loser)
            visit, second_confidence = assignment.favourite(loser, steal=False)
            loser.pair(visit)
            self.records.write(loser)
        self._headcount.passed(exit_)
        self.ledger.exited(exit_, confidence, self._delta(-1, 0))
        if loser:
            self.ledger.revised(loser, second_confidence)

    def _solve(self, now: float, rounds: int = 1) -> None:
        self._assignment.solve(now, 4)
        if rounds > 1 or self._unfitted > self._assignment.statistics.seen / 30 or now - self._fitted >= 600:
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
                self.records.write(exits[i])
                self.ledger.revised(exits[i], confidences[i])

        slots = self.visits.slots()
        slots = slots[assignment.returned[slots] > 0]
        slots = slots[(assignment.gone(slots, now)[1] > _RETURNED) & (assignment.untaken(slots) > _UNTAKEN)]
        back = {self.visits.sightings[slot]: float(assignment.returned_at[slot]) for slot in slots.tolist()}
        self._expire({visit: time for visit, time in back.items() if not visit.partner}, "missed_exit", now)
        return list(zip(exits, confidences.tolist(), strict=True))

    def _due(self, pending: list[tuple[Sighting, float]], now: float) -> list[tuple[Sighting, float]]:
        window = min(WINDOW, self._longest_visit)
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
        self.tally.added = max(self.tally.added - sum(exit_.partner is None for exit_ in exits), 0)
        self._doubtful_exit = max(self._doubtful_exit, _latest_doubtful(settled))
        for exit_, confidence in settled:
            self.ledger.revised(exit_, confidence, final=True)
            self.records.erase(exit_)
        self._assignment.remove_exits(exits, now)
        for exit_ in exits:
            if visit := exit_.partner:
                exit_.pair(None)
                self._close(visit, None)

    def _expire_overdue(self, now: float) -> None:
        longest, tally = self._longest_visit, self.tally
        limit = now - longest
        if tally.added and tally.corrected_at is not None and tally.corrected_at <= limit:
            tally.added = 0
            self.ledger.touch(publish=False)
        if self._oldest > limit:
            return
        slots = np.flatnonzero(self.visits.alive & (self.visits.time <= limit))
        oldest_first = slots[np.argsort(self.visits.time[slots])].tolist()
        overdue = [self.visits.sightings[slot] for slot in oldest_first]
        self._expire({visit: visit.time + longest for visit in overdue}, "max_dwell", now)
        self._oldest = float(self.visits.time[self.visits.alive].min(initial=math.inf))

    def _expire(self, ends: dict[Sighting, float], reason: ExpiryReason, now: float) -> None:
        """End visits at these times. One that a pending exit holds ends with that exit instead."""
        exits = [visit.partner for visit in ends if visit.partner]
        self._settle([(exit_, self._assignment.confidence(exit_)) for exit_ in exits], now)
        for visit in [visit for visit in ends if visit.slot >= 0]:
            if reason == "max_dwell":
                self._headcount.overstayed(ends[visit])
            elif self._surely_left_unseen(visit):
                self._headcount.came_back(visit, ends[visit])
            self._close(visit, math.inf if reason == "missed_exit" else self._longest_visit)
            self.ledger.expired(visit, reason, self._delta(-1, 0), ends[visit])

    def _surely_left_unseen(self, visit: Sighting) -> bool:
        """Whether the face that came back is beyond doubt, and every exit in between was someone else's."""
        odds = self._assignment.returned[visit.slot]
        rarity = self.tally.entries / (1 + len(self._logbook.marks(UnseenExit)))
        if odds < tuning.SURE_RETURN * rarity or self._doubtful_exit >= visit.time:
            return False
        pending = [(exit_, self._assignment.confidence(exit_)) for exit_ in self.exits]
        return _latest_doubtful(pending) < visit.time

    def _delta(self, least: int, most: int) -> int:
        """As much of the change in the count as one event may carry. The next review gives the rest."""
        return min(max(self._headcount.count - self.tally.count, least), most)

    def _close(self, visit: Sighting, unended_for: float | None) -> None:
        if unended_for is not None:
            self._assignment.statistics.unended[dwell_bins(unended_for)] += 1
            self._unfitted += 1
        self.records.erase(visit)
        self._assignment.remove_visit(visit)
        self.records.write_learnt()

    def _reconcile(self, now: float, *, move_count: bool = True) -> None:
        """Work out the count and its range again, and publish what has changed."""
        self._headcount.review(now)
        if move_count and (count := self._headcount.count) != self.tally.count:
            self.ledger.corrected("inferred", count, now)
        tally, adrift = self.tally, self._headcount.is_adrift(now)
        low, high = self._headcount.range(tally.count)
        # A small change of the range waits for the next event.
        if adrift != tally.adrift or abs(low - tally.low) + abs(high - tally.high) > 2 + (high - low) / 10:
            tally.adrift = adrift
            self.ledger.touch()


def _latest_doubtful(exits: list[tuple[Sighting, float]]) -> float:
    """The time of the latest of these exits whose face has no sure match."""
    doubtful = (exit_ for exit_, confidence in exits if exit_.template is None or confidence < _CERTAIN)
    return max((exit_.time for exit_ in doubtful), default=-math.inf)
