"""One person seen twice at a door: by two cameras, or by one whose track broke in two."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping
from operator import attrgetter

import numpy as np

from doortally.config.services import Views
from doortally.occupancy.matching.assignment import Assignment
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.pages import Pages
from doortally.system.arrays import Floats, Ints

# Seconds by which two cameras' times for one person may differ.
WINDOW = 10.0
# For two passages: the odds that they are one person's, before their times and looks are compared, and the
# seconds by which that person's two times usually differ. Cameras with the same view may have their lines
# some steps apart. Where nobody has said that the view is the same, different looks count for more.
_SAME_VIEW, _SAME_VIEW_ASSUMED = (25.0, 3.0), (3.0, 3.0)
# Cameras side by side share one line, and only people at the seam are seen by both.
_AT_THE_SEAM = (2.0, 0.3)
# Those odds fall by e for each such share of a floor line between the two passages and their lines' ends. A
# passage with no floor line is taken to be so far from an end.
_SEAM_WIDTH, _UNKNOWN_PLACE = 0.09, 0.2
# Merging two look-alikes loses a person, so one camera's own passages need overwhelming evidence.
_BROKEN_TRACK = (5e-5, 1.0)
# The halves of a broken track, and the two views of someone at a seam, are at most so many seconds apart.
_BROKEN_WINDOW, _SEAM_WINDOW = 2.5, 1.5
# People a second who follow someone through a door, at least.
_FOLLOWING = 0.15
_NEAREST = 12
# Passages remembered each way at a door with one camera, and at one where another may yet send a backlog.
_REMEMBERED_ALONE, REMEMBERED = 256, 20_000

_time = attrgetter("time")
# A passage's time, id, door and camera number, then one of its cameras and its place on the line.
_Page = list[tuple[float, str, str, int, str, float | None]]


class Doorsteps:
    """The recent passages at an area's doors. Those of a door with several cameras outlast a restart."""

    def __init__(self, assignment: Assignment, pages: Pages, saved: Mapping[str, bytes], keep: float) -> None:
        self._assignment, self._pages, self._keep = assignment, pages, keep
        self._looks, self._forgotten = assignment.looks, -math.inf
        # Each of these is by door, and by whether people leave.
        self._recent: dict[tuple[str, bool], list[Sighting]] = defaultdict(list)
        self._shared: set[tuple[str, bool]] = set()
        known = {sighting.id: sighting for sighting in (*assignment.visits, *assignment.exits)}
        for time, id_, door, number, camera, along in pages.read(saved, _Page):
            sighting = known.setdefault(id_, Sighting(id_, door, number, time, None))
            sighting.seen_by, sighting.along = list(dict.fromkeys([*sighting.seen_by, camera])), along
            self._shared.add((door, sighting.leaving))
        for sighting in sorted(known.values(), key=_time):
            self._recent[sighting.door, sighting.leaving].append(sighting)

    def original(self, new: Sighting, views: Views | None) -> Sighting | None:
        """The earlier sighting of the same passage. If there is none, this one is remembered."""
        way, camera = (new.door, new.leaving), new.seen_by[0]
        recent = self._recent[way]
        if way not in self._shared and (views or (recent and recent[-1].seen_by != new.seen_by)):
            self._shared.add(way)
            for old in recent:
                self._store(old, old.seen_by[0])
        at = bisect_left(recent, new.time, key=_time)
        around = recent[max(at - _NEAREST, 0) : at + _NEAREST]
        near = [old for old in around if abs(old.time - new.time) <= WINDOW]
        if way in self._shared or new.leaving:
            self._learn_strangers(new, [old for old in around if old not in near and old.slot >= 0])
        found = self._likeliest(new, near, views)
        if way in self._shared:
            self._store(found or new, camera)
        if found is None:
            insort(recent, new, key=_time)
            if len(recent) > (REMEMBERED if way in self._shared else _REMEMBERED_ALONE):
                del recent[0]
        return found

    def forget_old(self, now: float) -> None:
        """Call now and then."""
        if self._shared and now - self._forgotten > self._keep / 100:
            self._forgotten, lists = now, [self._recent[way] for way in self._shared]
            oldest = min((recent[0].time for recent in lists if recent), default=now)
            until = max(now - self._keep, math.nextafter(oldest, -math.inf))
            self._pages.erase_until(until)
            for recent in lists:
                del recent[: bisect_left(recent, until, key=_time)]

    def _store(self, sighting: Sighting, camera: str) -> None:
        self._pages.append(sighting.time, sighting.id, sighting.door, sighting.camera, camera, sighting.along)

    def _likeliest(self, new: Sighting, near: list[Sighting], views: Views | None) -> Sighting | None:
        times = [new.time, *map(_time, near)]
        rate = max((len(near) - 1) / (max(times) - min(times) + 1), _FOLLOWING)
        odds = np.array([_odds_by_time(new, old, views, rate) for old in near])
        if not odds.any():
            return None
        ratios = self._ratios(new, near)
        odds *= ratios
        if views == "side_by_side":
            return near[int(odds.argmax())] if odds.max() > 1 else None
        # Two cameras' passages are taken for one person, even in a dense crowd, unless their looks differ.
        others = np.array([new.seen_by[0] not in old.seen_by for old in near])
        ratios *= (odds > 1) | (others & (ratios == 1))
        # People keep their order, so of those who look about as alike, the earliest is taken.
        return near[int((ratios >= ratios.max() / 2).argmax())] if ratios.any() else None

    def _ratios(self, new: Sighting, others: list[Sighting]) -> Floats:
        """How much likelier the looks of `new` are if it is each of the others than if it is not."""
        # A sighting that is closed has no looks any more.
        ratios, open_ = np.ones(len(others)), np.array([old.slot >= 0 for old in others])
        cells = self._compare(new, [old for old in others if old.slot >= 0])
        # Two colleagues in one uniform who follow each other past one camera must never become one person.
        own = np.array([new.seen_by[0] in old.seen_by for old in others])[open_]
        ratios[open_] = np.where(own, self._looks.faces.ratio[cells[:, 0]], self._looks.ratios(cells))
        return ratios

    def _learn_strangers(self, new: Sighting, others: list[Sighting]) -> None:
        """Passages a while apart are different people's, which shows how alike people look at this door."""
        if others:
            self._looks.strangers(self._compare(new, others))
            self._looks.clothes.fit_camera(new.camera)

    def _compare(self, new: Sighting, others: list[Sighting]) -> Ints:
        gallery = self._assignment.exits if new.leaving else self._assignment.visits
        return self._looks.compare(new, gallery, self._assignment.rows(others))


def _odds_by_time(new: Sighting, old: Sighting, views: Views | None, rate: float) -> float:
    """The odds that two passages are one person's, before their looks, where `rate` people pass a second."""
    gap = abs(new.time - old.time)

    def odds(prior: float, usual_gap: float) -> float:
        return prior / (math.pi * usual_gap * (1 + (gap / usual_gap) ** 2)) / rate

    if new.seen_by[0] in old.seen_by:
        return odds(*_BROKEN_TRACK) if gap <= _BROKEN_WINDOW and not new.seen_with(old) else 0
    if views != "side_by_side":
        return odds(*(_SAME_VIEW if views else _SAME_VIEW_ASSUMED))
    from_ends = sum(
        _UNKNOWN_PLACE if at is None else min(abs(at), abs(1 - at)) for at in (new.along, old.along)
    )
    return odds(*_AT_THE_SEAM) * math.exp(-from_ends / _SEAM_WIDTH) if gap <= _SEAM_WINDOW else 0
