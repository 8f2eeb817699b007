"""The linear algebra that fitting needs and NumPy has no single call for."""

from collections.abc import Sequence

import numpy as np

from doortally.system.arrays import Floats


def eigh_against(signal: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Solves `signal v = λ noise v`. The values rise, and the vectors are columns that whiten `noise`."""
    whiten = np.linalg.inv(np.linalg.cholesky(noise))
    values, vectors = np.linalg.eigh(whiten @ signal @ whiten.T)
    return values, whiten.T @ vectors


def principal_axes(rows: Floats, count: int) -> Floats:
    """Subspace iteration from a random start: a full eigendecomposition would take ten times as long."""
    rows = rows - rows.mean(axis=0)
    count = min(count, max(len(rows) // 4, 2))
    axes: Floats = np.random.default_rng(0).standard_normal((rows.shape[1], count + 200), np.float32)
    covariance = rows.T @ rows
    for _ in range(3):
        axes = np.linalg.qr(covariance @ axes)[0]
    turned: Floats = axes @ np.linalg.eigh(axes.T @ covariance @ axes)[1][:, ::-1][:, :count]
    return turned


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    return np.block(
        [
            [
                block if i == j else np.zeros((len(block), other.shape[1]), block.dtype)
                for j, other in enumerate(blocks)
            ]
            for i, block in enumerate(blocks)
        ]
    )


def thin_plate_weights(knots: Floats, points: Floats, smoothing: float) -> Floats:
    """For each point, the weight of each knot's value in a smoothed thin-plate spline through the knots."""

    def terms(at: Floats) -> Floats:
        distances = np.linalg.norm(at[:, None] - knots.astype(np.float64), axis=-1)
        return np.column_stack([distances**2 * np.log(np.maximum(distances, 1e-12)), np.ones(len(at)), at])

    count, rows = len(knots), terms(knots)
    system = np.block([[rows], [rows[:, count:].T, np.zeros((3, 3))]])
    system[:count, :count] += smoothing * np.eye(count)
    weights: Floats = terms(points) @ np.linalg.inv(system)[:, :count]
    return weights
