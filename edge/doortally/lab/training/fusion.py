"""Joins the scorings of finished packs into one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from doortally.face.bayes import JointBayes
from doortally.face.features import Projection
from doortally.face.manifest import SCORING
from doortally.face.pack import Pack
from doortally.lab.training.algebra import block_diagonal, eigh_against
from doortally.lab.training.scoring import DIMENSIONS, Correction, Scoring, covariances
from doortally.system.arrays import Floats, Ints

# How far the result is pulled towards packs that say nothing about each other.
_SHRINK = 0.3


def _side_by_side(parts: Sequence[Scoring]) -> Scoring:
    """A scoring whose score is the sum of the parts' scores."""
    projections = [part.projection for part in parts]
    projection = Projection(
        np.concatenate([projection.centre for projection in projections]),
        np.concatenate([projection.mean for projection in projections]),
        block_diagonal([projection.basis for projection in projections]),
        [unit for projection in projections for unit in projection.units],
    )
    return Scoring(projection, JointBayes(np.concatenate([part.bayes.between for part in parts])))


def _discounted(part: Scoring, strongest: float) -> Scoring:
    """Treats some of a weaker part's differences between people as noise.

    A weak pack is confidently wrong about the hard pairs, and would outvote a strong one on just those.
    """
    between = part.bayes.between
    kept = np.sqrt((between.sum() + 1e-9) / (strongest + 1e-9))
    return part.corrected(Correction(1 + (1 - kept) * between, np.full_like(between, kept)))


def _shared(covariance: Floats, sizes: Sequence[int]) -> Floats:
    """The correlations between the parts, shrunk, with none inside any part."""
    whitening = []
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        variances, axes = np.linalg.eigh(covariance[end - size : end, end - size : end])
        whitening.append(axes / np.sqrt(np.maximum(variances, 1e-9)) @ axes.T)
    white = block_diagonal(whitening)
    shared: Floats = (1 - _SHRINK) * white @ covariance @ white + _SHRINK * np.eye(len(white))
    return shared


def fuse_scorings(parts: Sequence[Scoring], embeddings: Sequence[Floats], people: Ints) -> Scoring:
    """`embeddings` has a (photos, copies, k) array for each back end of each part, in order.

    A back end looks better on its own training people than it is, and a fresh fit on them would trust it too
    much. Each part's variances are already corrected for that, so the photos only say what the parts share.
    """
    strongest = max(float(part.bayes.between.sum()) for part in parts)
    joined = _side_by_side([_discounted(part, strongest) for part in parts])
    vectors = joined.projection(embeddings)
    photos = vectors.mean(axis=1)
    between, within = covariances(photos - photos.mean(axis=0), people)
    scatter = (vectors - photos[:, None]).reshape(-1, vectors.shape[-1])
    within += scatter.T @ scatter / len(scatter)

    sizes, spread = [len(part.bayes.between) for part in parts], np.sqrt(joined.bayes.between)
    between, within = _shared(between, sizes) * np.outer(spread, spread), _shared(within, sizes)
    variances, basis = eigh_against(between, within)
    keep = np.argsort(-variances)[:DIMENSIONS]
    basis = (joined.projection.basis @ basis[:, keep]).astype(np.float32)
    return Scoring(
        replace(joined.projection, basis=basis),
        JointBayes(np.maximum(variances[keep], 0).astype(np.float32)),
    )


def fuse_packs(sources: Sequence[Path], embeddings: Sequence[Floats], people: Ints) -> Scoring | None:
    """The fused scoring of the packs in these folders, or None unless there are several and all have one."""
    if len(sources) < 2 or not all((source / SCORING).is_file() for source in sources):
        return None
    return fuse_scorings(
        [Scoring(pack.project, pack.bayes) for pack in map(Pack, sources)], embeddings, people
    )
