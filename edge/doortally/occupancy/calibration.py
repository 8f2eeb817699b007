"""Turns a pack's scores into honest likelihood ratios, for each pair of cameras, with no labels.

A pack learns from photos. At a door everyone shares the light and the lens, so strangers score far higher
than it expects. Visits that are open together are different people, which gives the strangers' scores from
the first minute, and matches give the others. Only histograms of scores are kept.
"""

from __future__ import annotations

import msgspec
import numpy as np

from doortally.face.bayes import JointBayes
from doortally.system.arrays import Floats, Ints
from doortally_kernels.matching import logistic_line

# A pair's histogram has so many cells. The last one stands for "no score".
CELLS = 160
_CELLS_A_SPREAD = 8
_LOWEST = -5.0
# An area tells so many cameras apart on each side. More than that share statistics.
MAX_CAMERAS = 12
# The share of true pairs that look like strangers, because a face was turned, covered or blurred.
_SPOILT = 0.005
_MAX_LOG_RATIO = 18.0
_MEMORY = 3000

_GRID = _LOWEST + (np.arange(CELLS - 1) + 0.5) / _CELLS_A_SPREAD


class Saved(msgspec.Struct):
    """One pair of cameras."""

    first: int
    second: int
    different: bytes
    same: bytes


class Calibration:
    """`ratio[cell]` is the likelihood ratio of a score, once `cells` has placed it.

    Cameras are numbered from 0 in an area: even numbers watch entries and odd ones exits.
    """

    def __init__(self, bayes: JointBayes) -> None:
        rng = np.random.default_rng(0)
        people = rng.standard_normal((2, 1000, len(bayes.between))) * np.sqrt(bayes.between + 1)
        strangers = bayes.paired(people[0], people[1])
        self._centre, self._spread = float(strangers.mean()), float(strangers.std()) + 1e-6
        self._pairs: list[tuple[int, int]] = []
        self._index = np.full((2 * MAX_CAMERAS, 2 * MAX_CAMERAS), -1, np.int32)
        self.different, self.same = np.zeros(0), np.zeros(0)
        self.ratio = np.zeros(0, np.float32)
        self._fitted, self._repeats = np.zeros(0), np.zeros(0)
        # The share of pairs of different visits that are by one person, who came twice.
        self.repeats = 0.0

    @property
    def pairs(self) -> int:
        return len(self._pairs)

    def cells(self, camera: int, others: Ints, scores: Floats) -> Ints:
        """Where the scores of one camera's face against other cameras' faces fall. NaN is no score."""
        pairs = self._index[camera, others]
        if len(pairs) and pairs.min() < 0:
            for other in np.unique(others[pairs < 0]):
                self._add(camera, int(other))
            pairs = self._index[camera, others]
        places = ((scores - self._centre) / self._spread - _LOWEST) * _CELLS_A_SPREAD
        places = np.fmin(np.minimum(np.maximum(places, 0), CELLS - 2), CELLS - 1)
        return np.asarray(pairs * CELLS + places.astype(np.int32))

    def strangers(self, cells: Ints) -> None:
        """Learn from scores between different people."""
        self.different += np.bincount(cells, minlength=len(self.different))

    def fit(self, different: Floats | float = 0, same: Floats | float = 0) -> None:
        """Refit to what is settled, and to the given evidence that is not."""
        different, same = self.different + different, self.same + same
        self._fit_changed(np.arange(self.pairs), different, same)
        crossing = np.array([(a + b) % 2 for a, b in self._pairs], np.bool_)
        pairs = different.reshape(-1, CELLS).sum(1) * crossing
        # About half of the pairs lie too close in time to be one person's.
        self.repeats = 2 * float(pairs @ self._repeats / (pairs.sum() + 1000))
        fade = self.different.reshape(-1, CELLS).sum(1) / 1000 + self.same.reshape(-1, CELLS).sum(1) > _MEMORY
        self.different.reshape(-1, CELLS)[fade] *= 0.8
        self.same.reshape(-1, CELLS)[fade] *= 0.8

    def fit_camera(self, camera: int) -> None:
        """Refit an entry camera against the entry cameras, for which nothing is ever pending."""
        indices = self._index[camera, ::2]
        self._fit_changed(indices[indices >= 0], self.different, self.same)

    def saved(self) -> list[Saved]:
        different = self.different.astype("<f4").reshape(-1, CELLS)
        same = self.same.astype("<f4").reshape(-1, CELLS)
        return [Saved(*pair, different[i].tobytes(), same[i].tobytes()) for i, pair in enumerate(self._pairs)]

    def restore(self, saved: Saved) -> None:
        self._add(saved.first, saved.second)
        self.different[-CELLS:] = np.frombuffer(saved.different, "<f4")
        self.same[-CELLS:] = np.frombuffer(saved.same, "<f4")

    def _fit_changed(self, indices: Ints, different: Floats, same: Floats) -> None:
        different, same = (part.reshape(-1, CELLS)[indices, :-1] for part in (different, same))
        sizes = different.sum(1) + 20 * same.sum(1)
        for i in np.flatnonzero(
            np.abs(sizes - self._fitted[indices]) > sizes * np.where(sizes < 2000, 0.003, 0.04)
        ):
            self._fitted[indices[i]] = sizes[i]
            self._fit(self._pairs[indices[i]], different[i], same[i])

    def _add(self, first: int, second: int) -> None:
        self._index[first, second] = self._index[second, first] = self.pairs
        self._pairs.append((first, second))
        self.different = np.append(self.different, np.zeros(CELLS))
        self.same = np.append(self.same, np.zeros(CELLS))
        self.ratio = np.append(self.ratio, np.ones(CELLS, np.float32))
        self._fitted, self._repeats = np.append(self._fitted, 0), np.append(self._repeats, 0)
        self._fit((first, second), np.zeros(CELLS - 1), np.zeros(CELLS - 1))

    def _fit(self, pair: tuple[int, int], different: Floats, same: Floats) -> None:
        # Before any data, strangers lie between where the pack expects them and a score of 0.
        zero = -self._centre / self._spread
        guess, apart = (0.9 * zero, 4.5) if pair[0] == pair[1] else (0.35 * zero, 3.2)
        index = self._index[pair]
        slope, offset, self._repeats[index] = logistic_line(_GRID, different, same, guess, apart)
        start = index * CELLS
        logs = np.minimum(max(slope, 0) * _GRID + offset, _MAX_LOG_RATIO)
        self.ratio[start : start + CELLS - 1] = _SPOILT + np.exp(logs)
