"""Trains the landmark network and writes it for LiteRT."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from doortally.errors import UsageError
from doortally.face.detector import Detector
from doortally.face.landmarks import MIRROR, NAMES, SIDE, normalise
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.photos import Photo, read_photo
from doortally.lab.training.landmark_samples import OUTPUTS, Sampler
from doortally.lab.training.layers import Chain, Conv, Dense, Optimiser, array, fast_floats
from doortally.lab.training.mesh import MeshLabeller
from doortally.lab.training.portraits import Portrait
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress

_BATCH = 128
_SURE_LOGIT = 8  # below it, MediaPipe's mesh is often off the face
_PLACES = len(NAMES) + 1  # the box's centre follows the points
# Alignment leans on the eyes, and the mesh's own outline of a face is a guess.
_IMPORTANCE = torch.tensor([3.0] * 2 + [1.0] * 16 + [0.4] * 4 + [1.0] * 5 + [0.5, 2.0])
# The network learns in units ten times finer than it answers in, which suits its starting weights.
_UNITS = torch.tensor([0.1] * (OUTPUTS - 3) + [0.3, 0.3, 2.0])


class Network(nn.Module):  # type: ignore[misc]
    """Plain 3x3 convolutions: at this size they beat depthwise ones, both to train and to run."""

    def __init__(self, mean: Floats) -> None:
        super().__init__()
        self.body = Chain(
            Conv(1, 16, 5, 2), Conv(16, 32, 3, 2), Conv(32, 32, 3), Conv(32, 48, 3, 2), Conv(48, 48, 3),
            Conv(48, 96, 3, 2), Dense(96 * (SIDE // 16) ** 2, 192, relu=True),
        )  # fmt: skip
        self.head = nn.Linear(192, OUTPUTS)
        self.head.bias.data = torch.from_numpy(mean) / _UNITS

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        with fast_floats():
            hidden = self.body(views.permute(0, 3, 1, 2))
        return self.head(hidden) * _UNITS

    def graph(self) -> Graph:
        graph = Graph(SIDE, SIDE, 1)
        hidden = self.body.write(graph, graph.input)
        graph.dense(hidden, array(self.head.weight * _UNITS[:, None]), array(self.head.bias * _UNITS))
        return graph


def train_landmarks(photos: Sequence[Photo], wheel: Path, steps: int) -> bytes:
    """A `.tflite` model, from photos with a face near the centre and MediaPipe's wheel to label them."""
    labeller, detector = MeshLabeller(wheel), Detector(min_neighbors=1)
    portraits = []
    for photo in progress(photos, "Labelling photos"):
        bgr = read_photo(photo.path)
        gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        boxes = detector.detect(gray)
        if len(boxes):
            off_centre = np.abs(2 * boxes[:, :2] + boxes[:, 2:] - gray.shape[::-1]).sum(axis=1)
            mesh, logit = labeller.label(bgr, tuple(boxes[off_centre.argmin()].tolist()))
            if logit > _SURE_LOGIT:
                portraits.append(Portrait.of(gray, mesh))
    if not portraits:
        raise UsageError("none of the photos shows a face: give photos like those of LFW")
    count = steps * _BATCH * 2 // 9
    views, answers = np.empty((count, SIDE, SIDE), np.uint8), np.empty((count, OUTPUTS), np.float32)
    samples = Sampler(portraits, labeller, np.random.default_rng(0)).samples()
    for number in progress(range(count), "Making crops"):
        views[number], answers[number] = next(samples)
    return export(fit(views, answers, steps), views)


def fit(views: Image, answers: Floats, steps: int) -> Network:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    inputs = torch.empty((*views.shape, 1), dtype=torch.float16)
    for row, view in zip(inputs.numpy(), views, strict=True):
        row[..., 0] = normalise(view)
    network: Network = Network(answers[answers[:, -1] > 0].mean(axis=0)).to(memory_format=torch.channels_last)
    optimiser = Optimiser(network.body, network.head, rate=0.004, decay=0.05)
    # Most non-faces are soon too easy to teach anything, so each is drawn by how wrong it last was.
    need = np.ones(len(views))
    for step in progress(range(steps), "Training"):
        if step % 200 == 0:
            batches = rng.choice(len(views), (200, _BATCH), p=need / need.sum())
        batch = batches[step % 200]
        x, y = inputs[batch].float(), answers[batch]
        x[::2], y[::2] = x[::2].flip(2), _mirrored(y[::2])
        out = network(x)
        optimiser.step(_loss(out, torch.from_numpy(y)), step / steps)
        need[batch] = np.where(y[:, -1] > 0, 1, np.minimum(0.25 + 30 * array(out[:, -1].sigmoid()), 4))
    network.eval()
    return network


def export(network: Network, views: Image) -> bytes:
    samples = (normalise(view)[..., None] for view in views[:: max(len(views) // 1000, 1)])
    graph = network.graph()
    return write_quantised(graph, calibrate(graph, samples), "doortally landmarks")


def _mirrored(answers: Floats) -> Floats:
    places = answers[:, :-4].reshape(-1, _PLACES, 2)[:, [*MIRROR, -1]] * (-1, 1)
    return np.hstack([places.reshape(len(answers), -1), answers[:, -4:] * (1, -1, 1, 1)])


def _loss(out: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
    face, error = answers[:, -1], out - answers
    distances = (error[:, :-4].reshape(-1, _PLACES, 2).square().sum(2) + 1e-6).sqrt()
    # The logarithm keeps hopeless crops from drowning out the precision that is possible on good ones.
    shape = torch.log1p(distances @ _IMPORTANCE / _IMPORTANCE.sum() / 0.03)
    rest = error[:, -4:-1].abs() @ torch.tensor([2.0, 0.7, 0.7])
    return ((shape + rest) * face).mean() + functional.binary_cross_entropy_with_logits(out[:, -1], face)
