"""The path of a track, and how it looks in hindsight."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from doortally.counting.track.head_position import HeadPosition
from doortally.system.arrays import Box

# Seconds before and after a step whose sightings have a say in where it was.
_AROUND = 1.05
# The evidence of a glimpse, in sure sightings, and the seconds of a long loss.
GLIMPSE, _LONG_LOSS = 2.0, 0.55


class Step(NamedTuple):
    """A track's place at one time. It was `seen` by a detector, or else carried by optical flow alone."""

    time: float
    head: HeadPosition
    body: Box
    # Whether it was followed by its head.
    by_head: bool
    seen: bool = False
    # How sure the sighting was, from 0 to 1.
    evidence: float = 0.0
    # How far sightings moved the feet across and down from where the flow had put them, and the logarithm
    # of the factor by which they resized the head.
    correction: tuple[float, float, float] = 0.0, 0.0, 0.0

    @property
    def feet(self) -> tuple[float, float]:
        return self.body[0] + self.body[2] / 2, self.body[1] + self.body[3]


def flowed_feet(path: Sequence[Step]) -> list[tuple[float, float]]:
    """Where optical flow alone would have put the feet."""
    across = down = 0.0
    feet = []
    for step in path:
        across, down = across + step.correction[0], down + step.correction[1]
        feet.append((step.feet[0] - across, step.feet[1] - down))
    return feet


def without_glimpse(path: Sequence[Step]) -> Sequence[Step]:
    """A path less its end, if that is a mere glimpse after a long loss. It was probably of something else."""
    evidence = 0.0
    for n in range(len(path) - 1, 0, -1):
        evidence += path[n].evidence
        if evidence >= GLIMPSE:
            break
        if path[n].time - path[n - 1].time > _LONG_LOSS:
            return path[:n]
    return path


def in_hindsight(path: Sequence[Step]) -> list[Step]:
    """The path as optical flow measured it, put where most of the sightings around each step say it was.

    A box that leaps, because legs come into view or a shadow is taken for them, is then no motion.
    """
    times = [step.time for step in path]
    across, down, resized = (
        list(accumulate(part)) for part in zip(*(s.correction for s in path), strict=True)
    )
    steps = []
    for n, step in enumerate(path):
        around = slice(bisect_left(times, step.time - _AROUND), bisect_right(times, step.time + _AROUND))
        dx, dy, more = (median(sums[around]) - sums[n] for sums in (across, down, resized))
        (x, y, size), (left, top, width, height) = step.head, step.body
        head, body = HeadPosition(x, y, size * math.exp(more)), (left + dx, top + dy, width, height)
        steps.append(step._replace(head=head, body=body))
    return steps
