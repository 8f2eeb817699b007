"""Decoding of the person detector's cells, against cells written in NumPy from known people."""

import numpy as np
import pytest

from doortally_kernels.people import CELL, MOST_PEOPLE, OUTPUTS, distinct_people, fill_patches

SIDE = 256


def nobody():
    cells = np.zeros((SIDE // CELL, SIDE // CELL, OUTPUTS), np.float32)
    cells[..., 0] = -9
    return cells


def describe(cells, body, head, score, *, feet=(0, 0), shows=0.9):
    """Fills the 2x2 cells at the head, which is given by its centre and side."""
    corner, size, centre, side = np.array(body[:2]), np.array(body[2:]), np.array(head[:2]), head[2]
    for step in ((0, 0), (0, 1), (1, 0), (1, 1)):
        column, row = (centre / CELL - 0.5).astype(int) + step
        here, cell = (np.array([column, row]) + 0.5) * CELL, cells[row, column]
        cell[0], cell[8] = np.log(score / (1 - score)), np.log(shows / (1 - shows))
        cell[1:5] = np.log(np.concatenate([here - corner, corner + size - here]) / CELL)
        cell[5:8] = *np.arcsinh((centre - here) / CELL), np.log(side / CELL)
        cell[9:] = *np.arcsinh((feet - here) / CELL), 0


def decoded(cells):
    return np.array(sorted(distinct_people(cells, SIDE, SIDE, 0.1).tolist()))


@pytest.mark.parametrize("seed", range(10))
def test_each_person_comes_back_once(seed):
    rng, cells, wanted = np.random.default_rng(seed), nobody(), []
    for left in (0, 85, 170):
        x, y, width, _ = body = rng.uniform((left, 0, 40, 100), (left + 20, 60, 60, 190))
        side, (score, shows), feet = rng.uniform(20, 30), rng.uniform(0.2, 0.9, 2), rng.uniform(-50, 300, 2)
        describe(cells, body, (x + width / 2, y + side / 2, side), score, feet=feet, shows=shows)
        wanted.append([*body, score, x + (width - side) / 2, y, side, side, shows, *feet, CELL])
    np.testing.assert_allclose(decoded(cells), wanted, atol=0.01)


@pytest.mark.parametrize(("shows", "people"), [(0.95, 2), (0.1, 1)])
def test_bodies_that_cover_each_other_are_two_people_only_if_both_heads_show(shows, people):
    cells = nobody()
    describe(cells, (50, 20, 80, 200), (75, 35, 24), 0.8)
    describe(cells, (60, 20, 80, 200), (115, 35, 24), 0.6, shows=shows)
    assert len(decoded(cells)) == people


def test_patches_hold_the_picture_and_its_two_differences():
    now, before, scene = layers = np.random.default_rng(0).integers(0, 200, (3, 32, 64), np.uint8)
    patches = np.empty((8, 16, 48), np.float32)
    fill_patches(*layers, 1.5, patches)
    wanted = np.array([1.5 * now - 127, 1.5 * now - 1.5 * before, 1.5 * now - 1.5 * scene]).clip(-127, 127)
    np.testing.assert_allclose(
        patches, wanted.reshape(3, 8, 4, 16, 4).transpose(1, 3, 0, 2, 4).reshape(8, 16, 48)
    )


@pytest.mark.parametrize("seed", range(5))
def test_any_cells_give_a_bounded_number_of_boxes_inside_the_picture(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(60, SIDE, 2)
    rows = distinct_people(rng.normal(0, 2, nobody().shape).astype(np.float32), width, height, 0.1)
    assert 0 < len(rows) <= MOST_PEOPLE
    assert np.isfinite(rows).all()
    assert (rows[:, :2] >= 0).all()
    assert (rows[:, 2:4] > 0).all()
    assert (rows[:, :2] + rows[:, 2:4] <= (width + 0.01, height + 0.01)).all()
