"""How many people are inside: the plain count, moved as far as the area's measured miss rates can explain.

The logbook says what the passages and checks suggest. The open visits give a second opinion, where there are
faces. A `max_dwell` and the count of the building around a room are ceilings on the result.
"""

import math
from collections import deque

from doortally.config.services import AreaConfig
from doortally.occupancy.count import tuning
from doortally.occupancy.count.belief import Belief, SecondOpinion
from doortally.occupancy.count.logbook import Logbook
from doortally.occupancy.count.marks import Check, UnseenExit
from doortally.occupancy.matching.assignment import Assignment
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.records import Tally

# The range is worked out again at each review, and after so many passages in between.
_PASSAGES_A_RANGE = 25
# A match is taken for right from this confidence on.
_SURE = 0.9


class Headcount:
    """`building` is the tally of the area that this one lies within."""

    def __init__(self, logbook: Logbook, assignment: Assignment, tally: Tally, settings: AreaConfig) -> None:
        self.logbook, self._assignment, self._tally, self._settings = logbook, assignment, tally, settings
        self.building: Tally | None = None
        # The count before the ceilings. Passages move it at once, and `review` corrects it.
        self._level = tally.count
        # How far the range reaches to each side of it.
        self._below, self._above = tally.count - tally.low, tally.high - tally.count
        self._passages_since_range = 0
        # When the latest visits reached `max_dwell`. Their people may yet be seen to leave.
        self._overstayed: deque[float] = deque()
        # The share of recent exits (True) and entries that had a face.
        self._with_faces = {True: 0.0, False: 0.0}

    @property
    def count(self) -> int:
        return min(self._own_count(), self.building.count) if self.building else self._own_count()

    def range(self, count: int) -> tuple[int, int]:
        """The range to publish with this count."""
        own = self._own_count()
        return min(max(own - self._below, 0), count), max(own + self._above, count)

    def passed(self, sighting: Sighting) -> None:
        face, time = sighting.template is not None, sighting.time
        share = self._with_faces[sighting.leaving]
        self._with_faces[sighting.leaving] = share + (face - share) / tuning.FACES_AVERAGED
        if time < min(self.logbook.opened, self._tally.corrected_at or -math.inf):
            # This passage is older than both the last check and the logbook, so the check included it.
            return
        change = self.logbook.add(time, -1 if sighting.leaving else 1, uncertain=sighting.time_uncertain)
        # A late exit with no sure match may be the one that a re-entry implied.
        unseen = [each for each in self.logbook.marks(UnseenExit) if each.since <= time <= each.time]
        if sighting.leaving and unseen and not (face and self._assignment.confidence(sighting) > _SURE):
            before = self.logbook.belief().plain_count
            self.logbook.unmark(unseen[0])
            change += self.logbook.belief().plain_count - before
        self._level = max(self._level + change, 0)
        self._passages_since_range += 1
        if self._passages_since_range >= _PASSAGES_A_RANGE:
            self._find_range(self.logbook.belief(), sighting.arrived)

    def came_back(self, visit: Sighting, time: float) -> None:
        """This visit's person came in again at `time`, and no exit in between can have been theirs."""
        if time > max(self.logbook.opened, self._tally.corrected_at or -math.inf):
            before = self.logbook.belief().plain_count
            self.logbook.mark(UnseenExit(time, visit.time))
            self._level = max(self._level + self.logbook.belief().plain_count - before, 0)

    def overstayed(self, time: float) -> None:
        if self._settings.max_dwell is not None:
            self._overstayed.append(time)

    def check(self, count: int, time: float) -> None:
        self.logbook.mark(Check(time, count))
        self._level = self.logbook.belief().plain_count
        self._below = self._above = 0
        self._overstayed.clear()
        self._tally.adrift = False

    def raise_to(self, count: int) -> None:
        self._level = max(self._level, count)
        self._tally.added += max(count - self._own_count(), 0)

    def review(self, now: float) -> None:
        belief = self.logbook.belief()
        self._share_people_without_visits(belief.plain_count, now)
        estimate = belief.estimate(self._second_opinion(now))
        if abs(estimate - self._level) >= tuning.SLACK or estimate < 0.5:
            self._level = max(round(estimate), 0)
        self._find_range(belief, now)

    def is_adrift(self, now: float) -> bool:
        """Whether the range is too wide to act on."""
        tally = self._tally
        low, high = self.range(tally.count)
        checked = self.logbook.began if tally.corrected_at is None else tally.corrected_at
        if high - low <= tuning.WIDE_RANGE / 4 or now - checked < tuning.FRESH_CHECK:
            return False
        size = min(max(self.logbook.swing(now - tuning.DAY), low), self._settings.capacity or math.inf)
        overdue = now - checked > tuning.OVERDUE and self._settings.max_dwell is None
        limit = max(size, tuning.WIDE_RANGE) / (2 if overdue else 1)
        # The width varies with the count, which must not switch the doubt on and off.
        return high - low > limit * (0.5 if tally.adrift else 1)

    def _own_count(self) -> int:
        return self._level if self._settings.max_dwell is None else min(self._level, self._visitors())

    def _visitors(self) -> int:
        """The most who can be inside, if nobody stays longer than `max_dwell`."""
        visits, exits = self._assignment.visits, self._assignment.exits
        matched = sum(exit_.partner is not None for exit_ in exits)
        return len(visits) - matched + max(self._tally.added - (len(exits) - matched), 0)

    def _find_range(self, belief: Belief, now: float) -> None:
        (low, high), own = belief.range(), self._own_count()
        max_dwell, checked = self._settings.max_dwell, self._tally.corrected_at or -math.inf
        if max_dwell is not None:
            # Whoever passed unseen before that has left, so only the latest passages can put the count out.
            recent = self.logbook.since(max(now - max_dwell, checked))
            least, most = (end - recent.plain_count for end in recent.range())
            low, high = own + least, min(high, self._visitors() + most)
        self._below, self._above = max(own - round(low), 0), max(round(high) - own, 0)
        self._passages_since_range = 0

    def _share_people_without_visits(self, plain_count: int, now: float) -> None:
        """Tell the matching how many exits may be by people whose visit has expired, or who never had one."""
        assignment, max_dwell = self._assignment, self._settings.max_dwell
        people = min(plain_count, self._level) + len(assignment.exits) - len(assignment.visits)
        if max_dwell is not None:
            while self._overstayed and self._overstayed[0] < now - tuning.OVERSTAY * max_dwell:
                self._overstayed.popleft()
            people = self._tally.added + len(self._overstayed) if people > 0 else 0
        assignment.extra = max(people, 0)

    def _second_opinion(self, now: float) -> SecondOpinion | None:
        """Only faces may move the count, so the opinion weighs less where they are often hidden."""
        faces = self._with_faces[True] * self._with_faces[False]
        if faces < 1 / tuning.FACES_AVERAGED:
            return None
        people, variance = self._assignment.people_inside(now)
        return SecondOpinion(people, (1 + variance) / faces**2)
