"""Fits a clothes model: `python -m doortally.lab.training.clothes CROPS OUT.npz [--grey]`.

CROPS has one subfolder a person, with crops of their whole body from several cameras. As in Market-1501,
`_c1`, `_c2` and so on in a file's name say which camera took it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import typer

from doortally.body.clothes import greyed, shrunk
from doortally.body.vectors import DIMENSIONS
from doortally.errors import UsageError
from doortally.lab.photos import Photo, list_photos, person_numbers, read_photo
from doortally.lab.training.algebra import principal_axes
from doortally.lab.training.scoring import fit_scoring, person_means
from doortally.system.arrays import Floats, Image
from doortally_kernels.clothes import HEIGHT, WIDTH, stripe_features

_COMPONENTS = 700


def fit_clothes(photos: Sequence[Photo], *, grey: bool = False) -> tuple[Floats, Floats]:
    """The mean and the basis. Each crop counts as it is, and again as another camera might have seen it."""
    rng, people = np.random.default_rng(0), person_numbers(photos)
    passages = np.unique([(photo.person, camera_of(photo)) for photo in photos], axis=0, return_inverse=True)[
        1
    ]
    crops = (shrunk(read_photo(photo.path)) for photo in photos)
    pairs = ((crop, _elsewhere(crop, rng)) for crop in crops)
    features = np.array([[stripe_features(greyed(view) if grey else view) for view in two] for two in pairs])
    mean = features.mean(axis=(0, 1))
    features -= mean
    axes = principal_axes(features.reshape(-1, len(mean)), _COMPONENTS)
    reduced = features @ axes
    # A vector is the mean of about four crops, which halves the differences within a passage.
    means, _, passage = person_means(reduced.reshape(len(photos), -1), passages)
    reduced = (reduced + means[passage].reshape(reduced.shape)) / 2
    scoring = fit_scoring([reduced], people, [False], dimensions=DIMENSIONS, shrink=0.25)
    # With these weights the dot product of two vectors is the part of their Joint Bayesian score that
    # depends on both. The cosine then matches as well as the whole score, and has the same scale at any site.
    between = scoring.bayes.between
    basis = axes @ scoring.projection.basis * np.sqrt(between / (2 * between + 1))
    return mean, basis.astype(np.float32)


def camera_of(photo: Photo) -> str:
    if found := re.search(r"_c\d+", photo.path.name):
        return found[0]
    raise UsageError(f"{photo.path}: its name does not say which camera took it; add _c1, _c2 and so on")


def _background() -> Floats:
    """For each pixel of a crop: 1 beside the outline of a standing person, and 0 within it."""
    half_width = np.interp(np.arange(HEIGHT) / HEIGHT, [0, 0.12, 0.22, 0.56, 1], [3, 5, 10, 10, 7])
    outside = np.abs(np.arange(WIDTH) - (WIDTH - 1) / 2) - half_width[:, None]
    return np.asarray(np.clip(outside / 3 + 0.5, 0, 1)[..., None], np.float32)


def _elsewhere(crop: Image, rng: np.random.Generator) -> Image:
    """Mirrored, in other light, before walls of another colour, in a looser box, and perhaps blurred."""
    light, walls = (rng.normal(0, spread, 3) + rng.normal(0, 2 * spread) for spread in (0.08, 0.17))
    view: Image = (crop[:, ::-1] * np.exp(light + _background() * walls)).astype(np.float32)
    left, right, top, bottom = rng.normal(0, [1.5, 1.5, 1.5, 3])
    warp = np.array([[1 + (right - left) / WIDTH, 0, left], [0, 1 + (bottom - top) / HEIGHT, top]])
    view = cv2.warpAffine(view, warp, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.3:
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 1))
    return cv2.convertScaleAbs(view)


def main(crops: Path, out: Path, grey: bool = False) -> None:
    mean, basis = fit_clothes(list_photos(crops), grey=grey)
    np.savez_compressed(out, mean=mean, basis=basis.astype(np.float16))


if __name__ == "__main__":
    typer.run(main)
