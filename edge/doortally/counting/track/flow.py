"""Optical flow: how one patch of a person moves from a picture to the next."""

from typing import NamedTuple

import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.head_position import HeadPosition
from doortally.system.arrays import Box, Floats
from doortally_kernels.motion import SIDE, find_patch, sample

# The correlation of a patch before and after, below which something else has taken its place. More is asked
# of a blind step, which no detector has vouched for.
_ALIKE, _ALIKE_BLIND = 0.6, 0.8
# How much better a match must be at the rim of the search than at the guess.
_PULL = 0.15
# Swinging limbs look like growth, so a body's patch holds more strongly to its size than a head's.
_RIGID_HEAD, _RIGID_BODY = 0.5, 30.0
# The most that a body grows in a second, as a share of its size.
_SWELL = 0.25
_FARTHEST = 24  # cells


class Move(NamedTuple):
    """The point x, y goes by dx, dy, and everything around it grows by a factor."""

    x: float
    y: float
    dx: float
    dy: float
    growth: float

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self.x + self.dx + (x - self.x) * self.growth, self.y + self.dy + (y - self.y) * self.growth

    def box(self, box: Box) -> Box:
        return *self.point(box[0], box[1]), box[2] * self.growth, box[3] * self.growth

    def steadied(self, seconds: float) -> "Move":
        """For a body, whose feet are so far from the point that an error in growth would fling them."""
        return self._replace(growth=1 + min(max(self.growth - 1, -_SWELL * seconds), _SWELL * seconds))

    def position(self, position: HeadPosition) -> HeadPosition:
        return HeadPosition(*self.point(position.x, position.y), position.size * self.growth)


def follow(
    before: Picture,
    after: Picture,
    shape: tuple[float, float],
    guess: Move,
    reach: float,
    *,
    is_head: bool,
    is_blind: bool,
) -> Move | None:
    """The true move of the patch of this width and height that is centred on a guess's point.

    The search goes `reach` patches from the guess. None says that the patch is hidden or too changed.
    """
    step = (shape[0] * shape[1]) ** 0.5 / SIDE
    (old, pixel), (new, _) = before.level(step), after.level(step)
    x, y, dx, dy, growth = guess
    dx, dy, growth, alike = find_patch(
        old, new, x / pixel, y / pixel, shape[0] / pixel, shape[1] / pixel, dx / pixel, dy / pixel, growth,
        min(round(reach * SIDE), _FARTHEST), _PULL, _RIGID_HEAD if is_head else _RIGID_BODY,
    )  # fmt: skip
    return (
        Move(x, y, dx * pixel, dy * pixel, growth)
        if alike >= (_ALIKE_BLIND if is_blind else _ALIKE)
        else None
    )


def face_patch(picture: Picture, position: HeadPosition, side: int, border: int = 0) -> Floats:
    """A face resampled to `side` pixels, with `border` more all round."""
    level, pixel = picture.level(position.size / side / 2)
    patch = np.empty((side + 2 * border,) * 2, np.float32)
    step = position.size / side / pixel
    sample(level, position.x / pixel, position.y / pixel, step, step, patch)
    return patch
