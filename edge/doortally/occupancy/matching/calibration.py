"""Turns scores into honest likelihood ratios, for each pair of cameras, with no labels.

Visits that are open together are different people, which gives the strangers' scores from the first minute,
and matches give the others. Only histograms of scores are kept.
"""

from abc import ABC, abstractmethod

import msgspec
import numpy as np

from doortally.system.arrays import Floats, Ints

# A pair's histogram has so many cells. The last one stands for "no score".
CELLS = 160
# An area tells so many cameras apart on each side. More than that share statistics.
MAX_CAMERAS = 12
# Old evidence fades once a pair has seen about this many matches.
_MEMORY = 3000


class Saved(msgspec.Struct):
    """One pair of cameras."""

    first: int
    second: int
    different: bytes
    same: bytes


class Calibration(ABC):
    """`ratio[cell]` is the likelihood ratio of a score, once `cells` has placed it.

    Cameras are numbered from 0 in an area: even numbers watch entries and odd ones exits.
    """

    # Whether doubtful matches count for less than their chance in `same`.
    wary = False

    def __init__(self) -> None:
        self._pairs: list[tuple[int, int]] = []
        self._index = np.full((2 * MAX_CAMERAS, 2 * MAX_CAMERAS), -1, np.int32)
        self.different, self.same = np.zeros(0), np.zeros(0)
        self.ratio = np.zeros(0, np.float32)
        # For each pair, how much evidence its ratios were last fitted to.
        self._fitted = np.zeros(0)

    @property
    def pairs(self) -> int:
        return len(self._pairs)

    def cells(self, camera: int, others: Ints, scores: Floats) -> Ints:
        """Where the scores of one camera's passage against other cameras' passages fall. NaN is no score."""
        pairs = self._index[camera, others]
        if len(pairs) and pairs.min() < 0:
            for other in np.unique(others[pairs < 0]):
                self._add(camera, int(other))
            pairs = self._index[camera, others]
        places = np.fmin(np.minimum(np.maximum(self._places(scores), 0), CELLS - 2), CELLS - 1)
        return np.asarray(pairs * CELLS + places.astype(np.int32))

    def strangers(self, cells: Ints) -> None:
        """Learn from scores between different people."""
        self.different += np.bincount(cells, minlength=len(self.different))

    def fit(self, different: Floats | float = 0, same: Floats | float = 0) -> None:
        """Refit to what is settled, and to the given evidence that is not."""
        self._fit_changed(np.arange(self.pairs), self.different + different, self.same + same)
        fade = self.different.reshape(-1, CELLS).sum(1) / 1000 + self.same.reshape(-1, CELLS).sum(1) > _MEMORY
        self.different.reshape(-1, CELLS)[fade] *= 0.8
        self.same.reshape(-1, CELLS)[fade] *= 0.8

    def fit_camera(self, camera: int) -> None:
        """Refit a camera against those that watch the same way, for which nothing is ever pending."""
        indices = self._index[camera, camera % 2 :: 2]
        self._fit_changed(indices[indices >= 0], self.different, self.same)

    def saved(self) -> list[Saved]:
        different = self.different.astype("<f4").reshape(-1, CELLS)
        same = self.same.astype("<f4").reshape(-1, CELLS)
        return [Saved(*pair, different[i].tobytes(), same[i].tobytes()) for i, pair in enumerate(self._pairs)]

    def restore(self, saved: list[Saved]) -> None:
        for pair in saved:
            self._add(pair.first, pair.second)
            self.different[-CELLS:] = np.frombuffer(pair.different, "<f4")
            self.same[-CELLS:] = np.frombuffer(pair.same, "<f4")
        self.fit()

    @abstractmethod
    def _places(self, scores: Floats) -> Floats:
        """Each score's place in a histogram, in cells. NaN stays NaN."""

    @abstractmethod
    def _ratios(self, pair: tuple[int, int], different: Floats, same: Floats) -> Floats:
        """The likelihood ratio of each cell that holds scores, from one pair's two histograms."""

    def _fit_changed(self, indices: Ints, different: Floats, same: Floats) -> None:
        different, same = (part.reshape(-1, CELLS)[indices, :-1] for part in (different, same))
        sizes = different.sum(1) + 20 * same.sum(1)
        for i in np.flatnonzero(
            np.abs(sizes - self._fitted[indices]) > sizes * np.where(sizes < 2000, 0.003, 0.04)
        ):
            self._fitted[indices[i]] = sizes[i]
            self._fit(indices[i], different[i], same[i])

    def _add(self, first: int, second: int) -> None:
        self._index[first, second] = self._index[second, first] = self.pairs
        self._pairs.append((first, second))
        self.different = np.append(self.different, np.zeros(CELLS))
        self.same = np.append(self.same, np.zeros(CELLS))
        self.ratio = np.append(self.ratio, np.ones(CELLS, np.float32))
        self._fitted = np.append(self._fitted, 0)
        self._fit(self.pairs - 1, np.zeros(CELLS - 1), np.zeros(CELLS - 1))

    def _fit(self, index: int, different: Floats, same: Floats) -> None:
        self.ratio.reshape(-1, CELLS)[index, :-1] = self._ratios(self._pairs[index], different, same)
