"""The person detector's training, on a small part of the real data."""

import random

import cv2
import numpy as np
import pytest

from doortally.errors import UsageError
from doortally.lab.doors import read_doors
from doortally.lab.training.people import clips, photos
from doortally.lab.training.people.crowds import COLUMNS, ROWS, Camera, Crowds, labels
from doortally.lab.training.people.examples import BOX, FEET, HEAD, KIND, SHOWS, SIDE, moved, table
from doortally.lab.training.people.figures import Wardrobe
from doortally.lab.training.people.scenes import SETS, SceneMaker


@pytest.fixture(scope="module")
def wardrobe(data):
    crops, portraits = (sorted(data.glob(f"{name}/*/*.jpg"))[:600:30] for name in ("market", "lfw"))
    return Wardrobe(*([cv2.imread(str(path), 0) for path in paths] for paths in (crops, portraits)))


@pytest.fixture(scope="module")
def scenes(data, wardrobe):
    marked = list(clips.marked([door for door in read_doors(data) if door.name == "bus_steps_3"]))
    portrait = photos.portrait(cv2.imread(str(next(data.glob("lfw/*/*.jpg"))), 0))
    return SceneMaker(dict.fromkeys(SETS, marked) | {"portraits": [portrait], "things": [portrait]}, wardrobe)


def test_someone_whose_legs_are_hidden_has_a_short_box_and_still_stands_on_the_floor(wardrobe):
    backdrop = np.zeros((ROWS, COLUMNS), np.uint8)
    crowds = Crowds(wardrobe, 4, backdrop.copy, random.Random(0))
    camera = Camera(2.6, np.array([[1, 0, 0], [0, -0.6, -0.8], [0, 0.8, -0.6]]), 200, np.array([0, 0, 0.5]))
    far, near = (crowds.person(np.array([0, y]), np.pi, np.zeros(2)) for y in (2.4, 1.8))
    (alone,), (behind, _) = (
        labels(camera, cast, crowds.film(camera, cast, backdrop, 0, 1)[1]) for cast in ([far], [far, near])
    )
    assert alone[FEET] == pytest.approx((COLUMNS / 2, alone[3]), abs=8)
    assert behind[FEET] == pytest.approx(alone[FEET])
    assert behind[SHOWS] == 1
    assert behind[3] < alone[3] - 10


def test_labels_turn_with_their_picture():
    people = table([10, 20, 30, 80])
    people[:, HEAD], people[:, SIDE], people[:, FEET] = (20, 25), 10, (20, 80)
    (turned,) = moved(people, np.array([[0, 2, 0], [-2, 0, 100]]))
    assert [*turned[BOX], *turned[HEAD], turned[SIDE], *turned[FEET]] == [
        40,
        40,
        160,
        80,
        50,
        60,
        20,
        160,
        60,
    ]


def test_scenes_hold_their_people(scenes):
    inputs, tables = scenes.batch(60, seed=0)
    people = tables[tables[..., KIND] != 0]
    assert inputs.min() >= -127
    assert len(people) > 60
    assert (people[:, 2:4] > people[:, :2]).all()


def test_only_train_scenes_are_marked(data):
    marked = {row[0] for row in clips.read_marks()}
    assert marked
    assert marked <= {door.name for door in read_doors(data) if door.use == "train"}


def test_held_out_photos_do_not_train(data):
    training, held_out = (photos.read_boxes(data / "people", held_out=flag) for flag in (False, True))
    assert not training.keys() & held_out.keys()
    assert 0.08 < len(held_out) / len(training) < 0.12


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UsageError, match="bus holds no photos"):
        list(photos.headed(tmp_path / "bus"))


def test_training_goes_on_from_its_checkpoint_and_writes_models_that_a_node_runs(
    scenes, tmp_path, monkeypatch
):
    torch = pytest.importorskip("torch")
    from doortally.counting.detect.people import PersonDetector
    from doortally.counting.judge.crossing import Crossing
    from doortally.counting.track.pairing import Pairing
    from doortally.lab.training.people import fitting, rules

    monkeypatch.setattr(fitting, "scene_maker", lambda *_: scenes)
    monkeypatch.setattr(rules, "_PAIRING", (2, 0.05))
    monkeypatch.setattr(rules, "_CROSSING", (2, 0.3))
    with pytest.raises(UsageError, match="more --steps"):
        fitting.train_detector(tmp_path, tmp_path, tmp_path, 2, tmp_path / "people.tflite")
    assert torch.load(tmp_path / "checkpoint.pt")[1][0] == 2
    # So few steps find nobody, and the shipped detector gives the tracker something to learn from.
    monkeypatch.setattr(fitting, "PersonDetector", lambda _: PersonDetector())
    fitting.train_detector(tmp_path, tmp_path, tmp_path, 3, tmp_path / "people.tflite")
    assert torch.load(tmp_path / "checkpoint.pt")[1][0] == 3
    picture = np.random.default_rng(0).integers(0, 255, (50, 70), np.uint8)
    assert PersonDetector(tmp_path / "people.tflite").detect(picture).shape[1] == 13
    for fitted in (Pairing, Crossing):
        shapes = ([layer.shape for layer in model.layers] for model in (fitted.load(), fitted.load(tmp_path)))
        assert next(shapes) == next(shapes)
