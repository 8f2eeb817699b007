"""Finds people in a grey picture, with the network that `data/people.md` describes."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from doortally.system.arrays import Floats, Image
from doortally.system.litert import Model
from doortally_kernels.people import CELL, PATCH, ROW, distinct_people, fill_patches

SHIPPED_NETWORK = Path(__file__).parents[2] / "data" / "people.tflite"
STRIDE = 32  # pictures whose sides are multiples of this waste no work
LEAST_SCORE = 0.1
_SHAPES_KEPT = 4
_BRIGHT, _MOST_GAIN = 200, 6
_LEAST_CONTRAST = 8  # grey levels. The network takes a blank picture for a coat that fills the view


class PersonDetector:
    """It keeps buffers between calls, so threads must not share it."""

    def __init__(self, network: Path = SHIPPED_NETWORK) -> None:
        self._content, self._name = network.read_bytes(), str(network)
        self._model = lru_cache(_SHAPES_KEPT)(self._prepare)

    def detect(self, picture: Image, before: Image | None = None, scene: Image | None = None) -> Floats:
        """A row for each person in a grey picture of any size, with the highest score first.

        It helps to give the same view a moment `before`, and the `scene` as it is without people.

        A row holds x, y, width and height of what shows of the body, and the person's score; the same five
        for the head, whose box is square and whose score is the chance that it is in view; and the x and y
        where the person stands, with the error to expect in those.
        Scores run from `LEAST_SCORE`, which is enough to keep following someone, to 1.
        """
        if np.ptp(picture) < _LEAST_CONTRAST:
            return np.empty((0, ROW), np.float32)
        height, width = picture.shape
        margins = 0, -height % STRIDE, 0, -width % STRIDE
        layers = (picture if layer is None else layer for layer in (picture, before, scene))
        given = patches(*(cv2.copyMakeBorder(layer, *margins, cv2.BORDER_REPLICATE) for layer in layers))
        rows, columns = (side * PATCH // CELL for side in given.shape[:2])
        cells = self._model(given.shape).run(given[None]).reshape(rows, columns, -1)
        return distinct_people(cells, width, height, LEAST_SCORE)

    def _prepare(self, shape: tuple[int, ...]) -> Model:
        return Model(self._content, self._name, (1, *shape))


def patches(picture: Image, before: Image, scene: Image) -> Floats:
    """The network's input. A dim picture is brightened, since 8-bit arithmetic would lose its detail."""
    mean, deviation = cv2.meanStdDev(picture)
    gain = _BRIGHT / min(max(mean.item() + 2 * deviation.item(), _BRIGHT / _MOST_GAIN), _BRIGHT)
    filled = np.empty((len(picture) // PATCH, picture.shape[1] // PATCH, 3 * PATCH**2), np.float32)
    fill_patches(picture, before, scene, gain, filled)
    return filled
