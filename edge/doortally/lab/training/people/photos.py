"""Reads the sets of still photos, and fills in what their labels leave out."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat

from doortally.errors import UsageError
from doortally.lab.photos import read_photo
from doortally.lab.training.people.examples import (
    BOX,
    DOUBTFUL,
    FEET,
    KIND,
    PERSON,
    SHOWS,
    Example,
    around_heads,
    overlaps,
    shrunk,
    table,
    upright,
)
from doortally.lab.training.people.labeller import Labeller
from doortally.system.arrays import Floats, Image

_HELD_OUT = 10  # one photo in so many
# On the bus platform, by the row of a head: its side, and how far below it the feet are, in pixels.
_ROWS, _SIDES, _DROPS = (50, 210, 290, 370, 610), (11, 18, 22, 26, 37), (52, 96, 102, 92, 24)
_UNLABELLED_ROWS = 60
_NEIGHBOURS = 4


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


def web(folder: Path, labeller: Labeller) -> Iterator[Example]:
    """Nobody has checked these boxes, so DETR adds whom they leave out, and doubts the empty ones."""
    for path, boxes in read_boxes(folder, held_out=False).items():
        bgr, people = read_photo(path), table(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
        seen = labeller.people(bgr)
        for row in people:
            if overlaps(row[BOX], seen[:, BOX]).max(initial=0) < 0.4:
                row[KIND] = DOUBTFUL
        known = people[people[:, KIND] == PERSON, BOX]
        missed = [row for row in seen if overlaps(row[BOX], known).max(initial=0) < 0.4]
        yield _still(bgr, labeller.level(bgr, np.vstack([people, *missed])))


def boxed(folder: Path, labeller: Labeller) -> Iterator[Example]:
    """Level photos with a box around each person."""
    for bgr, boxes in _yolo(folder):
        yield _still(bgr, labeller.level(bgr, table(boxes)))


def headed(folder: Path) -> Iterator[Example]:
    """Photos with a box around each head."""
    for bgr, boxes in _yolo(folder):
        sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))
        yield _still(bgr, around_heads(np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, 0.9 * sides])))


def platform(folder: Path, labeller: Labeller) -> Iterator[Example]:
    """The Beijing bus platform, with a point on each head. Neighbouring photos give the empty scene."""
    paths = sorted(_found(folder, "*/frame/*.jpg"), key=lambda path: path.name)
    greys = [cv2.cvtColor(read_photo(path), cv2.COLOR_BGR2GRAY) for path in paths]
    for n, (path, grey) in enumerate(zip(paths, greys, strict=True)):
        x, y = loadmat(path.parents[1] / "ground_truth" / f"{path.stem}.mat")["loc"].reshape(-1, 2).T
        side, middle = np.interp(y, _ROWS, _SIDES), grey.shape[1] / 2
        people = around_heads(np.column_stack([x, y + 0.1 * side, side]))
        people[:, FEET] = np.column_stack([x + 0.15 * (middle - x), y + np.interp(y, _ROWS, _DROPS)])
        people[:, 3] = np.maximum(people[:, 3], people[:, FEET][:, 1])
        for left, top, right, bottom, kind in labeller.people(read_photo(path))[:, : KIND + 1]:
            (own,) = np.nonzero((left < x) & (x < right) & (top < y) & (y < top + 1.2 * side))
            if kind == PERSON and len(own) == 1:
                people[own[0], : KIND + 1] = left, top, right, bottom, PERSON
        scene = np.median(np.array(greys[max(n - _NEIGHBOURS, 0) : n + _NEIGHBOURS + 1]), axis=0).astype(
            np.uint8
        )
        far = table([0, 0, grey.shape[1], _UNLABELLED_ROWS], DOUBTFUL)
        yield Example(cv2.merge([grey, grey, scene]), np.vstack([people, far]), is_still=True)


def things(folder: Path) -> Iterator[Example]:
    """Household things, cut out of those pictures that show them on black. What is left black is no part."""
    for bgr, boxes in _yolo(folder):
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        shape = cv2.morphologyEx((grey > 8).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        for left, top, right, bottom in boxes.clip(0).astype(int) if shape.mean() < 0.4 else ():
            if (part := (grey * shape)[top:bottom, left:right]).size > 60**2:
                yield Example(cv2.resize(part, (96, 96), interpolation=cv2.INTER_AREA), table([]))


def portrait(grey: Image) -> Example:
    """A photo like those of LFW, which a head and shoulders fill."""
    people = upright(table(np.multiply((0.05, 0.06, 0.95, 1), len(grey))), len(grey))
    people[:, 5 : SHOWS + 1] = *np.multiply((0.49, 0.44, 0.76), len(grey)), 1
    return Example(grey, people, is_still=True)


def _yolo(folder: Path) -> Iterator[tuple[Image, Floats]]:
    """Each photo, and the corners of its boxes, from text files in YOLO's form."""
    for path in _found(folder, "**/*.jpg"):
        beside = path.parents[1] / "labels" if path.parent.name == "images" else path.parent
        rows = [line.split()[1:] for line in (beside / f"{path.stem}.txt").read_text().splitlines()]
        if rows and all(len(row) == 4 for row in rows):
            bgr = read_photo(path)
            middles, sizes = np.hsplit(np.array(rows, float) * (bgr.shape[1::-1] * 2), 2)
            yield bgr, np.hstack([middles - sizes / 2, middles + sizes / 2])


def _found(folder: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(folder.glob(pattern))):
        raise UsageError(f"{folder} holds no photos; see the detector's card for what belongs there")
    return paths


def _still(bgr: Image, people: Floats) -> Example:
    return shrunk(Example(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), people, is_still=True))
