"""The motion gate: which parts of a frame are worth searching."""

import cv2
import numpy as np

from doortally.system.arrays import Box, Floats, Image
from doortally_kernels.motion import changed_cells

# Cells along the frame's shorter side.
CELLS = 60
# How much of each new frame enters the background, so that a slow walker still differs from it.
_BLEND = 0.35
# Motion changes a cell by this many grey levels, and by this many times the noise.
_FLOOR = 3.0
_ABOVE_NOISE = 7.5
# Fewer moving cells than this cannot be a head.
_FEWEST = 4
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class MotionGate:
    """Compares a thumbnail of each frame with a short memory of the last ones. Flicker is not motion."""

    def __init__(self) -> None:
        self._memory: Floats = np.empty((2, 0, 0), np.float32)

    def moving(self, gray: Image, *, is_empty: bool = False) -> Image | None:
        """A coarse mask of the frame, non-zero where it changes, or None if nothing does.

        While the picture `is_empty` of people, the gate learns which parts are restless.
        """
        scale = CELLS / min(gray.shape)
        rows, columns = round(gray.shape[0] * scale), round(gray.shape[1] * scale)
        # Sixteen samples a cell quieten sensor noise, and cost the same at any resolution.
        samples = cv2.resize(gray, (2 * columns, 2 * rows))
        mask = np.empty((rows, columns), np.uint8)
        if self._memory.shape[1:] != mask.shape:
            self._memory = np.zeros((2, rows, columns), np.float32)
            changed_cells(samples, self._memory, mask, 1.0, _FLOOR, _ABOVE_NOISE, True)
            return None
        if changed_cells(samples, self._memory, mask, _BLEND, _FLOOR, _ABOVE_NOISE, not is_empty) < _FEWEST:
            return None
        return cv2.dilate(mask, _NEIGHBOURS)


def moves(moving: Image | None, size: tuple[int, int], box: Box) -> bool:
    """Whether anything in a box moves, by the gate's mask of a frame of this size."""
    if moving is None:
        return False
    x, y, width, height = (side * len(moving) / size[1] for side in box)
    return bool(
        moving[
            max(int(y), 0) : max(int(y + height) + 1, 0), max(int(x), 0) : max(int(x + width) + 1, 0)
        ].any()
    )
