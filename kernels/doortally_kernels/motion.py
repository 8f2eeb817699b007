"""What changes between two pictures, and where a patch of one has gone in the other.

The kernels use plain loops, because numba's array expressions cost megabytes of memory when they are loaded.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

# Every patch is resampled to this many cells a side, so that near and far people cost the same.
SIDE = 16
# Added to a patch's variance, in squared grey levels, so that the noise of a flat wall matches nothing.
_FLAT = 0.5
# The share of its brightness by which a cell changes through coding and the trembling of the camera.
_GRAIN = 0.02
# The most that a restless cell must change by, beyond what any cell must.
_RESTLESS = 8.0
# Steps of the histograms that stand in for sorting: of a row's gain, and of noise in grey levels.
_BINS, _GAIN_STEP, _NOISE_STEP = 256, 1 / 128, 1 / 16


@inline
def _quantile(counts: Array, rank: float) -> int:
    seen = 0
    for index in range(len(counts)):
        seen += counts[index]
        if seen > rank:
            return index
    return len(counts) - 1


@kernel("i8(u1[:, ::1], f4[:, :, ::1], u1[:, ::1], f4, f4, f4, b1)", fastmath=True)
def changed_cells(
    samples: Array, memory: Array, mask: Array, blend: float, floor: float, margin: float, is_occupied: bool
) -> int:
    """Mark in `mask` the cells that differ from the recent past, and return their number.

    A cell is the mean of 2×2 `samples`. The two layers of `memory` are the recent past, which takes in the
    share `blend` of the cells, and how restless each cell is, as leaves are, while nobody is there.

    Each row is first brought to the past's brightness, because lamps and exposure change whole rows. A cell
    must differ by `floor`, and by `margin` times the noise.
    """
    rows, columns = mask.shape
    change, least = np.empty((rows, columns), np.float32), np.empty((rows, columns), np.float32)
    counts, noise = np.zeros(_BINS, np.int32), np.zeros(_BINS, np.int32)
    cells, dark, grain = np.empty(columns, np.float32), np.float32(4), np.float32(_GRAIN)
    for y in range(rows):
        upper, lower = samples[2 * y], samples[2 * y + 1]
        old = memory[0, y]
        for x in range(columns):
            total = np.float32(upper[2 * x]) + np.float32(upper[2 * x + 1])
            cells[x] = (total + np.float32(lower[2 * x]) + np.float32(lower[2 * x + 1])) * np.float32(0.25)
        counts[:] = 0
        for x in range(0, columns, 2):
            counts[min(int((cells[x] + dark) / (old[x] + dark) / _GAIN_STEP + 0.5), _BINS - 1)] += 1
        gain = np.float32(_quantile(counts, columns / 4) * _GAIN_STEP)
        for x in range(columns):
            # What is burnt out, or has a light of its own, does not follow the row.
            change[y, x] = cells[x] + dark - gain * (old[x] + dark)
            least[y, x] = min(abs(change[y, x]), abs(cells[x] - old[x])) - grain * old[x]
            old[x] += blend * (cells[x] - old[x])
        # Noise differs from one cell to the next, where light does not.
        for x in range(1, columns, 4):
            noise[min(int(abs(change[y, x] - change[y, x - 1]) / _NOISE_STEP), _BINS - 1)] += 1
    # The quietest third of the picture shows the noise, even when a crowd fills the rest.
    bar = np.float32(max(floor, margin * _NOISE_STEP * (_quantile(noise, noise.sum() / 3) + 0.5)))
    changed, restless = 0, memory[1]
    for y in range(rows):
        for x in range(columns):
            mask[y, x] = least[y, x] > bar + restless[y, x]
            seen = np.float32(0) if is_occupied else min(np.float32(4) * least[y, x], np.float32(_RESTLESS))
            restless[y, x] += np.float32(0.3 if seen > restless[y, x] else 0.05) * (
                max(seen, 0) - restless[y, x]
            )
            changed += mask[y, x]
    return changed


@kernel("void(u1[:, ::1], f8, f8, f8, f8, f4[:, ::1])", fastmath=True)
def sample(picture: Array, x: float, y: float, across: float, down: float, patch: Array) -> None:
    """Fill a square `patch` from around x, y, at steps of `across` and `down` pixels. Edges are repeated."""
    rows, columns = picture.shape
    side = len(patch)
    middle = (side - 1) / 2
    for j in range(side):
        v = min(max(y - 0.5 + (j - middle) * down, 0.0), rows - 1.001)
        top = int(v)
        b = np.float32(v - top)
        upper, lower = picture[top], picture[top + 1]
        for i in range(side):
            u = min(max(x - 0.5 + (i - middle) * across, 0.0), columns - 1.001)
            left = np.uint32(u)
            right, a = left + np.uint32(1), np.float32(u - left)
            above = np.float32(upper[left]) + a * (np.float32(upper[right]) - np.float32(upper[left]))
            below = np.float32(lower[left]) + a * (np.float32(lower[right]) - np.float32(lower[left]))
            patch[j, i] = above + b * (below - above)


@kernel("f4(f4[:, ::1], f4[:, ::1], f4[:, ::1], u8, u8)", fastmath=True)
def _likeness(pattern: Array, weights: Array, patch: Array, left: int, top: int) -> float:
    """The weighted correlation of part of `patch` with a pattern that is weighted and normalised already."""
    product = mean = square = np.float32(0)
    level = patch[top + np.uint64(SIDE // 2), left + np.uint64(SIDE // 2)]
    for j in range(SIDE):
        row = patch[top + np.uint64(j)]
        for i in range(SIDE):
            value = row[left + np.uint64(i)] - level
            product += pattern[j, i] * value
            mean += weights[j, i] * value
            square += weights[j, i] * value * value
    return float(product / np.sqrt(abs(square - mean * mean) + _FLAT))


@kernel("f8(f4[:, ::1], f4[:, ::1], f4[:, ::1])", fastmath=True)
def _product(a: Array, b: Array, weights: Array) -> float:
    total = np.float32(0)
    for j in range(SIDE):
        for i in range(SIDE):
            total += a[j, i] * b[j, i] * weights[j, i]
    return float(total)


@kernel("void(f4[:, ::1], f4[:, ::1])", fastmath=True)
def _normalise(patch: Array, weights: Array) -> None:
    """Give a patch a weighted mean of 0 and a weighted variance of about 1."""
    mean = square = 0.0
    for j in range(SIDE):
        for i in range(SIDE):
            mean += patch[j, i] * weights[j, i]
    for j in range(SIDE):
        for i in range(SIDE):
            square += (patch[j, i] - mean) ** 2 * weights[j, i]
    scale = 1 / math.sqrt(square + _FLAT)
    for j in range(SIDE):
        for i in range(SIDE):
            patch[j, i] = (patch[j, i] - mean) * scale


@inline
def _slopes(levels: Array) -> Array:
    """How each cell changes as the patch moves across, moves down and grows."""
    slopes = np.zeros((3, SIDE, SIDE), np.float32)
    for j in range(1, SIDE - 1):
        for i in range(1, SIDE - 1):
            across, down = (
                (levels[j, i + 1] - levels[j, i - 1]) / 2,
                (levels[j + 1, i] - levels[j - 1, i]) / 2,
            )
            slopes[0, j, i], slopes[1, j, i] = across, down
            slopes[2, j, i] = across * (i - (SIDE - 1) / 2) + down * (j - (SIDE - 1) / 2)
    return slopes


@kernel("UniTuple(f8, 4)(u1[:, ::1], u1[:, ::1], f8, f8, f8, f8, f8, f8, f8, i8, f8, f8)", fastmath=True)
def find_patch(
    before: Array, after: Array, x: float, y: float, width: float, height: float,
    dx: float, dy: float, growth: float, reach: int, pull: float, rigid: float,
) -> tuple[float, float, float, float]:  # fmt: skip
    """How the patch around x, y has moved and grown, and how alike it still is, from -1 to 1.

    `dx`, `dy` and `growth` are a guess. The search goes `reach` cells from it, and at that distance a match
    must be better by `pull`. The more `rigid` a patch is, the less it grows: 3 about halves a face's growth.
    """
    rows, columns = before.shape
    across, down = width / SIDE, height / SIDE
    levels, patch = np.empty((SIDE, SIDE), np.float32), np.empty((SIDE, SIDE), np.float32)
    weights = np.empty((SIDE, SIDE), np.float32)
    sample(before, x, y, across, down, levels)
    sample(after, x, y, across, down, patch)
    # What stays unchanged in place is background, and would hold the patch back. So would the picture's edge.
    bright = dim = 1.0
    for j in range(SIDE):
        for i in range(SIDE):
            bright, dim = bright + levels[j, i], dim + patch[j, i]
    usual, total, counted = 0.5, 0.0, 0
    for j in range(SIDE):
        for i in range(SIDE):
            patch[j, i] = abs(patch[j, i] * bright / dim - levels[j, i])
            usual += patch[j, i] / SIDE**2
    for j in range(SIDE):
        for i in range(SIDE):
            u, v = i - (SIDE - 1) / 2, j - (SIDE - 1) / 2
            central = 1 - (u * u + v * v) / (SIDE * SIDE / 2)
            is_seen = 0 < x + u * across < columns and 0 < y + v * down < rows
            stays = 0 < x + dx + u * across * growth < columns and 0 < y + dy + v * down * growth < rows
            weights[j, i] = central * central * min(0.15 + patch[j, i] / usual, 1.0) * (is_seen and stays)
            total, counted = total + weights[j, i], counted + (is_seen and stays)
    if counted < SIDE * SIDE / 4:
        return dx, dy, growth, 0.0
    for j in range(SIDE):
        for i in range(SIDE):
            weights[j, i] /= total
    _normalise(levels, weights)
    pattern = np.empty((SIDE, SIDE), np.float32)
    for j in range(SIDE):
        for i in range(SIDE):
            pattern[j, i] = levels[j, i] * weights[j, i]

    region = np.empty((SIDE + 2 * reach, SIDE + 2 * reach), np.float32)
    sample(after, x + dx, y + dy, across * growth, down * growth, region)
    best, u, v = -9.0, 0.0, 0.0
    for j in range(-reach, reach + 1):
        for i in range(-reach, reach + 1):
            far = (i * i + j * j) / (reach * reach)
            # Far from the guess, every other place is enough.
            if far <= 1 and (far < 0.1 or (i + j) % 2 == 0):
                score = _likeness(pattern, weights, region, reach + i, reach + j) - pull * far
                if score > best:
                    best, u, v = score, i, j

    dx, dy = dx + u * across * growth, dy + v * down * growth

    # Gauss-Newton steps bring the match to a fraction of a cell.
    slopes = _slopes(levels)
    normal = np.zeros((3, 3))
    for a in range(3):
        for b in range(3):
            normal[a, b] = _product(slopes[a], slopes[b], weights) + 1e-4 * (a == b)
    normal[2, 2] += rigid
    step, pushes, guessed = np.zeros(3), np.zeros(3), (1 + growth) / 2
    for _ in range(3):
        sample(after, x + dx, y + dy, across * growth, down * growth, patch)
        _normalise(patch, weights)
        for a in range(3):
            pushes[a] = _product(slopes[a], levels, weights) - _product(slopes[a], patch, weights)
        pushes[2] += rigid * (guessed - growth)
        step[:] = 0
        for _ in range(6):
            for a in range(3):
                left = pushes[a] - normal[a, 0] * step[0] - normal[a, 1] * step[1] - normal[a, 2] * step[2]
                step[a] += left / normal[a, a]
        dx += min(max(step[0], -1.0), 1.0) * across * growth
        dy += min(max(step[1], -1.0), 1.0) * down * growth
        growth *= 1 + min(max(step[2], -0.06), 0.06)
    sample(after, x + dx, y + dy, across * growth, down * growth, patch)
    return dx, dy, growth, _likeness(pattern, weights, patch, 0, 0)
