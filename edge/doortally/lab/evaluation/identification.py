"""Who is this: rank curves, and identification when most probes may be strangers."""

from __future__ import annotations

from collections.abc import Callable

import msgspec
import numpy as np

from doortally.errors import UsageError
from doortally.system.arrays import Floats, Ints

TRIALS = 10
LARGEST_GALLERY = 1000
_RANKS = 100
_FALSE_ALARMS = np.logspace(-3, 0, 31)
_ONE_PERCENT = 10  # its place among those


class Identification(msgspec.Struct):
    """Means over trials. `ranks[k]` is the share of probes whose person is among the first k + 1.

    `open_set` has points of (false alarm rate, share of probes both ranked first and above the threshold).
    The figure at 1% is None if fewer than 100 probes are strangers.
    """

    trials: int
    gallery: int
    known_probes: int
    stranger_probes: int
    ranks: list[float]
    rank_1_at_1_percent: float | None
    rank_1_at_1_percent_deviation: float | None
    open_set: list[tuple[float, float]]


def gallery_size(people: Ints, wanted: int | None = None) -> int:
    """By default three in four of those with two photos or more, so that some strangers repeat too."""
    repeated = int((np.unique(people, return_counts=True)[1] > 1).sum())
    if repeated < 2:
        raise UsageError("identification needs at least two people with two or more photos each")
    if wanted and wanted > repeated:
        raise UsageError(f"--gallery: only {repeated} people have two photos or more; give that many at most")
    return wanted or min(max(repeated * 3 // 4, 2), LARGEST_GALLERY)


def identify(scores: Callable[[Ints, Ints], Floats], people: Ints, size: int | None = None) -> Identification:
    """Each trial enrols one random photo each of `size` random people, and probes with every other photo.

    `scores` gives the matrix for two lists of photos, with minus infinity where there is no face.
    """
    size = gallery_size(people, size)
    random = np.random.default_rng(0)
    ranks, curves, known_counts, stranger_counts = [], [], [], []
    for _ in range(TRIALS):
        order = random.permutation(len(people))
        _, first, counts = np.unique(people[order], return_index=True, return_counts=True)
        gallery = order[random.choice(first[counts > 1], size, replace=False)]
        probes = np.setdiff1d(order, gallery)
        matrix = scores(probes, gallery)
        match = people[probes, None] == people[gallery]
        known = match.any(axis=1)
        own = matrix[match]
        # Ties count against the probe, and a missing face has no rank at all.
        rank = np.where(np.isfinite(own), (matrix[known] >= own[:, None]).sum(axis=1), size + 1)
        ranks.append([(rank <= k).mean() for k in range(1, min(size, _RANKS) + 1)])

        alarms = matrix.max(axis=1)[~known]
        alarms = np.append(np.sort(alarms[np.isfinite(alarms)])[::-1], -np.inf)
        thresholds = alarms[(_FALSE_ALARMS * (len(alarms) - 1) + 1e-9).astype(int)]
        curves.append([((rank == 1) & (own > threshold)).mean() for threshold in thresholds])
        known_counts.append(len(own))
        stranger_counts.append(len(alarms) - 1)

    strangers = round(np.mean(stranger_counts))
    curve, deviation = np.mean(curves, axis=0).tolist(), np.std(curves, axis=0).tolist()
    return Identification(
        TRIALS,
        size,
        round(np.mean(known_counts)),
        strangers,
        np.mean(ranks, axis=0).tolist(),
        curve[_ONE_PERCENT] if strangers >= 100 else None,
        deviation[_ONE_PERCENT] if strangers >= 100 else None,
        [point for point in zip(_FALSE_ALARMS.tolist(), curve, strict=True) if point[0] * strangers >= 1],
    )
