"""A simulated day at an area: who comes when, how long they stay, and what the cameras make of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from doortally.errors import UsageError
from doortally.face.template import Template
from doortally.occupancy.inputs import Passage
from doortally.protocol.tracks import WAYS
from doortally.system.arrays import Floats

AREA = "hall"
# The templates of each person's photos; None where a photo gave none.
People = Sequence[Sequence[Template | None]]
# Rushes: when in the day, how long, and their share of the arrivals.
_RUSHES = ((0.08, 0.03, 0.12), (0.45, 0.04, 0.15), (0.8, 0.03, 0.1))
_GROUP_SIZES = (0.7, 0.2, 0.07, 0.03)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """`missed`, `doubled` and `hidden` are shares of passages, each way; a hidden one has no template.

    Dwell is log-normal. `staff` more people stay nearly all day. In a `crowd`, everyone enters before anyone
    leaves, and they leave in shuffled order.
    """

    visits: int = 1000
    hours: float = 10.0
    median_dwell: float = 45 * 60.0
    dwell_spread: float = 0.6
    missed_in: float = 0.0
    missed_out: float = 0.0
    doubled: float = 0.0
    hidden: float = 0.0
    doors: int = 1
    staff: int = 0
    crowd: bool = False


@dataclass(slots=True)
class Day:
    """`passages` are in time order, and `visit_of` gives the true visit of each one's id."""

    seconds: float
    entered: Floats
    left: Floats
    passages: list[Passage] = field(default_factory=list)
    visit_of: dict[str, int] = field(default_factory=dict)

    def inside(self, times: Floats) -> Floats:
        came = np.searchsorted(np.sort(self.entered), times, "right")
        return np.asarray(came - np.searchsorted(np.sort(self.left), times, "right"), np.float64)


def simulate(plan: Plan, people: People, seed: int) -> Day:
    rng = np.random.default_rng(seed)
    entered, left = _crowd(plan, rng) if plan.crowd else comings_and_goings(plan, rng)
    day = Day(float(left.max()) if plan.crowd else plan.hours * 3600, entered, left)
    cast = _Cast(people, rng)
    for visit in np.argsort(entered).tolist():
        seen = rng.random(2) >= (plan.missed_in, plan.missed_out)
        photos, spare = cast.book(entered[visit], left[visit], whole=bool(seen.all()))
        times = entered[visit], left[visit]
        for direction, time, photo, saw in zip(WAYS, times, photos, seen, strict=True):
            door = f"door{rng.integers(plan.doors)}"
            views = [(float(time), photo)] if saw else []
            if saw and rng.random() < plan.doubled:
                views.append((float(time) + rng.uniform(0.3, 1.5), spare or photo))
            for when, view in views:
                id_ = f"{seed}-{len(day.passages)}"
                template = None if rng.random() < plan.hidden else view
                day.passages.append(
                    Passage(id_, f"{door}-{direction}", door, direction, when, template, area=AREA)
                )
                day.visit_of[id_] = visit
    day.passages.sort(key=lambda passage: passage.time)
    return day


def _crowd(plan: Plan, rng: np.random.Generator) -> tuple[Floats, Floats]:
    entered = np.cumsum(rng.uniform(2, 4, plan.visits))
    return entered, entered[-1] + 60 + rng.permutation(np.cumsum(rng.uniform(2, 4, plan.visits)))


def comings_and_goings(plan: Plan, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Groups arrive together, and half of them leave together."""
    entered: list[float] = []
    left: list[float] = []
    shares = [share for _, _, share in _RUSHES]
    while len(entered) < plan.visits:
        rush = rng.choice(len(shares) + 1, p=[*shares, 1 - sum(shares)])
        start = rng.normal(*_RUSHES[rush][:2]) if rush < len(shares) else rng.random()
        size = 1 + rng.choice(len(_GROUP_SIZES), p=_GROUP_SIZES)
        times = abs(start) * plan.hours * 3600 + np.cumsum(rng.uniform(0.8, 2.5, size))
        dwell = rng.lognormal(np.log(plan.median_dwell), plan.dwell_spread, 1 if rng.random() < 0.5 else size)
        entered += times.tolist()
        left += (times + dwell + rng.uniform(0, 5, size)).tolist()
    day = plan.hours * 3600
    return (
        np.append(entered[: plan.visits], day * rng.uniform(0, 0.05, plan.staff)),
        np.append(left[: plan.visits], day * rng.uniform(0.8, 0.95, plan.staff)),
    )


class _Cast:
    """Gives each visit a person who is outside, and two photos of them that have not been shown.

    When those run out it shows old photos again, but only of visits that were seen whole and ended longest
    ago: a photo that met itself in the gallery would be recognised far too easily.
    """

    def __init__(self, people: People, rng: np.random.Generator) -> None:
        self._rng = rng
        self._fresh = [[photos[i] for i in rng.permutation(len(photos))] for photos in people]
        self._pairs = np.array([len(photos) // 2 for photos in people], np.float64)
        self._free_at = np.full(len(people), -np.inf)
        self._used: list[tuple[float, int, list[Template | None]]] = []

    def book(self, start: float, end: float, whole: bool) -> tuple[list[Template | None], Template | None]:
        """The photos in and out, and a third if the person has one."""
        weights = self._pairs * (self._free_at < start)
        if weights.any():
            person = int(self._rng.choice(len(weights), p=weights / weights.sum()))
            photos = [self._fresh[person].pop(), self._fresh[person].pop()]
            self._pairs[person] -= 1
        else:
            free = [used for used in self._used if self._free_at[used[1]] < start]
            if not free:
                raise UsageError(
                    "too few people with two photos for so full an area: add people or lower --visits"
                )
            used = min(free, key=lambda used: used[0])
            self._used.remove(used)
            _, person, photos = used
        self._free_at[person] = end + 60
        if whole:
            self._used.append((end, person, photos))
        return photos, next(iter(self._fresh[person]), None)
