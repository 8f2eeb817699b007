"""Fits the LBP back end's three projections."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import eigh, qr

from doortally.arrays import Floats, Ints
from doortally.errors import UsageError
from doortally.face.alignment import moved, similarity
from doortally.face.features import Face, unit
from doortally.face.landmarks import MIRROR, NAMES
from doortally.face.lbp import EYE_DISTANCE, PATCHES, SCALES, SIDE, LbpFeatures, describe_patches, histograms
from doortally.photos import Photo
from doortally.progress import progress
from doortally.training.samples import COPIES, samples
from doortally.training.scoring import person_means
from doortally_kernels.lbp import BINS, GRID

CELL_DIMENSIONS = 20
PATCH_DIMENSIONS = 32
FACE_DIMENSIONS = 400
# How far a patch's within-person covariance is pulled towards a sphere.
_SHRINK = 0.3
_SAMPLE = 200
_ONE = np.ones(1, np.float32)


class LbpTrainer:
    """Describes the photos once, and then fits to any subset of them, as a cross-validation needs.

    The mean shape and the cells' basis come from the few `faces`. `described` is as `samples` gives it, for
    `most` photos at most, and `found` are the indices in it.
    """

    def __init__(self, faces: Sequence[Face], described: Iterable[tuple[int, list[Face]]], most: int) -> None:
        self._shape = _stored(_mean_shape(faces))
        self._cell_basis = _stored(_cell_basis(faces, self._shape))

        # 215 kB a photo, so kept on disk. Each patch's rows lie together, as the fit reads them.
        layout = (PATCHES, most, COPIES, GRID * GRID * CELL_DIMENSIONS)
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, 2 * math.prod(layout))
            self._patches = np.memmap(file, np.float16, "r+", shape=layout)
        found: list[int] = []
        for index, copies in described:
            for copy, face in enumerate(copies):
                sums = histograms([face], _ONE, self._shape)
                self._patches[:, len(found), copy] = describe_patches(sums, self._cell_basis)
            found.append(index)
        self.found = np.array(found)

    @classmethod
    def of(cls, photos: Sequence[Photo], sample: Sequence[Photo]) -> LbpTrainer:
        sample = sample[:: max(len(sample) // _SAMPLE, 1)]
        faces = [face for _, copies in samples(sample, "Measuring faces", quiet=True) for face in copies[:2]]
        if not faces:
            raise UsageError(f"no face found in {sample[0].path} or the other photos: check the folder")
        return cls(faces, samples(photos, "Describing photos"), len(photos))

    def fit(self, rows: Ints, people: Ints) -> tuple[LbpFeatures, Floats]:
        """The back end fitted to these rows of `found`, and its embedding of every row: (photo, copy, k)."""
        reduced: Floats = np.empty((len(self.found), COPIES, PATCHES, PATCH_DIMENSIONS), np.float32)
        means, bases = [], []
        for patch in progress(range(PATCHES), "Fitting patches"):
            values = self._patches[patch, : len(self.found)].astype(np.float32)
            means.append(_stored(values.mean(axis=1)[rows].mean(axis=0)))
            values -= means[-1]
            bases.append(_stored(_patch_basis(values[rows], people)))
            flat = values.reshape(-1, values.shape[-1]) @ bases[-1]
            reduced[:, :, patch] = unit(flat).reshape(len(values), COPIES, -1)
        reduced = reduced.reshape(len(reduced), COPIES, -1)
        face_basis = _stored(_principal_axes(reduced.mean(axis=1)[rows], FACE_DIMENSIONS))
        embeddings = (reduced.reshape(-1, len(face_basis)) @ face_basis).reshape(len(reduced), COPIES, -1)
        features = LbpFeatures(self._shape, self._cell_basis, np.array(means), np.array(bases), face_basis)
        return features, embeddings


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


def _cell_basis(faces: Sequence[Face], shape: Floats) -> Floats:
    sums = np.array([histograms([face], _ONE, shape) for face in faces])
    sums -= sums.mean(axis=0)
    cells = (sums[:, scale].reshape(-1, BINS) for scale in range(len(SCALES)))
    return np.array([eigh(rows.T @ rows)[1][:, ::-1][:, :CELL_DIMENSIONS] for rows in cells])


def _patch_basis(values: Floats, people: Ints) -> Floats:
    """The directions in which a patch varies most, measured against its variation within one person."""
    flat = values.reshape(-1, values.shape[-1])
    total = flat.T @ flat / len(flat)
    means, counts, _ = person_means(values.mean(axis=1), people)
    means *= np.sqrt(counts / len(values), dtype=np.float32)[:, None]
    within = total - means.T @ means
    within /= np.trace(within) / len(within) + 1e-12
    within = (1 - _SHRINK) * within + _SHRINK * np.eye(len(within), dtype=np.float32)
    basis: Floats = eigh(total, within)[1][:, ::-1][:, :PATCH_DIMENSIONS]
    return basis


def _principal_axes(rows: Floats, count: int) -> Floats:
    """Subspace iteration from a random start: a full eigendecomposition would take ten times as long."""
    rows = rows - rows.mean(axis=0)
    count = min(count, max(len(rows) // 4, 2))
    axes: Floats = np.random.default_rng(0).standard_normal((rows.shape[1], count + 200), np.float32)
    covariance = rows.T @ rows
    for _ in range(3):
        axes = qr(covariance @ axes, mode="economic")[0]
    turned: Floats = axes @ eigh(axes.T @ covariance @ axes)[1][:, ::-1][:, :count]
    return turned
