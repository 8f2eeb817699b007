"""The pipeline on simulated footage, which needs no data folder."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from doortally.counting.detect.motion import MotionGate
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.lab.simulation.doorway import Scene, Walker, procession
from doortally.lab.simulation.faces import FaceModel
from doortally.protocol.tracks import Verdict
from support.footage import noisy, pack, passages


def film(walkers, seconds, size=(640, 480)):
    scene = Scene(walkers, size)
    return [cv2.cvtColor(scene.draw(n / 10), cv2.COLOR_BGR2GRAY) for n in range(round(10 * seconds))]


def heads(count, seed=0):
    model, random = FaceModel.load(), np.random.default_rng(seed)
    return [model.head(random) for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_every_walker_passes_once_and_is_reported_within_a_second(seed):
    walkers = procession(heads(4, seed), [0.5, 1.7, 3.0, 4.1], np.random.default_rng(seed))
    pipeline = Pipeline(pack())
    opened, delays = set(), []
    for n, gray in enumerate(film(walkers, 10)):
        for report in pipeline.process(Frame(gray, n / 10, gray.copy)):
            if isinstance(report, TrackOpened):
                opened.add(report.track)
            else:
                opened.remove(report.track)
                delays += [n / 10 - report.time] * (report.verdict is Verdict.PASSED)
    assert len(delays) == 4
    assert max(delays) < 1
    assert opened == set()


@pytest.mark.parametrize(("fps", "looks"), [(5, 50), (10, 100), (12, 100), (25, 100), (30, 100), (60, 100)])
def test_looks_at_ten_frames_a_second_at_most(fps, looks):
    timings = {}
    pipeline = Pipeline(pack(), timings=timings)
    jitter = np.random.default_rng(0).uniform(-0.005, 0.005, 10 * fps)
    for n in range(10 * fps):
        pipeline.process(Frame(np.zeros((48, 64), np.uint8), 1000 + n / fps + jitter[n], None))
    assert timings.keys() == {"gate"}
    assert len(timings["gate"]) == pytest.approx(looks, abs=1)


@pytest.mark.parametrize("deviation", [2, 6, 15])
def test_sensor_noise_alone_does_not_open_the_gate(deviation):
    (room,) = film([], 0.1)
    gate = MotionGate()
    assert all(gate.moving(noisy(room, deviation, n)) is None for n in range(30))


def test_flicker_alone_does_not_open_the_gate():
    (room,) = film([], 0.1)
    gate, rows = MotionGate(), np.arange(480)[:, None]
    lit = (room * 0.85 * (1 + 0.15 * np.sin(rows / 30 + 2 * n)) for n in range(30))
    assert all(gate.moving(picture.astype(np.uint8)) is None for picture in lit)


def test_one_camera_tells_those_who_come_from_those_who_go():
    coming, going = heads(2)
    pictures = film([Walker(coming, 0.5, lane=0.25), Walker(going, 2.5, lane=-0.25, away=True)], 9)
    assert sorted(track.direction for track in passages(pictures, 10, direction="both")) == ["in", "out"]
    assert [track.direction for track in passages(pictures, 10, direction="out")] == ["out"]


def test_someone_who_goes_away_and_stays_in_view_is_reported_without_waiting_for_them():
    pictures = film([Walker(*heads(1), 0.5, lane=0.2, away=True)], 3.6)
    pipeline, ways = Pipeline(pack(), direction="both"), []
    for n, gray in enumerate(pictures + pictures[-1:] * 50):
        reports = pipeline.process(Frame(gray, n / 10, gray.copy))
        ways += [
            report.direction for report in reports if isinstance(report, TrackClosed) and report.direction
        ]
    assert ways == ["out"]


def test_frames_of_any_shape_and_a_change_of_shape_are_survived():
    random = np.random.default_rng(0)
    pipeline = Pipeline(pack())
    reports = []
    shapes = [(16, 16), (17, 101), (301, 45), (361, 359), (721, 1281)]
    for n, shape in enumerate(shape for shape in shapes for _ in range(3)):
        gray = cv2.resize(random.integers(0, 256, (12, 12), np.uint8), shape[::-1])
        reports += pipeline.process(Frame(gray, n / 10, gray.copy))
    assert not any(isinstance(report, TrackClosed) and report.verdict is Verdict.PASSED for report in reports)


def test_a_hidden_face_counts_unless_that_is_switched_off_and_has_no_template():
    (head,) = heads(1)
    covered = head.picture.copy()
    hair = np.random.default_rng(0).integers(10, 90, (12, 12), np.uint8)
    covered[..., :3] = cv2.resize(hair, covered.shape[1::-1])[..., None]
    pictures = film([Walker(replace(head, picture=covered), 0.5, lane=0.1, shirt=(30, 30, 30))], 6)
    assert passages(pictures, 10, hidden_faces=False) == []
    (passage,) = passages(pictures, 10)
    assert passage.template is None


def test_a_visible_face_is_not_counted_again_as_a_head():
    (passage,) = passages(film([Walker(*heads(1), 0.5, lane=0.1)], 6), 10)
    assert passage.template is not None
