"""Replays simulated days through the coordinator's logic and through two baselines, and scores all three."""

from __future__ import annotations

import datetime
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from doortally.config.services import AreaConfig
from doortally.lab.simulation.day import AREA, Day
from doortally.occupancy.area import WINDOW
from doortally.occupancy.count.tuning import LONGEST_VISIT
from doortally.occupancy.inputs import Matcher, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.events import Entered, Event, Exited, Revised
from doortally.system.arrays import Floats

# Seconds between the site's ticks. The service ticks far more often, which would only make a replay slow.
_SAMPLE, _NIGHT_SAMPLE = 120.0, 600.0
_DAY, _RESET = 86400.0, datetime.time(23, 30)
_MAX_DWELL = LONGEST_VISIT
SURE = 0.9


@dataclass(slots=True)
class Outcome:
    """One method's day. `matches` gives, for an exit passage, the entry passage and the confidence."""

    steps: list[tuple[float, int]] = field(default_factory=lambda: [(-np.inf, 0)])
    matches: dict[str, tuple[str | None, float]] = field(default_factory=dict)
    at_once: dict[str, tuple[str | None, float]] = field(default_factory=dict)

    def counts(self, times: Floats) -> Floats:
        moments, counts = np.array(self.steps).T
        return np.asarray(counts[np.searchsorted(moments, times, "right") - 1])


class Figures(Struct, omit_defaults=True):
    """Means over the days. Shares are of the exits whose entry was seen, unless they say otherwise."""

    count_error: float
    right: float | None = None
    right_at_once: float | None = None
    wrong_matches: float | None = None  # a day, including strangers who were given a visit
    sure: float | None = None  # of all final matches, those with a confidence of 0.9 or more
    sure_and_right: float | None = None  # of those
    sure_and_right_at_once: float | None = None


class SiteFigures(Struct):
    days: int
    mean_inside: float
    doortally: Figures
    best_match: Figures
    counter: Figures


class SimulatedSite:
    """A site that is given one day after another. It is reset each night, which measures its misses."""

    def __init__(self, pack: Matcher) -> None:
        self._site, self._start = Site(SiteSettings({AREA: AreaConfig(daily_reset=_RESET)}), pack, 0.0), 0.0

    def __call__(self, day: Day, *, last: bool) -> Outcome:
        site, start, outcome = self._site, self._start, Outcome()
        outcome.steps = [(-np.inf, site.occupancy(AREA).count)]
        passage_of: dict[str | None, str] = {}

        def note(events: list[Event], now: float, passage: str = "") -> None:
            for event in events:
                outcome.steps.append((now, event.count))
                if isinstance(event, Entered):
                    passage_of[event.visit] = passage
                elif isinstance(event, Exited):
                    passage_of[event.id] = passage
                    outcome.at_once[passage] = (passage_of.get(event.visit), event.confidence)
                elif isinstance(event, Revised):
                    match = (passage_of.get(event.visit), event.confidence)
                    outcome.matches[passage_of[event.revises]] = match

        clock = 0.0
        for passage in day.passages:
            while clock < passage.time:
                note(site.tick(start + clock), clock)
                clock += _SAMPLE
            now = start + passage.time
            note(site.passage(replace(passage, time=now), now), passage.time, passage.id)
        if last:
            note(site.flush(start + clock), clock)
            return outcome
        # The night, which is long enough for every match to settle.
        length = math.ceil((clock + WINDOW + 2 * _NIGHT_SAMPLE) / _DAY) * _DAY
        for time in np.arange(clock, length, _NIGHT_SAMPLE).tolist():
            note(site.tick(start + time), time)
        self._start += length
        return outcome


