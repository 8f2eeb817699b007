"""Pictures that a recorder has squeezed without saying so, as in the 1080N format, which is half as wide."""

from dataclasses import replace

import cv2
import numpy as np

from doortally.counting.detect.sweep import Detect, input_size
from doortally.counting.frames import Frame
from doortally.counting.reports import TrackView
from doortally.system.arrays import Box, Image

# So many pictures with people in them decide.
_TRIALS = 10
# A picture is squeezed if widening it by one of these factors makes the detector this much surer.
_FACTORS, _SURER = (1.4, 2.0), 1.1


class Squeeze:
    """A tall picture is either squeezed or from a camera on its side. The people in it tell which."""

    def __init__(self, detect: Detect) -> None:
        self._detect = detect
        self._shape: tuple[int, ...] = ()
        self._trials: list[list[float]] = []
        self._factor = 1.0

    def widened(self, frame: Frame) -> Frame:
        if frame.gray.shape != self._shape:
            self._shape, self._trials, self._factor = frame.gray.shape, [], 1
        if self._factor == 1:
            return frame
        return replace(frame, gray=cv2.resize(frame.gray, None, fx=self._factor, fy=1))

    def narrowed(self, view: TrackView) -> TrackView:
        """A track of the widened frame, as it lies on the camera's own."""
        if self._factor == 1:
            return view
        path = tuple((x / self._factor, y) for x, y in view.path)
        return replace(view, box=self._box(view.box), path=path, face=view.face and self._box(view.face))

    def try_on(self, gray: Image) -> None:
        """Weigh a picture in which someone is being followed."""
        if len(self._trials) == _TRIALS or self._shape[1] >= self._shape[0]:
            return
        self._trials.append([self._sureness(gray, factor) for factor in (1, *_FACTORS)])
        if len(self._trials) == _TRIALS:
            narrow, *wider = np.sum(self._trials, axis=0).tolist()
            if max(wider) > _SURER * narrow:
                self._factor = _FACTORS[wider.index(max(wider))]

    def _sureness(self, gray: Image, factor: float) -> float:
        """The scores of the two clearest people, added up."""
        size = input_size(round(factor * gray.shape[1]), gray.shape[0])
        shown = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
        return float(self._detect(shown, shown, shown)[:2, 4].sum())

    def _box(self, box: Box) -> Box:
        x, y, width, height = box
        return x / self._factor, y, width / self._factor, height
