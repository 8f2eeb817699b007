"""Whether a path went from one side of a line to the other."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from doortally.counting.doorway import Point, inset
from doortally.counting.track.path import GLIMPSE, Step

# Someone has left the line when they are this far from it, and has walked when they have come this far.
# Both are in the units of `Place.scale`.
CLEAR = 0.1
_WALKED = 0.45
# Seconds for which someone who is out of sight is taken to keep their pace, and over which it is measured.
_ONWARD, _PACE = 0.6, 0.9


class Place(NamedTuple):
    """The point of a person that crosses a line, in pixels. `scale` is about a metre there."""

    time: float
    x: float
    y: float
    scale: float
    evidence: float = 0.0


def feet(step: Step, stance: float) -> Place:
    x, y, width, height = step.body
    return Place(step.time, x + width / 2, y + stance * height, math.sqrt(width * height), step.evidence)


def face(step: Step) -> Place:
    return Place(step.time, step.head.x, step.head.y, 3 * step.head.size, step.evidence)


def beyond(places: Sequence[Place]) -> Place:
    """Where someone would be a moment past the end of these places, which may run backwards in time."""
    last = places[-1]
    before = next((place for place in reversed(places) if abs(last.time - place.time) >= _PACE), places[0])
    share = _ONWARD / max(abs(last.time - before.time), _PACE)
    time, x, y = (end + (end - start) * share for start, end in zip(before[:3], last[:3], strict=True))
    return Place(time, x, y, last.scale)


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

    @property
    def is_level(self) -> bool:
        return abs(self._cos) > abs(self._sin)

    def offset(self, x: float, y: float) -> float:
        """Pixels from the line, or its continuation, towards side 1."""
        return self._cos * (y - self._y) - self._sin * (x - self._x)

    def depth(self, place: Place) -> float:
        return self.offset(place.x, place.y) / place.scale

    def crossing(self, path: Sequence[Place]) -> Crossing | None:
        """What is left when crossings to and fro cancel. A path round an end of the line does not cross."""
        depths = [self.depth(place) for place in path]
        clear = [n for n, depth in enumerate(depths) if abs(depth) > CLEAR]
        stays = [list(stay) for _, stay in groupby(clear, lambda n: depths[n] > 0)]
        for end in (0, -1):
            # A glimpse of someone across the line, before or after a real crossing, is a wrong box.
            if len(stays) > 2 and sum(path[n].evidence for n in stays[end]) < GLIMPSE:
                del stays[end]
        clear = [n for stay in stays for n in stay]
        if len(stays) < 2:
            # Someone may come into view, or vanish, in the doorway itself.
            clear = [0, *clear, len(path) - 1]
        balance, found = 0, None
        for start, end in pairwise(clear):
            if (depths[start] > 0) == (depths[end] > 0):
                continue
            n = next(n for n in range(end, start, -1) if (depths[n - 1] > 0) != (depths[n] > 0))
            share = depths[n - 1] / (depths[n - 1] - depths[n])
            place = Place(*(a + (b - a) * share for a, b in zip(path[n - 1], path[n], strict=True)))
            if self._spans(place):
                balance, found = balance + (1 if depths[end] > 0 else -1), place
        if found is None or not balance:
            return None
        side = 1 if balance > 0 else -1
        walked = max(math.hypot(place.x - path[0].x, place.y - path[0].y) for place in path) / found.scale
        return Crossing(found, side) if walked > _WALKED and max(depths) - min(depths) > 2 * CLEAR else None

    def is_neared_or_left(self, path: Sequence[Place]) -> bool:
        """Whether a path keeps to one side, and makes real way towards the line or away from it."""
        depths = [self.depth(place) for place in path]
        return min(depths) * max(depths) > 0 and abs(depths[-1] - depths[0]) > _WALKED

    def _spans(self, place: Place) -> bool:
        x, y = inset(place.x, place.y, self._size)
        return 0 <= self._cos * (x - self._x) + self._sin * (y - self._y) <= self._length
