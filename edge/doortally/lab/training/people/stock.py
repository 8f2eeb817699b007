"""Everything that scenes are put together from, made once before training."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.training.people.cutouts import Cutout, foreshortened, restyled
from doortally.lab.training.people.figures import thing, walker
from doortally.lab.training.people.photos import LabelledPhoto, Labeller, read_boxes
from doortally.lab.training.people.rendering import floor, rendered, scrap
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress


@dataclass(frozen=True)
class Stock:
    photos: list[LabelledPhoto]
    crops: list[Image]  # of one whole person each, without an outline
    portraits: list[Image]  # like those of LFW, with the head in the middle
    pedestrians: list[Cutout]
    oblique: list[Cutout]
    overhead: list[Cutout]
    things: list[Cutout]
    floors: list[Image]

    @classmethod
    def gather(cls, data: Path, figures: int, rng: np.random.Generator) -> "Stock":
        """From the folders `people`, `market`, `lfw` and `peers`. `figures` sets how much is drawn."""
        boxes = read_boxes(data / "people", held_out=False)
        labeller = Labeller(data / "peers")
        photos = [labeller.label(*photo) for photo in progress(boxes.items(), "Labelling photos")]
        people = [cutout for photo in photos for cutout in photo.cutouts]
        if not people:
            raise UsageError(
                f"no photo in {data / 'people'} has a mask of a standing person; add Penn-Fudan's"
            )
        crops, portraits = _greys(data / "market", 2 * figures, rng), _greys(data / "lfw", figures // 2, rng)
        cloths = [_cloth(crop) for crop in crops]
        pedestrians = [
            restyled(people[n % len(people)], portrait, cloths[n % len(cloths)], rng)
            for n, portrait in enumerate(portraits)
        ]
        floors = [floor(256, rng).astype(np.uint8) for _ in range(figures // 2)]
        return cls(
            photos,
            crops,
            portraits,
            2 * people + pedestrians,
            [
                rendered(walker(rng), rng.uniform(10, 55), cloths, rng)
                for _ in progress(range(figures // 2), "Drawing")
            ],
            [
                rendered(walker(rng), rng.uniform(55, 90), cloths, rng)
                for _ in progress(range(figures), "Drawing")
            ]
            + [foreshortened(*pair, rng) for pair in zip(pedestrians[::2], portraits[::-1], strict=False)],
            [rendered(thing(tilt, rng), tilt, cloths, rng) for tilt in rng.uniform(0, 90, figures // 2)]
            + [scrap(floors[n], rng) for n in range(figures // 12)],
            floors,
        )


def _greys(folder: Path, most: int, rng: np.random.Generator) -> list[Image]:
    photos = list_photos(folder)
    chosen = rng.permutation(len(photos))[:most]
    return [cv2.cvtColor(read_photo(photos[n].path), cv2.COLOR_BGR2GRAY) for n in chosen]


def _cloth(crop: Image) -> Floats:
    """The pattern on a person's chest, around a mean of 1."""
    height, width = crop.shape
    chest = crop[height // 5 : height // 2, width // 3 : -width // 3].astype(np.float32) + 20
    return np.asarray(chest / chest.mean())
