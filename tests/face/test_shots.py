import cv2
import numpy as np
import pytest

from doortally.face.alignment import moved, similarity
from doortally.face.landmarks import Landmarks
from doortally.face.shots import MAX_SHOTS, BestShots


@pytest.fixture(scope="module")
def gray(portrait):
    return cv2.cvtColor(portrait(1)[0], cv2.COLOR_BGR2GRAY)


def view(gray, zoom=1.0, yaw=0.0, confidence=0.999):
    box = tuple(side * zoom for side in (60, 60, 80, 80))
    return cv2.resize(gray, None, fx=zoom, fy=zoom), Landmarks(np.zeros((28, 2)), confidence, box, yaw, 0.0)


def shots_of(views):
    shots = BestShots()
    for picture, landmarks in views:
        shots.offer(picture, landmarks)
    return shots


def test_each_fault_lowers_quality(gray):
    faults = {
        "blurred": view(cv2.GaussianBlur(gray, (0, 0), 4)),
        "small": view(gray, 0.4),
        "turned": view(gray, yaw=40),
        "dark": view(gray // 10),
        "burnt out": view(cv2.add(gray, 170)),
        "doubtful": view(gray, confidence=0.7),
    }
    (good,) = shots_of([view(gray)])
    for fault, bad in faults.items():
        assert next(iter(shots_of([bad]))).quality < 0.8 * good.quality, fault


def test_a_still_face_is_one_shot_and_one_colour_conversion(gray):
    shots, calls = BestShots(), []
    for _ in range(100):
        shots.offer(*view(gray), lambda: calls.append(1) or cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR))
    assert (len(shots), len(calls)) == (1, 1)


def test_shots_spread_over_the_walk_however_long_the_wait_before_it(gray):
    walk = [view(gray, zoom) for zoom in np.geomspace(0.45, 1.5, 60)]
    widths = [shot.box[2] for shot in shots_of([walk[0]] * 500 + walk)]
    assert len(widths) == MAX_SHOTS
    assert min(widths) < 50
    assert max(widths) > 100
    assert max(np.diff(np.log(widths))) < 0.35


def test_hopeless_views_give_way_to_good_ones(gray):
    poor = [view(gray // 20, zoom, yaw=60) for zoom in np.linspace(0.5, 1, 30)]
    assert [shot.box[2] for shot in shots_of([*poor, view(gray, 1.2), *poor])] == [96]


def test_memory_is_bounded_and_holds_no_frame(gray):
    random = np.random.default_rng(0)
    shots = shots_of(view(gray, random.uniform(0.5, 5)) for _ in range(230))
    assert len(shots) == MAX_SHOTS
    assert all(shot.gray.base is None and max(shot.gray.shape) <= 232 for shot in shots)


def test_colour_of_another_resolution_lines_up(gray):
    shots = BestShots()
    shots.offer(*view(gray), lambda: cv2.cvtColor(cv2.resize(gray, (400, 400)), cv2.COLOR_GRAY2BGR))
    (shot,) = shots
    assert np.abs(shot.colour[..., 0].astype(int) - shot.gray).mean() < 2


@pytest.mark.parametrize("box", [(-500, -500, 80, 80), (170, 60, 80, 80), (900, 0, 9, 9), (5, 5, 0, 0)])
def test_a_face_mostly_out_of_the_picture_is_no_shot(gray, box):
    assert not BestShots().offer(gray, Landmarks(np.zeros((28, 2)), 1.0, box, 0.0, 0.0))


def test_similarity_recovers_a_turn_a_zoom_and_a_shift():
    points = np.random.default_rng(0).uniform(0, 100, (9, 2))
    matrix = cv2.getRotationMatrix2D((12, -40), 33, 1.7)
    assert similarity(points, moved(points, matrix)) == pytest.approx(matrix, abs=1e-3)
