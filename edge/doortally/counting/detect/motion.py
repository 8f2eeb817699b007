"""The motion gate: which parts of a frame are worth searching."""

import cv2
import numpy as np

from doortally.counting.track.face_position import FacePosition, square
from doortally.system.arrays import Image

# Cells along the frame's shorter side.
_CELLS = 60
# How much of each new frame enters the background, so that a slow walker still differs from it.
_BLEND = 0.35
# A change of fewer grey levels than this is never motion.
_FLOOR = 3.0
# Fewer moving cells than this cannot be a head.
_FEWEST = 4


class MotionGate:
    """Compares a thumbnail of each frame with a short memory of the last ones."""

    def __init__(self) -> None:
        self._background: Image | None = None

    def moving(self, gray: Image) -> Image | None:
        """A coarse mask of the frame, non-zero where it changes, or None if nothing does."""
        scale = _CELLS / min(gray.shape)
        size = round(gray.shape[1] * scale), round(gray.shape[0] * scale)
        # Sixteen samples a cell quieten sensor noise, and cost the same at any resolution.
        sampled = cv2.resize(gray, (2 * size[0], 2 * size[1]))
        cells = cv2.resize(sampled.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        if self._background is None or self._background.shape != cells.shape:
            self._background = cells
            return None
        change = cv2.absdiff(cells, self._background)
        cv2.accumulateWeighted(cells, self._background, _BLEND)
        if cv2.minMaxLoc(change)[1] <= _FLOOR:
            return None
        # The quietest third of the picture shows the noise, even when a crowd fills the rest.
        sample = change.ravel()[::7]
        noise = float(np.partition(sample, len(sample) // 3)[len(sample) // 3])
        mask = (change > max(_FLOOR, 10 * noise)).view(np.uint8)
        if cv2.countNonZero(mask) < _FEWEST:
            return None
        return cv2.dilate(mask, np.ones((3, 3), np.uint8))


def moves(moving: Image | None, size: tuple[int, int], spot: FacePosition) -> bool:
    """Whether the gate's mask, for a frame of this size, shows motion at a spot."""
    if moving is None:
        return False
    x, y, reach = (value * moving.shape[1] / size[0] for value in (spot.x, spot.y, spot.size / 2))
    return bool(moving[square(x, y, reach)].any())
