"""Reads the labelled photos, and fills in what their labels leave out."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.lab.photos import read_photo
from doortally.lab.training.people.cutouts import HEAD_M, Cutout, pedestrian
from doortally.system.arrays import Floats, Image

# A row of labels: a box's corners, what it holds, its head's centre and side (0 if unknown), and whether
# that head is in view.
COLUMNS = 9
PERSON, DOUBTFUL = 1, -1
_HELD_OUT = 10  # one photo in so many
_PEER_SIDE = 352


@dataclass(frozen=True)
class LabelledPhoto:
    grey: Image
    labels: Floats
    cutouts: list[Cutout]


def read_boxes(folder: Path, *, held_out: bool) -> dict[Path, Floats]:
    """Each photo's people as x, y, width and height, for the photos that train or for those that test."""
    boxes = defaultdict(list)
    try:
        with (folder / "boxes.csv").open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                boxes[row["file"]].append([float(row[key]) for key in "xywh"])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{folder / 'boxes.csv'} cannot be read ({error}); it needs the columns file, x, y, w and h"
        ) from None
    # Neighbours are often frames of one video, so they are held out in runs.
    return {
        folder / name: np.array(boxes[name])
        for number, name in enumerate(sorted(boxes))
        if (number // 10 % _HELD_OUT == _HELD_OUT - 1) == held_out
    }


class Labeller:
    """Adds heads from masks and YuNet's faces, and marks as doubtful what FastestDet disputes.

    Those are the unlabelled people whom it sees, and the large boxes in which it sees nobody.
    """

    def __init__(self, peers: Path) -> None:
        try:
            self._peer = cv2.dnn.readNetFromONNX(str(peers / "FastestDet.onnx"))
            self._faces = cv2.FaceDetectorYN.create(str(peers / "yunet_n_320_320.onnx"), "", (320, 320), 0.6)
        except cv2.error:
            raise UsageError(f"{peers} must hold FastestDet.onnx and yunet_n_320_320.onnx") from None

    def label(self, path: Path, boxes: Floats) -> LabelledPhoto:
        bgr = read_photo(path)
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        labels = np.zeros((len(boxes), COLUMNS), np.float32)
        labels[:, :2], labels[:, 2:4], labels[:, 4] = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], PERSON
        faces = self._faces.detect(cv2.resize(bgr, (320, 320)))[1]
        for face in () if faces is None else faces[::-1]:
            x, y, width, height = face[:4] * np.tile(grey.shape[::-1], 2) / 320
            _give_head(labels, x + width / 2, y + 0.35 * height, 1.5 * (width * height) ** 0.5)
        cutouts = []
        if (mask_path := path.with_name(f"{path.stem}_mask.png")).exists():
            masks = read_photo(mask_path)[..., 0]
            for number in np.unique(masks)[1:]:
                mask = (masks == number) * np.uint8(255)
                x, y, width, height = cv2.boundingRect(mask)
                if height > 2 * width and mask.sum() > 0.4 * 255 * width * height:
                    cutouts.append(person := pedestrian(grey, mask))
                    assert person.head
                    _give_head(labels, x + person.head[0], y + person.head[1], HEAD_M * person.metre)
        seen = fastestdet_people(self._peer, bgr, 0.25)
        for n in np.flatnonzero((boxes[:, 2:].max(1) > 0.3 * len(grey)) & (labels[:, 7] == 0)):
            if overlaps(labels[n, :4], seen[:, :4]).max(initial=0) < 0.35:
                labels[n, 4] = DOUBTFUL
        missed = [box for box in seen[seen[:, 4] > 0.5, :4] if overlaps(box, labels[:, :4]).max() < 0.3]
        doubtful = np.array([[*box, DOUBTFUL, 0, 0, 0, 0] for box in missed], np.float32)
        return LabelledPhoto(grey, np.vstack([labels, doubtful.reshape(-1, COLUMNS)]), cutouts)


def fastestdet_people(network: cv2.dnn.Net, bgr: Image, least_score: float) -> Floats:
    """Rows of corners and score, best first."""
    network.setInput(cv2.dnn.blobFromImage(bgr, 1 / 255, (_PEER_SIDE, _PEER_SIDE)))
    out = network.forward()[0]
    scores = out[0] ** 0.6 * out[5] ** 0.4
    rows, columns = np.nonzero(scores > least_score)
    scores, cells = scores[rows, columns], out[1:5, rows, columns].T
    centres = (np.column_stack([columns, rows]) + np.tanh(cells[:, :2])) / out.shape[1] * bgr.shape[1::-1]
    sizes = bgr.shape[1::-1] / (1 + np.exp(-cells[:, 2:]))
    kept = cv2.dnn.NMSBoxes(np.hstack([centres - sizes / 2, sizes]).tolist(), scores.tolist(), 0, 0.45)
    return np.column_stack([centres - sizes / 2, centres + sizes / 2, scores])[list(kept)]


def overlaps(box: Floats, others: Floats) -> Floats:
    """Intersection over union, of boxes given by their corners."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    return np.asarray(
        shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared)
    )


def _give_head(labels: Floats, x: float, y: float, side: float) -> None:
    """To the person at whose top it lies, if there is one."""
    left, top, right, bottom = labels[:, :4].T
    gaps = np.abs(y - side / 2 - top) / side + 0.4 * np.abs(2 * x - left - right) / (right - left + 1)
    gaps[(x < left) | (x > right) | (bottom - top > 10 * side)] = np.inf
    if gaps.min() < 0.6:
        labels[gaps.argmin(), 5:] = x, y, side, 1
