"""A person at one moment, as the detector reports them and as a track remembers them."""

import math
from typing import NamedTuple

from doortally.counting.track.head_position import HeadPosition
from doortally.system.arrays import Box

# The scores of a faint sighting and of a sure one.
_FAINT, SURE = 0.3, 0.7
# The least chance that is left for the detector to be wrong.
_WRONG = 0.02


class Move(NamedTuple):
    """The point x, y goes by dx, dy, and everything around it grows by a factor."""

    x: float
    y: float
    dx: float
    dy: float
    growth: float = 1.0

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self.x + self.dx + (x - self.x) * self.growth, self.y + self.dy + (y - self.y) * self.growth


class Sighting(NamedTuple):
    """Lengths are in the frame's pixels. `doortally_kernels.pairing` reads the fields in this order."""

    time: float
    # The box around what shows of the body, and the chance that someone is there.
    x: float
    y: float
    width: float
    height: float
    score: float
    # The square around the face, or where it would be, and the chance that the head is in view.
    head_x: float
    head_y: float
    head_size: float
    shows: float
    # Where the person stands, and the error to expect in that.
    feet_x: float
    feet_y: float
    doubt: float
    # How well it also fitted a track other than its own, from 0 to about 1.
    rival: float = 0.0
    # A track's motion in a second.
    across: float = 0.0
    down: float = 0.0
    # How far a track's feet have come by optical flow alone. A detector's error cannot move these.
    walked_x: float = 0.0
    walked_y: float = 0.0

    @property
    def body(self) -> Box:
        return self.x, self.y, self.width, self.height

    @property
    def head(self) -> HeadPosition:
        return HeadPosition(self.head_x, self.head_y, self.head_size)

    @property
    def has_head(self) -> bool:
        """Whether the head is more likely in view than not."""
        return self.shows > 0.5

    @property
    def feet(self) -> tuple[float, float]:
        return self.feet_x, self.feet_y

    @property
    def scale(self) -> float:
        """About a metre, where the person is."""
        return math.sqrt(self.width * self.height)

    @property
    def evidence(self) -> float:
        """1 for a sure sighting, and nothing for one that is only good enough to keep a track going."""
        return min(max((self.score - _FAINT) / (SURE - _FAINT), 0.0), 1.0)

    @property
    def odds(self) -> float:
        """The logarithm of the odds that this is a person. A step with no score says nothing either way."""
        return math.log(self.score / (1 + _WRONG - self.score)) if self.score else 0.0

    def moved(self, time: float, move: Move) -> "Sighting":
        feet_x, feet_y = move.point(self.feet_x, self.feet_y)
        return Sighting(
            time,
            *move.point(self.x, self.y),
            self.width * move.growth,
            self.height * move.growth,
            self.score,
            *move.point(self.head_x, self.head_y),
            self.head_size * move.growth,
            self.shows,
            feet_x,
            feet_y,
            self.doubt,
            self.rival,
            self.across,
            self.down,
            self.walked_x + feet_x - self.feet_x,
            self.walked_y + feet_y - self.feet_y,
        )

    def coasted(self, time: float) -> "Sighting":
        """Where the person is at a later time if they keep their course."""
        seconds = time - self.time
        return self.moved(time, Move(0, 0, self.across * seconds, self.down * seconds))

    def towards(self, other: "Sighting", share: float) -> "Sighting":
        """Pulled towards a detection, which knows nothing of the walk so far."""
        pulled = [a + (b - a) * share for a, b in zip(self[:-4], other, strict=False)]
        return Sighting._make((*pulled, *self[-4:]))
