"""What a track and a detection have in common, as numbers for the model that pairs them."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel

Array: TypeAlias = NDArray[Any]

# The fields of a sighting.
_TIME, _X, _Y, _WIDTH, _HEIGHT, _SCORE, _HEAD, _SIZE, _SHOWS, _FEET, _DOUBT, _PACE = (
    *range(7), 8, 9, 10, 12, 14,
)  # fmt: skip
SWATCH = 6  # cells a side
CLUES = 27


@inline
def _gap(a: Array, b: Array, field: int, unit: float) -> float:
    return math.log1p(math.hypot(a[field] - b[field], a[field + 1] - b[field + 1]) / unit)


@kernel("UniTuple(f8, 2)(f8[::1], f8[::1])", fastmath=True)
def _overlaps(a: Array, b: Array) -> tuple[float, float]:
    """The area that two bodies share: as a part of all that they cover, and of the smaller one."""
    across = max(min(a[_X] + a[_WIDTH], b[_X] + b[_WIDTH]) - max(a[_X], b[_X]), 0)
    down = max(min(a[_Y] + a[_HEIGHT], b[_Y] + b[_HEIGHT]) - max(a[_Y], b[_Y]), 0)
    one, other = a[_WIDTH] * a[_HEIGHT], b[_WIDTH] * b[_HEIGHT]
    return across * down / (one + other - across * down), across * down / min(one, other)


@kernel("f4[:, :, ::1](f8[:, :, ::1], f8[:, ::1], f4[:, :, ::1], f8[:, ::1], f4[:, :, ::1])", fastmath=True)
def clues(tracks: Array, records: Array, worn: Array, found: Array, swatches: Array) -> Array:
    """`CLUES` numbers for each track and each detection.

    A track is two sightings: where optical flow has carried it, and where its last course leads. Its record
    holds the seconds since it was seen, how alike the flow found it, the evidence for it, whether it is
    hidden, and how far it is from the picture's edge.
    """
    table = np.empty((len(tracks), len(found), CLUES), np.float32)
    for t in range(len(tracks)):
        flowed, coasted = tracks[t, 0], tracks[t, 1]
        for d in range(len(found)):
            seen, row = found[d], table[t, d]
            face = (flowed[_SIZE] + seen[_SIZE]) / 2
            for first, place in ((0, flowed), (4, coasted)):
                row[first], row[first + 1] = (
                    _gap(place, seen, _HEAD, face),
                    _gap(place, seen, _FEET, 2 * face),
                )
                row[first + 2], row[first + 3] = _overlaps(place, seen)
            row[8] = abs(math.log(flowed[_SIZE] / seen[_SIZE]))
            row[9] = math.log(flowed[_WIDTH] * flowed[_HEIGHT] / (seen[_WIDTH] * seen[_HEIGHT]))
            pace = math.hypot(coasted[_PACE], coasted[_PACE + 1])
            ahead = (seen[_HEAD] - coasted[_HEAD]) * coasted[_PACE] + (
                seen[_HEAD + 1] - coasted[_HEAD + 1]
            ) * coasted[_PACE + 1]
            row[10], row[11] = math.log1p(pace / (4 * face)), math.asinh(ahead / (face * (pace + face)))
            row[12], row[13] = (
                _gap(flowed, coasted, _PACE, 4 * face),
                math.log(seen[_WIDTH] * seen[_HEIGHT] / face**2) / 2,
            )
            row[14], row[15], row[16], row[17] = flowed[_SHOWS], seen[_SHOWS], flowed[_SCORE], seen[_SCORE]
            row[18] = math.log1p((flowed[_DOUBT] + seen[_DOUBT]) / face)
            row[19], row[20] = math.sqrt(records[t, 0]), records[t, 1]
            row[21] = math.log1p(min(records[t, 2], 10))
            difference, shift, light = 0.0, 0.0, 0.3 * SWATCH**2
            for j in range(SWATCH):
                for i in range(SWATCH):
                    a, b = worn[t, j, i], swatches[d, j, i]
                    difference, shift, light = difference + abs(a - b), shift + a - b, light + a + b
            row[22], row[23] = 5 * difference / light, 5 * abs(shift) / light
            row[24], row[25] = records[t, 3], math.asinh(records[t, 4] / face)
    # A pair is likelier if no other track is near the detection.
    for t in range(len(tracks)):
        for d in range(len(found)):
            rival = 3.0
            for other in range(len(tracks)):
                if other != t:
                    rival = min(rival, table[other, d, 0])
            table[t, d, 26] = rival
    return table
