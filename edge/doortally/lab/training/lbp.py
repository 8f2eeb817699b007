"""Fits the LBP back end's three projections."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.linalg import eigh

from doortally.errors import UsageError
from doortally.face.alignment import moved, similarity
from doortally.face.features import Face, unit
from doortally.face.landmarks import MIRROR, NAMES
from doortally.face.lbp import (
    EYE_DISTANCE,
    PATCHES,
    SCALES,
    SIDE,
    SPLINE_SIDE,
    LbpFeatures,
    describe_patches,
    frontalised,
    histograms,
)
from doortally.lab.photos import Photo
from doortally.lab.training.algebra import eigh_against, principal_axes, thin_plate_weights
from doortally.lab.training.samples import COPIES, samples
from doortally.lab.training.scoring import person_means
from doortally.system.arrays import Floats, Ints
from doortally.system.progress import progress
from doortally_kernels.lbp import GRID

CELL_DIMENSIONS = 20
PATCH_DIMENSIONS = 32
FACE_DIMENSIONS = 400
# How far a patch's covariance is pulled towards a sphere.
_SHRINK = 0.3
# Thin-plate smoothing, which keeps a misplaced landmark from tearing the face.
_STIFFNESS = 200
_SAMPLE = 200
_ONE = np.ones(1, np.float32)


class LbpTrainer:
    """Describes the photos once, and then fits to any subset of them, as a cross-validation needs.

    The mean shape and the cells' basis come from the `few` faces. `described` is as `samples` gives it, for
    `most` photos at most, and `found` are the indices in it.
    """

    def __init__(self, few: Sequence[Face], described: Iterable[tuple[int, list[Face]]], most: int) -> None:
        self._shape = _stored(_mean_shape(few))
        self._spline = _stored(_spline(self._shape))
        self._cell_basis = _stored(_cell_basis(np.array([self._histograms(face) for face in few])))

        # 215 kB a row, so kept on disk. Each patch's rows lie together, as the fit reads them.
        layout = (PATCHES, most, COPIES, GRID * GRID * CELL_DIMENSIONS)
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, 2 * math.prod(layout))
            self._patches = np.memmap(file, np.float16, "r+", shape=layout)
        self.found: list[int] = []
        for row, (index, copies) in enumerate(described):
            for copy, face in enumerate(copies):
                self._patches[:, row, copy] = describe_patches(self._histograms(face), self._cell_basis)
            self.found.append(index)

    @classmethod
    def of(cls, photos: Sequence[Photo], sample: Sequence[Photo]) -> LbpTrainer:
        """Whatever subset is fitted later, the trainer has learnt from a few people of `sample`."""
        sample = list({photo.person: photo for photo in sample}.values())
        sample = sample[:: math.ceil(len(sample) / _SAMPLE)]
        few = [copies[0] for _, copies in samples(sample, "Measuring faces", quiet=True)]
        if not few:
            raise UsageError(f"no face found in {sample[0].path} or the other photos: check the folder")
        return cls(few, samples(photos, "Describing photos"), len(photos))

    def fit(self, rows: Ints, people: Ints) -> tuple[LbpFeatures, Floats]:
        """The back end fitted to these rows of `found`, and its embedding of every row: (photo, copy, k)."""
        count = len(self.found)
        reduced: Floats = np.empty((count, COPIES, PATCHES, PATCH_DIMENSIONS), np.float32)
        means, bases = [], []
        for patch in progress(range(PATCHES), "Fitting patches"):
            values = self._patches[patch, :count].astype(np.float32)
            means.append(_stored(values.mean(axis=1)[rows].mean(axis=0)))
            values -= means[-1]
            bases.append(_stored(_telling(values[rows], people)))
            reduced[:, :, patch] = unit(_flat(values) @ bases[-1]).reshape(count, COPIES, -1)
        reduced = reduced.reshape(count, COPIES, -1)
        head = _stored(principal_axes(reduced.mean(axis=1)[rows], FACE_DIMENSIONS))
        parts = self._shape, self._spline, self._cell_basis, np.array(means), np.array(bases)
        return LbpFeatures(*parts, head), (_flat(reduced) @ head).reshape(count, COPIES, -1)

    def _histograms(self, face: Face) -> Floats:
        return histograms([frontalised(face, self._shape, self._spline)], _ONE, self._shape)


def _flat(values: Floats) -> Floats:
    return values.reshape(-1, values.shape[-1])


def _stored(array: Floats) -> Floats:
    """Rounded as the pack's file rounds it, so that later steps fit what a node will compute."""
    return np.ascontiguousarray(array, np.float16).astype(np.float32)


def _mean_shape(faces: Sequence[Face]) -> Floats:
    """The symmetric mean of the faces' landmarks, placed in the aligned view."""
    eyes = np.array(((-0.5, 0), (0.5, 0)))
    shapes = [moved(face.landmarks.points, similarity(face.landmarks.eyes, eyes)) for face in faces]
    shape = np.median(shapes, axis=0)
    shape = (shape + shape[MIRROR] * (-1, 1)) / 2
    placed: Floats = (shape - (0, shape[NAMES.index("nose_tip"), 1])) * EYE_DISTANCE + (SIDE - 1) / 2
    return placed


def _spline(shape: Floats) -> Floats:
    """A thin-plate spline from `shape` to any other is linear in that other's points."""
    steps = (np.arange(SPLINE_SIDE) + 0.5) * SIDE / SPLINE_SIDE - 0.5
    grid = np.stack(np.meshgrid(steps, steps), axis=-1)
    weights = thin_plate_weights(shape, _flat(grid), _STIFFNESS)
    return weights.reshape(SPLINE_SIDE, SPLINE_SIDE, -1)


def _cell_basis(sums: Floats) -> Floats:
    sums = sums - sums.mean(axis=0)
    cells = (_flat(sums[:, scale]) for scale in range(len(SCALES)))
    return np.array([eigh(rows.T @ rows)[1][:, ::-1][:, :CELL_DIMENSIONS] for rows in cells])


def _telling(values: Floats, people: Ints) -> Floats:
    """The directions in which a patch varies most, measured against its variation within one person."""
    flat = _flat(values)
    total = flat.T @ flat / len(flat)
    means, counts, _ = person_means(values.mean(axis=1), people)
    means *= np.sqrt(counts / len(values), dtype=np.float32)[:, None]
    noise = total - means.T @ means
    noise = noise / (np.trace(noise) / len(noise) + 1e-12)
    noise = (1 - _SHRINK) * noise + _SHRINK * np.eye(len(noise), dtype=np.float32)
    basis: Floats = eigh_against(total, noise)[1][:, ::-1][:, :PATCH_DIMENSIONS]
    return basis
