"""Trains the person detector for LiteRT, and then the small models that go with it."""

import pickle
import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from doortally.counting.detect.people import PersonDetector
from doortally.lab.doors import read_doors
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.training.layers import DEVICE, Optimiser
from doortally.lab.training.people import clips, photos
from doortally.lab.training.people.examples import Example
from doortally.lab.training.people.figures import Wardrobe
from doortally.lab.training.people.labeller import Labeller
from doortally.lab.training.people.loss import detection_loss
from doortally.lab.training.people.network import Imitation, PersonNetwork
from doortally.lab.training.people.rules import fit_rules
from doortally.lab.training.people.scenes import HEIGHT, WIDTH, SceneMaker
from doortally.lab.training.people.walks import film
from doortally.system.arrays import Image
from doortally.system.files import replace_file
from doortally.system.progress import progress

_MOST_OUTFITS = 3000
_FILMS, _FILM_SECONDS = 1200, 14
_IMITATING, _BETWEEN_CHECKPOINTS = 300, 500  # steps
_BATCH, _RATE, _DECAY = 32, 0.002, 0.05


def train_detector(data: Path, stills: Path, work: Path, steps: int, out: Path) -> None:
    """Writes three models. Labels and checkpoints are kept in `work`, and a second call goes on from them."""
    scenes = scene_maker(data, stills, work, min(steps * _BATCH, _MOST_OUTFITS))
    out.write_bytes(export(trained(scenes, steps, work / "checkpoint.pt"), scenes))
    rng = random.Random(0)
    films = [film(scenes.crowds, rng, _FILM_SECONDS) for _ in range(min(3 * steps, _FILMS))]
    fit_rules(films, PersonDetector(out).detect, out.parent)


def trained(scenes: SceneMaker, steps: int, checkpoint: Path) -> PersonNetwork:
    torch.manual_seed(0)
    network: PersonNetwork = PersonNetwork().to(DEVICE)
    optimiser = Optimiser(network, rate=_RATE, decay=_DECAY)

    def batch(size: int, step: int) -> Iterator[torch.Tensor]:
        return (torch.from_numpy(part).to(DEVICE) for part in scenes.batch(size, seed=step))

    if checkpoint.exists():
        weights, state = torch.load(checkpoint, DEVICE, weights_only=True)
        network.load_state_dict(weights)
        optimiser.restore(state)
    else:
        imitation, first = Imitation(network).to(DEVICE), Optimiser(network.stem, rate=20 * _RATE, decay=0)
        for step in progress(range(count := min(steps, _IMITATING)), "Fitting the first layers"):
            first.step(imitation(next(batch(4, step))), step / count)
    for step in progress(range(optimiser.steps, steps), "Training"):
        inputs, tables = batch(_BATCH, step)
        optimiser.step(detection_loss(network(inputs), tables), step / steps)
        if step % 10 == 0:
            network.even_out()
        if optimiser.steps % _BETWEEN_CHECKPOINTS == 0 or optimiser.steps == steps:
            torch.save(
                (network.state_dict(), optimiser.state()), unfinished := checkpoint.with_suffix(".new")
            )
            unfinished.replace(checkpoint)
    return network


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
        "things": lambda: photos.things(stills / "things"),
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
    _, *scales = calibrate(graph, scenes.batch(200, seed=0)[0], 0.3)
    return write_quantised(graph, [(1, 0), *scales], "doortally people")  # grey levels go in as they are


def _greys(folder: Path, most: int) -> list[Image]:
    found = list_photos(folder)
    chosen = np.random.default_rng(0).permutation(len(found))[:most]
    return [cv2.cvtColor(read_photo(found[n].path), cv2.COLOR_BGR2GRAY) for n in chosen]
