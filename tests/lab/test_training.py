"""Reading Espressif's network, which needs no PyTorch, and teaching it, which does."""

import cv2
import numpy as np
import pytest

from doortally.face.features import Face, unit
from doortally.face.finder import FaceFinder
from doortally.face.pack import load_backend
from doortally.lab.networks import espdl
from doortally.lab.networks.graph import Graph
from doortally.lab.photos import read_photo
from doortally.lab.training.cnn import aligned, transfer
from doortally.system.litert import Model
from support.networks import write


@pytest.fixture(scope="module")
def pairs(data):
    """Two faces each of twelve people."""
    finder, people = FaceFinder(), sorted(path for path in (data / "orl").iterdir() if path.is_dir())[:12]
    return [[finder.photo(read_photo(path)) for path in sorted(person.iterdir())[::5]] for person in people]


def test_espressifs_network_as_it_is_read_tells_people_apart(data, pairs):
    model = Model(write(espdl.read(data / "peers/human_face_feat_mbf_s8_v1.espdl")), "test")
    vectors = unit(
        np.array([[model.run(aligned([f]) / np.float32(127.5) - 1) for f in two] for two in pairs])
    )
    cosines = vectors[:, 0] @ vectors[:, 1].T
    assert cosines.diagonal().min() > cosines[~np.eye(len(pairs), dtype=bool)].max()


def small_graph():
    rng, graph = np.random.default_rng(0), Graph(espdl.SIDE, espdl.SIDE, 3)
    x = graph.conv(graph.input, rng.normal(0, 0.1, (8, 8, 8, 3)), rng.normal(0, 0.1, 8), stride=8)
    branch = graph.conv(x, rng.normal(0, 0.3, (8, 3, 3, 1)), rng.normal(0, 0.1, 8), pad=1)
    x = graph.add(x, graph.prelu(branch, rng.uniform(-1, 1, 8)))
    graph.flat(graph.conv(x, rng.normal(0, 0.03, (64, 14, 14, 8)), rng.normal(0, 0.1, 64)))
    return graph


def test_pytorch_computes_what_litert_does():
    torch = pytest.importorskip("torch")
    from doortally.lab.training.distillation import Trainable

    graph, x = small_graph(), torch.randn(1, espdl.SIDE, espdl.SIDE, 3)
    network = Trainable(graph)
    found = network(x.permute(0, 3, 1, 2), network.constants()).detach().numpy()[0]
    np.testing.assert_allclose(found, unit(Model(write(graph), "test").run(x.numpy())), atol=0.01)


def test_transfer_writes_a_network_that_knows_its_people_in_dim_light(pairs, tmp_path):
    pytest.importorskip("torch")
    faces, graph = [two[0] for two in pairs], small_graph()
    last = graph.operations[-2].inputs[1].values
    before = last.copy()
    network = load_backend(transfer(graph, faces, tmp_path, steps=3), tmp_path)
    assert not np.array_equal(last, before)
    dim = [Face(cv2.blur(face.gray // 4, (3, 3)), None, face.landmarks) for face in faces]
    a, b = (unit(np.array([network.embed([face], [1]) for face in side])) for side in (faces, dim))
    assert (b @ a.T).argmax(axis=1).tolist() == list(range(len(faces)))
