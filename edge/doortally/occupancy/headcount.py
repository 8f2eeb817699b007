"""How many people are inside: the plain count, moved as far as the area's measured miss rates can explain.

The logbook says what the passages alone suggest. The open visits give a second opinion, where there are
faces. A `max_dwell` that the user set is a ceiling on the result, so it can take nobody off twice.
"""

from __future__ import annotations

from collections import deque

from doortally.occupancy import tuning
from doortally.occupancy.assignment import Assignment
from doortally.occupancy.belief import SecondOpinion
from doortally.occupancy.gallery import Sighting
from doortally.occupancy.logbook import Logbook
from doortally.occupancy.records import Tally


class Headcount:
    def __init__(
        self, logbook: Logbook, assignment: Assignment, tally: Tally, max_dwell: float | None
    ) -> None:
        self.logbook, self._assignment, self._tally, self._max_dwell = logbook, assignment, tally, max_dwell
        # The count before the ceiling. Passages move it at once, and `review` corrects it.
        self._level = tally.count
        # When the latest visits reached `max_dwell`. Their people may yet be seen to leave.
        self._overstayed: deque[float] = deque()
        # The share of recent exits (True) and entries that had a face.
        self._with_faces = {True: 0.0, False: 0.0}

    @property
    def count(self) -> int:
        if self._max_dwell is None:
            return self._level
        visits, exits = self._assignment.visits, self._assignment.exits
        matched = sum(exit_.partner is not None for exit_ in exits)
        added = max(self._tally.added - (len(exits) - matched), 0)
        return min(self._level, len(visits) - matched + added)

    def passed(self, sighting: Sighting) -> None:
        face, visit = sighting.template is not None, sighting.partner
        share = self._with_faces[sighting.leaving]
        self._with_faces[sighting.leaving] = share + (face - share) / tuning.FACES_AVERAGED
        step = -1 if sighting.leaving else 1
        self._move(self.logbook.add(sighting.time, step, uncertain=sighting.time_uncertain))
        if face and visit and visit.template and self._assignment.confidence(sighting) > tuning.AGREEMENT:
            self.logbook.add_stay(visit.time, sighting.time)

    def came_back(self, visit: Sighting, time: float) -> None:
        """This visit's person came in again at `time`, and no exit in between can have been theirs."""
        self._move(self.logbook.add_unseen_exit(visit.time, time))

    def overstayed(self, time: float) -> None:
        if self._max_dwell is not None:
            self._overstayed.append(time)

    def correct(self, count: int, time: float, now: float) -> None:
        self.logbook.add_correction(time, count)
        self._level = self.logbook.belief(now).plain_count
        self._overstayed.clear()

    def review(self, now: float) -> None:
        belief = self.logbook.belief(now)
        self._share_people_without_visits(belief.plain_count, now)
        estimate = belief.estimate(self._second_opinion(now)) if belief.shows_misses else belief.plain_count
        if abs(estimate - self._level) >= tuning.SLACK or estimate < 0.5:
            self._level = round(estimate)

    def _move(self, change: int) -> None:
        self._level = max(self._level + change, 0)

    def _share_people_without_visits(self, plain_count: int, now: float) -> None:
        """Tell the matching how many exits may be by people whose visit has expired, or who never had one."""
        assignment = self._assignment
        people = min(plain_count, self._level) + len(assignment.exits) - len(assignment.visits)
        if self._max_dwell is not None:
            while self._overstayed and self._overstayed[0] < now - tuning.OVERSTAY * self._max_dwell:
                self._overstayed.popleft()
            people = self._tally.added + len(self._overstayed) if people > 0 else 0
        assignment.extra = max(people, 0)

    def _second_opinion(self, now: float) -> SecondOpinion | None:
        """Only faces may move the count, so the opinion weighs less where they are often hidden."""
        faces = self._with_faces[True] * self._with_faces[False]
        if faces < 1 / tuning.FACES_AVERAGED:
            return None
        people, variance = self._assignment.people_inside(now)
        drained = tuning.DRAIN_DOUBT * self.logbook.fall(now) / (people + tuning.DRAIN_DOUBT)
        return SecondOpinion(people, (1 + variance + drained**2) / faces**2)
