"""What a feature back end is, and how their outputs become one vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from doortally.system.arrays import Floats, Image

if TYPE_CHECKING:
    from doortally.face.landmarks import Landmarks


@dataclass(frozen=True, slots=True, eq=False)
class Face:
    """An unaligned picture with refined landmarks. `colour` is BGR of the same size, if there is any."""

    gray: Image = field(repr=False)
    colour: Image | None = field(repr=False)
    landmarks: Landmarks = field(repr=False)


class Backend(Protocol):
    """Its module has `load(path, options) -> Backend`, which raises `UsageError` for a bad model."""

    @property
    def dimensions(self) -> int: ...

    @property
    def needs_colour(self) -> bool: ...

    @property
    def shots(self) -> int:
        """The most shots of a track that are worth describing."""

    def embed(self, faces: Sequence[Face], weights: Floats) -> Floats:
        """One (dimensions,) vector for all these faces of one person. The weights sum to 1."""


def unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def join(embeddings: Sequence[Floats], centres: Sequence[Floats], units: Sequence[bool]) -> Floats:
    """The back ends' outputs side by side, each centred and, where `units` says so, of unit length."""
    parts = zip(embeddings, centres, units, strict=True)
    return np.concatenate([unit(e - centre) if flag else e - centre for e, centre, flag in parts], axis=-1)


@dataclass(frozen=True, slots=True, eq=False)
class Projection:
    """From each back end's output (one vector, or a row a face) to template vectors."""

    centre: Floats
    mean: Floats
    basis: Floats
    units: Sequence[bool]

    def __call__(self, embeddings: Sequence[Floats]) -> Floats:
        centres = np.split(self.centre, np.cumsum([e.shape[-1] for e in embeddings])[:-1])
        return (join(embeddings, centres, self.units) - self.mean) @ self.basis
