"""Trains packs from photos, and writes their folders."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from doortally.errors import UsageError
from doortally.face.features import Backend
from doortally.face.lbp import LbpFeatures
from doortally.face.manifest import (
    MANIFEST,
    MOST_FEATURES,
    PEOPLE,
    SCORING,
    SHIPPED,
    Feature,
    Manifest,
    read_manifest,
    trained_on,
    write_manifest,
)
from doortally.face.pack import load_backend
from doortally.lab.networks.graph import Graph
from doortally.lab.photos import Photo, person_digest, person_key, person_numbers
from doortally.lab.training.cnn import STEPS, require_torch, transfer
from doortally.lab.training.fusion import fuse_packs
from doortally.lab.training.lbp import LbpTrainer
from doortally.lab.training.samples import samples
from doortally.lab.training.scoring import SHRINK, Correction, Scoring, fit_scoring
from doortally.system.arrays import Floats, Ints

# More photos of one person add little, and would make the pack a model of that person.
MOST_OF_A_PERSON = 30
MOST_PHOTOS = 50_000
_FEWEST_REPEATED = 2
# One person in this many sits out a trial fit, to measure its correction.
_TRIAL = 6
_FEWEST_IN_TRIAL = 5
# A network that was trained on angles varies almost equally in every direction, so most of the differences
# that a few thousand photos show between its directions are chance.
_SHRINK_FOR_ANGLES = 0.6
_ONE = np.ones(1, np.float32)


def choose(photos: Sequence[Photo], without: Iterable[str] = ()) -> list[Photo]:
    """The photos to train on: none of the people whose keys are in `without`, and not too many of anyone."""
    banned, by_person = set(without), dict[str, list[Photo]]()
    for photo in photos:
        if (key := person_key(photo.person)) not in banned:
            by_person.setdefault(key, []).append(photo)
    chosen = [
        own[int(i)]
        for own in by_person.values()
        for i in np.linspace(0, len(own) - 1, min(len(own), MOST_OF_A_PERSON))
    ]
    if len(chosen) > MOST_PHOTOS:
        raise UsageError(f"{len(chosen)} photos are over the limit of {MOST_PHOTOS}: train on fewer people")
    numbered(chosen)
    return chosen


def numbered(photos: Sequence[Photo]) -> Ints:
    """A number for each photo's person, if the photos are enough to train on."""
    people = person_numbers(photos)
    if np.count_nonzero(np.bincount(people) > 1) < _FEWEST_REPEATED:
        raise UsageError(
            "training needs several people with two or more photos each, in which a face is found"
        )
    return people


def _sitting_out(people: Ints) -> NDArray[np.bool_] | None:
    """The photos to keep out of a trial fit, or None if there are too few."""
    names, counts = np.unique(people, return_counts=True)
    # By number of photos, so that those who sit out are like those who stay.
    order = np.argsort(counts, kind="stable")[::_TRIAL]
    return np.isin(people, names[order]) if np.count_nonzero(counts[order] > 1) >= _FEWEST_IN_TRIAL else None


def _fit(embeddings: Sequence[Floats], people: Ints, units: Sequence[bool]) -> Scoring:
    return fit_scoring(embeddings, people, units, shrink=_SHRINK_FOR_ANGLES if all(units) else SHRINK)


def _trial(
    embeddings: Sequence[Floats], people: Ints, out: NDArray[np.bool_], units: Sequence[bool]
) -> Correction:
    """Fits without the photos that sit `out`, and measures them."""
    scoring = _fit([e[~out] for e in embeddings], people[~out], units)
    return scoring.correction([e[out] for e in embeddings], people[out])


def fit_lbp(trainer: LbpTrainer, rows: Ints, people: Ints) -> tuple[LbpFeatures, Scoring]:
    """An `lbp` pack from these rows of the trainer's photos."""
    own = people[rows]
    features, embeddings = trainer.fit(rows, own)
    scoring = _fit([embeddings[rows]], own, [False])
    if (out := _sitting_out(own)) is None:
        return features, scoring
    _, trial = trainer.fit(rows[~out], own[~out])
    return features, scoring.corrected(_trial([trial[rows]], own, out, [False]))


def train_lbp(photos: Sequence[Photo], folder: Path, name: str) -> list[Photo]:
    """Writes an `lbp` pack, and returns the photos that were usable."""
    trainer = LbpTrainer.of(photos, photos)
    used = [photos[i] for i in trainer.found]
    features, scoring = fit_lbp(trainer, np.arange(len(used)), numbered(used))
    write_lbp(folder, name, features, scoring, used)
    return used


