"""The person detector's input, and the way from its cells to one row a person.

Each cell describes the person whose head is on it or, if that head is hidden, whose body is. Lengths are
given in cells: a size by its logarithm, and an offset by its inverse hyperbolic sine.

- 0: the logit that someone is there.
- 1 to 4: the distances to the left, top, right and bottom of what shows of them.
- 5 to 8: the offset of their head's centre, the head's side, and the logit that the head is in view.
- 9 to 11: the offset of the place where they stand, and the error to expect in it.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

CELL, PATCH = 8, 4  # pixels
OUTPUTS, ROW = 12, 13
MOST_PEOPLE = 100
_SAME_PERSON = 0.4  # the likeness above which two rows describe one person


@kernel("void(u1[:, ::1], u1[:, ::1], u1[:, ::1], f4, f4[:, :, ::1])", fastmath=True)
def fill_patches(now: Array, before: Array, scene: Array, gain: float, patches: Array) -> None:
    """Give each patch its pixels, then their change since `before`, then their difference from `scene`."""
    area, limit = PATCH * PATCH, np.float32(127)
    for row in range(patches.shape[0] * PATCH):
        a, b, c, first = now[row], before[row], scene[row], row % PATCH * PATCH
        for column in range(patches.shape[1]):
            patch = patches[row // PATCH, column]
            for n in range(PATCH):
                x, at = np.uint64(column * PATCH + n), np.uint64(first + n)
                level = gain * np.float32(a[x])
                patch[at] = min(level - limit, limit)
                patch[at + np.uint64(area)] = min(max(level - gain * np.float32(b[x]), -limit), limit)
                patch[at + np.uint64(2 * area)] = min(max(level - gain * np.float32(c[x]), -limit), limit)


@kernel("f8(f4[::1], f4[::1])")
def _overlap(a: Array, b: Array) -> float:
    """Intersection over union, of boxes given as x, y, width and height."""
    across = max(min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]), 0)
    down = max(min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]), 0)
    return float(across * down / (a[2] * a[3] + b[2] * b[3] - across * down))


@inline
def _likeness(a: Array, b: Array) -> float:
    """How alike two rows are, from 0 to 1. Heads decide as far as both are in view, and bodies the rest."""
    by_heads = 0.7 * min(a[9], b[9])
    return float((1 - by_heads) * _overlap(a, b) + by_heads * _overlap(a[5:], b[5:]) ** 0.5)


@inline
def _chance(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@kernel("f4[:, ::1](f4[:, :, ::1], i8, i8, f8)")
def _sightings(cells: Array, width: int, height: int, least_score: float) -> Array:
    """A row for each cell that sees somebody."""
    least, count = math.log(least_score / (1 - least_score)), 0
    rows = np.empty((cells.shape[0] * cells.shape[1], ROW), np.float32)
    for down in range((height + CELL // 2 - 1) // CELL):
        for across in range((width + CELL // 2 - 1) // CELL):
            if cells[down, across, 0] < least:
                continue
            cell, row = cells[down, across], rows[count]
            side = CELL * math.exp(cell[7])
            for axis, middle, limit in ((0, (across + 0.5) * CELL, width), (1, (down + 0.5) * CELL, height)):
                row[axis] = max(middle - CELL * math.exp(cell[1 + axis]), 0)
                row[2 + axis] = min(middle + CELL * math.exp(cell[3 + axis]), limit) - row[axis]
                row[5 + axis], row[7 + axis] = middle + CELL * math.sinh(cell[5 + axis]) - side / 2, side
                row[10 + axis] = middle + CELL * math.sinh(cell[9 + axis])
            row[4], row[9], row[12] = _chance(cell[0]), _chance(cell[8]), CELL * math.exp(cell[11])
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


@kernel("f4[:, ::1](f4[:, :, ::1], i8, i8, f8)")
def distinct_people(cells: Array, width: int, height: int, least_score: float) -> Array:
    """Rows as `PersonDetector.detect` gives them, for a picture of this size.

    Of cells that are alike, the best gives the score, and the rest of the row is the mean of them all.
    """
    rows = _sightings(cells, width, height, least_score)
    merged, taken = np.zeros((MOST_PEOPLE, ROW), np.float32), np.zeros(len(rows), np.bool_)
    for found in range(MOST_PEOPLE):
        best = _best(rows, taken)
        if best < 0:
            return merged[:found]
        total = 0.0
        for n in range(len(rows)):
            if taken[n]:
                continue
            likeness = _likeness(rows[best], rows[n])
            if likeness > _SAME_PERSON or n == best:
                taken[n] = True
                weight = (rows[n, 4] * likeness) ** 2
                total += weight
                for column in range(ROW):
                    merged[found, column] += weight * rows[n, column]
        for column in range(ROW):
            merged[found, column] /= total
        merged[found, 4] = rows[best, 4]
    return merged
