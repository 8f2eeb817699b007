"""Trains the person detector for LiteRT, and then the pairing that goes with it."""

import os
import pickle
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from doortally.counting.detect.people import PersonDetector
from doortally.lab.doors import read_doors
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.training.layers import DEVICE, Optimiser
from doortally.lab.training.people import clips, photos
from doortally.lab.training.people.examples import Example
from doortally.lab.training.people.figures import Wardrobe
from doortally.lab.training.people.labeller import Labeller
from doortally.lab.training.people.loss import detection_loss, imitation_loss
from doortally.lab.training.people.network import PersonNetwork
from doortally.lab.training.people.rules import fit_rules
from doortally.lab.training.people.scenes import HEIGHT, WIDTH, SceneMaker
from doortally.lab.training.people.teacher import Teacher
from doortally.lab.training.people.walks import film
from doortally.system.arrays import Image
from doortally.system.files import replace_file
from doortally.system.progress import progress

_MOST_OUTFITS = 3000
_FILMS, _FILM_SECONDS = 480, 14
_BETWEEN_CHECKPOINTS = 500  # steps
_TEACHER_BATCH, _BATCH = 128, 256


def train_detector(data: Path, stills: Path, work: Path, steps: int, out: Path) -> None:
    """Writes three models. Labels and checkpoints are kept in `work`, and a second call goes on from them."""
    scenes = scene_maker(data, stills, work, min(steps * _BATCH, _MOST_OUTFITS))
    out.write_bytes(export(taught_network(scenes, work, steps), scenes))
    rng = random.Random(0)
    films = [film(scenes.crowds, rng, _FILM_SECONDS) for _ in range(min(3 * steps, _FILMS))]
    fit_rules(films, PersonDetector(out).detect, out.parent)


def taught_network(scenes: SceneMaker, work: Path, steps: int) -> PersonNetwork:
    """The teacher learns from the labels, and then the network from both."""
    torch.manual_seed(0)
    teacher, network = Teacher(), PersonNetwork()
    nn.ModuleList([teacher, network]).to(DEVICE)

    def labelled(inputs: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
        return detection_loss(teacher(inputs), tables)

    def taught(inputs: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
        if optimiser.steps % 10 == 0:
            network.even_out()
        with torch.no_grad():
            wanted = teacher(inputs)
        out = network(inputs)
        return imitation_loss(out, wanted) + 0.4 * detection_loss(out, tables)

    optimiser = Optimiser(teacher.body, teacher.head, rate=2e-4, decay=0.05)
    _train(
        teacher, optimiser, labelled, _Batches(scenes, _TEACHER_BATCH, steps // 4 + 1), work / "teacher.pt"
    )
    optimiser = Optimiser(network, rate=0.004, decay=0.05)
    _train(network, optimiser, taught, _Batches(scenes, _BATCH, steps), work / "network.pt")
    return network


@dataclass
class _Batches:
    scenes: SceneMaker
    size: int
    steps: int

    def __getitem__(self, step: int) -> object:
        return self.scenes.batch(self.size, seed=step * self.size + self.size // 2)


def _train(
    model: nn.Module, optimiser: Optimiser, loss: Callable[..., torch.Tensor], batches: _Batches, kept: Path
) -> None:
    if kept.exists():
        weights, state = torch.load(kept, DEVICE, weights_only=True)
        model.load_state_dict(weights)
        optimiser.restore(state)
    steps = range(optimiser.steps, batches.steps)
    # A GPU waits for its scenes unless nearly every core makes them.
    workers = max(len(os.sched_getaffinity(0)) - 2, 0) if DEVICE == "cuda" else 0
    loader = iter(DataLoader(batches, None, sampler=steps, num_workers=workers, pin_memory=workers > 0))
    for step in progress(steps, f"Training the {kept.stem}"):
        inputs, tables = (part.to(DEVICE, non_blocking=True).float() for part in next(loader))
        optimiser.step(loss(inputs, tables), step / batches.steps)
        if optimiser.steps % _BETWEEN_CHECKPOINTS == 0 or optimiser.steps == batches.steps:
            torch.save((model.state_dict(), optimiser.state()), unfinished := kept.with_suffix(".new"))
            unfinished.replace(kept)


def scene_maker(data: Path, stills: Path, work: Path, outfits: int) -> SceneMaker:
    doors = [door for door in read_doors(data) if door.use == "train"]
    labeller = cache(lambda: Labeller(data / "peers"))
    readers: dict[str, Callable[[], Iterator[Example]]] = {
        "bus": lambda: photos.headed(stills / "bus"),
        "wheelchairs": lambda: photos.boxed(stills / "wheelchairs", labeller()),
        "indoor": lambda: photos.boxed(stills / "indoor", labeller()),
        "platform": lambda: photos.platform(stills / "platform", labeller()),
        "web": lambda: photos.web(data / "people", labeller()),
        "marked": lambda: clips.marked(doors),
        "tracked": lambda: clips.tracked(doors),
        "boxed": lambda: clips.boxed(doors, labeller()),
        "unlabelled": lambda: clips.unlabelled(doors),
    }
    sets = {}
    for name in progress(readers, "Labelling"):
        if not (kept := work / f"{name}.pickle").exists():
            replace_file(kept, pickle.dumps(list(readers[name]())))
        sets[name] = pickle.loads(kept.read_bytes())
    crops, portraits = (_greys(data / name, outfits) for name in ("market", "lfw"))
    return SceneMaker(
        {**sets, "portraits": list(map(photos.portrait, portraits))}, Wardrobe(crops, portraits)
    )


def export(network: PersonNetwork, scenes: SceneMaker) -> bytes:
    graph = network.graph(HEIGHT, WIDTH)
    _, *scales = calibrate(graph, scenes.batch(200, seed=0)[0].astype(np.float32), 0.3)
    return write_quantised(graph, [(1, 0), *scales], "doortally people")  # grey levels go in as they are


def _greys(folder: Path, most: int) -> list[Image]:
    found = list_photos(folder)
    chosen = np.random.default_rng(0).permutation(len(found))[:most]
    return [cv2.cvtColor(read_photo(found[n].path), cv2.COLOR_BGR2GRAY) for n in chosen]
