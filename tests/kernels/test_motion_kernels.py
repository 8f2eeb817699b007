"""The motion kernels beside their OpenCV and NumPy counterparts, and on known motion."""

import cv2
import numpy as np
import pytest

from doortally_kernels.motion import changed_cells, find_patch, sample


def texture(seed, shape=(120, 160)):
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 3), None, 40, 200, cv2.NORM_MINMAX).astype(np.uint8)


@pytest.mark.parametrize(("x", "y"), [(80.3, 60.7), (2, 3), (170, 118)])
def test_sampling_is_opencvs_warp(x, y):
    patch = np.empty((16, 16), np.float32)
    sample(texture(0), x, y, 1.5, 2.25, patch)
    matrix = np.array([[1.5, 0, x - 0.5 - 7.5 * 1.5], [0, 2.25, y - 0.5 - 7.5 * 2.25]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(texture(0), matrix, (16, 16), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    assert patch == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("seed", range(10))
def test_a_patch_is_found_after_moving_growing_and_dimming(seed):
    random = np.random.default_rng(seed)
    dx, dy, growth = *random.uniform(-10, 10, 2), random.uniform(0.93, 1.1)
    matrix = np.array([[growth, 0, 79.5 * (1 - growth) + dx], [0, growth, 59.5 * (1 - growth) + dy]])
    after = cv2.convertScaleAbs(cv2.warpAffine(texture(seed), matrix, (160, 120)), alpha=0.7)
    *move, grown, alike = find_patch(texture(seed), after, 80, 60, 32, 32, 0, 0, 1, 10, 0.15, 0.5)
    assert move == pytest.approx([dx, dy], abs=0.5)
    assert grown == pytest.approx(growth, abs=0.03)
    assert alike > 0.95


def test_nothing_is_found_on_a_flat_wall_or_outside_the_picture():
    wall = np.full((120, 160), 90, np.uint8)
    assert find_patch(texture(0), wall, 80, 60, 32, 32, 0, 0, 1, 10, 0.15, 0.5)[3] < 0.1
    assert find_patch(texture(0), texture(0), -50, 60, 32, 32, 0, 0, 1, 10, 0.15, 0.5)[3] == 0


def test_changed_cells_are_those_that_differ_whatever_each_rows_brightness():
    memory, mask = np.zeros((2, 60, 80), np.float32), np.empty((60, 80), np.uint8)
    changed_cells(texture(0), memory, mask, 1, 3, 7.5, True)
    assert memory[0] == pytest.approx(cv2.resize(texture(0), (80, 60), interpolation=cv2.INTER_AREA), abs=1)
    after = (texture(0) * (1 + 0.15 * np.sin(np.arange(120) // 2 / 3))[:, None]).astype(np.uint8)
    after[40:60, 100:120] = 0
    assert changed_cells(after, memory, mask, 0.3, 3, 7.5, True) == mask[20:30, 50:60].sum() == 100
