"""The geometry of a line that people cross."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from doortally.counting.doorway import Point, inset
from doortally.counting.track.sighting import Sighting


class Place(NamedTuple):
    """The point of a person that crosses a line, in pixels. `scale` is about a metre there."""

    time: float
    x: float
    y: float
    scale: float


def feet(step: Sighting) -> Place:
    return Place(step.time, step.feet_x, step.feet_y, step.scale)


def on_its_face(step: Sighting) -> Sighting:
    """For a line that faces cross: a small figure that stands where the face is, and is sure of that."""
    x, y, side = step.head
    figure = step._replace(x=x - side, y=y - side, width=2 * side, height=2 * side, doubt=side / 5)
    return figure._replace(feet_x=x, feet_y=y, walked_x=x, walked_y=y)


class Threshold:
    """A line in a picture. Its side 1 is to the right of someone who walks along it from its first end."""

    def __init__(self, line: tuple[Point, Point], size: tuple[int, int]) -> None:
        (self._x, self._y), (x, y) = ((x * size[0], y * size[1]) for x, y in line)
        self._length = math.hypot(x - self._x, y - self._y)
        self._cos, self._sin = (x - self._x) / self._length, (y - self._y) / self._length
        self.normal, self._size = (-self._sin, self._cos), size

    def offset(self, x: float, y: float) -> float:
        """Pixels from the line, or its continuation, towards side 1."""
        return self._cos * (y - self._y) - self._sin * (x - self._x)

    def depth(self, place: Place) -> float:
        return self.offset(place.x, place.y) / place.scale

    def along(self, place: Place) -> float:
        """0 beside the line's first end, and 1 beside its second."""
        x, y = inset(place.x, place.y, self._size)
        return (self._cos * (x - self._x) + self._sin * (y - self._y)) / self._length

    def meeting(self, places: Sequence[Place]) -> Place:
        """Where a path last meets the line or its continuation. If it never does, where it comes nearest."""
        depths = [self.depth(place) for place in places]
        for n in reversed(range(1, len(places))):
            if depths[n - 1] * depths[n] < 0:
                share = depths[n - 1] / (depths[n - 1] - depths[n])
                return Place(*(a + (b - a) * share for a, b in zip(places[n - 1], places[n], strict=True)))
        return min(places, key=lambda place: abs(self.depth(place)))
