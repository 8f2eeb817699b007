"""From the person detector's cells to one row a person.

A cell holds thirteen numbers. Lengths are in cells unless said otherwise.

- 0 to 4, a body: the logarithms of the distances to its left, top, right and bottom, and its logit.
- 5 to 8, a guess at that body's head: the way from the body's centre in halves of its width and height, the
  logarithm of the head's side, and the logit that the head is in view.
- 9 to 12, a head on this cell: the way to its centre, the logarithm of its side, and its logit. Numbers 0
  to 3 are then a guess at its body.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

CELL = 8  # pixels
MOST_PEOPLE = 100
_SAME_PERSON = 0.4  # the likeness above which two rows describe one person


@inline
def _shared(a: Array, b: Array) -> float:
    """The area that two boxes have in common, given as x, y, width and height."""
    across = max(min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), 0)
    down = max(min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]), 0)
    return float(across * down)


@kernel("f8(f4[::1], f4[::1])")
def _overlap(a: Array, b: Array) -> float:
    """Intersection over union."""
    shared = _shared(a, b)
    return float(shared / (a[2] * a[3] + b[2] * b[3] - shared))


@kernel("f8(f4[::1], f4[::1], f8)")
def _likeness(a: Array, b: Array, by_heads: float) -> float:
    """How alike two rows are, from 0 to 1. The share `by_heads` is decided by their heads."""
    of_bodies, of_heads = _overlap(a, b), _overlap(a[5:], b[5:])
    return float((1 - by_heads) * of_bodies + by_heads * of_heads**0.5)


@kernel("f4[:, ::1](f4[:, :, ::1], i8, i8, f8, b1)")
def _sightings(cells: Array, width: int, height: int, least_score: float, of_heads: bool) -> Array:
    """A row for each cell that sees a body, or else for each that sees a head."""
    least, channel = math.log(least_score / (1 - least_score)), 12 if of_heads else 4
    rows = np.empty((cells.shape[0] * cells.shape[1], 10), np.float32)
    count = 0
    for down in range((height + CELL // 2 - 1) // CELL):
        for across in range((width + CELL // 2 - 1) // CELL):
            if cells[down, across, channel] < least:
                continue
            cell, row = cells[down, across], rows[count]
            x, y = (across + 0.5) * CELL, (down + 0.5) * CELL
            left, top = x - CELL * math.exp(cell[0]), y - CELL * math.exp(cell[1])
            right, bottom = x + CELL * math.exp(cell[2]), y + CELL * math.exp(cell[3])
            row[0], row[1] = max(left, 0), max(top, 0)
            row[2], row[3] = min(right, width) - row[0], min(bottom, height) - row[1]
            row[4] = 1 / (1 + math.exp(-cell[channel]))
            if of_heads:
                x, y, side = x + CELL * cell[9], y + CELL * cell[10], CELL * math.exp(cell[11])
                row[9] = 1
            else:
                x, y = (
                    (left + right + cell[5] * (right - left)) / 2,
                    (top + bottom + cell[6] * (bottom - top)) / 2,
                )
                side, row[9] = CELL * math.exp(cell[7]), 1 / (1 + math.exp(-cell[8]))
            row[5], row[6], row[7], row[8] = x - side / 2, y - side / 2, side, side
            count += 1
    return rows[:count]


@inline
def _best(rows: Array, taken: Array) -> int:
    """The row with the highest score of those that are not taken, or -1."""
    best = -1
    for n in range(len(rows)):
        if not taken[n] and (best < 0 or rows[n, 4] > rows[best, 4]):
            best = n
    return best


@kernel("f4[:, ::1](f4[:, ::1], f8)")
def _merged(rows: Array, by_heads: float) -> Array:
    """Of rows that are alike, the best gives the score, and the boxes are the mean of them all."""
    merged, taken = np.zeros((MOST_PEOPLE, 10), np.float32), np.zeros(len(rows), np.bool_)
    for found in range(MOST_PEOPLE):
        best = _best(rows, taken)
        if best < 0:
            return merged[:found]
        total = 0.0
        for n in range(len(rows)):
            if taken[n]:
                continue
            likeness = _likeness(rows[best], rows[n], by_heads * min(rows[best, 9], rows[n, 9]))
            if likeness > _SAME_PERSON or n == best:
                taken[n] = True
                weight = (rows[n, 4] * likeness) ** 2
                total += weight
                for column in range(10):
                    merged[found, column] += weight * rows[n, column]
        for column in range(10):
            merged[found, column] /= total
        merged[found, 4] = rows[best, 4]
    return merged


@kernel("f4[:, ::1](f4[:, ::1], f8)")
def _discounted(people: Array, least_score: float) -> Array:
    """A body inside a surer one is often an arm or a bag, so its score falls towards that of its own head."""
    kept, count = np.empty_like(people), 0
    for n in range(len(people)):
        row, inside = people[n], 0.0
        for other in range(len(people)):
            if people[other, 4] > row[4]:
                inside = max(inside, _shared(row, people[other]) / (row[2] * row[3]))
        for column in range(10):
            kept[count, column] = row[column]
        kept[count, 4] -= inside**2 * (row[4] - row[9])
        count += kept[count, 4] >= least_score
    return kept[:count]


@kernel("f4[:, ::1](f4[:, :, ::1], i8, i8, f8)")
def distinct_people(cells: Array, width: int, height: int, least_score: float) -> Array:
    """Rows as `PersonDetector.detect` gives them, in no order, for a picture of this size.

    Bodies and heads are found apart, since a crowd hides the one and a picture's edge the other. Each head,
    the surest first, takes the body that suits it best and absorbs the others that claim it.
    """
    bodies = _merged(_sightings(cells, width, height, least_score, False), 0.1)
    heads = _merged(_sightings(cells, width, height, least_score, True), 1.0)
    people = np.empty((len(heads) + len(bodies), 10), np.float32)
    paired = np.zeros(len(bodies), np.bool_)
    for h in range(len(heads)):
        partner, most = -1, 0.0
        for b in range(len(bodies)):
            likeness = _likeness(heads[h], bodies[b], 0.5)
            if not paired[b] and likeness > 0.75 * _SAME_PERSON and likeness**2 * bodies[b, 4] > most:
                partner, most = b, likeness**2 * bodies[b, 4]
        for column in range(9):
            people[h, column] = heads[h, column]
        people[h, 9] = heads[h, 4]
        if partner >= 0:
            paired[partner] = True
            for column in range(4):
                people[h, column] = bodies[partner, column]
            people[h, 4] = max(heads[h, 4], bodies[partner, 4])
    found = len(heads)
    for b in range(len(bodies)):
        for h in range(len(heads)):
            paired[b] |= people[h, 4] > bodies[b, 4] and _likeness(heads[h], bodies[b], 0.7) > _SAME_PERSON
        if not paired[b]:
            for column in range(9):
                people[found, column] = bodies[b, column]
            people[found, 9] = 0
            found += 1
    return _discounted(people[:found], least_score)
