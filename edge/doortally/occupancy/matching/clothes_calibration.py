"""What a likeness of clothes proves at this site.

The log of the likelihood ratio rises in a straight line with the likeness. Its slope is the one that tilts
the strangers' scores until their mean is that of the matches. Two views of one outfit score about the same at
any site, so that mean is roughly known before the first match. Where everyone wears a uniform, strangers
score as high already, and the slope is 0.
"""

import numpy as np

from doortally.occupancy.matching.calibration import CELLS, Calibration
from doortally.system.arrays import Floats

# Cells are even in the inverse hyperbolic tangent of the likeness, in which scores form a bell.
_LOWEST, _STEP = -0.8, 0.02
_GRID = _LOWEST + (np.arange(CELLS - 1) + 0.5) * _STEP
_LIKENESS = np.tanh(_GRID)
_SLOPES = np.linspace(0, 14, 29)
_TILTS = np.exp(np.outer(_SLOPES, _LIKENESS))

# What is assumed before any data, each with the number of scores that it is worth: the strangers' centre and
# deviation on the grid, one outfit's likeness, and the share of people who change or are badly seen.
_CENTRE, _DEVIATION, _STRANGERS_WORTH = 0.05, 0.22, 5
_ONE_OUTFIT, _ONE_OUTFIT_WORTH = 0.67, 15
_CHANGED, _CHANGED_WORTH = 0.03, 20
# So many made-up strangers fill in the tail that few real ones leave empty.
_MADE_UP = 200
# Clothes are changed and shared too easily for them to outweigh a clear face, either way.
_LEAST_RATIO, _MOST_RATIO = 0.02, 1000.0
# Clothes are ignored while a true match's mean log ratio is under the first, and count fully over the second.
_SILENT, _TELLING = 0.4, 0.9


class ClothesCalibration(Calibration):
    # Doubtful matches are mostly strangers in a common outfit. At full weight they would flatten the line,
    # which makes more matches doubtful.
    wary = True

    def _places(self, scores: Floats) -> Floats:
        return (np.arctanh(np.clip(scores, -0.999, 0.999)) - _LOWEST) / _STEP

    def _ratios(self, pair: tuple[int, int], different: Floats, same: Floats) -> Floats:
        strangers = different + _MADE_UP * _bell(different)
        strangers /= strangers.sum()
        totals = _TILTS @ strangers
        tilted_means = _TILTS @ (strangers * _LIKENESS) / totals

        # The slope and the share who have changed depend on each other, so they are fitted in turns.
        changed, unchanged = _CHANGED, same
        for _ in range(6):
            mean = _mean(_LIKENESS, unchanged, _ONE_OUTFIT, _ONE_OUTFIT_WORTH)
            tilt = np.exp(np.interp(mean, tilted_means, _SLOPES) * _LIKENESS)
            ratios = changed + (1 - changed) * tilt / (tilt @ strangers)
            unchanged = same * (1 - changed / ratios)
            changed = _mean(changed / ratios, same, _CHANGED, _CHANGED_WORTH)
        say = np.interp((strangers * ratios) @ np.log(ratios), (_SILENT, _TELLING), (0, 1))
        return np.asarray(np.clip(ratios, _LEAST_RATIO, _MOST_RATIO) ** say)


def _mean(values: Floats, counts: Floats, guess: float, worth: float) -> float:
    return float((counts @ values + worth * guess) / (counts.sum() + worth))


def _bell(counts: Floats) -> Floats:
    """Shares with about the centre and width of these scores. The tails are Student's, with 6 degrees."""
    centre = _mean(_GRID, counts, _CENTRE, _STRANGERS_WORTH)
    squares = (_GRID - centre) ** 2
    heights = (1 + squares / (4 * _mean(squares, counts, _DEVIATION**2, _STRANGERS_WORTH))) ** -3.5
    return np.asarray(heights / heights.sum())
