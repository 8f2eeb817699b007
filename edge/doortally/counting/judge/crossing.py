"""Whether a path went from one side of a line to the other."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from doortally.counting.doorway import Point, inset
from doortally.counting.track.sighting import Sighting

# Someone has left the line when they are this far from it, and has walked when they have come this far.
# These and the distances below are in the units of `Place.scale`.
CLEAR, _WALKED = 0.1, 0.45
# Seconds for which someone who is out of sight is taken to keep their pace, and over which it is measured.
_ONWARD, _PACE = 0.6, 0.9
# Sightings whose heads are within about this distance have a say in where each other's feet are.
_NEARBY = 0.45
# The least error that is ever expected in where someone stands.
_LEAST_DOUBT = 0.05
# How far up their body the line may lie when someone comes into sight on it, or goes out of sight.
_STRADDLED = 0.7


class Place(NamedTuple):
    """The point of a person that crosses a line, in pixels. `scale` is about a metre there."""

    time: float
    x: float
    y: float
    scale: float


def feet(step: Sighting) -> Place:
    return Place(step.time, step.feet_x, step.feet_y, step.scale)


def face(step: Sighting) -> Place:
    return Place(step.time, step.head_x, step.head_y, 3 * step.head_size)


def steady_feet(path: Sequence[Sighting]) -> list[Place]:
    """Where someone stood, in hindsight.

    Feet are often hidden, and the detector's guess at them wanders. But while a head stays in one place at
    one size, so do the feet under it. So all the sightings near each step vote, the surest ones loudest.
    """
    rows = np.array([(*step.head, *step.feet, step.scale, step.doubt, step.score) for step in path])
    heads, sizes, stands, scales, doubts, scores = np.hsplit(rows, (2, 3, 5, 6, 7))
    gaps = np.square(heads[:, None] - heads).sum(2) / scales**2 + np.square(2 * np.log(sizes / sizes.T))
    votes = (
        np.exp(-gaps / (2 * _NEARBY**2)) * ((scores + _LEAST_DOUBT) / (doubts / scales + _LEAST_DOUBT) ** 2).T
    )
    points = heads + votes @ (stands - heads) / votes.sum(1, keepdims=True)
    return [Place(step.time, x, y, step.scale) for step, (x, y) in zip(path, points.tolist(), strict=True)]


def beyond(places: Sequence[Place]) -> Place:
    """Where someone would be a moment past the end of these places, which may run backwards in time."""
    last = places[-1]
    before = next((place for place in reversed(places) if abs(last.time - place.time) >= _PACE), places[0])
    share = _ONWARD / max(abs(last.time - before.time), _PACE / 2)
    return last._replace(x=last.x + (last.x - before.x) * share, y=last.y + (last.y - before.y) * share)


def up_the_body(place: Place, step: Sighting) -> Place:
    """The highest point of someone that may still be on a line that their feet are past."""
    dx, dy = step.head_x - place.x, step.head_y - place.y
    reach = _STRADDLED * step.scale
    share = reach / max(math.hypot(dx, dy), reach)
    return place._replace(x=place.x + share * dx, y=place.y + share * dy)


class Crossing(NamedTuple):
    """Where and when a path crossed. `side` is that on which it ended, 1 or -1."""

    place: Place
    side: int


class Threshold:
    """A line in a picture. Its side 1 is to the right of someone who walks along it from its first end."""

    def __init__(self, line: tuple[Point, Point], size: tuple[int, int]) -> None:
        (self._x, self._y), (x, y) = ((x * size[0], y * size[1]) for x, y in line)
        self._length = math.hypot(x - self._x, y - self._y)
        self._cos, self._sin = (x - self._x) / self._length, (y - self._y) / self._length
        self._size = size

    def offset(self, x: float, y: float) -> float:
        """Pixels from the line, or its continuation, towards side 1."""
        return self._cos * (y - self._y) - self._sin * (x - self._x)

    def depth(self, place: Place) -> float:
        return self.offset(place.x, place.y) / place.scale

    def along(self, place: Place) -> float:
        """0 beside the line's first end, and 1 beside its second."""
        x, y = inset(place.x, place.y, self._size)
        return (self._cos * (x - self._x) + self._sin * (y - self._y)) / self._length

    def crossing(self, path: Sequence[Place]) -> Crossing | None:
        """What is left when crossings to and fro cancel. A path round an end of the line does not cross."""
        depths = [self.depth(place) for place in path]
        clear = [n for n, depth in enumerate(depths) if abs(depth) > CLEAR]
        if len({depths[n] > 0 for n in clear}) < 2:
            # Someone may come into view, or vanish, in the doorway itself.
            clear = [0, *clear, len(path) - 1]
        balance, found = 0, None
        for start, end in pairwise(clear):
            if (depths[start] > 0) == (depths[end] > 0):
                continue
            n = next(n for n in range(end, start, -1) if (depths[n - 1] > 0) != (depths[n] > 0))
            share = depths[n - 1] / (depths[n - 1] - depths[n])
            place = Place(*(a + (b - a) * share for a, b in zip(path[n - 1], path[n], strict=True)))
            if 0 <= self.along(place) <= 1:
                balance, found = balance + (1 if depths[end] > 0 else -1), place
        if found is None or not balance:
            return None
        walked = max(math.hypot(place.x - path[0].x, place.y - path[0].y) for place in path) / found.scale
        is_real = walked > _WALKED and abs(depths[-1] - depths[0]) > 2 * CLEAR
        return Crossing(found, 1 if balance > 0 else -1) if is_real else None
