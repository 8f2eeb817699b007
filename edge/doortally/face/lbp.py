"""The LBP back end: histograms at several scales around every landmark, reduced by three linear steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.alignment import bent
from doortally.face.features import Face, unit
from doortally.face.landmarks import NAMES
from doortally.face.manifest import read_arrays
from doortally.face.shots import MAX_SHOTS
from doortally.system.arrays import Floats, Image
from doortally_kernels.lbp import BINS, GRID, add_histograms

# Changing any of these changes what a stored model means: raise `_FORMAT` with them.
_FORMAT = 1
SIDE = 160
EYE_DISTANCE = 38
# The radius of the patterns, the side of a cell and the blur before them, in aligned pixels.
SCALES = ((1, 4, 0.0), (1, 7, 0.5), (2, 9, 0.9), (3, 13, 1.4))
PATCHES = len(SCALES) * len(NAMES)
# The warp to the aligned view is smooth, so it is worked out at so many places a side.
SPLINE_SIDE = 40


def frontalised(face: Face, shape: Floats, spline: Floats) -> Image:
    """The face bent onto the frontal `shape`. It is mirrored if need be, so that all had turned one way."""
    view = bent(face.gray.astype(np.float32), face.landmarks.points, shape, spline, SIDE)
    return cv2.flip(view, 1) if face.landmarks.yaw < 0 else view


def histograms(views: Iterable[Image], weights: Floats, shape: Floats) -> Floats:
    """The weighted sum of root histograms of aligned views: (scale, landmark, cell, bin)."""
    out = np.zeros((len(SCALES), len(NAMES), GRID * GRID, BINS), np.float32)
    for view, weight in zip(views, weights, strict=True):
        for sums, (radius, cell, blur) in zip(out, SCALES, strict=True):
            picture: Image = cv2.GaussianBlur(view, (0, 0), blur) if blur else view
            add_histograms(picture, radius, cell, shape, weight, sums)
    return out


def describe_patches(sums: Floats, cell_basis: Floats) -> Floats:
    """Step one: each cell's 59 bins become a few numbers, by a basis for each scale. Gives a row a patch."""
    return (sums.reshape(len(SCALES), -1, BINS) @ cell_basis).reshape(PATCHES, -1)


@dataclass(frozen=True, eq=False)
class LbpFeatures:
    """See `features.Backend`. Shots are pooled as histograms, so a track pays for one projection."""

    shape: Floats  # (landmarks, 2)
    spline: Floats  # see `alignment.bent`
    cell_basis: Floats  # (scales, bins, c)
    patch_mean: Floats  # (patches, 16 c)
    patch_basis: Floats  # (patches, 16 c, p)
    face_basis: Floats  # (patches × p, dimensions)

    needs_colour: ClassVar[bool] = False
    shots: ClassVar[int] = MAX_SHOTS

    @property
    def dimensions(self) -> int:
        return int(self.face_basis.shape[1])

    def embed(self, faces: Sequence[Face], weights: Floats) -> Floats:
        views = (frontalised(face, self.shape, self.spline) for face in faces)
        patches = describe_patches(histograms(views, weights, self.shape), self.cell_basis)
        # Unit length keeps one odd patch (glare, a hand, hair) from outweighing the rest.
        reduced = unit((patches - self.patch_mean)[:, None] @ self.patch_basis)
        return reduced.reshape(-1) @ self.face_basis

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {f.name: getattr(self, f.name).astype(np.float16) for f in fields(self)}
        np.savez(path, format=_FORMAT, **arrays)


def load(path: Path, options: dict[str, Any]) -> LbpFeatures:
    if options:
        raise UsageError(f"the manifest gives options for {path}, but kind lbp takes none: remove them")
    version, *arrays = read_arrays(path, "format", *(field.name for field in fields(LbpFeatures)))
    if version.tolist() != _FORMAT:
        raise UsageError(f"{path} has format {version}, not {_FORMAT}: upgrade doortally")
    c, _, p, dimensions = (array.shape[-1] if array.ndim else 0 for array in arrays[2:])
    patch = (PATCHES, GRID * GRID * c)
    shapes: list[tuple[int, ...]] = [(len(NAMES), 2), (SPLINE_SIDE, SPLINE_SIDE, len(NAMES))]
    shapes += [(len(SCALES), BINS, c), patch, (*patch, p), (PATCHES * p, dimensions)]
    if [array.shape for array in arrays] != shapes:
        raise UsageError(f"{path} holds wrongly shaped arrays. Install or train the pack again")
    return LbpFeatures(*(array.astype(np.float32) for array in arrays))
