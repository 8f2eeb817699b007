"""Matching exits to visits.

Exits are rows and visits are slots. Row `e` has `size[e]` edges, and edge `k` leads to visit `slot[e, k]`.
Leaving a visit unmatched has weight 1, and leaving a row unmatched has weight `other[e]`.

The kernels avoid `np.zeros` and array methods, each of which adds a tenth of a second to a first start.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

_UNDECIDED = -2


@kernel("f4[::1](f4[:, ::1], i4[::1], i8[::1], f4[:, ::1], f4[:, ::1], f4[::1])", fastmath=True)
def quadratic_scores(
    vectors: Array, group: Array, slots: Array, linear: Array, square: Array, constant: Array
) -> Array:
    """`linear·x + square·x² + constant` for each slot's vector, with its group's terms, in one pass."""
    scores = np.empty(len(slots), np.float32)
    for i, v in enumerate(slots):
        g = group[v]
        total = np.float32(0)
        x, a, b = vectors[v], linear[g], square[g]
        for d in range(len(x)):
            total += x[d] * (a[d] + b[d] * x[d])
        scores[i] = total + constant[g]
    return scores


@kernel(
    "void(i8[::1], i4[::1], i4[:, ::1], i4[:, :, ::1], u1[:, ::1], f4[::1], f4[::1], f8[::1], f8[::1],"
    " f8[::1], f8[::1], f8[::1], f8[::1], f8[:, ::1])"
)
def weigh(
    rows: Array, size: Array, slot: Array, cell: Array, dwell: Array, face_ratio: Array, clothes_ratio: Array,
    density: Array, repeat: Array, time: Array, unmatched: Array, returned: Array, returned_at: Array,
    weight: Array,
) -> None:  # fmt: skip
    """Each edge's weight: looks, dwell, and whether the visit's person seems to have come back since.

    `repeat` is the chance that a visit of each age is an earlier one by the same person. It limits what a
    face can prove.
    """
    for e in rows:
        for k in range(size[e]):
            v = slot[e, k]
            back = 1 + returned[v] if time[e] <= returned_at[v] else 1.0
            faces = face_ratio[cell[e, k, 0]]
            looks = faces / (1 + faces * repeat[dwell[e, k]]) * clothes_ratio[cell[e, k, 1]]
            weight[e, k] = looks * density[dwell[e, k]] * back / unmatched[v]


@kernel(
    "void(i8[::1], i4[::1], i4[:, ::1], f4[:, ::1], i4[:, :, ::1], u1[:, ::1], f8[:, ::1], b1[::1], f8[::1])"
)
def prune(
    rows: Array, size: Array, slot: Array, chance: Array, cell: Array, dwell: Array, claim: Array,
    alive: Array, claimed: Array,
) -> None:  # fmt: skip
    """Drop the edges to visits that have ended, and add up the claims on the others afresh."""
    for v in range(len(claimed)):
        claimed[v] = 0
    for e in rows:
        kept = 0
        for k in range(size[e]):
            v = slot[e, k]
            if alive[v]:
                slot[e, kept], dwell[e, kept] = v, dwell[e, k]
                cell[e, kept, 0], cell[e, kept, 1] = cell[e, k, 0], cell[e, k, 1]
                claim[e, kept], chance[e, kept] = claim[e, k], chance[e, k]
                claimed[v] += claim[e, k]
                kept += 1
        size[e] = kept


@kernel(
    "void(i8[::1], i4[::1], i4[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1], f8[::1], f4[:, ::1], f8[::1], i8)",
    fastmath=True,
)
def propagate(
    rows: Array,
    size: Array,
    slot: Array,
    weight: Array,
    other: Array,
    claim: Array,
    claimed: Array,
    chance: Array,
    support: Array,
    sweeps: int,
) -> None:
    """Each edge's chance over all matchings, by belief propagation (Williams and Lau, 2014).

    `claim` holds the odds with which each row claims each visit, and `claimed` their sum for a visit. Both
    carry over between calls, so that a few sweeps do. `support` is a row's weight after the others' claims.
    """
    free = np.empty(slot.shape[1])
    for _ in range(sweeps):
        for e in rows:
            total = 0.0
            for k in range(size[e]):
                free[k] = weight[e, k] / (1 + max(claimed[slot[e, k]] - claim[e, k], 0.0))
                total += free[k]
            support[e] = total
            share = 1 / (other[e] + total)
            for k in range(size[e]):
                odds = min(weight[e, k] / (other[e] + max(total - free[k], 0.0)), 1e12)
                claimed[slot[e, k]] += odds - claim[e, k]
                claim[e, k] = odds
                chance[e, k] = free[k] * share


@kernel("i4[::1](i8[::1], i4[::1], i4[:, ::1], f4[:, ::1], i4[::1], f8[::1], f8, b1[::1])")
def choose(
    rows: Array,
    size: Array,
    slot: Array,
    chance: Array,
    match: Array,
    bar: Array,
    loyalty: float,
    free: Array,
) -> Array:
    """Give each row at most one `free` visit, surest first; returns the edges, or -1. Clears `free`.

    An edge must be likelier than the row's `bar`. The present `match` counts `loyalty` more than it is.
    """
    edges = np.empty(len(rows), np.int32)
    edges[:] = _UNDECIDED
    # Each round lowers the chance that is enough, so the sure rows choose before the doubtful ones.
    for enough in (0.6, 0.45, 0.3, 0.15, 0.05, 0.0):
        for i in range(len(rows)):
            if edges[i] != _UNDECIDED:
                continue
            e = rows[i]
            edge, best = -1, bar[e] + (loyalty if match[e] < 0 < bar[e] else 0.0)
            for k in range(size[e]):
                worth = chance[e, k] + (loyalty if slot[e, k] == match[e] else 0.0)
                if worth > best and free[slot[e, k]]:
                    edge, best = k, worth
            if edge < 0 or best > enough:
                edges[i] = edge
                if edge >= 0:
                    free[slot[e, edge]] = False
    return edges


@kernel("f8[::1](i8[::1], i4[::1], i4[:, ::1], f8[:, ::1], i4[::1], i8)")
def swap_odds(rows: Array, size: Array, slot: Array, weight: Array, edges: Array, slots: int) -> Array:
    """For each row, the summed odds of trading its visit with another row's.

    Belief propagation misses this doubt: among rows that have no way out it picks one matching and is sure.
    """
    holder, odds = np.empty(slots, np.int32), np.empty(len(rows))
    gain = np.empty((len(rows), len(rows)), np.float32)
    holder[:], odds[:], gain[:] = -1, 0, 0
    for i, e in enumerate(rows):
        if edges[i] >= 0:
            holder[slot[e, edges[i]]] = i
    for i, e in enumerate(rows):
        for k in range(size[e] if edges[i] >= 0 else 0):
            j = holder[slot[e, k]]
            if j > i:
                gain[j, i] = weight[e, k] / weight[e, edges[i]]
            elif 0 <= j < i:
                both = gain[i, j] * weight[e, k] / weight[e, edges[i]]
                odds[i] += both
                odds[j] += both
    return odds


@kernel("void(i8[::1], i4[::1], i4[:, :], f4[:, ::1], b1, f8[::1], f8[::1])")
def tally_scores(
    rows: Array, size: Array, cell: Array, chance: Array, wary: bool, different: Array, same: Array
) -> None:
    """Add each edge to the histograms of strangers' and of matches' scores, by its chance.

    If `wary`, a match counts by the square of its chance.
    """
    for e in rows:
        for k in range(size[e]):
            different[cell[e, k]] += 1 - chance[e, k]
            same[cell[e, k]] += chance[e, k] * (chance[e, k] if wary else 1)


@kernel("void(i8[::1], i4[::1], u1[:, ::1], f4[:, ::1], f8[::1])")
def tally_dwells(rows: Array, size: Array, dwell: Array, chance: Array, dwells: Array) -> None:
    """Add each edge to the histogram of dwell, by its chance."""
    for e in rows:
        for k in range(size[e]):
            dwells[dwell[e, k]] += chance[e, k]


@inline
def _student(x: float) -> float:
    """A bell with tails heavier than a Gaussian's, as real scores have: Student's, with 47 degrees."""
    return 0.397 / (1 + x * x / 47) ** 24


@kernel("UniTuple(f8, 3)(f8[::1], f8[::1], f8[::1], f8, f8)", fastmath=True)
def logistic_line(
    grid: Array, different: Array, same: Array, guess: float, apart: float
) -> tuple[float, float, float]:
    """Slope and offset of the log-likelihood ratio of two histograms of scores over an even `grid`.

    Some of the `different` are two visits by one person, and would flatten the line. Their share comes third.

    Before any data, different people score around `guess` with a deviation of 1, and the same people
    `apart` deviations higher. Made-up scores from those two distributions keep a fit to few data sane.
    """
    count = total = matched = 0.0
    for i in range(len(grid)):
        count, total, matched = count + different[i], total + different[i] * grid[i], matched + same[i]
    mean, above, squares = (total + 2 * guess) / (count + 2), 4.0, 4.0
    # Strangers trail far downwards, where nothing is decided, so only their upper half sets the scale.
    for i in range(len(grid)):
        if grid[i] > mean:
            above, squares = above + different[i], squares + different[i] * (grid[i] - mean) ** 2
    deviation = math.sqrt(squares / above)

    x, no, yes = np.empty(len(grid)), np.empty(len(grid)), np.empty(len(grid))
    width = (grid[1] - grid[0]) / deviation
    for i in range(len(grid)):
        x[i] = (grid[i] - mean) / deviation
        no[i] = 200 * width * _student(x[i])
        yes[i] = 10 * width / 1.3 * _student((x[i] - apart) / 1.3)
    prior, unproven = math.log((matched + 10) / (count + 200)), 50 / (matched + 50)

    slope, offset, repeats = 0.6 * apart, -0.3 * apart**2, 0.002
    for _ in range(30):
        g0 = g1 = h00 = h01 = h11 = repeated = 0.0
        for i in range(len(x)):
            ratio = math.exp(min(slope * x[i] + offset, 50.0))
            strangers = different[i] / (1 + repeats * ratio)
            repeated += different[i] - strangers
            # Doubtful matches only echo the line that chose them. Given a full say, they would bend it until
            # every stranger passed for a poor likeness.
            say, odds = ratio / (ratio + 10), ratio * math.exp(prior)
            made_up = say + (1 - say) * unproven
            matches = made_up * yes[i] + say * same[i]
            pairs, p = matches + made_up * no[i] + say * strangers, odds / (1 + odds)
            error, curve = matches - pairs * p, pairs * p * (1 - p) + 1e-9
            g0, g1 = g0 + error, g1 + error * x[i]
            h00, h01, h11 = h00 + curve, h01 + curve * x[i], h11 + curve * x[i] * x[i]
        repeats = (repeated + 0.1) / (count + 1000)
        determinant = h00 * h11 - h01 * h01
        step0, step1 = (h11 * g0 - h01 * g1) / determinant, (h00 * g1 - h01 * g0) / determinant
        shrink = 1 / max(1.0, 2 * abs(step1), abs(step0) / 2)
        offset, slope = offset + shrink * step0, slope + shrink * step1
        if abs(step1) + abs(step0) < 0.02:
            break
    return slope / deviation, offset - slope * mean / deviation, repeats
