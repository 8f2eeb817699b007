"""Fits the model that pairs tracks with detections, on invented films in which everybody is known."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch
from torch import nn

from doortally.counting.detect.sweep import Detect
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.track.pairing import Pairing, clues_of
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.face.pack import load_pack
from doortally.lab.training.layers import Optimiser, array
from doortally.lab.training.people.crowds import spread
from doortally.lab.training.people.examples import BOX, HEAD, SHOWS, SIDE, overlaps, shared
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress
from doortally_kernels.pairing import CLUES

Film = Iterable[tuple[float, Image, Floats]]

_NOBODY = -1
_ROUNDS, _STEPS, _BATCH, _HIDDEN = 3, 1500, 1024, 24


def fit_pairing(films: Sequence[Film], detect: Detect) -> list[Floats]:
    """The first films are tracked by the truth, and later ones by the model so far, with its own mistakes."""
    pupil, rng, pack, layers = _Pupil(), random.Random(0), load_pack("lbp"), []
    for n in progress(range(_ROUNDS), "Fitting the pairing"):
        for film in films[n::_ROUNDS]:
            pipeline = Pipeline(
                pack, direction="both", faces=False, clothes=False, detect=detect, pairing=pupil
            )
            # A poor picture makes the detector as unsure of invented people as it is of real ones.
            blur, contrast, noise = spread(rng, 0.3, 1.6), spread(rng, 0.25, 1), 6 * rng.random()
            pupil.begin()
            for time, picture, people in film:
                grain = noise * np.random.default_rng(rng.getrandbits(32)).standard_normal(
                    picture.shape, np.float32
                )
                gray = cv2.convertScaleAbs(
                    cv2.GaussianBlur(picture, (0, 0), blur) * np.float32(contrast) + grain + 20
                )
                pupil.truth[time] = people
                pipeline.process(Frame(gray, time, gray.copy))
        layers = _fitted(np.vstack(pupil.clues), np.concatenate(pupil.answers))
        pupil.model = Pairing(layers)
    return layers


class _Pupil(Pairing):
    """Notes every question that the tracker asks, with its true answer."""

    def __init__(self) -> None:
        self.model: Pairing | None = None
        self.clues: list[Floats] = []
        self.answers: list[Floats] = []
        self.begin()

    def begin(self) -> None:
        self.truth: dict[float, Floats] = {}
        self._known: dict[Sighting, int] = {}

    def odds(self, tracks: Sequence[Track], found: Sequence[Sighting], swatches: Floats) -> Floats:
        followed = np.array(
            [Counter(map(self._who, track.path[:-6:-1])).most_common()[0][0] for track in tracks]
        )
        seen = np.array([self._who(person) for person in found])
        same, is_known = followed[:, None] == seen, (followed[:, None] != _NOBODY) | (seen != _NOBODY)
        self.clues.append(clues_of(tracks, found, swatches)[is_known])
        self.answers.append(same[is_known])
        return (
            self.model.odds(tracks, found, swatches) if self.model else np.where(same & is_known, 5.0, -5.0)
        )

    def _who(self, seen: Sighting) -> int:
        if seen not in self._known:
            people = self.truth[seen.time]
            box = np.array([seen.x, seen.y, seen.x + seen.width, seen.y + seen.height])
            # A box on someone's bag or back is that person too.
            by_body = overlaps(box, people[:, BOX]) + 0.4 * shared(box, people[:, BOX]) / seen.scale**2
            by_head = (1 - np.hypot(*(people[:, HEAD] - seen.head[:2]).T) / (people[:, SIDE] + 4)).clip(0)
            fits = np.nan_to_num(by_body + by_head * people[:, SHOWS] * seen.shows)
            self._known[seen] = int(fits.argmax()) if fits.max(initial=0) > 0.35 else _NOBODY
        return self._known[seen]


def _fitted(clues: Floats, answers: Floats) -> list[Floats]:
    x, y = torch.from_numpy(clues), torch.from_numpy(answers).float()
    linears = [nn.Linear(CLUES, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, 1)]
    model = nn.Sequential(linears[0], nn.ReLU(), linears[1], nn.ReLU(), linears[2])
    optimiser = Optimiser(model, rate=0.02, decay=0.05)
    for step in range(_STEPS):
        chosen = torch.randint(len(x), (_BATCH,))
        optimiser.step(
            nn.functional.binary_cross_entropy_with_logits(model(x[chosen])[:, 0], y[chosen]), step / _STEPS
        )
    return [np.vstack([array(layer.weight).T, array(layer.bias)]) for layer in linears]
