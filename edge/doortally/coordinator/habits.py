"""What an area learns about itself: how long people stay, and how many passages its cameras miss.

Dwell and missed exits explain the same old visits, so they share one posterior over a grid of hypotheses. It
is as wide as it should be on the first morning.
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
_ANYTHING = np.where(_ENDS < 12 * 3600, 1.0, 0.02)
_ANYTHING /= _ANYTHING.sum()

# The odds of a missed entry that matching allows for, at least (weak faces cannot show that there are
# fewer), and what is added for cameras that have seen few exits yet.
_FLOOR, _UNTRIED = 0.035, 0.15
# Shares of exits missed.
_RATES = np.array([0.002, 0.006, 0.015, 0.028, 0.042, 0.06, 0.09, 0.14, 0.25])
# Shares of people who stay for hours whatever the others do, as staff do, and their prior.
_STAFF = np.array([0.0, 0.015, 0.04, 0.09, 0.18, 0.3, 0.5, 0.75])
_STAFF_PRIOR = np.array([0.8, 0.04, 0.04, 0.04, 0.02, 0.02, 0.02, 0.02])
# When a show ends, people leave whenever they came, and a visit's age tells nothing. So the dwell prior is
# raised to a power, which is learnt too.
_POWERS = np.array([0.1, 0.4, 0.7, 1.0])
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
    staff = _STAFF[:, None, None]
    mass = 0.985 * ((1 - staff) * usual + staff * _lognormal(np.log(8 * 3600), 0.3))
    mass = (mass + 0.015 * _ANYTHING).reshape(-1, BINS)
    still_open = np.log(1 - (1 - _RATES[:, None, None]) * _left(mass)).astype(np.float32)
    return mass, np.log(np.outer(_STAFF_PRIOR, usual_prior), dtype=np.float32).ravel(), still_open


def _left(mass: Floats) -> Floats:
    """The share that has left by the middle of each bin."""
    return np.cumsum(mass, -1) - mass / 2


class Saved(msgspec.Struct):
    ended: list[float]
    unended: list[float]
    origins: list[float]


class Habits:
    """After `fit`, for each dwell bin: `density` of seen exits a second, the chance that a visit is `open`
    at that age, their ratio `hazard`, and the chance that an open visit's person has `gone` unseen.

    `room_for_two` is about the chance that two visits fit into that time.

    `missed_in` is the odds that an entry is missed, as matching takes them, and `unseen_share` as the exits
    so far bear them out. `earlier` people were inside before the cameras began to watch.
    """

    def __init__(self, saved: Saved | None = None) -> None:
        # Dwell of the visits whose exit was seen, and the age of those that were closed without one.
        self.ended = np.array(saved.ended) if saved else np.zeros(BINS)
        self.unended = np.array(saved.unended) if saved else np.zeros(BINS)
        self._origins = np.array(saved.origins) if saved else np.zeros(6 + len(_POWERS))
        self.fit(np.zeros(BINS), np.zeros(BINS), np.zeros(6 + len(_POWERS)))

    def saved(self) -> Saved:
        return Saved(self.ended.tolist(), self.unended.tolist(), self._origins.tolist())

    def learn(self, dwells: Floats, origins: Floats) -> None:
        """Keep the evidence of exits that settle. See `fit`."""
        fade = (1 - 1 / _MEMORY) ** origins[0]
        self.ended = self.ended * fade + dwells
        self.unended *= fade
        self._origins = self._origins * fade + origins

    def age_evidence(self, exposure: Floats, matched: Floats, dwells: Floats) -> Floats:
        """The log-likelihood of each power of the hazard, from which of the visits at risk ended (Cox, 1972).

        For each exit, `exposure` counts those visits by age, and `matched` is the chance that it ended one.
        """
        at_risk = exposure @ np.exp(np.outer(self._log_hazard, _POWERS)) + 1e-30
        return np.asarray(_POWERS * (dwells @ self._log_hazard) - matched @ np.log(at_risk))

    def fit(self, dwells: Floats, ages: Floats, origins: Floats) -> None:
        """Refit to what is settled, and to the `dwells` of pending exits and the `ages` of open visits.

        `origins` sums over pending exits: how many there are, how many had their entry missed, how many
        clearly had, how many clearly came before the watch, how many would if one person had been inside, and
        the chance of each one's likeliest explanation. The mean of that is `clarity`. `age_evidence` follows.
        """
        passed, missed, clearly_missed, earlier, chances, clarity, *powers = self._origins + origins
        ended, unended = self.ended + dwells, self.unended + ages
        seen = self.seen = float(ended.sum())
        # Doubtful cases only echo the rate that matching assumed. Fed back, they would drive it ever up.
        others = max(passed - missed - earlier, 0) + 20
        untried = _UNTRIED * (10 / (10 + passed)) ** 2
        self.missed_in = float(np.clip(clearly_missed / others, _FLOOR + untried, 1))
        self.unseen_share = float(min(missed / others, 0.15))
        self.clarity = float(clarity / (passed + 1))
        self.clearly_missed = float(clearly_missed)
        self.earlier = float((earlier + 0.1) / (chances + 0.3))

        mass, prior, still_open = _hypotheses()
        exits = (still_open.reshape(-1, BINS) @ unended.astype(np.float32)).reshape(len(_RATES), -1)
        exits = (
            exits
            + _log_mass() @ ended.astype(np.float32)
            + (seen * np.log(1 - _RATES)[:, None]).astype(np.float32)
        )
        # No real area follows a formula, so a mass of data must not make small misfits decisive.
        exits = _chances(exits / max(1.0, (seen + unended.sum()) / 600) + prior)
        # Cameras that miss entries tend to miss as many exits.
        exits *= 0.002 + np.exp(-2 * np.log(_RATES / max(self.unseen_share, _RATES[0])) ** 2)[:, None]
        exits /= exits.sum()
        self.missed_out = float(exits.sum(1) @ _RATES)

        dwell = exits.sum(0) @ mass
        dwell /= dwell.sum()
        left = _left(dwell)
        self.stay = 1 - left
        self.room_for_two = left[dwell_bins(_ENDS / 2)]
        self.open = 1 - (1 - max(self.missed_out, _FLOOR / 2)) * left
        observed = np.convolve(ended, [0.25, 0.5, 0.25], "same")
        blend = (dwell * (50 + 0.8 * seen) + 0.2 * observed) / (50 + seen)
        # A handful of visits must not rule out a dwell unlike theirs.
        blend += (_ANYTHING - blend) * 5 / (10 + seen)
        self.density = (1 - self.missed_out) * blend / _WIDTHS
        self._log_hazard = np.log(self.density / self.open)
        power = np.average(_POWERS, weights=_chances(np.array(powers) + 2 * _POWERS))
        self.density, self.open = self.density**power, self.open**power
        self.hazard = self.density / self.open

        # People leave unseen only at ages at which others were seen to leave (Kaplan and Meier's estimate).
        at_risk = np.cumsum((ended + unended)[::-1])[::-1]
        seen_leaving = 1 - np.cumprod(1 - ended / (at_risk + 1))
        lost = self.missed_out * left
        self.gone = lost / (lost + self.stay) * np.minimum(1.3 * seen_leaving / left, 1) ** 2


@cache
def _log_mass() -> Floats:
    return np.log(_hypotheses()[0], dtype=np.float32)


def _chances(logs: Floats) -> Floats:
    return np.asarray(np.exp(np.maximum(logs - logs.max(), -40)))
