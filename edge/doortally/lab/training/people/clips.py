"""Examples from the `train` clips of real doors.

DETR labels the level and oblique views. It fails from above, so there the labels are published head tracks,
or the model-labelled key frames of `marks.csv`. Optical flow carries labels to the looks around them.
"""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from doortally.counting.pacing import looks
from doortally.lab.doors import Door
from doortally.lab.training.people.examples import (
    BOX,
    DOUBTFUL,
    HEAD,
    KIND,
    PERSON,
    SHOWS,
    SIDE,
    Example,
    around_heads,
    overlaps,
    shrunk,
    table,
)
from doortally.lab.training.people.labeller import Labeller
from doortally.node.sources import open_source
from doortally.system.arrays import Floats, Image

_CARRIED = 3  # looks, each way from a key frame
_SCENE_LOOKS = 100  # each way, whose median is the empty scene


def read_marks() -> list[list[str]]:
    """Rows of door, time, whether the person is sure, their box and their head, in shares of the picture."""
    with Path(__file__).with_name("marks.csv").open() as file:
        return list(csv.reader(file))[1:]


def marked(doors: Sequence[Door]) -> Iterator[Example]:
    marks = read_marks()
    for door in doors:
        if rows := [[float(value or "nan") for value in row[1:]] for row in marks if row[0] == door.name]:
            clip, known = _Clip(door), np.array(rows)
            height, width = clip.greys[0].shape
            for time in np.unique(known[:, 0]):
                here = known[known[:, 0] == time, 1:]
                people = around_heads(here[:, 5:] * (width, height, width))
                is_boxed = ~np.isnan(here[:, 1])
                people[is_boxed, BOX] = here[is_boxed, 1:5] * (width, height, width, height)
                people[is_boxed, KIND] = np.where(here[is_boxed, 0], PERSON, DOUBTFUL)
                people[np.isnan(people[:, SIDE]), SHOWS] = np.nan
                yield from clip.around(int(np.abs(clip.times - time).argmin()), people)


def tracked(doors: Sequence[Door]) -> Iterator[Example]:
    """The views from above that come with a box around every head."""
    for door in doors:
        if (path := door.file.with_suffix(".csv")).exists():
            clip, boxes = _Clip(door), np.loadtxt(path, delimiter=",", skiprows=1)
            fps = cv2.VideoCapture(str(door.file)).get(cv2.CAP_PROP_FPS)
            height, width = clip.greys[0].shape
            for n, time in enumerate(clip.times):
                here = boxes[boxes[:, 0] == round(time * fps), 2:]
                people = around_heads(
                    np.column_stack([here[:, :2] + here[:, 2:] / 2, 0.35 * here[:, 2:].sum(1)])
                )
                # Nobody has labelled those who are still in the train.
                yield clip.example(n, np.vstack([people, table([0, 0, width, height / 6], DOUBTFUL)]))


def boxed(doors: Sequence[Door], labeller: Labeller) -> Iterator[Example]:
    """Every second look. Someone whom DETR has just before and just after is there in between too."""
    by_marks = {row[0] for row in read_marks()}
    for door in doors:
        if door.name in by_marks or door.file.with_suffix(".csv").exists():
            continue
        clip = _Clip(door)
        with open_source(str(door.file), key="clip") as source:
            pictures = [frame.colour() for n, frame in enumerate(looks(source.frames())) if n % 2 == 0]
        found = [labeller.people(bgr) for bgr in pictures]
        for n in range(1, len(found) - 1):
            before, after = (people[people[:, KIND] == PERSON, BOX] for people in found[n - 1 : n + 2 : 2])
            people = found[n]
            for box in before:
                if (fits := overlaps(box, after)).max(initial=0) > 0.3:
                    between = (box + after[fits.argmax()]) / 2
                    if overlaps(between, people[people[:, KIND] == PERSON, BOX]).max(initial=0) < 0.4:
                        people = np.vstack([people, table(between)])
            if len(people) or n % 5 == 0:
                yield clip.example(2 * n, labeller.level(pictures[n], people))


class _Clip:
    def __init__(self, door: Door) -> None:
        with open_source(str(door.file), key="clip") as source:
            frames = [(frame.time, frame.gray.copy()) for frame in looks(source.frames())]
        self.times, self.greys = np.array([time for time, _ in frames]), [grey for _, grey in frames]
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._scenes: dict[int, Image] = {}

    def example(self, n: int, people: Floats) -> Example:
        if (middle := round(n / _SCENE_LOOKS) * _SCENE_LOOKS) not in self._scenes:
            around = self.greys[max(middle - _SCENE_LOOKS, 0) : middle + _SCENE_LOOKS : 8]
            self._scenes[middle] = np.median(around, axis=0).astype(np.uint8)
        return shrunk(
            Example(cv2.merge([self.greys[n], self.greys[max(n - 1, 0)], self._scenes[middle]]), people)
        )

    def around(self, key: int, people: Floats) -> Iterator[Example]:
        """A key frame and the looks around it, for as long as nobody has gone far enough to change shape."""
        yield self.example(key, people)
        for step in (-1, 1):
            carried = people.copy()
            for n in range(key + step, min(max(key + step * (_CARRIED + 1), 0), len(self.greys)), step):
                shifts = self._shifts(n - step, n, carried) * (carried[:, KIND, None] > 0)
                carried[:, BOX] += np.tile(shifts, 2)
                carried[:, HEAD] += shifts
                if np.abs(carried - people)[:, BOX].max(initial=0) > len(self.greys[n]) / 10:
                    break
                yield self.example(n, carried)

    def _shifts(self, start: int, end: int, people: Floats) -> Floats:
        """How far each person's head, or else the middle of their box, goes from one look to another."""
        flow = self._flow.calc(self.greys[start], self.greys[end], None)  # type: ignore[call-overload]
        shifts = np.zeros((len(people), 2))
        for shift, row in zip(shifts, people, strict=True):
            middle, reach = row[HEAD], row[SIDE] / 3
            if np.isnan(reach):
                middle, reach = (row[:2] + row[2:4]) / 2, (row[2:4] - row[:2]) / 4
            (left, top), (right, bottom) = (np.clip(middle + s * reach, 0, None).astype(int) for s in (-1, 1))
            if (part := flow[top : bottom + 1, left : right + 1]).size:
                shift[:] = np.median(part, axis=(0, 1))
        return shifts
