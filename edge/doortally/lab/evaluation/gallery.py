"""Labelled photos as templates, ready to be scored against each other."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from doortally.errors import NoFaceError, UsageError
from doortally.face.bayes import JointBayes
from doortally.face.manifest import trained_on
from doortally.face.pack import Pack
from doortally.lab.photos import Photo, person_digest, person_numbers, read_photo, warn_of
from doortally.system.arrays import Floats, Ints
from doortally.system.progress import progress

log = logging.getLogger(__name__)

# Every photo is scored against every other.
MOST_PHOTOS = 50_000


@dataclass(frozen=True, slots=True)
class Described:
    """A row for each photo. One with no face stays in, with `found` false, so that it counts as an error."""

    vectors: Floats
    people: Ints
    found: NDArray[np.bool_]
    bayes: JointBayes

    def scores(self, rows: Ints, columns: Ints) -> Floats:
        """Minus infinity where either photo has no face."""
        a, b = self.vectors[rows], self.vectors[columns]
        scores = self.bayes.scores(a, np.ones(len(a)), b, np.ones(len(b)))
        scores[~self.found[rows]] = -np.inf
        scores[:, ~self.found[columns]] = -np.inf
        return scores

    def paired(self, a: Ints, b: Ints) -> Floats:
        """Not a number where either photo has no face."""
        scores = self.bayes.paired(self.vectors[a], self.vectors[b])
        return np.where(self.found[a] & self.found[b], scores, np.nan)


def describe(pack: Pack, photos: Sequence[Photo]) -> Described:
    if len(photos) > MOST_PHOTOS:
        raise UsageError(f"{len(photos)} photos are over the limit of {MOST_PHOTOS}: evaluate fewer people")
    vectors, found = np.zeros((len(photos), pack.dimensions), np.float32), np.zeros(len(photos), bool)
    unreadable, faceless = [], []
    for row, photo in enumerate(progress(photos, f"Describing photos with {pack.name}")):
        try:
            picture = read_photo(photo.path)
        except UsageError:
            unreadable.append(photo.path)
            continue
        try:
            vectors[row], found[row] = pack.template([(picture, None)]).vector, True
        except NoFaceError:
            faceless.append(photo.path)
    warn_of("not readable as a picture", unreadable, "counted as errors")
    warn_of("no face found", faceless, "counted as errors")
    return Described(vectors, person_numbers(photos), found, pack.bayes)


def seen_people(pack: Pack, photos: Sequence[Photo]) -> int:
    """How many of these photos' people, going by their names, the pack was trained on."""
    return len(trained_on(pack.folder) & {person_digest(name) for name in {photo.person for photo in photos}})


def warn_if_seen(pack: Pack, photos: Sequence[Photo]) -> int:
    """`seen_people`, with a warning if there are any."""
    if seen := seen_people(pack, photos):
        log.warning(
            "pack %s was trained on %d of these people, so its figures here are too good: "
            "test on others, or on a pack from `doortally train --without-folds`",
            pack.name,
            seen,
        )
    return seen
