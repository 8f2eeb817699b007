"""What makes lines usable, whether they were typed in a file, given to `run` or drawn on a page."""

import math

from doortally.config.values import FloorLine, Point
from doortally.config.yamlfile import Invalid

# Both are shares of the picture.
SHORTEST_LINE = 0.05
_NEAREST_INSIDE = 0.01


def check_lines(
    direction: str, floor_line: FloorLine | None, inside: Point | None, face_line: tuple[Point, Point] | None
) -> None:
    """Raises `Invalid`, which blames `floor_line`, `inside` or `line`."""
    if face_line is not None and direction == "both":
        raise Invalid("line", "counts one way only; for both ways, give a floor line and an inside point")
    if floor_line is None:
        if inside is not None:
            raise Invalid("floor_line", "is missing, and an inside point needs it; give the line's two ends")
        return
    if face_line is not None:
        raise Invalid("line", "is given beside a floor line; keep one of the two")
    length = math.dist(*floor_line)
    if length < SHORTEST_LINE:
        raise Invalid("floor_line", "has next to no length; let it reach right across the way in")
    if inside is None:
        raise Invalid("inside", "is missing; give any point on the area's side of the floor line")
    (x1, y1), (x2, y2) = floor_line
    if abs((x2 - x1) * (inside[1] - y1) - (y2 - y1) * (inside[0] - x1)) / length < _NEAREST_INSIDE:
        raise Invalid("inside", "lies on the floor line; give a point that is clearly on the area's side")
