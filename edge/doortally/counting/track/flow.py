"""Optical flow: how one patch of a person moves from a picture to the next."""

import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.sighting import Move, Sighting
from doortally.system.arrays import Box, Floats
from doortally_kernels.motion import SIDE, find_patch, sample

# How far the search goes, in patches a second.
_REACH = 5.0
# How much better a match must be at the rim of the search than at the guess.
_PULL = 0.15
# Swinging limbs look like growth, so a body's patch holds more strongly to its size than a head's.
_RIGID_HEAD, _RIGID_BODY = 1.0, 30.0
# A head that is at least this share of the picture's shorter side has enough detail to be followed.
_CLEAR_HEAD = 1 / 20
# A body is followed down to so many of its widths, since legs swing.
_TRUNK = 1.7


def patch_of(person: Sighting, size: tuple[int, int]) -> tuple[Box, bool]:
    """The part that is followed, and whether it is the head, which a crowd hides last."""
    x, y, side = person.head
    if person.has_head and side > _CLEAR_HEAD * min(size):
        side *= 1.25
        return (x - side / 2, y - side * 0.6, side, side), True
    return (person.x, person.y, person.width, min(person.height, _TRUNK * person.width)), False


def follow(before: Picture, after: Picture, person: Sighting) -> tuple[Move, float]:
    """How someone has moved, and how alike their patch still is, from -1 to 1."""
    (left, top, width, height), is_head = patch_of(person, after.size)
    x, y, seconds = left + width / 2, top + height / 2, after.time - before.time
    step = (width * height) ** 0.5 / SIDE
    (old, pixel), (new, _) = before.level(step), after.level(step)
    across, down = person.across * seconds / pixel, person.down * seconds / pixel
    dx, dy, growth, alike = find_patch(
        old, new, x / pixel, y / pixel, width / pixel, height / pixel, across, down, 1.0,
        round(min(_REACH * seconds, 1) * SIDE), _PULL, _RIGID_HEAD if is_head else _RIGID_BODY,
    )  # fmt: skip
    return Move(x, y, dx * pixel, dy * pixel, growth), alike


def face_patch(picture: Picture, position: HeadPosition, side: int, border: int = 0) -> Floats:
    """A face resampled to `side` pixels, with `border` more all round."""
    level, pixel = picture.level(position.size / side / 2)
    patch = np.empty((side + 2 * border,) * 2, np.float32)
    step = position.size / side / pixel
    sample(level, position.x / pixel, position.y / pixel, step, step, patch)
    return patch
