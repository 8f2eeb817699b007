"""What an area learns about itself: how long people stay, and how many passages its cameras miss.

Both are posteriors over a grid of hypotheses, so they are as wide as they should be on the first morning.
"""

from __future__ import annotations

from functools import cache

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from doortally.arrays import Floats, Ints

# Dwell falls into bins that each are a quarter longer than the last, from a second to twelve days.
BINS = 64
_STEP = 0.22
_ENDS = np.exp(_STEP * np.arange(BINS))
_WIDTHS = np.diff(_ENDS, prepend=0)
_LOG_MIDDLES = _STEP * (np.arange(BINS) - 0.5)

# Shares of passages missed, and their prior. Until a site shows otherwise, it probably misses none.
_RATES = np.array([0.0005, 0.005, 0.015, 0.03, 0.05, 0.08, 0.13, 0.25])
_RATE_PRIOR = np.array([0.62, 0.06, 0.07, 0.07, 0.07, 0.05, 0.035, 0.025])
# Cameras that miss entries tend to miss exits too.
_ALIKE = np.exp(-0.5 * np.subtract.outer(np.arange(8), np.arange(8)) ** 2) * _RATE_PRIOR
_JOINT_PRIOR = _RATE_PRIOR[:, None] * (0.15 * _RATE_PRIOR + 0.85 * _ALIKE / _ALIKE.sum(1, keepdims=True))
# How many were inside before the cameras began to watch, and the prior.
_EARLIER = np.array([0.0, 2.0, 10.0, 50.0, 300.0])
_EARLIER_PRIOR = np.array([0.8, 0.1, 0.05, 0.03, 0.02])
# Shares of people who stay for hours whatever the others do, as staff do, and the prior.
_STAFF = np.array([0.0, 0.04, 0.2, 0.7])
_STAFF_PRIOR = np.array([0.7, 0.15, 0.1, 0.05])
_SPREADS = (0.25, 0.35, 0.47, 0.6, 0.75, 0.95, 1.25, 1.7)
# Evidence fades over so many visits, so that an area follows a change of use or of camera.
_MEMORY = 2000


def dwell_bins(seconds: ArrayLike) -> Ints:
    bins: Ints = np.searchsorted(_ENDS[:-1], seconds)
    return bins


def _lognormal(median_log: ArrayLike, spread: float) -> Floats:
    mass = np.exp(-0.5 * (np.subtract.outer(median_log, _LOG_MIDDLES) / spread) ** 2)
    return np.asarray(mass / mass.sum(-1, keepdims=True))


@cache
def _hypotheses() -> tuple[Floats, Floats, Floats]:
    """Dwell distributions, their log prior, and for each miss rate the log chance of a visit still open."""
    shapes = [_lognormal(np.arange(0.5, np.log(86400), spread / 3), spread) for spread in _SPREADS]
    usual = np.concatenate(shapes)
    usual_prior = np.concatenate(
        [np.full(len(s), spread / len(s)) for s, spread in zip(shapes, _SPREADS, strict=True)]
    )
    anything = np.where(_ENDS < 12 * 3600, 1.0, 0.02)
    staff = _STAFF[:, None, None]
    mass = 0.985 * ((1 - staff) * usual + staff * _lognormal(np.log(6 * 3600), 0.45))
    mass = (mass + 0.015 * anything / anything.sum()).reshape(-1, BINS)
    still_open = np.log(1 - (1 - _RATES[:, None, None]) * _left(mass)).astype(np.float32)
    return mass, np.log(np.outer(_STAFF_PRIOR, usual_prior)).ravel(), still_open


def _left(mass: Floats) -> Floats:
    """The share that has left by the middle of each bin."""
    return np.cumsum(mass, -1) - mass / 2


def _median(chances: Floats) -> float:
    """The median miss rate. Unlike the mean, it stays at nothing until there is evidence."""
    return float(np.interp(0.5, np.cumsum(chances) - chances / 2 * (_RATES[0] < _RATES), _RATES))


class Saved(msgspec.Struct):
    ended: list[float]
    unended: list[float]
    strangers: list[float]


