"""One person seen twice at a door: by two cameras, or by one whose track broke in two."""

from __future__ import annotations

from bisect import bisect_left, insort
from operator import attrgetter

import numpy as np

from doortally.occupancy.calibration import Calibration
from doortally.occupancy.gallery import Gallery, Sighting

# Seconds by which two cameras' times for one person may differ, and by which they usually do.
_WINDOW, _USUAL_GAP = 10.0, 1.0
# The same for the two halves of a broken track, and how often a track breaks.
_BROKEN_WINDOW, _BROKEN = 2.5, 0.005
# People a second who follow someone through a door, at least.
_FOLLOWING = 0.15
_NEAREST = 12
# Passages remembered, so that a camera that was cut off for a while counts nobody again.
_REMEMBERED_ALONE, _REMEMBERED = 256, 4096

_time = attrgetter("time")


class Doorstep:
    """The recent sightings at one door in one direction."""

    def __init__(self, gallery: Gallery, calibration: Calibration) -> None:
        self._gallery, self._calibration = gallery, calibration
        self._recent: list[Sighting] = []
        self._cameras: set[str] = set()
        # Of the passages that a second camera could have doubled, how many it did. They may share no view.
        self._doubled, self._single = 8.0, 2.0

    def remember(self, sighting: Sighting) -> None:
        self._cameras.update(sighting.seen_by)
        insort(self._recent, sighting, key=_time)
        if len(self._recent) > (_REMEMBERED if len(self._cameras) > 1 else _REMEMBERED_ALONE):
            del self._recent[0]

    def original(self, new: Sighting) -> Sighting | None:
        """The earlier sighting of the same passage, if there is one."""
        camera = new.seen_by[0]
        self._cameras.add(camera)
        at = bisect_left(self._recent, new.time, key=_time)
        near = [
            old
            for old in self._recent[max(at - _NEAREST, 0) : at + _NEAREST]
            if abs(old.time - new.time) <= _WINDOW
        ]
        candidates = [
            old
            for old in near
            if camera not in old.seen_by
            or (abs(old.time - new.time) <= _BROKEN_WINDOW and not new.seen_with(old))
        ]
        found = self._likeliest(new, candidates, len(near)) if candidates else None
        if len(self._cameras) > 1:
            # A pair's first half was counted as single when it came.
            doubled = found is not None and camera not in found.seen_by
            self._doubled = 0.995 * self._doubled + 2 * doubled
            self._single = max(0.995 * self._single + (-1 if doubled else 1), 1)
        return found

    def _likeliest(self, new: Sighting, candidates: list[Sighting], crowd: int) -> Sighting | None:
        gaps = np.array([old.time - new.time for old in candidates])
        same_camera = np.array([new.seen_by[0] in old.seen_by for old in candidates])
        timing = (
            1 / (np.pi * _USUAL_GAP * (1 + (gaps / _USUAL_GAP) ** 2)) / max(_FOLLOWING, crowd / _WINDOW / 2)
        )
        odds = np.where(same_camera, _BROKEN, self._doubled / self._single) * timing

        slots = np.array([old.slot for old in candidates])
        # A sighting that is closed has no template any more.
        scores = np.where(slots < 0, np.nan, self._gallery.scores(new.template, np.maximum(slots, 0)))
        cells = self._calibration.cells(new.camera, np.array([old.camera for old in candidates]), scores)
        odds *= self._calibration.ratio[cells]
        best = int(odds.argmax())
        # Merging two look-alikes loses a person, so one camera's own passages need overwhelming evidence.
        return candidates[best] if odds[best] > (100 if same_camera[best] else 1) else None
