"""The floor line that people's paths cross most cleanly."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from doortally.counting.doorway import Point
from doortally.counting.reports import TrackView
from doortally.system.arrays import Floats

# Lengths are in shares of the picture's height, unless they are called points.
# Someone whose path is shorter than this has not walked anywhere.
_WALK = 0.1
# A path that begins and ends this far from the line gains little by more room.
_ROOM = 0.15
# The line goes on this far past the outermost crossings, since later people will pass wider.
_OVERHANG = 0.2
# The lines that are tried: so many directions, and so many lines in each.
_ANGLES, _OFFSETS = 36, 60
# Each path is cut down to this many points.
_POINTS = 32
# More paths than this change the line no further, and no walk through a picture takes more looks.
ENOUGH, _LONGEST = 200, 600

Path = Sequence[Point]


class Proposal(NamedTuple):
    """In shares of the picture. `sides` has a point on each side of the line, and either may be the inside.

    Of the `paths` that went anywhere, `crossed` began on one side and ended on the other.
    """

    line: tuple[Point, Point]
    sides: tuple[Point, Point]
    crossed: int
    paths: int


class Paths:
    """Collects the latest paths of people who walked, in shares of the picture. `ended` are complete."""

    def __init__(self) -> None:
        self.ended: deque[Path] = deque(maxlen=ENOUGH)
        self._open: dict[int, deque[Point]] = {}

    def see(self, tracks: Iterable[TrackView], size: tuple[int, int]) -> None:
        """Call it at each look, with the width and height of the frame."""
        before, self._open = self._open, {}
        for track in tracks:
            path = self._open[track.track] = before.pop(track.track, deque(maxlen=_LONGEST))
            path.extend((x / size[0], y / size[1]) for x, y in track.path[-1:])
        self.ended.extend(list(path) for path in before.values() if _is_walk(path))

    def all(self) -> list[Path]:
        return [*self.ended, *(list(path) for path in self._open.values() if _is_walk(path))]


def _is_walk(path: Path) -> bool:
    return any(math.dist(path[0], point) > _WALK for point in path)


def propose(paths: Iterable[Path], aspect: float) -> Proposal | None:
    """None if nobody crosses any line. `aspect` is the picture's width divided by its height."""
    scale = np.array([aspect, 1])
    walks = np.array([_thinned(path) * scale for path in paths if _is_walk(path)])
    if not len(walks):
        return None
    angles = np.arange(_ANGLES) * np.pi / _ANGLES
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    tried = [(*_best_offset(walks, normal), normal) for normal in normals]
    score, offset, normal = max(tried, key=lambda line: line[0])
    if score == -math.inf:
        return None

    depths, along = walks @ normal - offset, np.array([normal[1], -normal[0]])
    crossed = depths[:, 0] * depths[:, -1] < 0
    places = [_place_of_crossing(*pair) for pair in zip(depths[crossed], walks[crossed] @ along, strict=True)]
    origin = offset * normal
    # Where the line leaves the picture, across and down. It cannot leave by a side that it runs along.
    edges = np.sort([-origin, scale - origin] / np.where(abs(along) < 1e-9, 1e-9, along), axis=0)
    ends = np.clip([min(places) - _OVERHANG, max(places) + _OVERHANG], edges[0].max(), edges[1].min())
    middle = origin + ends.mean() * along

    def share(point: Floats) -> Point:
        x, y = np.clip(point / scale, 0, 1).round(2).tolist()
        return abs(x), abs(y)

    line = share(origin + ends[0] * along), share(origin + ends[1] * along)
    sides = share(middle + _ROOM * normal), share(middle - _ROOM * normal)
    return Proposal(line, sides, int(crossed.sum()), len(walks))


def _thinned(path: Path) -> Floats:
    """A fixed number of its points. Feet below the picture's edge are taken to be on that edge."""
    kept = np.linspace(0, len(path) - 1, _POINTS).round().astype(int)
    return np.array([path[number] for number in kept]).clip(0, 1)


def _best_offset(walks: Floats, normal: Floats) -> tuple[float, float]:
    """The score and the place of the best line that lies across the direction `normal`.

    A path that crosses scores by the room that it has on both sides. It scores less if it crosses at a slant,
    or a diagonal would win by catching two streams of people. One that turns back or breaks off near the line
    counts against it.
    """
    heights, journeys = walks @ normal, walks[:, -1] - walks[:, 0]
    squareness = (journeys @ normal) ** 2 / (np.square(journeys).sum(axis=1) + 1e-9)
    offsets = np.linspace(heights.min(), heights.max(), _OFFSETS)
    depths = heights - offsets[:, None, None]
    first, last = depths[..., 0], depths[..., -1]
    crossed = first * last < 0
    room = np.tanh(np.minimum(abs(first), abs(last)) / _ROOM)
    # How far a path reaches past the line, which is negative if it stops short.
    reach = np.minimum(-depths.min(axis=2), depths.max(axis=2))
    scores = np.where(crossed, room * squareness, -(1 + np.tanh(reach / _ROOM)) / 4).sum(axis=1)
    scores[~(crossed & (abs(first - last) > _WALK)).any(axis=1)] = -math.inf
    return float(scores.max()), float(offsets[scores.argmax()])


def _place_of_crossing(depths: Floats, places: Floats) -> float:
    step = np.flatnonzero(depths[:-1] * depths[1:] <= 0)[0]
    return float(places[step : step + 2].mean())