def write_lbp(
    folder: Path, name: str, features: LbpFeatures, scoring: Scoring, used: Sequence[Photo]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    features.save(folder / "lbp.npz")
    manifest = Manifest(
        name=name,
        description="Local binary patterns around landmarks, scored by Joint Bayesian",
        features=(Feature(kind="lbp", file="lbp.npz", unit=False),),
    )
    write_pack(folder, manifest, scoring, {person_digest(photo.person) for photo in used})


def embed_photos(backends: Sequence[Backend], photos: Sequence[Photo]) -> tuple[list[Floats], list[Photo]]:
    """A (photo, copy, k) array for each back end, and the photos that were usable."""
    rows, used = [], []
    for index, copies in samples(photos, "Describing photos"):
        rows.append([np.array([backend.embed([face], _ONE) for face in copies]) for backend in backends])
        used.append(photos[index])
    return [np.array(column, np.float32) for column in zip(*rows, strict=True)], used


def train_cnn(
    photos: Sequence[Photo], network: Graph, steps: int | None, folder: Path, name: str
) -> list[Photo]:
    """Writes a pack of a fine-tuned network, and returns the usable photos."""
    require_torch()
    found = [(photos[index], copies[0]) for index, copies in samples(photos, "Finding faces")]
    used = [photo for photo, _ in found]
    numbered(used)
    feature = transfer(network, [face for _, face in found], folder, steps or STEPS)
    manifest = Manifest(
        name=name, description="A fine-tuned network, scored by Joint Bayesian", features=(feature,)
    )
    return fit_pack(folder, manifest, used)


def train_scoring(photos: Sequence[Photo], sources: Sequence[Path], folder: Path, name: str) -> list[Photo]:
    """Writes a pack that fuses the back ends of the packs in `sources`, and returns the usable photos."""
    manifests = [read_manifest(source) for source in sources]
    owned = [
        (f, source) for source, manifest in zip(sources, manifests, strict=True) for f in manifest.features
    ]
    if len(owned) > MOST_FEATURES:
        raise UsageError(f"--features: these packs hold {len(owned)} models; give {MOST_FEATURES} at most")
    for feature, source in owned:
        load_backend(feature, source)
    manifest = Manifest(
        name=name,
        description=f"Features of {' and '.join(m.name for m in manifests)}, scored by Joint Bayesian",
        features=tuple(_brought(feature, source, folder, i) for i, (feature, source) in enumerate(owned)),
    )
    return fit_pack(folder, manifest, photos, set[str]().union(*map(trained_on, sources)), sources)


def fit_pack(
    folder: Path,
    manifest: Manifest,
    photos: Sequence[Photo],
    seen: Iterable[str] = (),
    sources: Sequence[Path] = (),
) -> list[Photo]:
    """Fits the scores for back ends whose files are in place, writes the pack, and returns the usable photos.

    `seen` are the digests of the people that those back ends were trained on, and `sources` their packs.
    """
    embeddings, used = embed_photos([load_backend(feature, folder) for feature in manifest.features], photos)
    people, units = numbered(used), [feature.unit for feature in manifest.features]
    scoring = fuse_packs(sources, embeddings, people) or fit_networks(embeddings, people, units)
    write_pack(folder, manifest, scoring, {*seen, *(person_digest(photo.person) for photo in used)})
    return used


def fit_networks(embeddings: Sequence[Floats], people: Ints, units: Sequence[bool]) -> Scoring:
    """A corrected scoring for back ends that are already trained."""
    scoring = _fit(embeddings, people, units)
    if (out := _sitting_out(people)) is None:
        return scoring
    correction = _trial(embeddings, people, out, units)
    # A network leaves some dimensions almost empty. Shrinking mutes them, and must not be undone.
    return scoring.corrected(Correction(np.maximum(correction.within, 1), correction.between))


def _brought(feature: Feature, source: Path, folder: Path, index: int) -> Feature:
    """The feature as a pack in `folder` names it. Models are copied, so that the pack can be moved alone."""
    path = feature.path(source).resolve()
    if path.parent == folder.resolve():
        return replace(feature, file=path.name, pack=None)
    if folder.resolve().parent == path.parent.parent == SHIPPED.resolve():
        return replace(feature, file=path.name, pack=path.parent.name)
    copy = shutil.copyfile(path, folder / f"{index + 1}-{path.name}")
    return replace(feature, file=copy.name, pack=None)


def write_pack(folder: Path, manifest: Manifest, scoring: Scoring, people: Iterable[str]) -> None:
    """Completes a folder whose back ends' files are in place. `people` are digests, as of `person_digest`."""
    projection, bayes = scoring.projection, scoring.bayes
    np.savez(
        folder / SCORING,
        centre=projection.centre,
        mean=projection.mean,
        basis=projection.basis,
        between=bayes.between,
        shared=bayes.shared,
    )
    (folder / PEOPLE).write_text("".join(f"{digest}\n" for digest in sorted(people)))
    write_manifest(folder, manifest)


def check_target(folder: Path, *, overwrite: bool) -> None:
    """Fails before the work. Templates die with their pack, so no pack is replaced unasked."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out: cannot make {folder} ({error.strerror}); choose another folder") from None
    if not os.access(folder, os.W_OK):
        raise UsageError(f"--out: cannot write to {folder}; choose another folder")
    if (folder / MANIFEST).exists() and (folder / SCORING).exists() and not overwrite:
        raise UsageError(f"--out: {folder} already holds a pack; choose another folder, or add --replace")
