"""Histograms and moments of colour, edges and texture in horizontal stripes across the crop of a person.

Everything is measured on the logarithms of the pixels. There, a camera's exposure and white balance only add
a constant to each channel, and the constant is taken off again.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doortally_kernels.jit import inline, kernel
from doortally_kernels.lbp import BIN_OF, BINS

Array: TypeAlias = NDArray[Any]

WIDTH, HEIGHT = 32, 64
STRIPES = 12
# A stripe has a cube of colours, then edges of 3 channels × 3 strengths × 8 directions, then patterns.
LEVELS = 5
EDGES_AT = LEVELS**3
PATTERNS_AT = EDGES_AT + 72
STRIPE_BINS = PATTERNS_AT + BINS
HISTOGRAMS = STRIPES * STRIPE_BINS
# Moments are taken in wider stripes, of so many measures of each pixel.
BANDS, MEASURES = 8, 12
# This gives the moments about as much say as the histograms.
MOMENT_SCALE = 0.45

# The offset keeps the noise of dark pixels from passing for colour.
LOG = np.log(np.arange(256) + 12).astype(np.float32)
_FROM_MIDDLE = np.arange(WIDTH) - (WIDTH - 1) / 2
# The weight of each column. Those at the sides are mostly background.
BODY = np.exp(-0.5 * (_FROM_MIDDLE / 7) ** 2).astype(np.float32)
CORE = np.exp(-0.5 * (_FROM_MIDDLE / 4.5) ** 2).astype(np.float32)
_BAND_SHARES = np.tile(BODY / BODY.sum() * BANDS / HEIGHT, HEIGHT // BANDS).astype(np.float32)
_TRIANGLE = np.tril_indices(MEASURES)
# Clothes differ less along the green axis, so it is stretched by this much more than the red and blue one.
_GREEN = 2.0


@inline
def _opponents(crop: Array) -> Array:
    """Brightness, red against blue, and green against both."""
    planes = np.empty((3, HEIGHT, WIDTH), np.float32)
    for y in range(HEIGHT):
        for x in range(WIDTH):
            blue, green, red = LOG[crop[y, x, 0]], LOG[crop[y, x, 1]], LOG[crop[y, x, 2]]
            planes[0, y, x] = (blue + green + red) / 3
            planes[1, y, x] = 0.7 * (red - blue)
            planes[2, y, x] = 0.41 * (2 * green - red - blue)
    return planes


@inline
def _centre(planes: Array) -> None:
    """Takes off the person's mean brightness and median colour. Only the person is the same in another
    camera's view, so the background has little say."""
    light = warm = green = 0.0
    for step in range(5):
        total = sum_light = sum_warm = sum_green = 0.0
        for y in range(0, HEIGHT, 2):
            for x in range(y // 2 % 2, WIDTH, 2):
                away = abs(planes[1, y, x] - warm) + abs(planes[2, y, x] - green)
                weight = CORE[x] / (0.02 + away) if step else CORE[x]
                total += weight
                sum_light += weight * planes[0, y, x]
                sum_warm += weight * planes[1, y, x]
                sum_green += weight * planes[2, y, x]
        warm, green = sum_warm / total, sum_green / total
        if step == 0:
            light = sum_light / total
    for y in range(HEIGHT):
        for x in range(WIDTH):
            planes[0, y, x] -= light
            planes[1, y, x] -= warm
            planes[2, y, x] -= green


@inline
def _between_levels(place: float) -> tuple[int, float]:
    """For a place from -2 to 2: the level below it, and how far it lies towards the next."""
    place = min(max(place + 2, 0.0), LEVELS - 1.001)
    return int(place), place - int(place)


@inline
def _add_colours(planes: Array, counts: Array) -> None:
    """A pixel is shared among the 8 nearest colours. Levels lie closest near grey, as most clothes do."""
    for y in range(HEIGHT):
        stripe = counts[y * STRIPES // HEIGHT]
        for x in range(WIDTH):
            u, v = planes[1, y, x], _GREEN * planes[2, y, x]
            i, a = _between_levels(2 * planes[0, y, x])
            j, b = _between_levels(2.6 * u / (abs(u) + 0.09))
            k, c = _between_levels(2.6 * v / (abs(v) + 0.09))
            for up in range(2):
                for across in range(2):
                    share = BODY[x] * (a if up else 1 - a) * (b if across else 1 - b)
                    at = ((i + up) * LEVELS + j + across) * LEVELS + k
                    stripe[at] += share * (1 - c)
                    stripe[at + 1] += share * c


@inline
def _add_texture(planes: Array, counts: Array) -> None:
    """The right half is read mirrored, so that it does not matter which way the person walks."""
    light = planes[0]
    for y in range(1, HEIGHT - 1):
        stripe = counts[y * STRIPES // HEIGHT]
        for x in range(1, WIDTH - 1):
            inner, outer = (x + 1, x - 1) if x < WIDTH // 2 else (x - 1, x + 1)
            for channel in range(3):
                dx = planes[channel, y, inner] - planes[channel, y, outer]
                dy = planes[channel, y + 1, x] - planes[channel, y - 1, x]
                square = (dx * dx + dy * dy) * (25 if channel else 1)
                strength = (square > 0.08**2) + (square > 0.3**2)
                # Turned by half a bin, so that upright and level edges fall in the middle of theirs.
                p, q = dx + 0.4142 * dy, dy - 0.4142 * dx
                direction = 4 * (p < 0) + 2 * (q < 0) + (abs(p) < abs(q))
                stripe[EDGES_AT + (3 * channel + strength) * 8 + direction] += BODY[x]
            bar = light[y, x] + 0.02
            above, level, below = light[y - 1], light[y], light[y + 1]
            pattern = (level[inner] > bar) | (above[inner] > bar) << 1 | (above[x] > bar) << 2
            pattern |= (above[outer] > bar) << 3 | (level[outer] > bar) << 4 | (below[outer] > bar) << 5
            pattern |= (below[x] > bar) << 6 | (below[inner] > bar) << 7
            stripe[PATTERNS_AT + BIN_OF[pattern]] += BODY[x]


@inline
def _write_measures(planes: Array, out: Array) -> None:
    """Of each pixel: a constant, its place, its colour, and how sharply those around it differ."""
    light, warm, rows = planes[0], planes[1], HEIGHT // BANDS
    for y in range(HEIGHT):
        up, down = max(y - 1, 0), min(y + 1, HEIGHT - 1)
        for x in range(WIDTH):
            left, right, at, here = max(x - 1, 0), min(x + 1, WIDTH - 1), y * WIDTH + x, light[y, x]
            out[0, at], out[1, at] = 0.5, abs(_FROM_MIDDLE[x]) / 16
            out[2, at] = (y % rows + 0.5) / rows - 0.5
            out[3, at], out[4, at], out[5, at] = here, 4 * warm[y, x], 8 * planes[2, y, x]
            out[6, at] = 1.5 * abs(light[y, right] - light[y, left])
            out[7, at] = 1.5 * abs(light[down, x] - light[up, x])
            out[8, at] = 1.5 * abs(light[y, right] + light[y, left] - 2 * here)
            out[9, at] = 1.5 * abs(light[down, x] + light[up, x] - 2 * here)
            out[10, at] = 7.5 * (abs(warm[y, right] - warm[y, left]) + abs(warm[down, x] - warm[up, x]))
            out[11, at] = 0.35 * here * here


@kernel("void(u1[:, :, ::1], f4[:, ::1], f4[:, ::1])", fastmath=True)
def _measure(crop: Array, counts: Array, measures: Array) -> None:
    planes = _opponents(crop)
    _centre(planes)
    _add_colours(planes, counts)
    _add_texture(planes, counts)
    _write_measures(planes, measures)


def _moments(measures: Array) -> Array:
    """The Cholesky factor of each band's second moments. Its rows say how each measure follows from those
    before it, and how much of it is left, which a linear model reads better than the moments themselves."""
    bands = measures.reshape(MEASURES, BANDS, -1).transpose(1, 0, 2)
    # The small addition keeps a flat band from giving a zero.
    factor = np.linalg.cholesky((bands * _BAND_SHARES) @ bands.mT + 1e-3 * np.eye(MEASURES))
    rows, columns = _TRIANGLE
    own = factor[:, rows, rows]
    return MOMENT_SCALE * np.where(rows == columns, np.log(own), np.arcsinh(factor[:, rows, columns] / own))


def stripe_features(crop: Array) -> Array:
    """Of a BGR crop: the square roots of the histograms, each as shares of its stripe, then the moments."""
    if crop.shape != (HEIGHT, WIDTH, 3):
        raise ValueError("the crop has the wrong shape")
    counts = np.zeros((STRIPES, STRIPE_BINS), np.float32)
    _measure(crop, counts, measures := np.empty((MEASURES, HEIGHT * WIDTH), np.float32))
    for histograms in np.split(counts, (EDGES_AT, PATTERNS_AT), axis=1):
        histograms /= histograms.sum(axis=1, keepdims=True)
    return np.concatenate([np.sqrt(counts), _moments(measures)], axis=None, dtype=np.float32)


@kernel("f8(u1[:, :, ::1])", fastmath=True)
def colourfulness(crop: Array) -> float:
    """By how many levels a BGR crop's colours stray from its main hue, as a root mean square.

    That is 0 in a grey picture, and small in one of a single tint, as infrared light gives.
    """
    count, blues, reds, both = 1e-9, 0.0, 0.0, 0.0
    for y in range(crop.shape[0]):
        for x in range(crop.shape[1]):
            blue, green, red = np.float64(crop[y, x, 0]), np.float64(crop[y, x, 1]), np.float64(crop[y, x, 2])
            # A channel that has reached its limit would bend the hue.
            if max(blue, green, red) < 245:
                blue, red = blue - green, red - green
                count, blues, reds, both = count + 1, blues + blue * blue, reds + red * red, both + blue * red
    return math.sqrt(max(blues + reds - math.hypot(blues - reds, 2 * both), 0.0) / (2 * count))
