"""Turns a pack's scores into honest likelihood ratios, for each pair of cameras, with no labels.

A pack learns from photos. At a door everyone shares the light and the lens, so strangers score far higher
than it expects. Visits that are open together are different people, which gives the strangers' scores from
the first minute, and matches give the others. Only histograms of scores are kept.
"""

from __future__ import annotations

import msgspec
import numpy as np

from doortally.arrays import Floats, Ints
from doortally.face.bayes import JointBayes
from doortally_kernels.matching import logistic_line

# A pair's histogram has so many cells. The last one stands for "no score".
CELLS = 160
_CELLS_A_SPREAD = 8
_LOWEST = -5.0
# An area tells so many cameras apart on each side. More than that share statistics.
MAX_CAMERAS = 12
# The share of true pairs that look like strangers, because a face was turned, covered or blurred.
_SPOILT = 0.01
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
        self._pairs: dict[tuple[int, int], int] = {}
        self._index = np.full((2 * MAX_CAMERAS, 2 * MAX_CAMERAS), -1, np.int32)
        self.different, self.same = np.zeros(0), np.zeros(0)
        self.ratio = np.zeros(0, np.float32)
        self._fitted: list[float] = []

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

    def fit(self, different: Floats | None = None, same: Floats | None = None) -> None:
        """Refit the pairs that have news, to what is settled and to the given evidence that is not."""
        different = (self.different if different is None else self.different + different).reshape(-1, CELLS)
        same = (self.same if same is None else self.same + same).reshape(-1, CELLS)
        sizes = different.sum(1)
        for pair, index in self._pairs.items():
            if self._has_news(index, sizes[index]):
                self._fit(pair, different[index, :-1], same[index, :-1])
            part = slice(index * CELLS, (index + 1) * CELLS)
            if sizes[index] > 1000 * _MEMORY or self.same[part].sum() > _MEMORY:
                self.different[part] *= 0.8
                self.same[part] *= 0.8

    def fit_camera(self, camera: int) -> None:
        """Refit an entry camera against the entry cameras, for which nothing is ever pending."""
        different, same = self.different.reshape(-1, CELLS), self.same.reshape(-1, CELLS)
        for other, index in enumerate(self._index[camera, ::2].tolist()):
            if index >= 0 and self._has_news(index, different[index].sum()):
                self._fit((camera, 2 * other), different[index, :-1], same[index, :-1])

    def saved(self) -> list[Saved]:
        different = self.different.astype("<f4").reshape(-1, CELLS)
        same = self.same.astype("<f4").reshape(-1, CELLS)
        return [Saved(*pair, different[i].tobytes(), same[i].tobytes()) for pair, i in self._pairs.items()]

    def restore(self, saved: Saved) -> None:
        self._add(saved.first, saved.second)
        self.different[-CELLS:] = np.frombuffer(saved.different, "<f4")
        self.same[-CELLS:] = np.frombuffer(saved.same, "<f4")

    def _has_news(self, index: int, size: float) -> bool:
        news = 0 < size < 500 or abs(size - self._fitted[index]) > 0.03 * size
        if news:
            self._fitted[index] = size
        return bool(news)

    def _add(self, first: int, second: int) -> None:
        self._index[first, second] = self._index[second, first] = self._pairs[first, second] = len(
            self._pairs
        )
        self.different = np.append(self.different, np.zeros(CELLS))
        self.same = np.append(self.same, np.zeros(CELLS))
        self.ratio = np.append(self.ratio, np.ones(CELLS, np.float32))
        self._fitted.append(0)
        self._fit((first, second), np.zeros(CELLS - 1), np.zeros(CELLS - 1))

    def _fit(self, pair: tuple[int, int], different: Floats, same: Floats) -> None:
        # Before any data, strangers lie between where the pack expects them and a score of 0.
        zero = -self._centre / self._spread
        guess, apart = (0.9 * zero, 4.5) if pair[0] == pair[1] else (0.5 * zero, 3.2)
        count = different.sum()
        mean = (different @ _GRID + 2 * guess) / (count + 2)
        variance = (different @ (_GRID - mean) ** 2 + 8 * 1.0) / (count + 8)
        x = (_GRID - mean) / np.sqrt(variance)
        different, same = different + 200 * _bell(x, 0, 1), same + 10 * _bell(x, apart, 1.3)
        slope, offset = logistic_line(x, different, same, np.log(same.sum() / different.sum()))
        start = self._index[pair] * CELLS
        self.ratio[start : start + CELLS - 1] = _SPOILT + np.exp(
            np.minimum(slope * x + offset, _MAX_LOG_RATIO)
        )


def _bell(x: Floats, centre: float, width: float) -> Floats:
    """A histogram of mass 1 with tails heavier than a Gaussian's, as real scores have."""
    mass = (1 + ((x - centre) / width) ** 2 / 30) ** -15.5
    return np.asarray(mass / mass.sum())
