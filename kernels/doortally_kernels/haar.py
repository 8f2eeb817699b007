"""The Viola-Jones scan of one pyramid level.

Three things make it quick. Eight neighbouring windows are tested at once. The integral image is 16 bits wide
and wraps round, which is exact for rectangles of up to `LARGEST_RECTANGLE` pixels. And the cascade runs stage
by stage over a band of rows, so that the survivors of each stage are grouped afresh and few lanes idle.

A cascade is five tables:

- `corners`: a row for each rectangle, with the offsets of its four corners in the integral image.
- `weights`: each rectangle's weight.
- `pairs`: a row for each stump of the common kind, a part against the whole: threshold, gain when below.
  Stump `n` owns rectangles `2n` (the whole, weight -1) and `2n + 1`.
- `nodes`: a row for every other node: threshold, the gain when below and when not, whether its tree goes on
  when below and when not, whether it is its tree's last node, its first rectangle and the one after its last.
- `stages`: a row for each stage: its range of pairs, its range of nodes, and the total that passes it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel
from doortally_kernels.lanes import (
    LANES,
    add,
    choose,
    contrast,
    load,
    multiply,
    reaching,
    rectangle,
    splat,
    widen,
)

LARGEST_RECTANGLE = 0xFFFF // 255
# Rows of windows that go through the cascade together; their part of the integral image stays in cache.
_BAND = 8

Array = NDArray[Any]


@inline
def _integrate(image: Array, stride: int, step: int) -> Array:
    """With a step of 2, each row holds its even columns, then its odd ones, so that lanes stay adjacent."""
    height, width = image.shape
    integral = np.zeros((height + 2) * stride, np.uint16)
    running = np.zeros(width + 2, np.uint16)
    half = stride // 2
    for y in range(height):
        pixels, sums, total = image[y], running[1:], 0
        for x in range(width):
            total += pixels[x]
            sums[x] = total
        above, row = integral[y * stride :], integral[(y + 1) * stride :]
        if step == 1:
            for x in range(width + 1):
                row[x] = above[x] + running[x]
        else:
            above_odd, row_odd = above[half:], row[half:]
            for x in range(width // 2 + 1):
                row[x] = above[x] + running[2 * x]
                row_odd[x] = above_odd[x] + running[2 * x + 1]
    return integral


@inline
def _slide(sums: Array, squares: Array, pixels: Array, sign: int) -> None:
    for x in range(len(pixels)):
        value = np.int32(pixels[x])
        sums[x] += sign * value
        squares[x] += sign * value * value


@inline
def _spread(sums: Array, squares: Array, inner: int, area: int, step: int, work: Array, out: Array) -> None:
    """Each window's standard deviation times its area, from the column sums of its rows."""
    totals, powers = work[0], work[1]
    total = power = 0
    for x in range(len(sums)):
        total += sums[x]
        power += squares[x]
        totals[x], powers[x] = total, power
    far_totals, far_powers = totals[inner:], powers[inner:]
    for x in range(len(out)):
        at = np.uintp(x * step)
        inside = np.float64(np.int32(far_totals[at] - totals[at]))
        variance = area * np.float64(np.int32(far_powers[at] - powers[at])) - inside * inside
        out[x] = np.sqrt(np.float32(variance))


@inline
def _passing(integral: Array, at: Any, spread: Any, cascade: tuple[Array, ...], stage: int) -> int:
    """One bit for each of the windows from `at` on that passes a stage."""
    corners, weights, pairs, nodes, stages = cascade
    total = splat(0.0)
    for n in range(np.uint32(stages[stage, 0]), np.uint32(stages[stage, 1])):
        whole, part = rectangle(integral, at, corners, 2 * n), rectangle(integral, at, corners, 2 * n + 1)
        value = contrast(part, weights[np.uintp(2 * n + 1)], whole)
        total = add(total, choose(value, multiply(spread, splat(pairs[n, 0])), pairs[n, 1], 0.0))
    reached = splat(1.0)
    for n in range(np.uint32(stages[stage, 2]), np.uint32(stages[stage, 3])):
        value = splat(0.0)
        for r in range(np.uint32(nodes[n, 6]), np.uint32(nodes[n, 7])):
            value = add(value, multiply(widen(rectangle(integral, at, corners, r)), splat(weights[r])))
        limit = multiply(spread, splat(nodes[n, 0]))
        total = add(total, multiply(reached, choose(value, limit, nodes[n, 1], nodes[n, 2])))
        reached = add(multiply(reached, choose(value, limit, nodes[n, 3], nodes[n, 4])), splat(nodes[n, 5]))
    bits: int = reaching(total, stages[stage, 4])
    return bits


