"""Decoding of the person detector's cells, against cells written in NumPy from known people."""

import numpy as np
import pytest

from doortally_kernels.people import CELL, MOST_PEOPLE, distinct_people

SIDE = 256


def nobody():
    cells = np.zeros((SIDE // CELL, SIDE // CELL, 13), np.float32)
    cells[..., [4, 12]] = -9
    return cells


def describe(cells, body, head, *, body_score=None, head_score=None):
    """Fills the 2x2 cells at the body's centre or the head's. `head` is its centre and side."""
    corner, size, centre, side = np.array(body[:2]), np.array(body[2:]), np.array(head[:2]), head[2]
    for at, score, channel in ((corner + size / 2, body_score, 4), (centre, head_score, 12)):
        for step in ((0, 0), (0, 1), (1, 0), (1, 1)) if score else ():
            column, row = (at / CELL - 0.5).astype(int) + step
            here, cell = (np.array([column, row]) + 0.5) * CELL, cells[row, column]
            cell[:4] = np.log(np.concatenate([here - corner, corner + size - here]) / CELL)
            cell[5:9] = *(2 * (centre - corner) / size - 1), np.log(side / CELL), 5
            cell[9:12] = *((centre - here) / CELL), np.log(side / CELL)
            cell[channel] = np.log(score / (1 - score))


def decoded(cells):
    return np.array(sorted(distinct_people(cells, SIDE, SIDE, 0.1).tolist()))


@pytest.mark.parametrize("seed", range(10))
def test_each_person_comes_back_once_whether_the_body_the_head_or_both_were_seen(seed):
    rng, cells, wanted = np.random.default_rng(seed), nobody(), []
    for left, (sees_body, sees_head) in zip(
        (0, 85, 170), rng.permutation([(1, 1), (1, 0), (0, 1)]), strict=True
    ):
        x, y, width, _ = body = rng.uniform((left, 0, 40, 100), (left + 20, 60, 60, 190))
        side, (body_score, head_score) = (
            rng.uniform(20, 30),
            rng.uniform(0.2, 0.9, 2) * (sees_body, sees_head),
        )
        describe(
            cells, body, (x + width / 2, y + side / 2, side), body_score=body_score, head_score=head_score
        )
        wanted.append([*body, max(body_score, head_score), x + (width - side) / 2, y, side, side, head_score])
    np.testing.assert_allclose(decoded(cells), wanted, atol=0.01)


def test_two_heads_are_two_people_though_their_bodies_cover_each_other():
    cells = nobody()
    describe(cells, (50, 20, 80, 200), (75, 35, 24), body_score=0.8, head_score=0.7)
    describe(cells, (60, 20, 80, 200), (115, 35, 24), head_score=0.6)
    np.testing.assert_allclose(decoded(cells)[:, [0, 4, 5]], [(50, 0.8, 63), (60, 0.6, 103)], atol=0.01)


def test_a_box_around_part_of_someone_adds_nobody():
    cells = nobody()
    describe(cells, (50, 20, 60, 220), (80, 35, 24), body_score=0.8, head_score=0.7)
    describe(cells, (50, 20, 60, 70), (80, 35, 24), body_score=0.4)
    describe(cells, (60, 160, 40, 70), (80, 170, 12), body_score=0.5)
    np.testing.assert_allclose(decoded(cells)[:, :5], [(50, 20, 60, 220, 0.8)], atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_any_cells_give_a_bounded_number_of_boxes_inside_the_picture(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(60, SIDE, 2)
    rows = distinct_people(rng.normal(0, 2, nobody().shape).astype(np.float32), width, height, 0.1)
    assert 0 < len(rows) <= 2 * MOST_PEOPLE
    assert np.isfinite(rows).all()
    assert (rows[:, :2] >= 0).all()
    assert (rows[:, 2:4] > 0).all()
    assert (rows[:, :2] + rows[:, 2:4] <= (width + 0.01, height + 0.01)).all()
