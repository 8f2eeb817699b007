"""The shipped person detector, on pictures that it never trained on."""

import csv

import cv2
import numpy as np
import pytest

from doortally.counting.detect.people import PersonDetector
from doortally.lab.training.people.examples import overlaps
from doortally.lab.training.people.photos import read_boxes

SURE = 0.5


@pytest.fixture(scope="module")
def detector():
    return PersonDetector()


def corners(boxes):
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]])


def shrunk(grey, side=256):
    scale = side / max(grey.shape)
    return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


def unchanged(grey, boxes):
    return grey, boxes


def dark(grey, boxes):
    return grey // 6, boxes


def blurred(grey, boxes):
    return cv2.blur(grey, (5, 2)), boxes


def cut_at_the_waist(grey, boxes):
    waist = round(boxes[:, 1::2].mean())
    return grey[:waist], boxes.clip(max=(np.inf, waist, np.inf, waist))


@pytest.mark.parametrize(
    ("change", "share"),
    [(unchanged, 0.8), (dark, 0.8), (blurred, 0.8), (cut_at_the_waist, 0.6)],
)
def test_it_finds_held_out_pedestrians(data, detector, change, share):
    found = []
    for path, boxes in read_boxes(data / "people", held_out=True).items():
        if path.parent.name == "pennfudan":
            grey, scale = shrunk(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
            grey, wanted = change(grey, corners(boxes) * scale)
            rows = detector.detect(grey)
            found += [overlaps(box, corners(rows[rows[:, 4] > 0.3])).max(initial=0) > 0.5 for box in wanted]
    assert len(found) > 10
    assert np.mean(found) >= share


def test_it_finds_the_heads_of_a_crowd(data, detector):
    with (data / "chokepoint" / "entry_crowd.csv").open() as file:
        faces = list(csv.DictReader(file))
    clip, found = cv2.VideoCapture(str(data / "chokepoint" / "entry_crowd.mp4")), []
    for number in range(500):
        clip.grab()
        if number % 20 == 0:
            grey, scale = shrunk(cv2.cvtColor(clip.retrieve()[1], cv2.COLOR_BGR2GRAY))
            rows = detector.detect(grey)
            heads = corners(rows[(rows[:, 4] > 0.3) & (rows[:, 9] > 0.5), 5:9]) / scale
            boxes = np.array([[float(f[key]) for key in "xywh"] for f in faces if int(f["frame"]) == number])
            found += [overlaps(face, heads).max(initial=0) > 0.25 for face in corners(boxes.reshape(-1, 4))]
    assert len(found) > 30
    assert np.mean(found) > 0.85


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (97, 131), (192, 256), (480, 640)])
def test_an_empty_picture_of_any_size_holds_nobody(detector, size):
    noise = np.random.default_rng(0).normal(size=size)
    for level, grain in ((0, 0), (255, 0), (128, 10), (8, 3)):
        rows = detector.detect((level + grain * noise).clip(0, 255).astype(np.uint8))
        assert rows.shape[1] == 13
        assert not (rows[:, 4] > 0.3).any()


def test_a_result_does_not_depend_on_the_pictures_before_it(data, detector):
    grey = cv2.imread(str(data / "people" / "pennfudan" / "FudanPed00001.jpg"), cv2.IMREAD_GRAYSCALE)[
        ::2, ::2
    ]
    first = detector.detect(grey)
    for side in range(32, 400, 32):
        detector.detect(cv2.resize(grey, (side, 64)))
    np.testing.assert_array_equal(detector.detect(grey), first)
    assert first[0, 4] > SURE
    assert (np.diff(first[:, 4]) <= 0).all()
