"""Where a face is, in a form that suits motion: its centre and its side."""

import math
from typing import NamedTuple

from doortally.system.arrays import Box


class FacePosition(NamedTuple):
    x: float
    y: float
    size: float

    @classmethod
    def of(cls, box: Box) -> "FacePosition":
        x, y, width, height = map(float, box)
        return cls(x + width / 2, y + height / 2, (width + height) / 2)

    @property
    def box(self) -> Box:
        return self.x - self.size / 2, self.y - self.size / 2, self.size, self.size

    def distance(self, other: "FacePosition") -> float:
        """How far apart the centres are, in faces."""
        return 2 * math.hypot(self.x - other.x, self.y - other.y) / (self.size + other.size)

    def unlike(self, other: "FacePosition") -> float:
        """The larger size divided by the smaller."""
        return max(self.size / other.size, other.size / self.size)

    def coincides(self, other: "FacePosition") -> bool:
        """Whether two spots can only be the same face."""
        return self.distance(other) < 0.45 and self.unlike(other) < 1.7

    def hides(self, other: "FacePosition") -> bool:
        """Whether the head around this face is nearer than the other face, and covers it."""
        across, down = (other.x - self.x) / self.size, (other.y - self.y) / self.size
        return self.size > 1.25 * other.size and abs(across) < 0.5 and -0.75 < down < 0.6

    def towards(self, other: "FacePosition", share: float) -> "FacePosition":
        return FacePosition(*(a + (b - a) * share for a, b in zip(self, other, strict=True)))

    def margin(self, width: int, height: int) -> float:
        """How far the centre is inside the picture's nearest edge, in faces. Negative outside."""
        return min(self.x, width - self.x, self.y, height - self.y) / self.size


def square(x: float, y: float, reach: float) -> tuple[slice, slice]:
    """The rows and columns of an array that lie within `reach` of a point."""
    rows, columns = (slice(max(0, round(at - reach)), max(0, round(at + reach) + 1)) for at in (y, x))
    return rows, columns
