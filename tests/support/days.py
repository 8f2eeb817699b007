"""The count and its range over several days at one site, beside that of a plain counter."""

from __future__ import annotations

from collections import deque
from dataclasses import astuple, dataclass
from datetime import time

import numpy as np

from doortally.config.services import AreaConfig
from doortally.lab.evaluation.site import Outcome
from doortally.lab.simulation.day import AREA, Day
from doortally.occupancy.count.tuning import DAY, HOUR
from doortally.occupancy.inputs import Matcher, SiteSettings
from doortally.occupancy.site import Site
from doortally.system.arrays import Floats

_RESET_AT = 3 * HOUR


@dataclass(frozen=True, slots=True)
class Counts:
    """At each of the `times`: how many were truly `inside`, what we said, and what a plain counter said."""

    times: Floats
    inside: Floats
    count: Floats
    low: Floats
    high: Floats
    ok: Floats
    plain: Floats

    def while_open(self, first_day: int = 1) -> Counts:
        """The times at which somebody is inside, from that day on."""
        chosen = (self.inside > 0) & (self.times >= (first_day - 1) * DAY)
        return Counts(*(column[chosen] for column in astuple(self)))

    @property
    def errors(self) -> tuple[float, float]:
        """Our mean error, and the plain counter's."""
        return float(abs(self.count - self.inside).mean()), float(abs(self.plain - self.inside).mean())

    @property
    def in_range(self) -> float:
        return float(((self.low <= self.inside) & (self.inside <= self.high)).mean())

    @property
    def never_worse(self) -> bool:
        """Whether our error is at most 1.1 times the counter's plus 0.3, in open hours and in all hours."""
        return all(ours <= 1.1 * plain + 0.3 for ours, plain in (self.errors, self.while_open().errors))


def count_days(run: Day, pack: Matcher, *, daily_reset: bool, tick: float = 600.0) -> Counts:
    """The site is new. With `daily_reset`, both it and the plain counter are reset at 03:00."""
    site = Site(SiteSettings({AREA: AreaConfig(daily_reset=time(3) if daily_reset else None)}), pack, 0.0)
    passages, times, states = deque(run.passages), np.arange(0, run.seconds, tick), []
    for now in times.tolist():
        while passages and passages[0].time <= now:
            site.passage(passages[0], passages.popleft().time)
        site.tick(now)
        site.changes()
        state = site.occupancy(AREA)
        states.append((state.count, state.low, state.high, state.quality == "ok"))
    count, low, high, ok = np.array(states, np.float64).T
    return Counts(
        times, run.inside(times), count, low, high, ok, plain_counter(run, daily_reset).counts(times)
    )


def plain_counter(run: Day, daily_reset: bool) -> Outcome:
    """In minus out, and never under zero."""
    steps = [(passage.time, 1 if passage.direction == "in" else -1) for passage in run.passages]
    if daily_reset:
        steps += [(at, -len(run.passages)) for at in np.arange(_RESET_AT, run.seconds, DAY).tolist()]
    outcome = Outcome()
    for at, step in sorted(steps):
        outcome.steps.append((at, max(outcome.steps[-1][1] + step, 0)))
    return outcome
