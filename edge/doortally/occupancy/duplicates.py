"""One person seen twice at a door: by two cameras, or by one whose track broke in two."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from doortally.occupancy.camera_lag import WINDOW, CameraLag
from doortally.occupancy.face_calibration import FaceCalibration
from doortally.occupancy.gallery import Gallery, Sighting
from doortally.system.arrays import Floats

# Seconds by which the two halves of a broken track may differ, and usually do; and how often a track breaks.
_BROKEN_WINDOW, _USUAL_GAP, _BROKEN = 2.5, 1.0, 0.005
# People a second who follow someone through a door, at least.
_FOLLOWING = 0.15
_NEAREST = 12
# Passages remembered, so that a camera that was cut off for a while counts nobody again.
_REMEMBERED_ALONE, _REMEMBERED = 256, 4096

_time = attrgetter("time")


class _CameraView(NamedTuple):
    """One camera's own time for a passage, which a merged sighting no longer has."""

    time: float
    counted_as: Sighting


class Doorstep:
    """The recent sightings at one door in one direction."""

    def __init__(self, gallery: Gallery, calibration: FaceCalibration) -> None:
        self._gallery, self._calibration = gallery, calibration
        self._recent: list[Sighting] = []
        self._cameras: set[str] = set()
        self._views: dict[str, list[_CameraView]] = defaultdict(list)
        self._lags: dict[tuple[str, str], CameraLag] = defaultdict(CameraLag)

    def remember(self, sighting: Sighting) -> None:
        self._cameras.update(sighting.seen_by)
        insort(self._recent, sighting, key=_time)
        if len(self._recent) > self._remembered:
            del self._recent[0]

    def original(self, new: Sighting) -> Sighting | None:
        """The earlier sighting of the same passage, if there is one."""
        camera = new.seen_by[0]
        self._cameras.add(camera)
        at = bisect_left(self._recent, new.time, key=_time)
        near = [
            old
            for old in self._recent[max(at - _NEAREST, 0) : at + _NEAREST]
            if abs(old.time - new.time) <= WINDOW
        ]
        candidates = [
            old
            for old in near
            if camera not in old.seen_by
            or (abs(old.time - new.time) <= _BROKEN_WINDOW and not new.seen_with(old))
        ]
        found = self._likeliest(new, candidates, len(near)) if candidates else None
        self._learn_lags(new, found or new)
        return found

    def _learn_lags(self, new: Sighting, counted_as: Sighting) -> None:
        camera = new.seen_by[0]
        for other in self._cameras - {camera}:
            views, (lag, sign) = self._views[other], self._lag(camera, other)
            first, last = (bisect_left(views, new.time + gap, key=_time) for gap in (-WINDOW, WINDOW))
            gaps = [sign * (new.time - view.time) for view in views[first:last]]
            lag.learn(
                gaps, self._ratios(new, [view.counted_as for view in views[first:last]]) if gaps else ()
            )
        insort(self._views[camera], _CameraView(new.time, counted_as), key=_time)
        del self._views[camera][: -self._remembered]

    @property
    def _remembered(self) -> int:
        return _REMEMBERED if len(self._cameras) > 1 else _REMEMBERED_ALONE

    def _lag(self, camera: str, other: str) -> tuple[CameraLag, int]:
        """A pair of cameras has one lag, and the sign turns it round for the second of them."""
        return self._lags[min(camera, other), max(camera, other)], 1 if camera < other else -1

    def _odds_by_time(self, new: Sighting, old: Sighting, rate: float) -> float:
        gap = new.time - old.time
        if new.seen_by[0] in old.seen_by:
            return _BROKEN / (np.pi * _USUAL_GAP * (1 + (gap / _USUAL_GAP) ** 2)) / rate
        lag, sign = self._lag(new.seen_by[0], old.seen_by[0])
        return lag.odds(sign * gap, rate)

    def _likeliest(self, new: Sighting, candidates: list[Sighting], crowd: int) -> Sighting | None:
        same_camera = [new.seen_by[0] in old.seen_by for old in candidates]
        rate = max(_FOLLOWING, crowd / WINDOW / 2)
        odds = np.array([self._odds_by_time(new, old, rate) for old in candidates])
        odds *= self._ratios(new, candidates)
        # People keep their order, so of those who fit about equally well, the earliest is taken.
        best = int((odds >= 0.7 * odds.max()).argmax())
        # Merging two look-alikes loses a person, so one camera's own passages need overwhelming evidence.
        return candidates[best] if odds[best] > (100 if same_camera[best] else 1) else None

    def _ratios(self, new: Sighting, others: list[Sighting]) -> Floats:
        """How much likelier the face of `new` is if it is each of the others than if it is not.

        Clothes have no say here: two colleagues in one uniform must never become one person.
        """
        slots = np.array([old.slot for old in others])
        # A sighting that is closed has no template any more.
        scores = np.where(slots < 0, np.nan, self._gallery.scores(new.template, np.maximum(slots, 0)))
        cells = self._calibration.cells(new.camera, np.array([old.camera for old in others]), scores)
        ratios: Floats = self._calibration.ratio[cells]
        return ratios
