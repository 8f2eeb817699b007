"""Finds the hours in which hardly anyone passes. Most areas are empty then, which checks their count."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doortally.occupancy import tuning
from doortally.system.arrays import Floats, Ints


class Lull(NamedTuple):
    """The count was at its lowest after `lowest` passages, and the lull was over after `passages`.

    It `began` with the last passage of the busy time, and is `known` from when it had lasted long enough.
    """

    began: float
    known: float
    lowest: int
    passages: int


def first_lull(times: Floats, steps: Ints, first: int, since: float, until: float) -> Lull | None:
    """The first lull in this span of time, going by the passages from number `first` on."""
    end = int(np.searchsorted(times, until, "right"))
    earliest = max(first + tuning.LULL_AFTER - 1, int(np.searchsorted(times, since)))
    starts = np.arange(earliest, np.searchsorted(times, until - tuning.LULL))
    day_before = starts + 1 - np.maximum(np.searchsorted(times, times[starts] - tuning.DAY), first)
    allowed = tuning.LULL_TRAFFIC * day_before
    ends = np.searchsorted(times, times[starts] + tuning.LULL, "right")
    quiet = np.flatnonzero(ends - starts - 1 <= allowed)
    if len(quiet) == 0:
        return None
    start, stop = int(starts[quiet[0]]), int(ends[quiet[0]])
    # It goes on until a passage has more than the allowed number in the hours before it.
    while stop < end and stop - np.searchsorted(times, times[stop] - tuning.LULL) <= allowed[quiet[0]]:
        stop += 1
    lowest = start + int(np.cumsum(steps[start:stop]).argmin())
    began = float(times[start])
    return Lull(began, max(began + tuning.LULL, float(times[lowest])), lowest + 1, stop)
