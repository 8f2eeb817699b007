"""Days at kinds of site that differ in when people come and how long they stay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from doortally.face.bayes import JointBayes
from doortally.face.template import Template
from doortally.lab.simulation.day import AREA, Day, People, Plan, comings_and_goings
from doortally.occupancy.count.tuning import DAY, HOUR
from doortally.occupancy.inputs import Passage
from doortally.system.arrays import Floats

# The times at which one person passes, in and out by turns, in hours from that day's midnight.
Stay = list[float]
Random = np.random.Generator


@dataclass(frozen=True, slots=True)
class SiteKind:
    """`stays` gives the stays that begin on a numbered day. A site that `empties` does so every night."""

    stays: Callable[[int, Random], Iterator[Stay]]
    empties: bool = True


def _visits(entered: Floats, median: float, spread: float, closes: float, rng: Random) -> Iterator[Stay]:
    """Dwell is log-normal. Whoever is still inside at closing time leaves within ten minutes."""
    left = entered + rng.lognormal(np.log(median), spread, len(entered))
    left = np.minimum(left, np.maximum(closes, entered) + rng.uniform(0.01, 1 / 6, len(entered)))
    yield from np.column_stack([entered, left]).tolist()


def _staff(people: int, start: float, end: float, lunching: float, rng: Random) -> Iterator[Stay]:
    for _ in range(people):
        lunch = (start + end) / 2 + rng.uniform(-1.2, 0.3)
        outing = [lunch, lunch + rng.uniform(0.3, 1)] if rng.random() < lunching else []
        yield [
            start + rng.normal(0, 0.02 * (end - start)),
            *outing,
            end + rng.normal(0, 0.03 * (end - start)),
        ]


def _office(_: int, rng: Random) -> Iterator[Stay]:
    yield from _staff(60, 8.3, 17, 0.6, rng)
    yield from _staff(50, 9.3, 18, 0.6, rng)
    yield from _visits(rng.uniform(9, 16, 30), 1, 0.5, 18, rng)


def _shop(_: int, rng: Random) -> Iterator[Stay]:
    yield from _staff(12, 8.5, 19.3, 0.5, rng)
    yield from _visits(rng.triangular(9, 16, 19, 500), 0.25, 0.7, 19, rng)


def _library(day: int, rng: Random) -> Iterator[Stay]:
    yield from _staff(5, 8.5, 20.2, 0.5, rng)
    yield from _visits(rng.triangular(9, 14, 19.5, 350), 0.75, 0.6, 20, rng)
    if day == 3:
        yield from _visits(rng.uniform(9, 9.5, 80), 6, 0.03, 20, rng)


def _gym(_: int, rng: Random) -> Iterator[Stay]:
    yield from _staff(3, 5.8, 14, 0, rng)
    yield from _staff(3, 13.8, 22.2, 0, rng)
    rushes = rng.triangular(6, 7, 9, 90), rng.uniform(9, 17, 100), rng.triangular(16, 18, 21.3, 170)
    yield from _visits(np.concatenate(rushes), 1.15, 0.3, 22, rng)


def _show(people: int, starts: float, ends: float, rush: float, rng: Random) -> Iterator[Stay]:
    """People come during `rush` hours before it, and leave in a third of that."""
    entered, left = starts - rush * rng.beta(2, 2, people), ends + rush / 3 * rng.random(people)
    yield from np.column_stack([entered, left]).tolist()


def _cinema(_: int, rng: Random) -> Iterator[Stay]:
    for starts in (14.5, 17.5, 20.5):
        yield from _show(int(rng.integers(60, 121)), starts, starts + 2.1, 0.4, rng)


def _hall(_: int, rng: Random) -> Iterator[Stay]:
    yield from _show(3000, 19.5, 22, 1.3, rng)


def _hotel(_: int, rng: Random) -> Iterator[Stay]:
    yield from _staff(6, 6.5, 15, 0, rng)
    yield from _staff(4, 14.5, 23, 0, rng)
    yield from _staff(2, 22.5, 31, 0, rng)
    yield from _visits(rng.uniform(12, 21, 40), 1.2, 0.4, 22.5, rng)
    for _ in range(int(rng.integers(25, 46))):
        stay, nights = [rng.uniform(15, 22)], int(rng.integers(1, 4))
        for midnight in range(24, 24 * nights, 24):
            stay += [midnight + rng.uniform(8, 11), midnight + rng.uniform(15, 23)]
        yield [*stay, 24 * nights + rng.uniform(7, 11)]


def _shifts(_: int, rng: Random) -> Iterator[Stay]:
    for change in (6, 18):
        for _ in range(40):
            pause = change + rng.uniform(4, 8)
            outing = [pause, pause + rng.uniform(0.2, 0.5)] if rng.random() < 0.3 else []
            yield [change - rng.uniform(0.1, 0.35), *outing, change + 12 + rng.uniform(0.1, 0.3)]


def _hostel(_: int, rng: Random) -> Iterator[Stay]:
    """So few stay the night that they could be missed exits."""
    yield from _visits(rng.uniform(8, 18, 100), 0.75, 0.6, 20, rng)
    for _ in range(int(rng.integers(2, 7))):
        yield [rng.uniform(14, 22), 24 * int(rng.integers(1, 6)) + rng.uniform(8, 11)]


def _never_empty(_: int, rng: Random) -> Iterator[Stay]:
    yield from _visits(rng.uniform(0, 24, 240), 1.9, 0.35, 99, rng)


def _walk_in(_: int, rng: Random) -> Iterator[Stay]:
    yield from (8 + np.column_stack(comings_and_goings(Plan(), rng)) / HOUR).tolist()


SITES = {
    "walk-in": SiteKind(_walk_in),
    "office": SiteKind(_office),
    "shop": SiteKind(_shop),
    "library": SiteKind(_library),
    "gym": SiteKind(_gym),
    "cinema": SiteKind(_cinema),
    "hall": SiteKind(_hall),
    "hotel": SiteKind(_hotel, empties=False),
    "shifts": SiteKind(_shifts, empties=False),
    "hostel": SiteKind(_hostel, empties=False),
    "never empty": SiteKind(_never_empty, empties=False),
}


def drawn_people(
    bayes: JointBayes, pack: str, count: int, rng: np.random.Generator, photos: int = 4
) -> People:
    """Vectors drawn from the model itself. They serve for timing and for logic, never for accuracy."""
    identity = rng.standard_normal((count, 1, len(bayes.between))) * np.sqrt(bayes.between)
    vectors = (identity + rng.standard_normal((count, photos, len(bayes.between)))).astype(np.float32)
    return [[Template(vector, 1.0, pack) for vector in person] for person in vectors]


def simulate_site(kind: SiteKind, days: int, missed: tuple[float, float], people: People, seed: int) -> Day:
    """Several days as one, from the first midnight. `missed` is the share of entries, and that of exits.

    When everyone in `people` is inside, further visitors pass with no template.
    """
    rng = np.random.default_rng(seed)
    stays = sorted(
        [DAY * day + HOUR * time for time in stay] for day in range(days) for stay in kind.stays(day, rng)
    )
    times = np.concatenate(stays)
    run, cast = Day(days * DAY, times[::2], times[1::2]), _Regulars(people, rng)
    directions: tuple[Literal["in", "out"], ...] = ("in", "out")
    number = 0
    for stay in stays:
        seen = rng.random(len(stay)) >= np.resize(missed, len(stay))
        for time, template, saw in zip(stay, cast.book(stay, whole=bool(seen.all())), seen, strict=True):
            if saw and time < run.seconds:
                direction = directions[number % 2]
                run.passages.append(
                    Passage(
                        str(number), direction, "front", direction, time, template, area=AREA, since=time - 3
                    )
                )
                run.visit_of[str(number)] = number // 2
            number += 1
    run.passages.sort(key=lambda passage: passage.time)
    return run


class _Regulars:
    """Gives each stay the person who has been away for longest, and shows their photos in turn."""

    def __init__(self, people: People, rng: Random) -> None:
        self._people = people
        self._shown = rng.integers(30, size=len(people))
        self._free_at = -rng.random(len(people))

    def book(self, stay: Stay, whole: bool) -> list[Template | None]:
        if not self._people or self._free_at[person := int(self._free_at.argmin())] > stay[0]:
            return [None] * len(stay)
        # A photo that met itself in a visit that was left open would be recognised far too easily.
        self._free_at[person] = stay[-1] + (60 if whole else DAY / 2)
        photos, first = self._people[person], self._shown[person]
        self._shown[person] += len(stay)
        return [photos[(first + index) % len(photos)] for index in range(len(stay))]
