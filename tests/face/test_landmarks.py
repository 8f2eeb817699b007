import csv

import cv2
import numpy as np
import pytest

from doortally.face.finder import FaceFinder
from doortally.face.landmarks import MIRROR, NAMES, Landmarker
from doortally.lab.simulation.faces import FaceModel


@pytest.fixture(scope="module")
def landmarker():
    return Landmarker()


@pytest.fixture(scope="module")
def face(landmarker):
    """An invented face on a wall, and its landmarks."""
    head = FaceModel.load().head(np.random.default_rng(3))
    alpha = head.picture[..., 3] / 255
    gray = cv2.cvtColor(head.picture, cv2.COLOR_BGRA2GRAY) * alpha + 170 * (1 - alpha)
    gray = np.pad(gray.astype(np.uint8), 40, mode="edge")
    return gray, landmarker.refine(gray, np.add(head.box, (40, 40, 0, 0)))


def error(points, truth):
    return np.linalg.norm(points - truth.points, axis=1)[:16].mean() / truth.box[2]


def test_mirroring_swaps_left_and_right(landmarker, face):
    gray, truth = face
    assert [NAMES[i] for i in MIRROR[[0, 1, -1]]] == ["right_eye", "left_eye", "chin"]
    x, y, size, _ = truth.box
    mirrored = landmarker.refine(gray[:, ::-1], (gray.shape[1] - x - size, y, size, size))
    assert error(mirrored.points[MIRROR] * (-1, 1) + (gray.shape[1] - 1, 0), truth) < 0.01
    assert mirrored.yaw == pytest.approx(-truth.yaw, abs=2)


def test_a_box_a_quarter_off_is_pulled_back(landmarker, face):
    gray, truth = face
    x, y, size, _ = truth.box
    for dx, dy, grow in np.random.default_rng(0).uniform(-0.25, 0.25, (40, 3)) * size:
        found = landmarker.locate(gray, (x + dx - grow / 2, y + dy - grow / 2, size + grow, size + grow))
        assert found.confidence > 0.9
        assert found.box == pytest.approx(truth.box, abs=0.08 * size)
        assert error(found.points, truth) < 0.04


@pytest.mark.parametrize(
    ("zoom", "roll", "gain"), [(0.3, 0, 1), (4, 0, 1), (1, 25, 1), (1, -25, 1), (1, 0, 0.12)]
)
def test_size_roll_and_darkness_do_not_move_the_points(landmarker, face, zoom, roll, gain):
    gray, truth = face
    centre = np.add(truth.box[:2], truth.box[2] / 2)
    matrix = zoom * cv2.getRotationMatrix2D(tuple(centre), roll, 1)
    seen = cv2.warpAffine(
        cv2.convertScaleAbs(gray, alpha=gain), matrix, [int(zoom * n) for n in gray.shape[::-1]]
    )
    found = landmarker.refine(seen, np.multiply(truth.box, zoom))
    assert found.confidence > 0.9
    assert error(cv2.transform(found.points[None], cv2.invertAffineTransform(matrix))[0], truth) < 0.025


def test_a_face_cut_by_the_edge_is_still_a_face(landmarker, face):
    gray, truth = face
    found = landmarker.locate(gray[:, : int(truth.box[0] + 0.75 * truth.box[2])], truth.box)
    assert found.confidence > 0.9
    assert error(found.points, truth) < 0.04


def test_walls_noise_stripes_and_boxes_outside_are_no_faces(landmarker, face):
    rng = np.random.default_rng(0)
    stripes = np.tile(np.repeat([40, 200], 10), (200, 10))
    for picture in (
        np.zeros((200, 200)),
        np.full((200, 200), 255),
        rng.integers(256, size=(200, 200)),
        stripes,
    ):
        assert landmarker.locate(picture.astype(np.uint8), (50, 50, 80, 80)).confidence < 0.2
    for box in ((-500, -500, 60, 60), (10, 10, 0, 0), (5000, 20, 3000, 3000)):
        found = landmarker.refine(face[0], box)
        assert found.confidence < 0.5
        assert np.isfinite(found.points).all()


def test_both_eyes_are_right_on_95_percent_of_bioid(data):
    finder, right = FaceFinder(), []
    with (data / "bioid" / "eyes.csv").open() as file:
        for row in csv.DictReader(file):
            eyes = np.array([[row["rx"], row["ry"]], [row["lx"], row["ly"]]], float)
            face = finder.central(cv2.imread(str(data / "bioid" / row["file"]), cv2.IMREAD_GRAYSCALE))
            limit = 0.1 * np.linalg.norm(eyes[0] - eyes[1])
            right.append(bool(face) and np.linalg.norm(face.eyes - eyes, axis=1).max() <= limit)
    assert np.mean(right) >= 0.95
