"""From the person detector's cells to one row a person.

A cell holds nine numbers: the logarithms of its distances, in cells, to the body's left, top, right and
bottom; the body's logit; the way to the head's centre, in halves of the body's width and height; the
logarithm of the head's side, in cells; and the logit that the head is in view.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

CELL = 8  # pixels
MOST_PEOPLE = 100


@inline
def _decode(cell: Array, x: float, y: float, width: int, height: int, row: Array) -> None:
    left, top = x - CELL * math.exp(cell[0]), y - CELL * math.exp(cell[1])
    right, bottom = x + CELL * math.exp(cell[2]), y + CELL * math.exp(cell[3])
    side = CELL * math.exp(cell[7])
    row[0], row[1] = max(left, 0), max(top, 0)
    row[2], row[3] = min(right, width) - row[0], min(bottom, height) - row[1]
    row[4] = 1 / (1 + math.exp(-cell[4]))
    row[5] = (left + right + cell[5] * (right - left) - side) / 2
    row[6] = (top + bottom + cell[6] * (bottom - top) - side) / 2
    row[7] = row[8] = side
    row[9] = 1 / (1 + math.exp(-cell[8]))


@inline
def _overlap(a: Array, b: Array) -> float:
    """Intersection over union, of boxes given as x, y, width and height."""
    across = max(min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), 0)
    down = max(min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]), 0)
    return float(across * down / (a[2] * a[3] + b[2] * b[3] - across * down))


@inline
def _likeness(a: Array, b: Array) -> float:
    """Bodies overlap in a crowd and heads do not, so heads count as far as both are in view."""
    heads = 0.5 * min(a[9], b[9])
    of_bodies, of_heads = _overlap(a, b), _overlap(a[5:], b[5:])
    return float((1 - heads) * of_bodies + heads * of_heads**0.5)


@kernel("f4[:, ::1](f4[:, :, ::1], i8, i8, f8)")
def distinct_people(cells: Array, width: int, height: int, least_score: float) -> Array:
    """Rows as `PersonDetector.detect` gives them, for a picture that covers this much of the cells.

    Several cells see each person. The best one gives the score, and the boxes are the mean of them all.
    """
    least = math.log(least_score / (1 - least_score))
    rows = np.empty((cells.shape[0] * cells.shape[1], 10), np.float32)
    count = 0
    for down in range((height + CELL // 2) // CELL):
        for across in range((width + CELL // 2) // CELL):
            if cells[down, across, 4] >= least:
                x, y = (across + 0.5) * CELL, (down + 0.5) * CELL
                _decode(cells[down, across], x, y, width, height, rows[count])
                count += 1
    people = np.zeros((MOST_PEOPLE, 10), np.float32)
    taken = np.zeros(count, np.bool_)
    found = 0
    while found < MOST_PEOPLE:
        best = -1
        for n in range(count):
            if not taken[n] and (best < 0 or rows[n, 4] > rows[best, 4]):
                best = n
        if best < 0:
            break
        total = 0.0
        for n in range(count):
            if taken[n]:
                continue
            likeness = _likeness(rows[best], rows[n])
            if likeness > 0.4 or n == best:
                taken[n] = True
                weight = (rows[n, 4] * likeness) ** 2
                total += weight
                for column in range(10):
                    people[found, column] += weight * rows[n, column]
        for column in range(10):
            people[found, column] /= total
        people[found, 4] = rows[best, 4]
        found += 1
    return people[:found]
