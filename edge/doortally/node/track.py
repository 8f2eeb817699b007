"""One person's face, followed from frame to frame."""

import math
from collections import deque
from typing import NamedTuple

from doortally.face.shots import BestShots
from doortally.node.spot import Spot

# How many steps a track remembers: about six seconds.
_MEMORY = 64
# The seconds of path from which a track's velocity is taken.
_RECENT = 0.35


class Step(NamedTuple):
    """A track's place at one time. `seen` is true if a face was found there, not only optical flow."""

    time: float
    spot: Spot
    seen: bool


class Track:
    def __init__(self, number: int, time: float, spot: Spot) -> None:
        self.number = number
        self.first = self.last_seen = Step(time, spot, True)
        self.path = deque([self.first], _MEMORY)
        self.sightings = 1
        self.smallest = self.largest = spot.size
        self.shots = BestShots()
        self.yaw = self.pitch = 0.0

    @property
    def last(self) -> Step:
        return self.path[-1]

    def advance(self, step: Step) -> None:
        self.path.append(step)
        if step.seen:
            # Of two sightings in a row, the less extreme: one misplaced box is no approach.
            sizes = self.last_seen.spot.size, step.spot.size
            if self.sightings == 1:
                self.smallest, self.largest = max(sizes), min(sizes)
            self.smallest, self.largest = min(self.smallest, max(sizes)), max(self.largest, min(sizes))
            self.last_seen = step
            self.sightings += 1

    def earlier(self, seconds: float) -> Step:
        """The newest step that is this much older than the last, or else the oldest."""
        return next(
            (step for step in reversed(self.path) if self.last.time - step.time >= seconds), self.path[0]
        )

    def expected(self, time: float, recent: float = _RECENT) -> Spot:
        """Where the face will be if the person keeps walking as in the `recent` seconds."""
        start, end = self.earlier(recent), self.last
        if start is end:
            return end.spot
        share = (time - end.time) / (end.time - start.time)
        # In a steady walk, distance (1 / size) and offset in faces (x / size) change linearly.
        nearer = min(max(end.spot.size / start.spot.size - 1, -0.1), 0.5)
        grown = 1 / max(1 - nearer * share, 0.5)
        ahead = end.spot.towards(start.spot, -share * math.sqrt(grown * (1 + nearer)))
        return Spot(ahead.x, ahead.y, end.spot.size * grown)
