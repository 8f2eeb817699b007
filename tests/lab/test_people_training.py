"""The person detector's training, on a small part of the real data."""

import shutil

import cv2
import numpy as np
import pytest

from doortally.counting.detect.people import PersonDetector
from doortally.errors import UsageError
from doortally.face.litert import Model
from doortally.lab.networks.tflite import write
from doortally.lab.training.people.canvas import SIDE, Canvas, placement
from doortally.lab.training.people.cutouts import Cutout
from doortally.lab.training.people.photos import DOUBTFUL, PERSON, read_boxes
from doortally.lab.training.people.scenes import SceneMaker
from doortally.lab.training.people.stock import Stock

torch = pytest.importorskip("torch")

from doortally.lab.training.layers import Optimiser  # noqa: E402
from doortally.lab.training.people.fitting import train_detector  # noqa: E402
from doortally.lab.training.people.loss import detection_loss  # noqa: E402
from doortally.lab.training.people.network import PersonNetwork  # noqa: E402


@pytest.fixture(scope="module")
def little(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("little")
    (folder / "people").mkdir()
    (folder / "peers").symlink_to(data / "peers")
    (folder / "people" / "pennfudan").symlink_to(data / "people" / "pennfudan")
    header, *rows = (data / "people" / "boxes.csv").read_text().splitlines()
    (folder / "people" / "boxes.csv").write_text(
        "\n".join([header, *(r for r in rows if "FudanPed0000" in r)])
    )
    for name in ("market", "lfw"):
        for person in sorted(path for path in (data / name).iterdir() if path.is_dir())[:3]:
            shutil.copytree(person, folder / name / person.name)
    return folder


@pytest.fixture
def network(data):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    return PersonNetwork.from_fastestdet(data / "peers" / "FastestDet.pth")


def test_the_network_without_shuffles_computes_fastestdets_features(data, network):
    grey = cv2.resize(cv2.imread(str(data / "people" / "web" / "0001.jpg"), cv2.IMREAD_GRAYSCALE), (352, 352))
    peer = cv2.dnn.readNetFromONNX(str(data / "peers" / "FastestDet.onnx"))
    peer.setInput(cv2.dnn.blobFromImage(cv2.merge([grey] * 3), 1 / 255))
    concatenations = [name for name in peer.getLayerNames() if peer.getLayer(name).type == "Concat"]
    wanted = peer.forward(concatenations[15])  # the end of the 16 units
    with torch.no_grad():
        x = network.eval().stem(torch.from_numpy(grey)[None, None].float())
        x = torch.nn.Sequential(torch.nn.MaxPool2d(3, 2, 1), *network.stages)(x)
    np.testing.assert_allclose(x, wanted, atol=0.01)


def test_a_few_steps_learn_a_batch_and_the_written_network_agrees_at_another_size(little, network):
    scenes = SceneMaker(Stock.gather(little, 24, np.random.default_rng(0)), 0)
    pictures, labels = map(torch.from_numpy, scenes.batch(4))
    optimiser, losses = Optimiser(network, rate=0.02, decay=0), []
    for _ in range(45):
        losses.append(detection_loss(network(pictures), labels))
        optimiser.step(losses[-1], 0)
    assert losses[-1] < 0.6 * losses[0]

    part = pictures[:1, :96, :160]
    wanted = network.eval()(part).detach().numpy().reshape(-1, 13)
    model = Model(write(network.graph(SIDE, SIDE), ""), "", (1, 96, 160, 1))
    got = model.run(part[..., None].float().numpy()).reshape(-1, 13)
    assert np.linalg.norm(got - wanted) < 0.15 * np.linalg.norm(wanted - wanted.mean(0))


def test_training_writes_a_network_that_the_detector_runs(little, tmp_path):
    (tmp_path / "people.tflite").write_bytes(train_detector(little, 1))
    assert PersonDetector(tmp_path / "people.tflite").detect(np.zeros((50, 70), np.uint8)).shape[1] == 10


def test_a_label_holds_only_what_shows_of_a_person():
    person = Cutout(np.full((120, 40, 2), 255, np.uint8), 80, (20, 10))
    canvas = Canvas(np.zeros((SIDE, SIDE), np.uint8))
    for at in ((60, 20), (60, 60), (150, 160), (-17, 20)):
        canvas.paste(person, placement(person.head, at, 1, 0, 1), 1, 0)
    behind, in_front, cut_off, sliver = canvas.labels()
    np.testing.assert_allclose(behind[:7], (40, 10, 80, 50, PERSON, 60, 20), atol=1)
    np.testing.assert_allclose(in_front[:4], (40, 50, 80, 170), atol=1)
    np.testing.assert_allclose(cut_off[:4], (130, 150, 170, SIDE), atol=1)
    assert sliver[4] == DOUBTFUL


def test_held_out_photos_do_not_train(data):
    training, held_out = (read_boxes(data / "people", held_out=flag) for flag in (False, True))
    assert not training.keys() & held_out.keys()
    assert 0.08 < len(held_out) / len(training) < 0.12


@pytest.mark.parametrize(
    ("spoilt", "named"),
    [("peers", "FastestDet.pth"), ("people", "boxes.csv"), ("market", "market")],
)
def test_a_missing_folder_is_named(little, tmp_path, spoilt, named):
    for folder in little.iterdir():
        if folder.name != spoilt:
            (tmp_path / folder.name).symlink_to(folder)
    with pytest.raises(UsageError, match=named):
        train_detector(tmp_path, 1)
