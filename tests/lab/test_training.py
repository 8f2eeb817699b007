"""The parts of training that need no PyTorch, then the export, which does."""

import numpy as np
import pytest

from doortally.errors import UsageError
from doortally.face.features import Face
from doortally.face.landmarks import Landmarker
from doortally.face.litert import Model
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import write
from doortally.lab.simulation.faces import FaceModel
from doortally.lab.training.mesh import landmarks_of
from doortally.lab.training.portraits import Portrait


def invented(person):
    head = FaceModel.load().head(np.random.default_rng(person))
    bgr = np.pad(head.picture[..., :3], ((30, 30), (30, 30), (0, 0)), "edge")
    gray = bgr[..., 1].copy()
    return Face(gray, bgr, Landmarker().refine(gray, np.add(head.box, (30, 30, 0, 0))))


@pytest.mark.parametrize(("yaw", "pitch"), [(0, 0), (25, 0), (-25, 0), (0, 20)])
def test_a_turned_portrait_has_its_points_where_its_features_are(yaw, pitch):
    face = invented(3)
    portrait = Portrait.guessed(face.gray, face.landmarks.points)
    picture, points = portrait.view(yaw, pitch, side=160, box=70, rng=np.random.default_rng(0), bend=0.01)
    told = landmarks_of(points)
    assert (told.yaw - portrait.landmarks.yaw, told.pitch - portrait.landmarks.pitch) == pytest.approx(
        (yaw, pitch), abs=5
    )
    seen = Landmarker().refine(picture, told.box)
    assert np.linalg.norm(seen.points - told.points, axis=1)[:16].mean() < 0.03 * 70


def resnet_weights(torch, width=8):
    """Random weights under timm's names, for a ResNet of one narrow block a stage."""
    layers = {("conv1", "bn1"): (width, 3, 7)}
    for stage in (1, 2, 3):
        name, inputs, outputs = f"layer{stage}.0", width * max(stage - 1, 1), width * stage
        layers[f"{name}.conv1", f"{name}.bn1"] = outputs, inputs, 3
        layers[f"{name}.conv2", f"{name}.bn2"] = outputs, outputs, 3
        if stage > 1:
            layers[f"{name}.downsample.0", f"{name}.downsample.1"] = outputs, inputs, 1
    weights = {}
    for (conv, norm), (outputs, inputs, size) in layers.items():
        weights[f"{conv}.weight"] = torch.randn(outputs, inputs, size, size) / 10
        for key, value in torch.nn.BatchNorm2d(outputs).state_dict().items():
            weights[f"{norm}.{key}"] = value + torch.rand(outputs) / 2 if value.ndim else value
    return weights


def test_transfer_learning_writes_a_network_that_knows_its_people(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    from doortally.face.pack import load_backend
    from doortally.lab.training.backbones import load_backbone
    from doortally.lab.training.cnn import Transfer

    torch.manual_seed(0)
    save_file(resnet_weights(torch), tmp_path / "model.safetensors")
    backbone, side = load_backbone(tmp_path / "model.safetensors")
    graph, x = Graph(side, side, 3), torch.randn(1, side, side, 3)
    backbone.eval().write(graph, graph.input)
    wanted = backbone(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).detach().numpy().ravel()
    np.testing.assert_allclose(Model(write(graph, "test"), "test").run(x.numpy()), wanted, atol=1e-3)

    faces = [invented(person) for person in range(4)]
    network = load_backend(Transfer(str(tmp_path)).train(faces, np.arange(4), tmp_path, steps=60), tmp_path)
    clean = np.array([network.embed([face], [1]) for face in faces])
    gray = np.array([network.embed([Face(face.gray // 2, None, face.landmarks)], [1]) for face in faces])
    assert (gray @ clean.T).argmax(axis=1).tolist() == [0, 1, 2, 3]

    (tmp_path / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(UsageError, match="does not hold the weights"):
        Transfer(str(tmp_path))
