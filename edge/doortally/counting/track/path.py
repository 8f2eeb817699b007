"""The path of a track, and how it looks in hindsight."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from doortally.counting.track.spot import Spot
from doortally.system.arrays import Box

# Seconds over which a correction is spread back along a path: of the feet's place, and of the head's size.
_HINDSIGHT_FEET, _HINDSIGHT_SIZE = 0.3, 0.7


class Step(NamedTuple):
    """A track's place at one time. It was `seen` by a detector, or else carried by optical flow alone."""

    time: float
    head: Spot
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


def in_hindsight(path: Sequence[Step]) -> list[Step]:
    """A box that a detector had to correct was wrong in the steps before too. That is not motion."""
    steps = []
    across = down = resized = 0.0
    later = path[-1].time
    for step in reversed(path):
        seconds, later = later - step.time, step.time
        kept = math.exp(-seconds / _HINDSIGHT_FEET)
        across, down, resized = across * kept, down * kept, resized * math.exp(-seconds / _HINDSIGHT_SIZE)
        (x, y, size), (left, top, width, height) = step.head, step.body
        head, body = Spot(x, y, size * math.exp(resized)), (left + across, top + down, width, height)
        steps.append(Step(step.time, head, body, step.by_head, step.seen, step.evidence))
        more = step.correction
        across, down, resized = across + more[0], down + more[1], resized + more[2]
    return steps[::-1]
