"""Trains the person detector and writes it for LiteRT."""

from pathlib import Path

import numpy as np
import torch

from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.training.layers import Optimiser
from doortally.lab.training.people.canvas import SIDE
from doortally.lab.training.people.loss import detection_loss
from doortally.lab.training.people.network import PersonNetwork
from doortally.lab.training.people.scenes import SceneMaker
from doortally.lab.training.people.stock import Stock
from doortally.system.progress import progress

_BATCH = 24
_RATE, _DECAY = 0.0015, 0.03
_MOST_FIGURES = 4800


def train_detector(data: Path, steps: int) -> bytes:
    """A `.tflite` model, from the folders of `data` that `Stock.gather` names."""
    torch.manual_seed(0)
    network = PersonNetwork.from_fastestdet(data / "peers" / "FastestDet.pth")
    scenes = SceneMaker(Stock.gather(data, min(steps * _BATCH, _MOST_FIGURES), np.random.default_rng(0)), 0)
    optimiser = Optimiser(network, rate=_RATE, decay=_DECAY)
    for step in progress(range(steps), "Training"):
        pictures, labels = map(torch.from_numpy, scenes.batch(_BATCH))
        optimiser.step(detection_loss(network(pictures), labels), step / steps)
    return export(network, scenes)


def export(network: PersonNetwork, scenes: SceneMaker) -> bytes:
    graph = network.graph(SIDE, SIDE)
    samples = scenes.batch(100)[0][..., None].astype(np.float32)
    _, *scales = calibrate(graph, samples, 0.2)
    return write_quantised(graph, [(1, -128), *scales], "doortally people")  # grey levels go in as they are
