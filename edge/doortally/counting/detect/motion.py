"""The motion gate: which parts of a frame are worth searching."""

import cv2
import numpy as np

from doortally.system.arrays import Box, Floats, Image
from doortally_kernels.motion import changed_cells, correlation, is_dimmed

# Cells along the frame's shorter side.
CELLS = 60
# How much of each new frame enters the background, so that a slow walker still differs from it.
_BLEND = 0.35
# Grey levels by which each frame changes the lasting scene, and how like that scene a part of it looks.
_CREEP, _CREEP_EMPTY = 0.2, 2.0
_SCENERY = 0.9
# A shadow lightens nothing by more than this, and has no outline: no step is this share of its depth.
_LIGHTEST, _SHARPEST = 1.4, 0.42
# Motion changes a cell by this many grey levels, and by this many times the noise.
_FLOOR = 3.0
_ABOVE_NOISE = 7.5
# Fewer moving cells than this cannot be a head.
_FEWEST = 4
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class MotionGate:
    """Compares a thumbnail of each frame with a short memory of the last ones. Flicker is not motion."""

    def __init__(self) -> None:
        self._memory: Floats = np.empty((4, 0, 0), np.float32)
        self._zoom = 1.0

    def moving(self, gray: Image, *, is_empty: bool = False) -> Image | None:
        """A coarse mask of the frame, non-zero where it changes, or None if nothing does.

        While the picture `is_empty` of people, it soon becomes the lasting scene.
        """
        scale = self._zoom = CELLS / min(gray.shape)
        rows, columns = round(gray.shape[0] * scale), round(gray.shape[1] * scale)
        # Sixteen samples a cell quieten sensor noise, and cost the same at any resolution.
        samples = cv2.resize(gray, (2 * columns, 2 * rows))
        mask = np.empty((rows, columns), np.uint8)
        if self._memory.shape[1:] != mask.shape:
            self._memory = np.zeros((4, rows, columns), np.float32)
            changed_cells(samples, self._memory, mask, 1.0, 255.0, _FLOOR, _ABOVE_NOISE, True)
            return None
        creep = _CREEP_EMPTY if is_empty else _CREEP
        if (
            changed_cells(samples, self._memory, mask, _BLEND, creep, _FLOOR, _ABOVE_NOISE, not is_empty)
            < _FEWEST
        ):
            return None
        return cv2.dilate(mask, _NEIGHBOURS)

    def is_scenery(self, box: Box) -> bool:
        """Whether a box of the last frame looks as it has for a long time, as a poster does."""
        return correlation(self._memory[0], self._memory[2], *(side * self._zoom for side in box)) > _SCENERY

    def shows_nothing_new(self, box: Box) -> bool:
        """Whether a box holds only scenery, or a shadow on it."""
        x, y, width, height = (side * self._zoom for side in box)
        return self.is_scenery(box) or is_dimmed(
            self._memory[0], self._memory[2], x, y, width, height, _LIGHTEST, _SHARPEST
        )


def share_moving(moving: Image | None, size: tuple[int, int], box: Box) -> float:
    """How much of a box moves, by the gate's mask of a frame of this size."""
    if moving is None:
        return 0.0
    zoom = len(moving) / size[1]
    x, y, width, height = box
    rows = slice(max(int(y * zoom), 0), max(int((y + height) * zoom) + 1, 0))
    cells = moving[rows, max(int(x * zoom), 0) : max(int((x + width) * zoom) + 1, 0)]
    return np.count_nonzero(cells) / max(cells.size, 1)
