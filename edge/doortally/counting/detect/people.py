"""Finds people and their heads in a grey picture, with the network that `data/people.md` describes."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from doortally.face.litert import Model
from doortally.system.arrays import Floats, Image
from doortally_kernels.people import CELL, distinct_people

SHIPPED_NETWORK = Path(__file__).parents[2] / "data" / "people.tflite"
STRIDE = 32  # pictures whose sides are multiples of this waste no work
LEAST_SCORE = 0.1
_SHAPES_KEPT = 8
_MOST_GAIN = 6
_LEAST_CONTRAST = 8  # grey levels. The network takes a blank picture for a coat that fills the view


class PersonDetector:
    """It keeps buffers between calls, so threads must not share it."""

    def __init__(self, network: Path = SHIPPED_NETWORK) -> None:
        self._content, self._name = network.read_bytes(), str(network)
        self._model = lru_cache(_SHAPES_KEPT)(self._prepare)

    def detect(self, picture: Image) -> Floats:
        """A row for each person in a grey picture of any size, with the highest score first.

        A row holds x, y, width and height of what shows of the body, and the person's score; then the
        same five for the head, whose box is square. Where no head was seen, its score is 0 and its box is a
        guess from the body, which may lie outside the picture. Scores run from `LEAST_SCORE`, which is enough
        to keep following someone, to 1. People are found best when they are 30 to 250 pixels long.
        """
        if np.ptp(picture) < _LEAST_CONTRAST:
            return np.empty((0, 10), np.float32)
        height, width = picture.shape
        padded = cv2.copyMakeBorder(
            brightened(picture), 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_REPLICATE
        )
        rows, columns = padded.shape
        cells = self._model(rows, columns).run(padded[None, ..., None].astype(np.float32))
        people = distinct_people(cells.reshape(rows // CELL, columns // CELL, -1), width, height, LEAST_SCORE)
        return people[np.argsort(-people[:, 4])]

    def _prepare(self, rows: int, columns: int) -> Model:
        return Model(self._content, self._name, (1, rows, columns, 1))


def brightened(picture: Image) -> Image:
    """A dim picture made as bright as an ordinary one, since 8-bit arithmetic would lose its detail."""
    mean, deviation = cv2.meanStdDev(picture)
    gain = 200 / max(mean.item() + 2 * deviation.item(), 200 / _MOST_GAIN)
    return cv2.convertScaleAbs(picture, alpha=gain) if gain > 1 else picture
