"""Joint Bayesian scores (Chen, Cao, Wang, Wen and Sun, 2012), in closed form.

A template is identity plus variation, both Gaussian. Packs express templates in the basis where the variation
of one shot is white and identity has a diagonal covariance, so the dimensions score independently.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from doortally.system.arrays import Floats, Ints

# Variances are rounded to this step, so that any mix of shot counts falls into a few groups.
_STEP = 1 / 64


@dataclass(frozen=True, slots=True, eq=False)
class JointBayes:
    """`between` is the variance of identity in each dimension.

    `shared` is the part of the variation that a track's shots have in common (light, camera, expression),
    which no number of shots averages away.
    """

    between: Floats
    shared: float = 0.7

    def variance(self, shots: ArrayLike) -> Floats:
        """The variation left in a template of so many shots: 1 for one shot, and never under `shared`."""
        exact = self.shared + (1 - self.shared) / np.maximum(np.asarray(shots, np.float64), 0.25)
        return np.maximum(np.round(exact / _STEP), 1) * _STEP

    def scores(self, a: Floats, a_shots: ArrayLike, b: Floats, b_shots: ArrayLike) -> Floats:
        """Log-likelihood ratios, same person against different people, for (n, d) and (m, d): (n, m)."""
        if len(a) > len(b):
            return self.scores(b, b_shots, a, a_shots).T
        out = np.empty((len(a), len(b)), np.float32)
        a_groups = list(self._groups(a_shots))
        for b_variance, columns in self._groups(b_shots):
            right = b if len(columns) == len(b) else b[columns]
            squares = right * right
            for a_variance, rows in a_groups:
                left = a[rows]
                cross, own_a, own_b, constant = self._terms(a_variance, b_variance)
                block = (left * cross) @ right.T
                block += ((left * left) @ own_a + constant)[:, None]
                block += squares @ own_b
                out[np.ix_(rows, columns)] = block
        return out

    def paired(self, a: Floats, b: Floats, shots: float = 1) -> Floats:
        """The score of each row of `a` against the same row of `b`."""
        variance = float(self.variance(shots))
        cross, own_a, own_b, constant = self._terms(variance, variance)
        return (a * b) @ cross + (a * a) @ own_a + (b * b) @ own_b + constant

    def _groups(self, shots: ArrayLike) -> Iterator[tuple[float, Ints]]:
        variances = self.variance(shots)
        for variance in np.unique(variances):
            yield float(variance), np.flatnonzero(variances == variance)

    def _terms(self, a_variance: float, b_variance: float) -> tuple[Floats, Floats, Floats, float]:
        """The weights of a·b, a² and b², and the constant, from inverting each dimension's 2×2 covariance."""
        between = self.between.astype(np.float64)
        total_a, total_b = between + a_variance, between + b_variance
        determinant = total_a * total_b - between**2
        return (
            (between / determinant).astype(np.float32),
            (0.5 * (1 / total_a - total_b / determinant)).astype(np.float32),
            (0.5 * (1 / total_b - total_a / determinant)).astype(np.float32),
            0.5 * float(np.log(total_a * total_b / determinant).sum()),
        )
