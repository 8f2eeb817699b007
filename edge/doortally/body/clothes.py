"""Turns a few crops of one person into a clothes vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from doortally.body.vectors import MODEL
from doortally.face.features import unit
from doortally.face.manifest import read_arrays
from doortally.face.template import Template
from doortally.system.arrays import Floats, Image
from doortally_kernels.clothes import HEIGHT, WIDTH, colourfulness, stripe_features

SHIPPED = Path(__file__).parents[1] / "data" / "clothes.npz"
# Under this `colourfulness`, a crop is grey or infrared. Infrared light shows black cloth as white.
_COLOURLESS = 1.5


@dataclass(frozen=True, slots=True, eq=False)
class ClothesModel:
    """The projection of stripe features onto the directions that best tell people apart."""

    mean: Floats
    basis: Floats

    def describe(self, crops: Sequence[Image]) -> Template | None:
        """The vector of one person's crops, each BGR or grey and of any size. None if none shows colour."""
        small = [shrunk(crop) for crop in crops if crop.ndim == 3]
        features = [stripe_features(crop) for crop in small if colourfulness(crop) >= _COLOURLESS]
        if not features:
            return None
        vector = unit((np.mean(features, axis=0) - self.mean) @ self.basis)
        # Rounded as `to_bytes` rounds, so that a vector scores the same before and after a journey.
        return Template(vector.astype(np.float16).astype(np.float32), len(features), MODEL)


@cache
def load_clothes() -> ClothesModel:
    return ClothesModel(*(array.astype(np.float32) for array in read_arrays(SHIPPED, "mean", "basis")))


def shrunk(crop: Image) -> Image:
    """A crop at the size that the features are taken at."""
    return cv2.resize(crop, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
