"""The judge of a floor line, on random walks of one cleanly seen person."""

from itertools import pairwise

import numpy as np
import pytest

from doortally.counting.doorway import Doorway
from doortally.counting.judge.line import Threshold, feet
from doortally.counting.judge.passages import Judge
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track

SIZE = 640, 480
ACROSS = (0, 0.5), (1, 0.5)


def walked(random, *corners):
    """A jittery track whose feet go through these points, given as shares of the picture."""
    points = np.concatenate([np.linspace(start, end, 14) for start, end in pairwise(corners)]) * SIZE
    path = [
        Sighting(n / 10, x - 30, y - 110, 60, 110, 0.9, x, y - 95, 20, 1, x, y, 6, 0, 0, 0, *walk)
        for n, ((x, y), walk) in enumerate(
            zip(points + random.normal(0, 2, points.shape), points, strict=True)
        )
    ]
    track = Track(1, path[0], np.zeros(1), SIZE)
    track.now, track.path, track.evidence, track.sure_at = path[-1], path, len(path), path[-1].time
    return track


def way(track, line=ACROSS, inside=(0.5, 1), lost=True):
    judge = Judge(Doorway(floor_line=line, inside=inside), SIZE, "both", hidden_faces=True)
    return judge.rule(track, lost=lost).way


@pytest.mark.parametrize("seed", range(30))
def test_only_an_odd_number_of_crossings_is_a_passage_and_reversing_it_swaps_its_way(seed):
    random = np.random.default_rng(seed)
    angle = random.uniform(0, 2 * np.pi)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    door = (tuple(0.5 - 0.3 * along), tuple(0.5 + 0.3 * along)), tuple(0.5 + across / 3)
    crossings = int(random.integers(1, 6))
    corners = [
        0.5 + random.uniform(-0.2, 0.2) * along - (-1) ** n * random.uniform(0.1, 0.25) * across
        for n in range(crossings + 1)
    ]
    ways = [way(walked(random, *order), *door) for order in (corners, corners[::-1])]
    assert ways == (["in", "out"] if crossings % 2 else [None, None])
    line, places = Threshold(door[0], SIZE), list(map(feet, walked(random, *corners).path))
    assert line.depth(line.meeting(places)) == pytest.approx(0, abs=1e-6)


def test_jitter_on_the_line_is_no_passage():
    random = np.random.default_rng(0)
    assert not any(way(walked(random, (0.2, 0.5), (0.8, 0.5))) for _ in range(100))
    assert not any(way(walked(random, (0.5, 0.5), (0.5, 0.5), (0.5, 0.5))) for _ in range(100))


def test_someone_who_vanishes_at_the_line_has_passed_and_someone_far_from_it_has_not():
    random = np.random.default_rng(0)
    assert way(walked(random, (0.5, 0.25), (0.5, 0.48))) == "in"
    assert way(walked(random, (0.5, 0.25), (0.5, 0.46)), lost=False) is None
    assert way(walked(random, (0.5, 0.05), (0.5, 0.2))) is None


def test_no_path_slips_round_a_line_that_is_drawn_to_the_edge():
    track = walked(np.random.default_rng(0), (1.02, 0.3), (1.02, 0.7))
    assert way(track) == "in"
    assert way(track, ((0, 0.5), (0.9, 0.5))) is None
