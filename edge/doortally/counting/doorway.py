"""What an installer may draw on a camera's picture."""

from dataclasses import dataclass

import cv2
import numpy as np

# x and y as shares of the picture's width and height, from its top left corner.
Point = tuple[float, float]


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

    def ignores(self, x: float, y: float, size: tuple[int, int]) -> bool:
        """Whether a zone holds this pixel of a picture of this size."""
        x, y = inset(x, y, size)
        return any(
            cv2.pointPolygonTest(np.array(zone, np.float32), (x / size[0], y / size[1]), False) >= 0
            for zone in self.ignore
        )


def inset(x: float, y: float, size: tuple[int, int]) -> tuple[float, float]:
    """A pixel moved to just inside the picture, so that no path slips round what was drawn to an edge."""
    margin = min(size) / 100
    return min(max(x, margin), size[0] - margin), min(max(y, margin), size[1] - margin)