@kernel(
    "i4[:, ::1](u1[:, ::1], u1[:, ::1], UniTuple(i8, 2), i8, i8, f8, b1,"
    " Tuple((u4[:, ::1], i2[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])))"
)
def scan(
    image: Array,
    wanted: Array,
    window: tuple[int, int],
    stride: int,
    step: int,
    flat: float,
    skip: bool,
    cascade: tuple[Array, ...],
) -> Array:
    """The x and y of every window that passes the whole cascade.

    `wanted` has a cell for each window position, `step` (1 or 2) pixels apart, and zero where none is tested.
    `stride` is the row length that the cascade's corners assume: even, and at least the image's width plus 4.
    A window whose standard deviation is `flat` or less is dropped. With `skip`, so is the neighbour to the
    right of a window that fails the first stage, as OpenCV does.
    """
    rows, columns = wanted.shape
    width, height = window
    area = (width - 2) * (height - 2)
    floor = np.float32(flat * area)
    integral = _integrate(image, stride, step)
    sums, squares = np.zeros(image.shape[1], np.int32), np.zeros(image.shape[1], np.int32)
    work = np.empty((2, image.shape[1]), np.int32)
    pitch = stride * step
    spreads = np.zeros(_BAND * pitch + LANES, np.float32)
    alive = np.empty(_BAND * columns + LANES + 1, np.uint32)
    found = []
    top = bottom = 1

    for band in range(0, rows, _BAND):
        origin = band * pitch
        count = np.uintp(0)
        for row in range(band, min(band + _BAND, rows)):
            cells = wanted[row]
            if not cells.any():
                continue
            for y in range(top, row * step + 1):
                if y < bottom:
                    _slide(sums, squares, image[y], -1)
            top = row * step + 1
            for y in range(max(bottom, top), top + height - 2):
                _slide(sums, squares, image[y], 1)
            bottom = top + height - 2
            start = (row - band) * pitch
            row_spreads = spreads[start : start + columns]
            _spread(sums, squares, width - 2, area, step, work, row_spreads)
            skipped = 0
            for x in range(0, columns, LANES):
                tested = 0
                for lane in range(min(LANES, columns - x)):
                    cell = np.uintp(x + lane)
                    tested |= ((cells[cell] != 0) & (row_spreads[cell] > floor)) << lane
                if not tested:
                    skipped = 0
                    continue
                bits = _passing(integral, origin + start + x, load(spreads, start + x), cascade, 0)
                for lane in range(LANES):
                    ran = (tested >> lane) & ~skipped & 1
                    alive[count] = start + x + lane
                    count += np.uintp(ran & (bits >> lane))
                    skipped = ran & ~(bits >> lane) & skip

        for stage in range(1, len(cascade[4])):
            alive[count] = 0xFFFFFFF
            read = kept = np.uintp(0)
            while read < count:
                first = np.intp(alive[read])
                bits = _passing(integral, origin + first, load(spreads, first), cascade, stage)
                while alive[read] - first < LANES:
                    place = alive[read]
                    alive[kept] = place
                    kept += np.uintp((bits >> (place - first)) & 1)
                    read += np.uintp(1)
            count = kept
        for place in alive[:count]:
            found.append((place % pitch * step, (band + place // pitch) * step))

    windows = np.empty((len(found), 2), np.int32)
    for n, (x, y) in enumerate(found):
        windows[n, 0], windows[n, 1] = x, y
    return windows
