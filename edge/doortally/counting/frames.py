"""A frame, as every source yields it."""

from collections.abc import Callable
from dataclasses import dataclass

from doortally.system.arrays import Image


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright picture.

    `gray` may be a view of a decoder's luma plane. `time` is in seconds and rises: a file's own time, or the
    monotonic time of capture. `colour` makes the BGR picture, which few frames need.
    """

    gray: Image
    time: float
    colour: Callable[[], Image]
