"""The fits' linear algebra, against SciPy."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.linalg import block_diag, eigh

from doortally.lab.training.algebra import block_diagonal, eigh_against, thin_plate_weights

random = np.random.default_rng(0)


def test_generalised_eigenvectors():
    signal, noise = (np.cov(random.normal(size=(6, 40))) for _ in range(2))
    for ours, theirs in zip(eigh_against(signal, noise), eigh(signal, noise), strict=True):
        assert np.allclose(np.abs(ours), np.abs(theirs))


def test_block_diagonal():
    blocks = [random.normal(size=shape) for shape in ((3, 2), (1, 4), (2, 2))]
    assert np.array_equal(block_diagonal(blocks), block_diag(*blocks))


def test_thin_plate_spline():
    knots, points = random.uniform(0, 100, (20, 2)), random.uniform(0, 100, (50, 2))
    theirs = RBFInterpolator(knots, np.eye(20), smoothing=200)(points)
    assert np.allclose(thin_plate_weights(knots, points, 200), theirs, atol=1e-6)
