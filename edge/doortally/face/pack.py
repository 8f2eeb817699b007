"""A pack: feature back ends, the projection that fuses them, and the Joint Bayesian model that scores it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from doortally.errors import NoFaceError, UsageError
from doortally.face.bayes import JointBayes
from doortally.face.features import Backend, Face, Projection
from doortally.face.manifest import SCORING, Feature, find_pack, fingerprint, read_arrays, read_manifest
from doortally.face.template import MAX_DIMENSIONS, Template, TemplateError
from doortally.system.arrays import Box, Image

if TYPE_CHECKING:
    from doortally.face.finder import FaceFinder
    from doortally.face.shots import BestShots

# Imported on demand: a coordinator needs neither numba nor LiteRT.
_BACKENDS = {"lbp": "doortally.face.lbp", "litert": "doortally.face.cnn"}


def load_pack(name: str | os.PathLike[str] = "lbp", *, scoring_only: bool = False) -> Pack:
    """A shipped or imported pack by name, or any pack by its folder. A bad pack raises `UsageError` here.

    With `scoring_only` the feature models are checksummed but not loaded.
    """
    pack = Pack(find_pack(name))
    if not scoring_only:
        _ = pack.backends, pack.finder
    return pack


def load_backend(feature: Feature, folder: Path) -> Backend:
    backend: Backend = import_module(_BACKENDS[feature.kind]).load(feature.path(folder), feature.options)
    return backend


class Pack:
    """Makes and scores templates. Threads may share one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.name = self.manifest.name
        if not (folder / SCORING).exists():
            raise UsageError(
                f"{folder} has no {SCORING}: "
                f"fit one with `doortally train FACES --features {folder} --out {folder}`"
            )
        self.fingerprint = fingerprint(folder, self.manifest)
        centre, mean, basis, between, shared = read_arrays(
            folder / SCORING, "centre", "mean", "basis", "between", "shared"
        )
        self.dimensions = between.size
        if not (
            centre.shape == mean.shape
            and basis.shape == mean.shape + between.shape
            and (between.ndim, shared.ndim) == (1, 0)
            and 0 < self.dimensions <= MAX_DIMENSIONS
            and between.min() >= 0
            and 0 < shared <= 1
        ):
            raise UsageError(
                f"{folder / SCORING} holds wrongly shaped arrays. Install or train the pack again"
            )
        units = [feature.unit for feature in self.manifest.features]
        self.project = Projection(centre, mean, basis.astype(np.float32), units)
        self.bayes = JointBayes(between.astype(np.float32), float(shared))
        self._lock = threading.RLock()

    @cached_property
    def backends(self) -> list[Backend]:
        backends = [load_backend(feature, self.folder) for feature in self.manifest.features]
        given = sum(backend.dimensions for backend in backends)
        if given != self.project.mean.size:
            raise UsageError(
                f"{self.folder}: its models give {given} numbers but {SCORING} was fitted to "
                f"{self.project.mean.size}. "
                f"Fit it again with `doortally train FACES --features {self.folder} --out NEW`"
            )
        return backends

    @cached_property
    def finder(self) -> FaceFinder:
        from doortally.face.finder import FaceFinder

        return FaceFinder()

    @property
    def needs_colour(self) -> bool:
        return any(backend.needs_colour for backend in self.backends)

    def template(self, shots: Iterable[tuple[Image, Box | None]]) -> Template:
        """One track's template, from the best of its (picture, box) views.

        A picture is 8-bit BGR or grey. A box is rough, or None for the face nearest the centre.
        """
        with self._lock:
            template = self.fuse(self.finder.best_shots(shots, colour=self.needs_colour))
        if template is None:
            raise NoFaceError("no face found: give a picture in which a face is at least 24 pixels wide")
        return template

    def fuse(self, shots: BestShots) -> Template | None:
        """The template of a track's best shots, or None if it has none."""
        kept = shots.spread(min(backend.shots for backend in self.backends))
        if not kept:
            return None
        with self._lock:
            return self.describe([self.finder.face(shot) for shot in kept], [shot.quality for shot in kept])

    def describe(self, faces: Sequence[Face], qualities: Sequence[float] | None = None) -> Template:
        """The template of faces whose landmarks are known, each weighted by its quality."""
        weights = np.ones(len(faces), np.float32) if qualities is None else np.array(qualities, np.float32)
        weights /= weights.sum()
        with self._lock:
            vector = self.project([backend.embed(faces, weights) for backend in self.backends])
        # Rounded as `to_bytes` rounds, so that a template scores the same before and after a journey.
        shots = round(4 / float(weights @ weights)) / 4
        return Template(vector.astype(np.float16).astype(np.float32), shots, self.fingerprint)

    def score(self, a: Template, b: Template) -> float:
        """The log-likelihood ratio of "same person" against "different people"."""
        for template in (a, b):
            if not template.belongs_to(self.fingerprint, self.dimensions):
                raise TemplateError(
                    f"a template of pack {template.pack} cannot be scored by {self.name} "
                    f"({self.fingerprint}): make both with the same pack"
                )
        return float(self.bayes.scores(a.vector[None], [a.shots], b.vector[None], [b.shots])[0, 0])
