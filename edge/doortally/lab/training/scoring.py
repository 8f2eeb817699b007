"""Fits the half of a pack that follows its back ends: Joint Bayesian by EM, in a diagonal basis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doortally.errors import UsageError
from doortally.face.bayes import JointBayes
from doortally.face.features import Projection, join
from doortally.lab.training.algebra import eigh_against
from doortally.system.arrays import Floats, Ints

DIMENSIONS = 256
SHRINK = 0.15
_EM_ROUNDS = 6


@dataclass(frozen=True, slots=True)
class Correction:
    """By what factor each dimension's two variances differ on new people.

    A fit picks the directions in which its own people happen to vary least, so on anyone else it expects too
    little variation and scores everybody as a stranger. The factors change slowly with a dimension's rank,
    and so carry over to another fit of the same design.
    """

    within: Floats
    between: Floats


@dataclass(frozen=True, slots=True)
class Scoring:
    projection: Projection
    bayes: JointBayes

    def correction(self, embeddings: Sequence[Floats], people: Ints) -> Correction:
        """Measures people that neither this fit nor its back ends have seen."""
        vectors = self.projection(embeddings)
        photos = vectors.mean(axis=1)
        means, counts, person = person_means(photos, people)
        # People with many photos would otherwise decide alone.
        repeated = counts > 1
        squares, _, _ = person_means((photos - means[person]) ** 2, people)
        across_photos = (squares[repeated] * (counts / np.maximum(counts - 1, 1))[repeated, None]).mean(
            axis=0
        )
        within = across_photos + vectors.var(axis=1).mean(axis=0)
        between = (means**2).mean(axis=0) - across_photos * (1 / counts).mean()
        expected = self.bayes.between + 1e-6
        return Correction(_smooth(within), np.maximum(_smooth(between / expected), 0.01))

    def corrected(self, correction: Correction) -> Scoring:
        size = len(self.bayes.between)
        places = np.linspace(0, 1, size), np.linspace(0, 1, len(correction.within))
        within, between = np.interp(*places, correction.within), np.interp(*places, correction.between)
        basis = (self.projection.basis / np.sqrt(within)).astype(np.float32)
        variances = (self.bayes.between * between / within).astype(np.float32)
        return Scoring(replace(self.projection, basis=basis), replace(self.bayes, between=variances))


def fit_scoring(
    embeddings: Sequence[Floats],
    people: Ints,
    units: Sequence[bool] | None = None,
    *,
    dimensions: int = DIMENSIONS,
    shrink: float = SHRINK,
) -> Scoring:
    """`embeddings` has a (photos, copies, k) array for each back end, and `people` a number for each photo.

    Copies are versions of one photo. They show how a camera changes a face, but not how a face changes, so
    they do not count as photos. `shrink` pulls the within-person covariance towards a sphere.
    `units` are the features' `unit` flags.
    """
    centres = [e.mean(axis=(0, 1), dtype=np.float64).astype(np.float32) for e in embeddings]
    units = units or [True] * len(embeddings)
    vectors = join(embeddings, centres, units)
    mean = vectors.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    vectors -= mean
    photos = vectors.mean(axis=1)
    between, within = covariances(photos, people)
    scatter = (vectors - photos[:, None]).reshape(-1, len(mean))
    within += scatter.T @ scatter / len(scatter)

    # Back ends differ in how noisy they are, so each shrinks towards a sphere of its own size.
    blocks = np.split(np.diag(within), np.cumsum([len(centre) for centre in centres])[:-1])
    sphere = np.concatenate([np.full(len(block), block.mean() + 1e-12) for block in blocks])
    within = (1 - shrink) * within + shrink * np.diag(sphere)
    variances, basis = eigh_against(between, within)
    keep = np.argsort(-variances)[:dimensions]
    return Scoring(
        Projection(np.concatenate(centres), mean, basis[:, keep].astype(np.float32), units),
        JointBayes(np.maximum(variances[keep], 0).astype(np.float32)),
    )


def covariances(vectors: Floats, people: Ints, rounds: int = _EM_ROUNDS) -> tuple[Floats, Floats]:
    """The between-person and within-person covariances of centred vectors, by expectation-maximisation.

    A person enters only through their mean and their count, and in the basis that diagonalises both
    covariances the posterior of every identity is a scaling. So a round costs one eigendecomposition.
    """
    means, counts, person = person_means(vectors, people)
    repeats = len(vectors) - len(counts)
    if repeats < 2 or len(counts) < 2:
        raise UsageError("training needs several people with two or more photos each")
    deviations = vectors - means[person]
    scatter = (deviations.T @ deviations).astype(np.float64)
    # The floor keeps both covariances invertible when there are fewer photos than dimensions.
    floor = np.diag(1e-3 * vectors.var(axis=0, dtype=np.float64) + 1e-12)
    within = scatter / repeats + floor
    between = (means.T @ means).astype(np.float64) / len(means)
    photos = counts[:, None].astype(np.float32)
    for _ in range(rounds):
        variances, basis = eigh_against(between, within)
        back = within @ basis  # the inverse of basis.T
        seen = means @ basis.astype(np.float32)
        doubt = np.maximum(variances, 0).astype(np.float32)
        doubt = (doubt / (1 + photos * doubt)).astype(np.float32)
        identities = seen * photos * doubt
        misses = (seen - identities) * np.sqrt(photos)
        between = back @ (identities.T @ identities + np.diag(doubt.sum(axis=0))) @ back.T / len(means)
        spread = misses.T @ misses + np.diag((photos * doubt).sum(axis=0))
        within = (scatter + back @ spread @ back.T) / len(vectors) + floor
    return between, within


def person_means(vectors: Floats, people: Ints) -> tuple[Floats, Ints, Ints]:
    """Each person's mean vector and number of photos, and for each photo its row among those."""
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), vectors.shape[1]), np.result_type(vectors, np.float32))
    for row, vector in zip(person, vectors, strict=True):
        sums[row] += vector
    return sums / counts[:, None].astype(np.float32), counts, person


def _smooth(values: Floats) -> Floats:
    ranks = np.log(np.arange(len(values)) + 4)
    curve: Floats = np.polynomial.Polynomial.fit(ranks, values, min(3, len(values) - 1))(ranks)
    return np.maximum(curve, 1e-3)
