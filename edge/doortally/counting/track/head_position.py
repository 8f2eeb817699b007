"""Where a head is, in a form that suits motion: the centre and the side of the square around its face."""

import math
from typing import NamedTuple

from doortally.system.arrays import Box


class HeadPosition(NamedTuple):
    x: float
    y: float
    size: float

    @classmethod
    def of(cls, box: Box) -> "HeadPosition":
        x, y, width, height = map(float, box)
        return cls(x + width / 2, y + height / 2, (width + height) / 2)

    @property
    def box(self) -> Box:
        return self.x - self.size / 2, self.y - self.size / 2, self.size, self.size

    def distance(self, other: "HeadPosition") -> float:
        """How far apart the centres are, in faces."""
        return 2 * math.hypot(self.x - other.x, self.y - other.y) / (self.size + other.size)

    def unlike(self, other: "HeadPosition") -> float:
        """The larger size divided by the smaller."""
        return max(self.size / other.size, other.size / self.size)

    def coincides(self, other: "HeadPosition") -> bool:
        """Whether two positions can only be the same head."""
        return self.distance(other) < 0.45 and self.unlike(other) < 1.7

    def towards(self, other: "HeadPosition", share: float) -> "HeadPosition":
        x, y, size = self
        return HeadPosition(
            x + (other.x - x) * share, y + (other.y - y) * share, size + (other.size - size) * share
        )
