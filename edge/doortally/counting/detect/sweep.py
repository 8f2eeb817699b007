"""Which part of a picture the person detector is shown, and how large."""

from collections.abc import Callable

import cv2

from doortally.counting.picture import Picture
from doortally.counting.track.spot import Spot
from doortally.counting.track.track import Detection
from doortally.system.arrays import Floats, Image

# From a grey picture to rows as `PersonDetector.detect` gives them.
Detect = Callable[[Image], Floats]

_PIXELS = 256 * 192
_STRIDE = 32


class Sweep:
    def __init__(self, detect: Detect) -> None:
        self._detect = detect

    def find(self, picture: Picture) -> list[Detection]:
        width, height = picture.size
        zoom = (_PIXELS / (width * height)) ** 0.5
        columns, rows = (max(round(side * zoom / _STRIDE), 1) * _STRIDE for side in picture.size)
        across, down = width / columns, height / rows
        found = self._detect(cv2.resize(picture.small, (columns, rows)))
        return [
            Detection(
                (x * across, y * down, w * across, h * down),
                score,
                Spot((u + a / 2) * across, (v + 0.64 * b) * down, 0.38 * (a * across + b * down)),
                min(head_score / 0.45, 1.0),
            )
            for x, y, w, h, score, u, v, a, b, head_score in found.tolist()
        ]
