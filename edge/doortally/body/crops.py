"""Keeps a few clear views of one track's person, spread over the time that they were seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from doortally.system.arrays import Image

_KEPT = 4
# Seconds within which views are too alike to keep two. It doubles whenever a track outgrows its crops.
_FIRST_SPAN = 0.4
# A view with less than this share of the best one's quality would only blur the vector.
_WORTH_KEEPING = 0.5
# Cutting takes time, so a view replaces another only if it is better by this factor.
_BETTER = 1.15


@dataclass(frozen=True, slots=True)
class _Crop:
    time: float
    quality: float
    pixels: Image = field(repr=False)


class BestCrops:
    """Holds the best view of each span of time, and at most twice as many as it gives."""

    def __init__(self) -> None:
        self._span = _FIRST_SPAN
        self._by_span: dict[float, _Crop] = {}

    def offer(self, time: float, quality: float, cut: Callable[[], Image]) -> None:
        """`cut` makes the crop, and is called only for a view that is kept."""
        rival = self._by_span.get(time // self._span)
        if quality > max(self._bar(), _BETTER * rival.quality if rival else 0):
            self._keep([*self._by_span.values(), _Crop(time, quality, cut())])

    def best(self) -> list[Image]:
        """Of the good views, the best in each of a few equal runs."""
        crops = sorted(self._by_span.values(), key=lambda crop: crop.time)
        runs = [crops[i * len(crops) // _KEPT : (i + 1) * len(crops) // _KEPT] for i in range(_KEPT)]
        return [max(run, key=lambda crop: crop.quality).pixels for run in runs if run]

    def _bar(self) -> float:
        return _WORTH_KEEPING * max((crop.quality for crop in self._by_span.values()), default=0)

    def _keep(self, crops: list[_Crop]) -> None:
        crops.sort(key=lambda crop: crop.quality)
        good = [crop for crop in crops if crop.quality >= _WORTH_KEEPING * crops[-1].quality]
        while True:
            self._by_span = {crop.time // self._span: crop for crop in good}
            if len(self._by_span) <= 2 * _KEPT:
                return
            self._span *= 2
