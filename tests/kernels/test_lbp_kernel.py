import cv2
import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from doortally_kernels.lbp import add_histograms

pytestmark = pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")


def counts(picture, radius, cell, points):
    out = np.zeros((len(points), 16, 59), np.float32)
    add_histograms(picture, radius, cell, np.array(points, np.float32), 1, out)
    return np.rint(out**2 * cell**2)


@pytest.mark.parametrize(("radius", "cell"), [(1, 4), (2, 7), (3, 1), (5, 15)])
def test_histograms_are_scikit_images(radius, cell):
    random = np.random.default_rng(radius)
    picture = cv2.GaussianBlur(random.uniform(0, 255, (97, 131)).astype(np.float32), (0, 0), 1)
    corners = random.integers(radius, 97 - radius - 4 * cell, (6, 2))
    bins = local_binary_pattern(picture, 8, radius, "nri_uniform").astype(int)
    expected = [
        [
            np.bincount(bins[y + i * cell :, x + j * cell :][:cell, :cell].ravel(), minlength=59)
            for i in range(4)
            for j in range(4)
        ]
        for x, y in corners
    ]
    # scikit-image rounds its offsets to five decimals, so a near tie may fall the other way.
    differing = np.abs(counts(picture, radius, cell, corners + 2 * cell - 0.5) - expected).sum() / 2
    assert differing <= 1e-3 * np.sum(expected)


def test_flat_ground_is_one_pattern_at_any_brightness():
    for level in (0, 0.1, 77, 255):
        assert (counts(np.full((40, 40), level, np.float32), 2, 5, [(20, 20)])[..., 57] == 25).all()


def test_a_patch_outside_the_picture_is_moved_inside():
    picture = np.random.default_rng(0).uniform(0, 255, (50, 60)).astype(np.float32)
    outside = counts(picture, 2, 5, [(-1e9, -3), (1e9, 400), (np.nan, np.inf)])
    assert np.array_equal(outside[:2], counts(picture, 2, 5, [(11.5, 11.5), (47.5, 37.5)]))
    assert (outside.sum(axis=2) == 25).all()


def test_shapes_that_would_overrun_memory_are_refused():
    picture, points = np.zeros((30, 30), np.float32), np.zeros((2, 2), np.float32)
    with pytest.raises(ValueError, match="does not fit"):
        add_histograms(picture, 2, 7, points, 1, np.zeros((2, 16, 59), np.float32))
    with pytest.raises(ValueError, match="wrong shape"):
        add_histograms(picture, 1, 4, points, 1, np.zeros((1, 16, 59), np.float32))
