"""The geometry of crossing a line, on random walks."""

from itertools import pairwise

import numpy as np
import pytest

from doortally.counting.judge.crossing import Place, Threshold

SIZE = 640, 480


def walked(random, *corners):
    """A jittery path through these points, given as shares of the picture."""
    legs = [np.linspace(start, end, 12) for start, end in pairwise(corners)]
    points = np.concatenate(legs) * SIZE + random.normal(0, 2, (12 * len(legs), 2))
    return [Place(n / 10, x, y, 80.0) for n, (x, y) in enumerate(points.tolist())]


@pytest.mark.parametrize("seed", range(30))
def test_only_an_odd_number_of_crossings_is_a_crossing_and_reversing_it_swaps_its_side(seed):
    random = np.random.default_rng(seed)
    angle = random.uniform(0, 2 * np.pi)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    line = Threshold((tuple(0.5 - 0.3 * along), tuple(0.5 + 0.3 * along)), SIZE)
    crossings = int(random.integers(1, 6))
    corners = [
        0.5 + random.uniform(-0.2, 0.2) * along - (-1) ** n * random.uniform(0.1, 0.25) * across
        for n in range(crossings + 1)
    ]
    path = walked(random, *corners)
    forwards, backwards = line.crossing(path), line.crossing(path[::-1])
    if crossings % 2:
        assert (forwards.side, backwards.side) == (1, -1)
        assert line.depth(forwards.place) == pytest.approx(0, abs=1e-6)
    else:
        assert forwards is backwards is None


def test_jitter_on_the_line_is_no_crossing():
    line, random = Threshold(((0, 0.5), (1, 0.5)), SIZE), np.random.default_rng(0)
    assert not any(line.crossing(walked(random, (0.2, 0.5), (0.8, 0.5))) for _ in range(100))


def test_no_path_slips_round_a_line_that_is_drawn_to_the_edge():
    path = walked(np.random.default_rng(0), (1.05, 0.2), (1.05, 0.8))
    assert Threshold(((0, 0.5), (1, 0.5)), SIZE).crossing(path)
    assert not Threshold(((0, 0.5), (0.9, 0.5)), SIZE).crossing(path)
