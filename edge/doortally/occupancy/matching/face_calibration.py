"""What a face score proves at this site.

A pack learns from photos. At a door everyone shares the light and the lens, so strangers score far higher
than it expects.
"""

import numpy as np

from doortally.face.bayes import JointBayes
from doortally.occupancy.matching.calibration import CELLS, Calibration
from doortally.system.arrays import Floats
from doortally_kernels.matching import logistic_line

_CELLS_A_SPREAD = 8
_LOWEST = -5.0
# The share of true pairs that look like strangers, because a face was turned, covered or blurred.
_SPOILT = 0.005
_MAX_LOG_RATIO = 18.0

_GRID = _LOWEST + (np.arange(CELLS - 1) + 0.5) / _CELLS_A_SPREAD


class FaceCalibration(Calibration):
    def __init__(self, bayes: JointBayes) -> None:
        super().__init__()
        rng = np.random.default_rng(0)
        people = rng.standard_normal((2, 1000, len(bayes.between))) * np.sqrt(bayes.between + 1)
        strangers = bayes.paired(people[0], people[1])
        self._centre, self._spread = float(strangers.mean()), float(strangers.std()) + 1e-6
        # The share of pairs of different visits that are by one person, who came twice.
        self.repeats = 0.0
        self._repeats: dict[tuple[int, int], float] = {}

    def fit(self, different: Floats | float = 0, same: Floats | float = 0) -> None:
        crossing = np.array([(a + b) % 2 for a, b in self._pairs], np.bool_)
        pairs = (self.different + different).reshape(-1, CELLS).sum(1) * crossing
        super().fit(different, same)
        # About half of the pairs lie too close in time to be one person's.
        self.repeats = 2 * float(pairs @ np.array(list(self._repeats.values())) / (pairs.sum() + 1000))

    def _places(self, scores: Floats) -> Floats:
        return ((scores - self._centre) / self._spread - _LOWEST) * _CELLS_A_SPREAD

    def _ratios(self, pair: tuple[int, int], different: Floats, same: Floats) -> Floats:
        # Before any data, strangers lie between where the pack expects them and a score of 0.
        zero = -self._centre / self._spread
        # A strong pack puts one person's two faces far above strangers'. One camera has no matches to learn
        # that from, and if it expected less it would take a look-alike for someone who came back. If it
        # expected much more, it would no longer know someone whom it has reported twice.
        far = min(max(3 * (zero - 1), 4.5), 6.0)
        guess, apart = (0.9 * zero, far) if pair[0] == pair[1] else (0.35 * zero, 3.2)
        slope, offset, self._repeats[pair] = logistic_line(_GRID, different, same, guess, apart)
        return np.asarray(_SPOILT + np.exp(np.minimum(max(slope, 0) * _GRID + offset, _MAX_LOG_RATIO)))
