"""How long people stay, and how many leave unseen.

An old open visit may be a long stay or a missed exit, so the two are estimated together, as one posterior
over a grid of hypotheses. With little data, as on the first morning, that posterior stays wide.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from doortally.system.arrays import Floats, Ints

# Dwell falls into bins that each are a quarter longer than the last, from a second to twelve days.
BINS = 64
_STEP = 0.22
ENDS = np.exp(_STEP * np.arange(BINS))
_LOG_MIDDLES = _STEP * (np.arange(BINS) - 0.5)
ANYTHING = np.where(ENDS < 12 * 3600, 1.0, 0.02)
ANYTHING /= ANYTHING.sum()

# Shares of exits missed.
_RATES = np.array([0.002, 0.006, 0.015, 0.028, 0.042, 0.06, 0.09, 0.14, 0.25])
# Shares of people who stay for hours whatever the others do, as staff do, and their prior.
_STAFF = np.array([0.0, 0.006, 0.014, 0.025, 0.045, 0.09, 0.18, 0.3, 0.5, 0.75])
_STAFF_PRIOR = np.array([0.72, 0.05, 0.05, 0.04, 0.03, 0.03, 0.02, 0.02, 0.02, 0.02])
# Everyone else's dwell is log-normal. These bound its log median and its log spread.
_LOWEST, _HIGHEST = np.array([0.5, math.log(0.22)]), np.array([math.log(86400), math.log(1.8)])
_COARSE_SPREADS, _FINE = 9, 7


def _lognormal(median_log: Floats | float, spread_log: Floats | float) -> Floats:
    mass = np.exp(-0.5 * ((median_log - _LOG_MIDDLES) / np.exp(spread_log)) ** 2)
    return np.asarray(mass / mass.sum(-1, keepdims=True))


ALL_DAY = _lognormal(math.log(8 * 3600), math.log(0.3))


def dwell_bins(seconds: ArrayLike) -> Ints:
    bins: Ints = np.searchsorted(ENDS[:-1], seconds)
    return bins


def left_by(mass: Floats) -> Floats:
    """The share that has left by the middle of each bin."""
    return np.cumsum(mass, -1) - mass / 2


def chances(logs: Floats) -> Floats:
    weights = np.exp(np.maximum(logs - logs.max(), -40))
    return np.asarray(weights / weights.sum())


def fit_dwell(ended: Floats, unended: Floats, missed_in: float) -> tuple[Floats, float]:
    """The distribution of dwell, and the share of exits missed.

    `ended` is a histogram of the dwell of visits whose exit was seen, and `unended` of the age of the others.
    """
    coarse = _coarse()
    weights = coarse.posterior(ended, unended, missed_in).sum(axis=(0, 1))
    middle = weights @ coarse.shapes
    deviation = np.sqrt(weights @ (coarse.shapes - middle) ** 2)
    # Dwell that is off by a coarse step moves the count by a tenth, so look again between the steps.
    reach = np.maximum(2.5 * deviation, (0.2 * math.exp(middle[1]), 0.16))
    axes = np.linspace(np.maximum(middle - reach, _LOWEST), np.minimum(middle + reach, _HIGHEST), _FINE).T
    fine = _Grid(np.stack(np.meshgrid(*axes), -1).reshape(-1, 2), np.ones(_FINE**2))
    weights = fine.posterior(ended, unended, missed_in)
    dwell = np.tensordot(weights.sum(0), fine.mass).astype(np.float64)
    return dwell / dwell.sum(), float(weights.sum(axis=(1, 2)) @ _RATES)


class _Grid:
    """Hypotheses by miss rate, share of staff and shape. A shape is a log median and a log spread."""

    def __init__(self, shapes: Floats, prior: Floats) -> None:
        self.shapes, staff = shapes, _STAFF[:, None, None]
        usual = _lognormal(*shapes.T[..., None])
        self.mass = (0.985 * ((1 - staff) * usual + staff * ALL_DAY) + 0.015 * ANYTHING).astype(np.float32)
        self._prior = np.log(np.outer(_STAFF_PRIOR, prior), dtype=np.float32)
        self._log_mass = np.log(self.mass)
        self._log_open = np.log(1 - np.multiply.outer((1 - _RATES).astype(np.float32), left_by(self.mass)))

    def posterior(self, ended: Floats, unended: Floats, missed_in: float) -> Floats:
        seen = ended.sum()
        logs = self._log_open.reshape(-1, BINS) @ unended.astype(np.float32)
        logs = logs.reshape(self._log_open.shape[:-1]) + self._log_mass @ ended.astype(np.float32)
        logs += (seen * np.log(1 - _RATES))[:, None, None]
        # No real area follows a formula, so a mass of data must not make small misfits decisive.
        logs /= max(1.0, (seen + unended.sum()) / 600)
        # Cameras that miss entries tend to miss as many exits.
        alike = 0.002 + np.exp(-2 * np.log(_RATES / max(missed_in, _RATES[0])) ** 2)
        logs += np.log(alike)[:, None, None]
        return chances(logs + self._prior)


@cache
def _coarse() -> _Grid:
    spreads = np.linspace(_LOWEST[1], _HIGHEST[1], _COARSE_SPREADS)
    shapes = np.array([(m, s) for s in spreads for m in np.arange(_LOWEST[0], _HIGHEST[0], math.exp(s) / 3)])
    return _Grid(shapes, np.exp(shapes[:, 1]))
