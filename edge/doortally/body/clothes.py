"""Turns a few crops of one person into a clothes vector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from doortally.body.vectors import GREY_MODEL, MODEL
from doortally.face.features import unit
from doortally.face.manifest import read_arrays
from doortally.face.template import Template
from doortally.system.arrays import Floats, Image
from doortally_kernels.clothes import HEIGHT, WIDTH, colourfulness, stripe_features

_DATA = Path(__file__).parents[1] / "data"
SHIPPED = {MODEL: _DATA / "clothes.npz", GREY_MODEL: _DATA / "clothes-grey.npz"}
# Under this `colourfulness`, a crop is grey or infrared. Infrared light shows black cloth as white.
_COLOURLESS = 1.5


@dataclass(frozen=True, slots=True, eq=False)
class ClothesModel:
    """By each model's name, the mean of stripe features and the directions that best tell people apart.

    Grey pictures need a model of their own, since to the colour model they all look like one grey outfit.
    """

    projections: Mapping[str, Sequence[Floats]]

    def describe(self, crops: Sequence[Image]) -> Template | None:
        """The vector of one person's crops, each BGR or grey and of any size. None if there are none."""
        if not crops:
            return None
        small = [shrunk(crop) for crop in crops]
        coloured = [crop for crop in small if crop.ndim == 3 and colourfulness(crop) >= _COLOURLESS]
        name, views = (MODEL, coloured) if coloured else (GREY_MODEL, list(map(greyed, small)))
        mean, basis = self.projections[name]
        vector = unit((np.mean([stripe_features(view) for view in views], axis=0) - mean) @ basis)
        # Rounded as `to_bytes` rounds, so that a vector scores the same before and after a journey.
        return Template(vector.astype(np.float16).astype(np.float32), len(views), name)


@cache
def load_clothes() -> ClothesModel:
    saved = {name: read_arrays(path, "mean", "basis") for name, path in SHIPPED.items()}
    return ClothesModel({name: [array.astype(np.float32) for array in saved[name]] for name in saved})


def greyed(crop: Image) -> Image:
    """BGR with no colour, which also takes out the tint of infrared light."""
    return cv2.cvtColor(
        cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) if crop.ndim == 3 else crop, cv2.COLOR_GRAY2BGR
    )


def shrunk(crop: Image) -> Image:
    """A crop at the size that the features are taken at."""
    return cv2.resize(crop, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
