"""The proposed line, from paths alone."""

import numpy as np
import pytest

from doortally.counting.reports import TrackView
from doortally.node.proposal import ENOUGH, Paths, propose


def walk(*corners, rng=None):
    steps = np.linspace(0, len(corners) - 1, 40)
    path = np.column_stack([np.interp(steps, range(len(corners)), axis) for axis in np.transpose(corners)])
    return (path + (rng.normal(0, 0.004, path.shape) if rng else 0)).tolist()


def side(line, point):
    (x1, y1), (x2, y2) = line
    return np.sign((x2 - x1) * (point[1] - y1) - (y2 - y1) * (point[0] - x1))


def crosses(line, path):
    ends = path[0], path[-1]
    return side(line, ends[0]) != side(line, ends[1]) and side(ends, line[0]) != side(ends, line[1])


@pytest.mark.parametrize("seed", range(20))
def test_everyone_crosses_the_line_whichever_way_the_door_faces(seed):
    rng = np.random.default_rng(seed)
    angle = seed * np.pi / 4 if seed < 8 else rng.uniform(0, 2 * np.pi)
    way, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    paths = []
    for _ in range(rng.integers(1, 30)):
        middle = 0.5 + rng.uniform(-0.15, 0.15) * across
        ends = middle - rng.uniform(0.1, 0.3) * way, middle + rng.uniform(0.1, 0.3) * way
        paths.append(walk(*rng.permutation(ends), rng=rng))
    found = propose(paths, rng.choice([9 / 16, 4 / 3, 16 / 9]))
    assert all(crosses(found.line, path) for path in paths)
    assert (found.crossed, found.paths) == (len(paths), len(paths))
    assert side(found.line, found.sides[0]) == -side(found.line, found.sides[1]) != 0
    assert np.min(found[:2]) >= 0
    assert np.max(found[:2]) <= 1


def test_the_line_keeps_clear_of_where_people_turn_back():
    through = [walk((x, 0.1), (x, 0.9)) for x in (0.4, 0.5, 0.6)]
    lookers = [walk((x, 0.1), (x, 0.6), (x, 0.1)) for x in (0.4, 0.5, 0.6)]
    found = propose(through + lookers, 4 / 3)
    assert all(crosses(found.line, path) for path in through)
    assert not any(crosses(found.line, path[:20]) for path in lookers)


def test_the_line_does_not_slant_to_catch_a_second_stream():
    through = [walk((0.05, y), (0.95, y)) for y in np.linspace(0.65, 0.95, 12)]
    far_off = [walk((x, 0.5), (x + 0.15, 0.15)) for x in (0.0, 0.02, 0.04)]
    found = propose(through + far_off, 4 / 3)
    assert all(crosses(found.line, path) for path in through)
    assert found.crossed == len(through)


def test_people_who_go_nowhere_give_no_line():
    assert propose([], 1) is None
    assert propose([[], [(0.5, 0.5)], walk((0.5, 0.5), (0.52, 0.5))], 1) is None
    assert propose([walk((0.5, 0.1), (0.5, 0.6), (0.5, 0.1))], 1) is None


def test_only_the_latest_walks_are_kept():
    paths = Paths()
    for number in range(ENOUGH + 10):
        for y in (100, 200, 300):
            walker = TrackView(number, (0, 0, 1, 1), ((0, 0), (320, y)), 0, 0)
            paths.see([walker, TrackView(-1, (0, 0, 1, 1), ((9, 9),), 0, 0)], (640, 400))
    assert len(paths.ended) == ENOUGH
    assert paths.all() == [[(0.5, 0.25), (0.5, 0.5), (0.5, 0.75)]] * (ENOUGH + 1)