class Habits:
    """After `fit`, for each dwell bin: `density` of seen exits a second, the chance that a visit is `open`
    at that age, their ratio `hazard`, and the chance that an open visit's person has `gone` unseen.

    `missed_in` and `earlier` are means, for matching. `proven_in` and `gone` rest on medians, for the count.
    """

    def __init__(self, saved: Saved | None = None) -> None:
        # Dwell of the visits whose exit was seen, and the age of those that were closed without one.
        self.ended = np.array(saved.ended) if saved else np.zeros(BINS)
        self.unended = np.array(saved.unended) if saved else np.zeros(BINS)
        # The log-likelihood of each pair of miss rate and earlier crowd.
        self._strangers = np.zeros((len(_RATES), len(_EARLIER)))
        if saved:
            self._strangers.flat = saved.strangers
        self.fit(np.zeros(BINS), np.zeros(BINS), np.zeros(0), np.zeros(0))

    def saved(self) -> Saved:
        return Saved(self.ended.tolist(), self.unended.tolist(), self._strangers.ravel().tolist())

    def learn(self, dwells: Floats, strangeness: Floats, freshness: Floats) -> None:
        """Keep the evidence of exits that settle. See `fit`."""
        fade = (1 - 1 / _MEMORY) ** len(strangeness)
        self.ended = self.ended * fade + dwells
        self.unended *= fade
        self._strangers = self._strangers * fade + self._stranger_evidence(strangeness, freshness)

    def fit(self, dwells: Floats, ages: Floats, strangeness: Floats, freshness: Floats) -> None:
        """Refit to what is settled, the `dwells` of pending exits and the `ages` of open visits.

        For each pending exit, `strangeness` is the likelihood ratio that its entry was not seen, and
        `freshness` what one person from before the watch began would add to the prior odds of that.
        """
        mass, prior, still_open = _hypotheses()
        ended, unended = self.ended + dwells, self.unended + ages
        seen = float(ended.sum())
        exits = (still_open.reshape(-1, BINS) @ unended.astype(np.float32)).reshape(len(_RATES), -1)
        exits = exits + _log_mass() @ ended + seen * np.log(1 - _RATES)[:, None]
        # No real area follows a formula, so a mass of data must not make small misfits decisive.
        exits = _chances(exits / max(1.0, (seen + unended.sum()) / 1000) + prior)
        entries = _chances(self._strangers + self._stranger_evidence(strangeness, freshness)) * _EARLIER_PRIOR
        exits *= (entries.sum(1) @ _JOINT_PRIOR)[:, None]
        exits /= exits.sum()
        entries *= (_JOINT_PRIOR @ (exits.sum(1) / (entries.sum(1) @ _JOINT_PRIOR)))[:, None]
        entries /= entries.sum()

        self.missed_in = float(entries.sum(1) @ (_RATES / (1 - _RATES)))
        self.missed_out = float(exits.sum(1) @ _RATES)
        self.earlier = float(entries.sum(0) @ _EARLIER)
        self.proven_earlier = float(_EARLIER[np.searchsorted(np.cumsum(entries.sum(0)), 0.5)])
        self.proven_in = _median(entries.sum(1))
        self.seen = seen

        dwell = exits.sum(0) @ mass
        left = _left(dwell)
        self.stay = 1 - left
        self.open = 1 - (1 - self.missed_out) * left
        observed = np.convolve(ended, [0.25, 0.5, 0.25], "same")
        blend = (dwell * (50 + 0.8 * seen) + 0.2 * observed) / (50 + seen)
        self.density = (1 - self.missed_out) * blend / _WIDTHS
        self.hazard = self.density / self.open

        # People leave unseen only at ages at which others were seen to leave (Kaplan and Meier's estimate).
        at_risk = np.cumsum((ended + unended)[::-1])[::-1]
        seen_leaving = 1 - np.cumprod(1 - ended / (at_risk + 1))
        lost = _median(exits.sum(1)) * left
        self.gone = lost / (lost + self.stay) * np.minimum(1.3 * seen_leaving / left, 1) ** 2

    @staticmethod
    def _stranger_evidence(strangeness: Floats, freshness: Floats) -> Floats:
        odds = (_RATES / (1 - _RATES))[:, None, None] + np.outer(_EARLIER, freshness)
        # The cap stops one freak face from proving anything.
        return np.asarray(np.log((1 + odds * np.minimum(strangeness, 300)) / (1 + odds)).sum(-1))


@cache
def _log_mass() -> Floats:
    return np.log(_hypotheses()[0])


def _chances(logs: Floats) -> Floats:
    return np.asarray(np.exp(np.maximum(logs - logs.max(), -60)))
