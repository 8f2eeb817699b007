"""How the times of two cameras at one door relate, learnt from their passages alone."""

from collections.abc import Iterable

import numpy as np

from doortally.system.arrays import Floats

# Seconds by which two cameras' times for one person may differ.
WINDOW = 10.0
_STEP = 0.25
_GAPS = np.arange(-WINDOW, WINDOW + _STEP, _STEP)
# One person's gap varies by about so many seconds around the usual one.
_JITTER = 0.5
# Until a door has shown otherwise, its cameras are taken to see the same people within a few seconds. This
# belief weighs as much as so many people.
_PRIOR_PEOPLE, _PRIOR_GAP, _PRIOR_SHARED = 3.0, 3.0, 0.8
# A peak must rise so many standard deviations above chance.
_MARGIN = 0.25
# In a group, this share of passages is paired with a neighbour, which leaves a wider gap for the last one.
_MIXED_UP = 0.2
# Each passage fades those before it, so that a camera that was moved is learnt again.
_FADE = 0.998


def _spread(width: float) -> Floats:
    bell: Floats = np.exp(-0.5 * (_GAPS / width) ** 2)
    return bell / float(bell.sum())


class CameraLag:
    """Collects the gaps between all near passages of two cameras, whoever those were.

    Different people give every gap about equally often. People whom both cameras saw add a peak, which lies
    at the lag between the cameras and is as large as their shared view. No earlier decision feeds back into
    this, so one wrong guess cannot lead to more.
    """

    def __init__(self) -> None:
        self._gaps = np.zeros(len(_GAPS))
        self._passages = 0.0

    def learn(self, gaps: Iterable[float], ratios: Iterable[float]) -> None:
        """Takes in one passage of either camera, with its gaps to the other camera's passages so far.

        `ratios` are the likelihood ratios of their looks. A pair that looks like two people counts for less.
        """
        self._gaps *= _FADE
        self._passages = _FADE * self._passages + 1
        for gap, ratio in zip(gaps, ratios, strict=True):
            self._gaps[_place(gap)] += min(ratio, 1)

    def odds(self, gap: float, rate: float) -> float:
        """The odds that two passages this far apart are one person's, where `rate` people pass a second."""
        gaps = np.convolve(self._gaps, _spread(_JITTER), "same")
        chance = float(np.median(gaps))
        shared = np.maximum(gaps - chance - _MARGIN * chance**0.5, 0)
        shared += _MIXED_UP * (np.convolve(shared, _spread(_PRIOR_GAP), "same") - shared)
        shared += _PRIOR_SHARED * _PRIOR_PEOPLE * _spread(_PRIOR_GAP)
        shared /= self._passages / 2 + _PRIOR_PEOPLE
        alone = max(1 - float(shared.sum()), 1 - _PRIOR_SHARED)
        # Another person explains the pair only if each camera saw someone whom the other one did not.
        return float(shared[_place(gap)]) / _STEP / (alone**2 * rate)


def _place(gap: float) -> int:
    return round((gap + WINDOW) / _STEP)
