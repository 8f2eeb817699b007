"""Each passage at real doors, scored against its label, beside the open recipe on the same frames.

    python benchmarks/doors.py [scenes] [lines] [changes]

It needs `pip install onnxruntime supervision==0.26.1`. Times are CPU times of one thread, without decoding.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace

from crowd import PACK, looks  # isort: skip

import cv2
import numpy as np
import recipe
from face_data import DATA, table

from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.lab.doors import read_doors

DOORS = read_doors(DATA)


def ours(frames, doorway):
    """With faces and clothes, as a node counts by default."""
    pipeline = Pipeline(PACK, doorway, direction="both")
    reports = [report for frame in frames for report in pipeline.process(frame)] + pipeline.finish()
    return [(one.time, one.direction) for one in reports if isinstance(one, TrackClosed) and one.direction]


def scored(door, frames, peer):
    """The passages and the looks, and then the missed, the false and the seconds of each counter."""
    row = [len(door.sure), len(frames)]
    for counter in (lambda: ours(frames, door.doorway), lambda: recipe.count(peer, frames, door)):
        start = time.process_time()
        found = counter()
        row += [*door.errors(found), time.process_time() - start]
    return np.array(row)


def errors(missed, false, passages):
    return f"{missed:.0f} + {false:.0f} ({(missed + false) / passages:.0%})"


def show(title, results):
    rows = [
        [name, int(passages), errors(*own[:2], passages), errors(*own[3:5], passages)]
        + [f"{1e3 * seconds / count:.2f}" for seconds in own[2::3]]
        for name, (passages, count, *own) in results.items()
    ]
    table([title, "passages", "missed + false", "the recipe's", "ms a look", "the recipe's"], rows)


def scenes():
    peer, by_scene, by_kind = recipe.FastestDet(), defaultdict(int), defaultdict(int)
    for door in sorted(DOORS, key=lambda door: (door.use, door.crowding, door.scene)):
        row = scored(door, looks(door.file), peer)
        by_scene[f"{door.scene} ({door.use}, {door.crowding})"] += row
        for kind in (f"{door.use}, {door.crowding}", door.use, "all"):
            by_kind[kind] += row
    show("scene", by_scene)
    show("scenes", dict(sorted(by_kind.items())))


def lines():
    """More lines across the two clips whose published tracks give the truth for any line."""
    peer, results = recipe.FastestDet(), defaultdict(int)
    across = [((x, 0), (x, 1), (1, 0.5)) for x in (0.25, 0.45, 0.55, 0.8)]
    along = [((0, y), (1, y), (0.5, 1)) for y in (0.42, 0.55, 0.65)]
    # The metro's tracks are of heads, which are over the feet only below the camera.
    for name, drawn, stance in (("pets_1", across + along, 1), ("metro_1", along[1:], 0.5)):
        door = next(door for door in DOORS if door.name == name)
        frames, fps = looks(door.file), cv2.VideoCapture(str(door.file)).get(cv2.CAP_PROP_FPS)
        frame, person, x, y, width, height = np.loadtxt(
            door.file.with_suffix(".csv"), delimiter=",", skiprows=1
        ).T
        points = np.column_stack([x + width / 2, y + stance * height]) / frames[0].gray.shape[::-1]
        for start, end, inside in drawn:
            axis, sure, unsure = int(start[1] == end[1]), [], []
            for own in (person == number for number in np.unique(person)):
                is_in, times = points[own, axis] > start[axis], frame[own] / fps
                crossed = [
                    (times[n], "in" if is_in[n] else "out") for n in np.flatnonzero(np.diff(is_in)) + 1
                ]
                for when, way in crossed:
                    # Nobody can say whether a step across and straight back is a passage.
                    is_alone = sum(abs(when - other) < door.slack for other, _ in crossed) == 1
                    (sure if is_alone else unsure).append((when, way))
            doorway = Doorway(floor_line=(start, end), inside=inside)
            results[f"{door.scene} ({door.use}), {len(drawn)} lines"] += scored(
                replace(door, doorway=doorway, sure=sure, unsure=unsure), frames, peer
            )
    show("scene", results)


def changes():
    """The same doors as other cameras would show them."""
    rng, results = np.random.default_rng(0), defaultdict(lambda: defaultdict(int))
    filters = {
        "5 frames a second": (2, lambda gray: gray),
        "brightness 40%": (1, lambda gray: cv2.convertScaleAbs(gray, alpha=0.4)),
        "noise of 6 grey levels": (
            1,
            lambda gray: cv2.convertScaleAbs(gray + rng.integers(-10, 11, gray.shape, np.int16)),
        ),
    }
    for door in DOORS:
        frames = looks(door.file)
        for name, (every, change) in filters.items():
            grays = ((change(frame.gray), frame.time) for frame in frames[::every])
            found = ours(
                (Frame(gray, at, lambda g=gray: cv2.merge([g] * 3)) for gray, at in grays), door.doorway
            )
            results[name][door.use] += np.array([*door.errors(found), len(door.sure)])
    table(
        ["", "check", "train"],
        [[name, errors(*by["check"]), errors(*by["train"])] for name, by in results.items()],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scenes, lines, changes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
