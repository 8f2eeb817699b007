"""Uniform local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002), counted in cells around points."""

import math

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

BINS = 59
GRID = 4  # cells along each side of a patch


def _bins() -> NDArray[np.uint8]:
    """The bin of each 8-bit pattern, in scikit-image's `nri_uniform` order.

    No bits, then each run of 1 to 7 bits at each of 8 places, then all bits, then everything else.
    """
    table = np.full(256, 58, np.uint8)
    table[0], table[255] = 0, 57
    for length in range(1, 8):
        for turn in range(8):
            run = (1 << length) - 1
            table[((run << 8 | run) >> turn) & 255] = 1 + (length - 1) * 8 + turn
    return table


BIN_OF = _bins()


@inline
def _patterns(pixels: NDArray[np.float32], width: int, radius: int, out: NDArray[np.uint8]) -> None:
    """Compare each pixel with 8 points on a circle.

    The picture is one flat row, so that each neighbour is one long loop that the compiler vectorises.
    Patterns within `radius` of the left and right edges wrap around, and must not be used.
    """
    margin = radius * width + radius
    count = len(pixels) - 2 * margin
    centre, codes = pixels[margin:], out[margin:]
    near = int(radius / math.sqrt(2))
    part = radius / math.sqrt(2) - near
    w_near, w_side, w_far = np.float32((1 - part) ** 2), np.float32(part * (1 - part)), np.float32(part**2)

    right, up = pixels[margin + radius :], pixels[margin - radius * width :]
    left, down = pixels[margin - radius :], pixels[margin + radius * width :]
    for i in range(count):
        here = centre[i]
        codes[i] = (right[i] >= here) | (up[i] >= here) << 2 | (left[i] >= here) << 4 | (down[i] >= here) << 6

    for quarter in range(4):
        across = 1 if quarter in (0, 3) else -1
        along = -width if quarter < 2 else width
        start = margin + near * (across + along)
        a, b = pixels[start:], pixels[start + across :]
        c, d = pixels[start + along :], pixels[start + across + along :]
        bit = np.uint8(2 << 2 * quarter)
        for i in range(count):
            # Interpolating differences, not values, keeps a tie on flat ground an exact tie.
            here = centre[i]
            rise = w_near * (a[i] - here) + w_side * ((b[i] - here) + (c[i] - here)) + w_far * (d[i] - here)
            codes[i] |= bit if rise >= 0 else np.uint8(0)


@kernel("void(f4[:, ::1], i8, i8, f4[:, ::1], f4, f4[:, :, ::1])")
def add_histograms(
    picture: NDArray[np.float32],
    radius: int,
    cell: int,
    points: NDArray[np.float32],
    weight: float,
    out: NDArray[np.float32],
) -> None:
    """Add `weight` times the square root of each histogram, as shares of its cell, to `out`.

    Around each (x, y) of `points` lie 4 × 4 cells of `cell` pixels a side. A patch that would leave
    the picture is moved inside. `out` is (points, 16, 59).
    """
    height, width = picture.shape
    side = GRID * cell
    if min(radius, cell) < 1 or side + 2 * radius > min(height, width):
        raise ValueError("the patch does not fit in the picture")
    if out.shape != (len(points), GRID * GRID, BINS) or points.shape[1] != 2:
        raise ValueError("the histograms or the points have the wrong shape")
    bins = np.zeros(height * width, np.uint8)
    _patterns(picture.reshape(-1), width, radius, bins)
    for i in range(len(bins)):
        bins[i] = BIN_OF[bins[i]]

    # Neighbouring pixels often share a bin, and adding to one counter twice in a row stalls the processor.
    # So the innermost loop goes across the cells, each with counters of its own.
    counts = np.empty(GRID * GRID * BINS, np.int32)
    share = np.float32(1 / (cell * cell))
    step, cells, stride = np.uint64(cell), np.uint64(GRID), np.uint64(BINS)
    for point in range(len(points)):
        left = min(max(int(np.floor(points[point, 0] - side / 2 + 1)), radius), width - radius - side)
        top = min(max(int(np.floor(points[point, 1] - side / 2 + 1)), radius), height - radius - side)
        counts[:] = 0
        for y in range(side):
            row = np.uint64((top + y) * width + left)
            first = np.uint64(y // cell * GRID * BINS)
            for x in range(step):
                for column in range(cells):
                    counts[first + column * stride + bins[row + column * step + x]] += 1
        sums = out[point].reshape(-1)
        for i in range(len(counts)):
            sums[i] += weight * np.sqrt(np.float32(counts[i]) * share)
