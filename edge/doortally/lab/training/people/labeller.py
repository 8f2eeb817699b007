"""Labels that other models give to a picture: bodies from Facebook's DETR, and heads from YuNet's faces."""

from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.lab.training.people.examples import (
    BOX,
    DOUBTFUL,
    KIND,
    PERSON,
    SHOWS,
    overlaps,
    shared,
    table,
    upright,
)
from doortally.system.arrays import Floats, Image

_SURE, _POSSIBLE = 0.9, 0.3
_FACE_SIDE = 320


class Labeller:
    def __init__(self, peers: Path) -> None:
        from transformers import pipeline

        try:
            self._faces = cv2.FaceDetectorYN.create(str(peers / "yunet_n_320_320.onnx"), "", (320, 320), 0.6)
        except cv2.error:
            raise UsageError(f"{peers} must hold yunet_n_320_320.onnx") from None
        self._detr = pipeline("object-detection", "facebook/detr-resnet-50", threshold=_POSSIBLE)
        self._detr.image_processor.size = {"shortest_edge": 360, "longest_edge": 480}

    def people(self, bgr: Image) -> Floats:
        """Those of whom DETR is not sure are doubtful. A second box on someone is left out."""
        from PIL.Image import fromarray

        guesses = self._detr(fromarray(bgr[..., ::-1]))
        people = table([])
        for guess in sorted(guesses, key=lambda guess: -guess["score"]):
            box, is_sure = np.array(list(guess["box"].values())), guess["score"] > _SURE
            within = shared(box, people[people[:, KIND] == PERSON, BOX]).max(initial=0)
            is_part = not is_sure and within > 0.85 * (box[2:] - box[:2]).prod()
            is_new = not is_part and overlaps(box, people[:, BOX]).max(initial=0) < 0.55
            if guess["label"] == "person" and is_new:
                people = np.vstack([people, table(box, PERSON if is_sure else DOUBTFUL)])
        return people

    def level(self, bgr: Image, people: Floats) -> Floats:
        """The people of a picture in which they stand upright, with their heads and feet."""
        faces = self._faces.detect(cv2.resize(bgr, (_FACE_SIDE, _FACE_SIDE)))[1]
        left, top, right, bottom = people[:, BOX].T
        for face in () if faces is None else faces[::-1]:
            x, y, width, height = face[:4] * (bgr.shape[1::-1] * 2) / _FACE_SIDE
            x, y, side = x + width / 2, y + 0.35 * height, 1.4 * (width * height) ** 0.5
            # A head belongs to the person at whose top it lies.
            gaps = np.abs(y - side / 2 - top) / side + 0.4 * np.abs(2 * x - left - right) / (right - left + 1)
            gaps[(x < left) | (x > right) | (bottom - top > 10 * side)] = np.inf
            if gaps.min(initial=1) < 0.6:
                people[gaps.argmin(), 5 : SHOWS + 1] = x, y, side, 1
        return upright(people, len(bgr))
