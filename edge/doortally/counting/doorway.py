"""What an installer may draw on a camera's picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from doortally.counting.track.face_position import FacePosition
from doortally.system.arrays import Image

# x and y as shares of the picture's width and height, from its top left corner.
Point = tuple[float, float]

# A face that changes size by this much has come nearer, or gone further.
_NEARER = 1.1


@dataclass(frozen=True, slots=True)
class Doorway:
    """Where people are counted. With no line of either kind, the picture's edges decide.

    Faces cross `line`. Feet cross `floor_line`, and `inside` is any point on the area's side of it. Nobody is
    counted within the polygons of `ignore`.
    """

    line: tuple[Point, Point] | None = None
    ignore: tuple[tuple[Point, ...], ...] = ()
    floor_line: tuple[Point, Point] | None = None
    inside: Point | None = None

    def watched(self, moving: Image) -> Image:
        """A mask of the picture, less the ignore zones."""
        for zone in self.ignore:
            corners = np.rint(np.multiply(zone, moving.shape[::-1]) - 0.5).astype(np.int32)
            moving = cv2.fillPoly(moving.copy(), [corners], (0,))
        return moving

    def ignores(self, spot: FacePosition, size: tuple[int, int]) -> bool:
        point = _share(spot, size)
        return any(
            cv2.pointPolygonTest(np.array(zone, np.float32), point, False) >= 0 for zone in self.ignore
        )

    def is_crossed(self, path: Sequence[FacePosition], size: tuple[int, int]) -> bool:
        """Whether a path ends across the line, towards the camera. The line itself has no direction."""
        if self.line is None:
            return False
        left, right = sorted(self.line)
        downward = 0
        for start, end in pairwise(_share(spot, size) for spot in path):
            if _is_below(left, start, end) != _is_below(right, start, end):
                downward += _is_below(end, left, right) - _is_below(start, left, right)
        growth = path[-1].size / path[0].size
        is_level = (right[0] - left[0]) * size[0] > abs(right[1] - left[1]) * size[1]
        return (downward != 0 and growth > _NEARER) or (downward > 0 and is_level and growth > 1 / _NEARER)


def _share(spot: FacePosition, size: tuple[int, int]) -> Point:
    """A spot as a point just inside the picture, so that no path slips round a line drawn to an edge."""
    return min(max(spot.x / size[0], 0.01), 0.99), min(max(spot.y / size[1], 0.01), 0.99)


def _is_below(point: Point, start: Point, end: Point) -> bool:
    """Whether a point is on the right-hand side of someone who walks from `start` to `end`."""
    return (end[0] - start[0]) * (point[1] - start[1]) > (end[1] - start[1]) * (point[0] - start[0])
