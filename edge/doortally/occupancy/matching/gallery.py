"""Open visits, or pending exits, in arrays so that a passage is scored against all of them in one pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from doortally.body.vectors import DIMENSIONS, GREY_MODEL
from doortally.face.bayes import JointBayes
from doortally.face.template import Template
from doortally.system.arrays import Floats, Ints
from doortally_kernels.matching import quadratic_scores

A = TypeVar("A", bound=NDArray[Any])


@dataclass(slots=True, eq=False)
class Sighting:
    """A distinct passage, as an area remembers it. `id` is the visit's, or the `exited` event's.

    `camera` is the camera's number in the area. `template` is the face. It and `clothes` are dropped when
    the sighting is closed.
    """

    id: str
    door: str
    camera: int
    time: float
    template: Template | None
    time_uncertain: bool = False
    since: float | None = None
    seen_by: list[str] = field(default_factory=list)
    arrived: float = 0.0
    clothes: Template | None = None
    slot: int = -1  # in its gallery, while it is open
    partner: Sighting | None = None  # a pending exit's visit as last published, and that visit's exit
    lone_visit: str | None = None  # for an exit, the visit of someone who had the area to themselves
    along: float | None = None  # as in `Passage`

    @property
    def leaving(self) -> bool:
        return self.camera % 2 == 1

    def seen_with(self, other: Sighting) -> bool:
        """Whether one camera held both tracks at the same moment, which makes them different people."""
        first, second = (self, other) if self.time <= other.time else (other, self)
        overlap = first.time - second.since if second.since is not None else 0
        return first.seen_by[0] == second.seen_by[0] and overlap > 0

    def pair(self, other: Sighting | None) -> None:
        """Make these two partners, leaving their former partners with none."""
        for sighting in (self, other):
            if sighting and sighting.partner:
                sighting.partner.partner = None
        self.partner = other
        if other:
            other.partner = self


def grown(array: A, length: int, fill: float = 0) -> A:
    """A copy with more rows."""
    larger = np.full((length, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger  # type: ignore[return-value]


class Gallery:
    """Each sighting has a slot. A closed one's slot is used again only after `recycle`."""

    def __init__(self, bayes: JointBayes) -> None:
        self._bayes = bayes
        self._variance = lru_cache(256)(lambda shots: float(bayes.variance(shots)))
        self.sightings: dict[int, Sighting] = {}
        self._free: list[int] = []
        self._closed: list[int] = []
        self.alive = np.zeros(0, np.bool_)
        self.time = np.zeros(0)
        self.time_uncertain = np.zeros(0, np.bool_)
        self.camera = np.zeros(0, np.int32)
        self._vectors = np.zeros((0, len(bayes.between)), np.float32)
        # A row with no clothes vector is NaN.
        self._clothes = np.zeros((0, DIMENSIONS), np.float32)
        self._grey = np.zeros(0, np.bool_)
        # Templates of about as many shots share their terms. Group 0 has no template, and scores NaN.
        self._group = np.zeros(0, np.int32)
        self._variances: dict[float, int] = {}
        self._terms: dict[float, tuple[Floats, ...]] = {}

    def __iter__(self) -> Iterator[Sighting]:
        """In order of arrival."""
        return iter(self.sightings.values())

    def __len__(self) -> int:
        return len(self.sightings)

    def open(self, sighting: Sighting) -> None:
        if not self._free:
            self._grow()
        slot = sighting.slot = self._free.pop()
        self.sightings[slot] = sighting
        self.alive[slot] = True
        self.time[slot], self.time_uncertain[slot] = sighting.time, sighting.time_uncertain
        self.describe(sighting)

    def describe(self, sighting: Sighting) -> None:
        """Take up the sighting's face and clothes."""
        self.camera[sighting.slot] = sighting.camera
        self._clothes[sighting.slot] = sighting.clothes.vector if sighting.clothes else np.nan
        self._grey[sighting.slot] = sighting.clothes is not None and sighting.clothes.pack == GREY_MODEL
        if sighting.template is not None:
            variance = self._variance(sighting.template.shots)
            if variance not in self._variances:
                self._variances[variance] = len(self._variances) + 1
                self._terms.clear()
            self._vectors[sighting.slot] = sighting.template.vector
            self._group[sighting.slot] = self._variances[variance]

    def close(self, sighting: Sighting) -> None:
        slot = sighting.slot
        del self.sightings[slot]
        self.alive[slot], self._vectors[slot], self._group[slot] = False, 0, 0
        self._clothes[slot] = np.nan
        sighting.template, sighting.clothes, sighting.slot = None, None, -1
        self._closed.append(slot)

    def slots(self) -> Ints:
        return np.flatnonzero(self.alive)

    def recycle(self) -> None:
        """Call once nothing refers to the closed sightings' slots."""
        self._free += self._closed
        self._closed.clear()

    def scores(self, template: Template | None, slots: Ints) -> Floats:
        """As `JointBayes.scores`, with NaN where either side has no template."""
        if template is None or not self._variances:
            return np.full(len(slots), np.nan, np.float32)
        cross, own, square, constant = self._terms_for(self._variance(template.shots))
        vector = template.vector.astype(np.float32)
        scores: Floats = quadratic_scores(
            self._vectors, self._group, slots, cross * vector, square, own @ (vector * vector) + constant
        )
        scores[self._group[slots] == 0] = np.nan
        return scores

    def likeness(self, clothes: Template | None, slots: Ints) -> Floats:
        """As `body.vectors.likeness`, with NaN where either side has no vector, or only one is grey."""
        if clothes is None:
            return np.full(len(slots), np.nan, np.float32)
        scores: Floats = (self._clothes @ clothes.vector.astype(np.float32))[slots]
        scores[self._grey[slots] != (clothes.pack == GREY_MODEL)] = np.nan
        return scores

    def _terms_for(self, variance: float) -> tuple[Floats, ...]:
        if variance not in self._terms:
            groups = [self._bayes._terms(variance, other) for other in (1.0, *self._variances)]
            self._terms[variance] = tuple(np.array(part, np.float32) for part in zip(*groups, strict=True))
        return self._terms[variance]

    def _grow(self) -> None:
        old = len(self.alive)
        length = max(32, old + old // 2)
        self.alive, self.camera = grown(self.alive, length), grown(self.camera, length)
        self.time, self.time_uncertain = grown(self.time, length), grown(self.time_uncertain, length)
        self._vectors, self._group = grown(self._vectors, length), grown(self._group, length)
        self._clothes, self._grey = grown(self._clothes, length, np.nan), grown(self._grey, length)
        self._free = list(range(length - 1, old - 1, -1))
