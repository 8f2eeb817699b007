"""Same person or not: accuracy over folds, and error rates over all pairs."""

from __future__ import annotations

import msgspec
import numpy as np
from numpy.typing import NDArray

from doortally.lab.evaluation.gallery import Described
from doortally.system.arrays import Floats, Ints

# All pairs of a large set do not fit in memory, so their scores are counted in bins this fine, this far out.
_BIN = 0.01
_REACH = 1000
_BINS = round(2 * _REACH / _BIN)
_BLOCK = 256


class Accuracy(msgspec.Struct):
    mean: float
    standard_error: float
    folds: list[float]
    threshold: float


class Rates(msgspec.Struct):
    """`roc` has points of (false accept rate, true accept rate, threshold).

    The rate at 0.1% false accepts is None if there are too few different-person pairs to measure it.
    """

    same_pairs: int
    different_pairs: int
    equal_error_rate: float
    rate_at_0_1_percent: float | None
    roc: list[tuple[float, float, float]]


def accuracy(scores: Floats, same: NDArray[np.bool_], folds: Ints) -> Accuracy:
    """Each fold is judged at the threshold that suits the others best. A score of NaN is always wrong."""
    shares, thresholds = [], []
    for fold in np.unique(folds):
        own = folds == fold
        thresholds.append(_best_threshold(scores[~own], same[~own]))
        right = np.where(same[own], scores[own] > thresholds[-1], scores[own] <= thresholds[-1])
        shares.append(float(right.mean()))
    error = np.std(shares, ddof=1) / np.sqrt(len(shares))
    return Accuracy(float(np.mean(shares)), float(error), shares, float(np.median(thresholds)))


def _best_threshold(scores: Floats, same: NDArray[np.bool_]) -> float:
    order = np.argsort(scores)[: np.isfinite(scores).sum()]
    ranked = scores[order]
    if len(ranked) < 2:
        return 0.0
    gain = np.cumsum(np.where(same[order], -1.0, 1.0))[:-1]
    gain[ranked[1:] == ranked[:-1]] = -np.inf  # no threshold parts equal scores
    cut = int(gain.argmax())
    return float(ranked[cut] + ranked[cut + 1]) / 2


class Tally:
    """Counts scores of both kinds.

    A same-person pair with no score is a miss at any threshold. A different-person pair with none is left
    out, since rejecting it would flatter the false accept rate.
    """

    def __init__(self) -> None:
        self._counts = np.zeros((2, _BINS), np.int64)
        self._same_pairs = 0

    def add(self, scores: Floats, same: NDArray[np.bool_]) -> Tally:
        self._same_pairs += int(same.sum())
        scored = np.isfinite(scores)
        bins = np.clip((scores[scored] + _REACH) / _BIN, 0, _BINS - 1).astype(np.int64)
        self._counts += np.bincount(bins + _BINS * same[scored], minlength=2 * _BINS).reshape(2, -1)
        return self

    def add_all_pairs(self, photos: Described) -> Tally:
        everyone = np.arange(len(photos.people))
        for start in range(0, len(everyone), _BLOCK):
            rows, columns = everyone[start : start + _BLOCK], everyone[start:]
            once = rows[:, None] < columns
            same = photos.people[rows, None] == photos.people[columns]
            self.add(photos.scores(rows, columns)[once], same[once])
        return self

    def rates(self) -> Rates:
        different_pairs = int(self._counts[0].sum())
        # From the strictest threshold, which accepts nothing, to the laxest.
        accepted = np.pad(self._counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        false, true = accepted[0] / max(different_pairs, 1), accepted[1] / max(self._same_pairs, 1)

        def at(rates: Floats | float) -> Ints:
            return np.atleast_1d(np.searchsorted(false, rates, side="right") - 1)

        equal = int(np.abs(false - (1 - true)).argmin())
        points = np.unique(at(np.logspace(-6, 0, 121)))
        return Rates(
            self._same_pairs,
            different_pairs,
            float(false[equal] + 1 - true[equal]) / 2,
            float(true[at(1e-3)[0]]) if different_pairs >= 1000 else None,
            [(float(false[i]), float(true[i]), round(float(_REACH - i * _BIN), 2)) for i in points],
        )
