"""What an installer may draw on a camera's picture."""

from dataclasses import dataclass

# x and y as shares of the picture's width and height, from its top left corner.
Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Doorway:
    """A counting line, and polygons in which no track opens. With no line, the picture's edges decide."""

    line: tuple[Point, Point] | None = None
    ignore: tuple[tuple[Point, ...], ...] = ()
