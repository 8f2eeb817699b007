"""Fits the tracker's pairing and the judge's crossing, on invented films in which everybody is known."""

import random
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from doortally.counting.detect.sweep import Detect
from doortally.counting.doorway import Doorway
from doortally.counting.fitted import MOST_CHANGE
from doortally.counting.frames import Frame
from doortally.counting.judge.crossing import Crossing
from doortally.counting.pipeline import Pipeline
from doortally.counting.track.pairing import Pairing
from doortally.errors import UsageError
from doortally.face.pack import load_pack
from doortally.lab.training.layers import Optimiser, array
from doortally.lab.training.people.crowds import spread
from doortally.lab.training.people.pupil import Lessons, Pupil
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress

Film = Iterable[tuple[float, Image, Floats]]

_ROUNDS, _BATCH, _HIDDEN = 3, 1024, 32
# The steps and the weight decay of each fit. The judge has fewer walks to learn from than the pairing has
# pairs, so it stops sooner and its weights are kept smaller.
_PAIRING, _CROSSING = (16_000, 0.05), (4000, 0.3)
# A line that has the whole picture searched, and that nobody crosses.
_EVERYWHERE = Doorway(floor_line=((-2, 0), (1, 3)))


def fit_rules(films: Sequence[Film], detect: Detect, folder: Path) -> None:
    """The first films are tracked by the truth, and later ones by the model so far, with its own mistakes."""
    rng, pairing, pairs, crossings = random.Random(0), list[Floats](), Lessons(), Lessons()
    for n in progress(range(_ROUNDS), "Fitting the tracker and the judge"):
        for film in films[n::_ROUNDS]:
            pupil = _watched(film, Pupil(pairing), detect, rng)
            pairs += pupil.pairs
            crossings += pupil.crossings(rng) if pairing else []
        pairing = _fitted(pairs)
    np.savez(folder / Pairing.FILE, *pairing)
    np.savez(folder / Crossing.FILE, *_fitted(crossings, plain=3))


def _watched(film: Film, pupil: Pupil, detect: Detect, rng: random.Random) -> Pupil:
    doorway = _EVERYWHERE if rng.random() < 0.8 else None
    pipeline = Pipeline(load_pack("lbp"), doorway, faces=False, clothes=False, detect=detect, pairing=pupil)
    # A poor picture makes the detector as unsure of invented people as it is of real ones.
    blur, contrast, noise = spread(rng, 0.3, 1.6), spread(rng, 0.25, 1), 6 * rng.random()
    grain = np.random.default_rng(rng.getrandbits(32))
    for time, picture, people in film:
        poor = cv2.GaussianBlur(picture, (0, 0), blur) * np.float32(contrast) + 20
        gray = cv2.convertScaleAbs(poor + noise * grain.standard_normal(picture.shape, np.float32))
        pupil.truth[time] = people
        pipeline.process(Frame(gray, time, gray.copy))
    return pupil


def _fitted(lessons: Lessons, plain: int = 0) -> list[Floats]:
    if not lessons:
        raise UsageError("the detector finds too few people to fit the tracker to; train it for more --steps")
    x, y = (torch.from_numpy(np.concatenate(part)).float() for part in zip(*lessons, strict=True))
    sizes = x.shape[1] - plain, _HIDDEN, _HIDDEN, y.shape[1]
    linears = [nn.Linear(*pair) for pair in pairwise(sizes)]
    model = nn.Sequential(linears[0], nn.ReLU(), linears[1], nn.ReLU(), linears[2])
    steps, decay = _CROSSING if plain else _PAIRING
    optimiser = Optimiser(model, rate=0.02, decay=decay)
    for step in range(steps):
        chosen = torch.randint(len(x), (_BATCH,))
        odds, wanted = model(x[chosen, plain:]), y[chosen]
        if plain:
            odds = x[chosen, :plain] + MOST_CHANGE * torch.tanh(odds / MOST_CHANGE)
        loss = nn.functional.binary_cross_entropy_with_logits(
            odds, wanted.nan_to_num(), wanted.isfinite().float()
        )
        optimiser.step(loss, step / steps)
    return [np.vstack([array(layer.weight).T, array(layer.bias)]) for layer in linears]
