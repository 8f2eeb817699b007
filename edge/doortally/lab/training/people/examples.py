"""What the detector learns from: three layers of a picture, and a table of the people in it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from doortally.system.arrays import Floats, Image

# The columns of a table. Whatever nobody has labelled is NaN.
BOX = slice(0, 4)  # left, top, right and bottom of what shows of the person
KIND = 4
HEAD, SIDE = slice(5, 7), 7  # the centre and the side of the head's square
SHOWS = 8  # 1 if the head is in view, and 0 if it is hidden. If it is NaN, the head's place is a guess
FEET = slice(9, 11)  # where the person stands, even if that is hidden
COLUMNS = 11
# The kinds. A roughly boxed person teaches no box. Nothing in a doubtful box is right or wrong.
PERSON, ROUGHLY_BOXED, DOUBTFUL = 1, 2, -1
HEAD_M = 0.23  # the side of a head's square
_KEPT_PIXELS = 480 * 300


@dataclass(frozen=True)
class Example:
    """`layers` holds the picture, the look before it and the empty scene, or else only the picture."""

    layers: Image
    people: Floats
    is_still: bool = False  # nobody knows the look before it


def table(boxes: ArrayLike, kind: ArrayLike = PERSON) -> Floats:
    """People of whom only the boxes are known."""
    corners = np.reshape(boxes, (-1, 4))
    people = np.full((len(corners), COLUMNS), np.nan, np.float32)
    people[:, BOX], people[:, KIND] = corners, kind
    return people


def around_heads(heads: Floats) -> Floats:
    """People of whom only the centre and side of the head are known."""
    centres, sides = heads[:, :2], heads[:, 2:]
    people = table(np.hstack([centres - 1.2 * sides, centres + sides * (1.2, 2)]), ROUGHLY_BOXED)
    people[:, 5:SHOWS], people[:, SHOWS] = heads, 1
    return people


def shrunk(example: Example) -> Example:
    """No larger than training can use, so that every example fits in memory."""
    zoom = min((_KEPT_PIXELS / np.prod(example.layers.shape[:2])) ** 0.5, 1)
    layers = cv2.resize(example.layers, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return replace(example, layers=layers, people=moved(example.people, np.eye(2, 3) * zoom))


def moved(people: Floats, move: Floats) -> Floats:
    """The table of a picture that has gone through this affine map."""
    people, linear = people.copy(), move[:, :2]
    middles, halves = (people[:, :2] + people[:, 2:4]) / 2, (people[:, 2:4] - people[:, :2]) / 2
    # A turned person fills neither the corners of their box nor just the oval within it.
    spans = linear * halves[:, None]
    halves = 0.85 * np.linalg.norm(spans, axis=2) + 0.15 * np.abs(spans).sum(2)
    middles = middles @ linear.T + move[:, 2]
    people[:, BOX] = np.hstack([middles - halves, middles + halves])
    for point in (HEAD, FEET):
        people[:, point] = people[:, point] @ linear.T + move[:, 2]
    people[:, SIDE] *= np.sqrt(abs(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0]))
    return people


def shared(box: Floats, others: Floats) -> Floats:
    """The area that a box has in common with each of the others. All are given by their corners."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    return np.asarray(sides.clip(0).prod(1))


def overlaps(box: Floats, others: Floats) -> Floats:
    """Intersection over union."""
    common, areas = shared(box, others), (others[:, 2:] - others[:, :2]).prod(1)
    return np.asarray(common / ((box[2:] - box[:2]).prod() + areas - common))


def upright(people: Floats, height: int) -> Floats:
    """Adds what follows from standing upright in a level picture: feet, and a guess at an unlabelled head."""
    left, top, right, bottom = people[:, BOX].T
    middle, side = (left + right) / 2, np.minimum(0.45 * (right - left), 0.4 * (bottom - top))
    headless = np.isnan(people[:, SIDE])
    people[headless, 5:8] = np.column_stack([middle, top + side / 2, side])[headless]
    whole = (bottom - top > 2.3 * (right - left)) & (bottom < 0.98 * height)
    people[whole, FEET] = np.column_stack([middle, bottom - 0.03 * (bottom - top)])[whole]
    return people
