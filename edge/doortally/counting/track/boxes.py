"""The geometry of boxes."""

from doortally.system.arrays import Box


def common_area(a: Box, b: Box) -> float:
    across = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    down = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return across * down if across > 0 and down > 0 else 0.0


def overlap(a: Box, b: Box) -> float:
    """The area that two boxes share, as a part of the area that they cover together."""
    common = common_area(a, b)
    return common and common / (a[2] * a[3] + b[2] * b[3] - common)


def share_within(box: Box, other: Box) -> float:
    """How much of `box` lies in `other`."""
    common = common_area(box, other)
    return common and common / (box[2] * box[3])


def clipped(box: Box, size: tuple[int, int]) -> Box:
    """The part of a box that lies in a picture, at least one pixel large."""
    x, y, width, height = box
    if x >= 0 and y >= 0 and x + width <= size[0] and y + height <= size[1]:
        return box
    left, top = min(max(x, 0), size[0] - 1), min(max(y, 0), size[1] - 1)
    return left, top, max(min(x + width, size[0]) - left, 1), max(min(y + height, size[1]) - top, 1)
