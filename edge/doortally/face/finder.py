"""Faces in photos, where no tracker says where to look."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.features import Face
from doortally.face.landmarks import Landmarker, Landmarks
from doortally.face.shots import BestShots, Shot
from doortally.system.arrays import Box, Image

if TYPE_CHECKING:
    from doortally.face.detector import Detector

# The landmark network's confidence that confirms a detection, and that which confirms a mere guess.
_CONFIRMED = 0.6
_GUESSED = 0.97
_SMALLEST_FACE = 20
# A box that is off by less than this share of its width needs no second look.
_PLACED = 0.15
# Pictures are searched at the first of these sizes, and at the next only if that finds nothing.
_SEARCH_SIDES = (640, 2048)


class FaceFinder:
    """Each thread needs its own."""

    def __init__(self) -> None:
        self.landmarker = Landmarker()

    @cached_property
    def _detector(self) -> Detector:
        from doortally.face.detector import Detector

        return Detector(min_neighbors=1, min_size=_SMALLEST_FACE)

    def face(self, shot: Shot) -> Face:
        return Face(shot.gray, shot.colour, self.landmarker.refine(shot.gray, shot.box))

    def photo(self, picture: Image, box: Box | None = None) -> Face | None:
        """The face in a box or nearest the centre, just as a template of this one picture would see it."""
        return next(map(self.face, self.best_shots([(picture, box)])), None)

    def best_shots(self, views: Iterable[tuple[Image, Box | None]], *, colour: bool = True) -> BestShots:
        shots = BestShots()
        for view in views:
            picture, box = _checked(view)
            gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture
            landmarks = self.central(gray) if box is None else self.around(gray, box)
            if landmarks:
                in_colour = colour and picture.ndim == 3
                shots.offer(gray, landmarks, partial(np.asarray, picture) if in_colour else None)
        return shots

    def central(self, gray: Image) -> Landmarks | None:
        """The face nearest the picture's centre."""
        rows, columns = gray.shape
        if min(rows, columns) < _SMALLEST_FACE:
            return None

        def distance(box: Box) -> float:
            return math.hypot(box[0] + (box[2] - columns) / 2, box[1] + (box[3] - rows) / 2)

        for attempt, boxes in enumerate(self._searches(gray)):
            faces = (self.landmarker.refine(gray, box) for box in sorted(boxes, key=distance))
            nearest = next((face for face in faces if face.confidence >= _CONFIRMED), None)
            if attempt == 0 and not (nearest and distance(nearest.box) < nearest.box[2] / 2):
                # The cascade misses turned and tilted faces, and may have found a bystander instead.
                guess = self._best(gray, _central_boxes(columns, rows))
                if guess.confidence >= _GUESSED and guess.box[2] >= _SMALLEST_FACE:
                    return min(guess, nearest or guess, key=lambda face: distance(face.box))
            if nearest:
                return nearest
        return None

    def _searches(self, gray: Image) -> Iterator[list[Box]]:
        """Detections, by ever more costly means."""
        for side in _SEARCH_SIDES:
            zoom = min(1.0, side / max(gray.shape))
            size = max(round(gray.shape[1] * zoom), 1), max(round(gray.shape[0] * zoom), 1)
            small = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
            yield [(x / zoom, y / zoom, w / zoom, h / zoom) for x, y, w, h in self._detect(small)]
            if side == _SEARCH_SIDES[0]:
                yield self._tilted(cv2.createCLAHE(3.0, (4, 4)).apply(small), zoom)
            if zoom == 1:
                return

    def _tilted(self, small: Image, zoom: float) -> list[Box]:
        """Detections in the picture turned each way, with a border for faces that fill it."""
        rows, columns = small.shape
        border = min(rows, columns) // 6
        boxes: list[Box] = []
        for degrees in (0, -25, 25):
            matrix = cv2.getRotationMatrix2D((columns / 2, rows / 2), degrees, 1)
            matrix[:, 2] += border
            size = columns + 2 * border, rows + 2 * border
            back = cv2.invertAffineTransform(matrix) / zoom
            for x, y, w, _ in self._detect(
                cv2.warpAffine(small, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            ):
                left, top = back @ (x + w / 2, y + w / 2, 1) - w / zoom / 2
                boxes.append((left, top, w / zoom, w / zoom))
        return boxes

    def _detect(self, gray: Image) -> list[list[int]]:
        boxes: list[list[int]] = self._detector.detect(gray).tolist()
        return boxes

    def around(self, gray: Image, box: Box) -> Landmarks | None:
        """The face in another detector's box. If the network doubts the box, it looks around it."""
        x, y, width, height = box
        if x >= gray.shape[1] or y >= gray.shape[0] or x + width <= 0 or y + height <= 0:
            return None
        face = self.landmarker.locate(gray, box)
        if face.confidence >= _CONFIRMED:
            is_placed = max(abs(a - b) for a, b in zip(box, face.box, strict=True)) < _PLACED * width
            return face if is_placed else self.landmarker.locate(gray, face.box)
        size, cx, cy = (width + height) / 2, x + width / 2, y + height / 2
        nearby = [(0, 0, 0.7), (0, 0, 1.35), (0.2, 0, 1), (-0.2, 0, 1), (0, 0.2, 1), (0, -0.2, 1)]
        boxes = [_square(cx + dx * size, cy + dy * size, zoom * size) for dx, dy, zoom in nearby]
        other = self._best(gray, boxes)
        return other if other.confidence >= _CONFIRMED else face

    def _best(self, gray: Image, boxes: list[Box]) -> Landmarks:
        first = max((self.landmarker.locate(gray, box) for box in boxes), key=lambda face: face.confidence)
        return self.landmarker.refine(gray, first.box)


def _square(x: float, y: float, size: float) -> Box:
    return x - size / 2, y - size / 2, size, size


def _central_boxes(columns: int, rows: int) -> list[Box]:
    shares = (0.3, 0.4, 0.52, 0.7, 0.95)
    return [_square(columns / 2, rows / 2, share * min(rows, columns)) for share in shares]


def _checked(view: tuple[Image, Box | None]) -> tuple[Image, Box | None]:
    if not isinstance(view, tuple | list) or len(view) != 2:
        raise UsageError("template takes a list of (picture, box) pairs, such as [(bgr, None)]")
    picture, box = view
    if picture is None:
        raise UsageError("the picture is None, as cv2.imread gives for a file it cannot read: check the path")
    if not (
        isinstance(picture, np.ndarray)
        and picture.dtype == np.uint8
        and picture.size
        and picture.ndim >= 2
        and picture.shape[2:] in ((), (1,), (3,), (4,))
    ):
        raise UsageError("a picture must be a uint8 array, (height, width, 3) BGR or (height, width) grey")
    if picture.ndim == 3:
        picture = picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]
    if box is None:
        return picture, None
    try:
        x, y, width, height = map(float, box)
    except (TypeError, ValueError):
        raise UsageError("a box must be four numbers, (x, y, width, height), or None") from None
    if not (math.isfinite(x + y) and 1 <= width < 1e6 and 1 <= height < 1e6):
        raise UsageError(f"box {(x, y, width, height)} is not (x, y, width, height) in pixels")
    return picture, (x, y, width, height)
