"""Fine-tunes an ImageNet network to tell faces apart, and writes its last hidden layer for LiteRT."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from doortally.face.cnn import standardised
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.training.embedding_samples import ALIGNMENT, Lessons, at_a_door
from doortally.lab.training.layers import Chain, Dense, Optimiser, fast_floats
from doortally.system.arrays import Image, Ints

BATCH = 96
# The manifest's options for what `export` writes.
OPTIONS = {"align": ALIGNMENT, "channels": "rgb", "standardise": True}
DIMENSIONS = 128


class Embedder(nn.Module):  # type: ignore[misc]
    def __init__(self, backbone: Chain, side: int, dimensions: int) -> None:
        super().__init__()
        self.side = side
        with torch.no_grad():
            features = backbone.eval()(torch.zeros(1, 3, side, side)).numel()
        self.body = Chain(backbone.train(), Dense(features, dimensions, relu=False))

    def forward(self, views: Iterable[Image]) -> torch.Tensor:
        with fast_floats():
            return self.body(
                torch.from_numpy(np.stack([standardised(view[..., ::-1]) for view in views])).permute(
                    0, 3, 1, 2
                )
            )


class _Identification(nn.Module):  # type: ignore[misc]
    """Names the person by cosine, and must be right by a margin."""

    def __init__(self, people: Ints) -> None:
        super().__init__()
        self.people = torch.from_numpy(np.unique(people, return_inverse=True)[1])
        self.centres = nn.Parameter(0.05 * torch.randn(int(self.people.max()) + 1, DIMENSIONS))

    def forward(self, vectors: torch.Tensor, batch: Ints) -> torch.Tensor:
        cosines = functional.normalize(vectors) @ functional.normalize(self.centres).T
        margins = 0.2 * functional.one_hot(self.people[batch], len(self.centres))
        return functional.cross_entropy(24 * (cosines - margins), self.people[batch])


class _Distillation(nn.Module):  # type: ignore[misc]
    """Says what the teacher said."""

    def __init__(self, targets: torch.Tensor) -> None:
        super().__init__()
        centred = targets - targets.mean(0)
        self.targets = centred / centred.std()

    def forward(self, vectors: torch.Tensor, batch: Ints) -> torch.Tensor:
        return functional.mse_loss(vectors, self.targets[batch])


def fit(embedder: Embedder, lessons: Lessons, people: Ints, progress: Iterable[float]) -> None:
    """Takes a step for each share of the training done, 0 to 1, in `progress`. `people` labels each photo."""
    rng = np.random.default_rng(0)
    if lessons.targets is None:
        task = _Identification(people[lessons.photos])
    else:
        task = _Distillation(torch.from_numpy(lessons.targets))
    embedder.to(memory_format=torch.channels_last).train()
    optimiser = Optimiser(embedder, task, rate=0.002, decay=0.1)
    queue = np.empty(0, int)
    for done in progress:
        while len(queue) < BATCH:
            queue = np.append(queue, rng.permutation(len(lessons.views)))
        batch, queue = queue[:BATCH], queue[BATCH:]
        views = [at_a_door(lessons.views[number], embedder.side, rng) for number in batch]
        optimiser.step(task(embedder(views), batch), done)
    embedder.eval()


def export(embedder: Embedder, lessons: Lessons) -> bytes:
    rng = np.random.default_rng(0)
    graph = Graph(embedder.side, embedder.side, 3)
    embedder.body.write(graph, graph.input)
    views = (
        at_a_door(lessons.views[n], embedder.side, rng) for n in rng.integers(len(lessons.views), size=300)
    )
    scales = calibrate(graph, (standardised(view[..., ::-1]) for view in views))
    return write_quantised(graph, scales, "doortally face embedding")
