"""What the tracks of one walk say about the floor line, and about the camera's view of it."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from doortally.counting.doorway import Point
from doortally.counting.reports import TrackView

# While someone is at the line, people cover more of the picture than this at a bus's door, and less under a
# ceiling or along a corridor.
MAX_COVERED = 0.25
# A box this near an edge, as a share of the picture, is cut by it.
_EDGE = 0.02
# A track must touch the line in so many frames, and is cut if an edge cuts it in this share of them.
_FEWEST_FRAMES, _MOSTLY = 4, 0.75
# In units of a person's size: how far from the line they have left it, and how far past its end they may be
# and still be using the door.
_CLEAR, _BESIDE = 0.1, 1.5
_GRID = 48

_Frames = Sequence[Sequence[TrackView]]
_Line = tuple[Point, Point]


def judge_line(frames: _Frames, line: _Line, size: tuple[int, int]) -> Iterator[tuple[str, str, str]]:
    """Topics, each with its value and its advice. A topic is left out if nobody came to the line."""
    start, end = ((x * size[0], y * size[1]) for x, y in line)
    ends = [(round(x), round(y)) for x, y in (start, end)]
    covered: list[float] = []
    paths: dict[int, list[TrackView]] = {}
    edges: dict[int, list[str]] = {}
    for tracks in frames:
        at_line = [track for track in tracks if cv2.clipLine([round(n) for n in track.box], *ends)[0]]
        if at_line:
            covered.append(_covered(tracks, size))
        for track in at_line:
            edges.setdefault(track.track, []).append(_edge(track, size))
        for track in tracks:
            paths.setdefault(track.track, []).append(track)
    if seen := [each for each in edges.values() if len(each) >= _FEWEST_FRAMES]:
        yield "View of the line", *_judge_view(statistics.median(covered), seen)
    if places := [place for path in paths.values() for place in _crossings(path, start, end)]:
        yield "Ends of the line", *_judge_ends(places, start, end)


def _judge_view(covered: float, edges: list[list[str]]) -> tuple[str, str]:
    value = f"people cover {covered:.0%} of the picture"
    if covered > MAX_COVERED:
        return value, "People fill the picture at the line. Move the camera higher or back, or zoom out."
    cut = [each for each in edges if sum(map(bool, each)) > _MOSTLY * len(each)]
    if len(cut) > len(edges) / 2:
        edge = statistics.mode(edge for each in cut for edge in each if edge)
        remedy = "Move the line away from that edge, or turn the camera towards it."
        return value, f"People at the line are cut by the picture's {edge} edge. {remedy}"
    return value, ""


def _judge_ends(places: list[float], start: Point, end: Point) -> tuple[str, str]:
    around = [place for place in places if not 0 <= place <= 1]
    value = f"{len(around)} of {len(places)} went round"
    if len(around) <= len(places) / 4:
        return value, ""
    (x, y), (other_x, other_y) = (start, end) if statistics.median_low(around) < 0 else (end, start)
    across, down = ("left" if x < other_x else "right"), ("upper" if y < other_y else "lower")
    name = across if abs(x - other_x) > abs(y - other_y) else down
    return value, f"People walk round the line's {name} end, uncounted. Drag that end out to the wall."


def _covered(tracks: Sequence[TrackView], size: tuple[int, int]) -> float:
    grid = np.zeros((_GRID, _GRID), np.uint8)
    for track in tracks:
        box = [round(_GRID * value / side) for value, side in zip(track.box, 2 * size, strict=True)]
        cv2.rectangle(grid, box, (1,), cv2.FILLED)
    return float(grid.mean())


def _edge(track: TrackView, size: tuple[int, int]) -> str:
    """The edge of the picture that cuts this person, or ""."""
    x, y, width, height = (value / side for value, side in zip(track.box, 2 * size, strict=True))
    room, edge = min((x, "left"), (y, "top"), (1 - x - width, "right"), (1 - y - height, "bottom"))
    return edge if room < _EDGE else ""


def _crossings(views: list[TrackView], start: Point, end: Point) -> Iterator[float]:
    """Where one person crossed the line or passed just beside it: 0 at its start, and 1 at its end."""
    length = math.dist(start, end)
    cos, sin = (end[0] - start[0]) / length, (end[1] - start[1]) / length
    person = statistics.median(math.sqrt(view.box[2] * view.box[3]) for view in views)
    points = ((x - start[0], y - start[1]) for view in views for x, y in view.path[-1:])
    places = [(cos * x + sin * y, cos * y - sin * x) for x, y in points]
    clear = [(along, depth) for along, depth in places if abs(depth) > _CLEAR * person]
    for (along, depth), (next_along, next_depth) in pairwise(clear):
        if depth * next_depth < 0:
            place = along + (next_along - along) * depth / (depth - next_depth)
            if -_BESIDE * person < place < length + _BESIDE * person:
                yield place / length