def best_match(day: Day, pack: Matcher) -> Outcome:
    """The published method: each exit removes the best-scoring entry. The gallery's size is the count."""
    outcome = Outcome()
    entries = [passage for passage in day.passages if passage.direction == "in"]
    exits = [passage for passage in day.passages if passage.direction == "out"]
    scores = np.zeros((len(exits), len(entries)))
    rows, columns = ({i: p.template for i, p in enumerate(side) if p.template} for side in (exits, entries))
    if rows and columns:
        a, b = (np.array([t.vector for t in side.values()]) for side in (rows, columns))
        a_shots, b_shots = ([t.shots for t in side.values()] for side in (rows, columns))
        scores[np.ix_(list(rows), list(columns))] = pack.bayes.scores(a, a_shots, b, b_shots)
    times = np.array([entry.time for entry in entries])
    removed = np.zeros(len(entries), np.bool_)
    row = iter(scores)
    for passage in day.passages:
        present = np.flatnonzero(~removed & (times <= passage.time) & (times > passage.time - _MAX_DWELL))
        count = len(present)
        if passage.direction == "out":
            candidates = next(row)[present]
            outcome.matches[passage.id] = (None, 0.0)
            if count:
                best = present[candidates.argmax()]
                removed[best], count = True, count - 1
                outcome.matches[passage.id] = (entries[best].id, 0.0)
        outcome.steps.append((passage.time, count))
    return outcome


def counter(day: Day) -> Outcome:
    """In minus out, never under zero, and forgetting the oldest entry after the maximum dwell."""
    outcome = Outcome()
    inside: deque[float] = deque()
    for passage in day.passages:
        while inside and inside[0] + _MAX_DWELL <= passage.time:
            outcome.steps.append((inside.popleft() + _MAX_DWELL, len(inside)))
        if passage.direction == "in":
            inside.append(passage.time)
        elif inside:
            inside.popleft()
        outcome.steps.append((passage.time, len(inside)))
    return outcome


METHODS = ("doortally", "best match, then remove", "in minus out")


def evaluate(
    days: Iterable[Day], pack: Matcher, *, one_site: bool = False
) -> tuple[SiteFigures, tuple[Day, list[Outcome]]]:
    """Score every method on every day. The first day's outcomes come along, for a plot.

    Each day is the first at a new site, unless they follow each other at `one_site`.
    """
    running, results = SimulatedSite(pack), []
    for day in days:
        ours = running(day, last=False) if one_site else SimulatedSite(pack)(day, last=True)
        results.append((day, [ours, best_match(day, pack), counter(day)]))
    figures = [_figures([(day, outcomes[i]) for day, outcomes in results]) for i in range(len(METHODS))]
    inside = np.mean([day.inside(sample_times(day)).mean() for day, _ in results])
    return SiteFigures(len(results), round(float(inside), 1), *figures), results[0]


def sample_times(day: Day) -> Floats:
    return np.linspace(0, day.seconds, 1200)


def _judge(day: Day, matches: dict[str, tuple[str | None, float]]) -> Floats:
    """For each exit: whether its entry was seen, whether it was given one, the right one, and how surely."""
    seen = {day.visit_of[passage.id] for passage in day.passages if passage.direction == "in"}
    rows = [
        (
            day.visit_of[exit_] in seen,
            entry is not None,
            day.visit_of.get(entry or "") == day.visit_of[exit_],
            sure,
        )
        for exit_, (entry, sure) in matches.items()
    ]
    return np.array(rows, np.float64).reshape(-1, 4)


def _figures(results: list[tuple[Day, Outcome]]) -> Figures:
    errors = [
        np.abs(outcome.counts(sample_times(day)) - day.inside(sample_times(day))).mean()
        for day, outcome in results
    ]
    figures = Figures(round(float(np.mean(errors)), 3))
    possible, given, right, confidence = np.concatenate([_judge(d, o.matches) for d, o in results]).T
    if len(possible):
        figures.right = _share(right, possible > 0)
        figures.wrong_matches = round(float((given - right).sum()) / len(results), 2)
    if any(outcome.at_once for _, outcome in results):
        figures.sure = _share(confidence >= SURE, given > 0)
        figures.sure_and_right = _share(right, (given > 0) & (confidence >= SURE))
        possible, given, right, confidence = np.concatenate([_judge(d, o.at_once) for d, o in results]).T
        figures.right_at_once = _share(right, possible > 0)
        figures.sure_and_right_at_once = _share(right, (given > 0) & (confidence >= SURE))
    return figures


def _share(values: ArrayLike, among: NDArray[np.bool_]) -> float | None:
    return round(float(np.asarray(values)[among].mean()), 4) if among.any() else None
