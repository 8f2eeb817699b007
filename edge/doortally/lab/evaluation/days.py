"""The count's error over several days at one site, beside that of a plain counter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from doortally.lab.evaluation.replay import Delivery, play
from doortally.lab.evaluation.site import Outcome
from doortally.lab.simulation.day import AREA, Day
from doortally.occupancy.inputs import AreaSettings, Matcher, SiteSettings
from doortally.occupancy.site import Site
from doortally.occupancy.tuning import DAY, HOUR
from doortally.system.arrays import Floats

_RESET_AT = 3 * HOUR
_SAMPLE = 60.0


@dataclass(frozen=True, slots=True)
class CountErrors:
    """At each of the `times`: how many were truly `inside`, and by how many each count was off."""

    times: Floats
    inside: Floats
    ours: Floats
    plain: Floats

    def means(self, *, while_open: bool) -> tuple[float, float]:
        """Ours and the plain counter's, over all hours or over those in which somebody is inside."""
        chosen = self.inside > (0 if while_open else -1)
        return float(self.ours[chosen].mean()), float(self.plain[chosen].mean())

    @property
    def never_worse(self) -> bool:
        """Whether our mean is at most 1.1 times the counter's plus 0.3 people, by both measures."""
        means = (self.means(while_open=while_open) for while_open in (True, False))
        return all(ours <= 1.1 * plain + 0.3 for ours, plain in means)


def count_errors(run: Day, pack: Matcher, *, nightly_reset: bool, tick: float = 300.0) -> CountErrors:
    """Our site is new and has the default settings. Only the plain counter gets the `nightly_reset`."""
    site = Site(SiteSettings({AREA: AreaSettings()}), pack, 0.0)
    events = play(site, [Delivery(passage.time, passage) for passage in run.passages], 0.0, run.seconds, tick)
    ours = Outcome()
    ours.steps += [(event.recorded_at.timestamp(), event.count) for event in events if event.delta]
    times = np.arange(0, run.seconds, _SAMPLE)
    inside = run.inside(times)
    errors = (np.abs(outcome.counts(times) - inside) for outcome in (ours, plain_counter(run, nightly_reset)))
    return CountErrors(times, inside, *errors)


def plain_counter(run: Day, nightly_reset: bool) -> Outcome:
    """In minus out, and never under zero."""
    steps = [(passage.time, 1 if passage.direction == "in" else -1) for passage in run.passages]
    if nightly_reset:
        steps += [(time, -len(run.passages)) for time in np.arange(_RESET_AT, run.seconds, DAY).tolist()]
    outcome = Outcome()
    for time, step in sorted(steps):
        outcome.steps.append((time, max(outcome.steps[-1][1] + step, 0)))
    return outcome
