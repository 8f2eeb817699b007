"""Trains the person detector for LiteRT, and then the pairing that goes with it."""

import pickle
import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from doortally.counting.detect.people import PersonDetector
from doortally.counting.track.pairing import SHIPPED_PAIRING
from doortally.lab.doors import read_doors
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.training.layers import Optimiser
from doortally.lab.training.people import clips, photos
from doortally.lab.training.people.examples import Example
from doortally.lab.training.people.figures import Wardrobe
from doortally.lab.training.people.labeller import Labeller
from doortally.lab.training.people.loss import detection_loss
from doortally.lab.training.people.network import Imitation, PersonNetwork
from doortally.lab.training.people.pairs import fit_pairing
from doortally.lab.training.people.scenes import HEIGHT, WIDTH, SceneMaker
from doortally.lab.training.people.teacher import Teacher
from doortally.lab.training.people.walks import film
from doortally.system.arrays import Image
from doortally.system.files import replace_file
from doortally.system.progress import progress

_BATCH = 32
_RATE, _DECAY = 0.002, 0.05
_MOST_OUTFITS = 3000
_FILMS, _LOOKS = 150, 130
_IMITATING, _BETWEEN_CHECKPOINTS = 300, 500  # steps


def train_detector(data: Path, stills: Path, work: Path, steps: int, out: Path) -> None:
    """Writes both models. Labels and checkpoints are kept in `work`, and a second call goes on from them."""
    torch.manual_seed(0)
    network, checkpoint = PersonNetwork(), work / "checkpoint.pt"
    optimiser = Optimiser(network, rate=_RATE, decay=_DECAY)
    if checkpoint.exists():
        weights, state = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(weights)
        optimiser.restore(state)
    scenes = scene_maker(data, stills, work, min(steps * _BATCH, _MOST_OUTFITS), seed=optimiser.steps)
    if not optimiser.steps:
        _imitate(network, scenes, min(steps, _IMITATING))
    for step in progress(range(optimiser.steps, steps), "Training"):
        inputs, tables = map(torch.from_numpy, scenes.batch(_BATCH))
        optimiser.step(detection_loss(network(inputs), tables), step / steps)
        if step % 10 == 0:
            network.even_out()
        if optimiser.steps % _BETWEEN_CHECKPOINTS == 0 or optimiser.steps == steps:
            torch.save(
                (network.state_dict(), optimiser.state()), unfinished := checkpoint.with_suffix(".new")
            )
            unfinished.replace(checkpoint)
    out.write_bytes(export(network, scenes))
    rng = random.Random(0)
    films = [film(scenes.crowds, rng, _LOOKS) for _ in range(min(3 * steps, _FILMS))]
    np.savez(out.with_name(SHIPPED_PAIRING.name), *fit_pairing(films, PersonDetector(out).detect))


def scene_maker(data: Path, stills: Path, work: Path, outfits: int, seed: int) -> SceneMaker:
    doors = [door for door in read_doors(data) if door.use == "train"]
    labeller = cache(lambda: Labeller(data / "peers", Teacher().people))
    readers: dict[str, Callable[[], Iterator[Example]]] = {
        "bus": lambda: photos.headed(stills / "bus"),
        "wheelchairs": lambda: photos.boxed(stills / "wheelchairs", labeller()),
        "indoor": lambda: photos.boxed(stills / "indoor", labeller()),
        "platform": lambda: photos.platform(stills / "platform", labeller()),
        "web": lambda: photos.web(data / "people", labeller()),
        "marked": lambda: clips.marked(doors),
        "tracked": lambda: clips.tracked(doors),
        "taught": lambda: clips.taught(doors, labeller()),
    }
    sets = {}
    for name in progress(readers, "Labelling"):
        if not (kept := work / f"{name}.pickle").exists():
            replace_file(kept, pickle.dumps(list(readers[name]())))
        sets[name] = pickle.loads(kept.read_bytes())
    crops, portraits = (_greys(data / name, outfits) for name in ("market", "lfw"))
    return SceneMaker(
        {**sets, "portraits": list(map(photos.portrait, portraits))}, Wardrobe(crops, portraits), seed
    )


def export(network: PersonNetwork, scenes: SceneMaker) -> bytes:
    graph = network.graph(HEIGHT, WIDTH)
    _, *scales = calibrate(graph, scenes.batch(200)[0], 0.3)
    return write_quantised(graph, [(1, 0), *scales], "doortally people")  # grey levels go in as they are


def _imitate(network: PersonNetwork, scenes: SceneMaker, steps: int) -> None:
    imitation = Imitation(network)
    optimiser = Optimiser(network.stem, rate=20 * _RATE, decay=0)
    for step in progress(range(steps), "Fitting the first layers"):
        optimiser.step(imitation(torch.from_numpy(scenes.batch(4)[0])), step / steps)


def _greys(folder: Path, most: int) -> list[Image]:
    found = list_photos(folder)
    chosen = np.random.default_rng(0).permutation(len(found))[:most]
    return [cv2.cvtColor(read_photo(found[n].path), cv2.COLOR_BGR2GRAY) for n in chosen]
