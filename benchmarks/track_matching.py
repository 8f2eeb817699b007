"""Which frames of a track to keep, and how to compare two tracks, on ChokePoint's labelled boxes.

    python benchmarks/track_matching.py [PACK]

Entries are the crowd clip at 10 frames a second, and exits are the stills. Whole tracks are easy, so each is
also cut off where its face passes 80, 60 and 50 pixels, as a camera further away would have it. Every cut of
the exits meets every cut of the entries.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

from face_data import DATA, equal_error, table  # isort: skip

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from doortally import load_pack
from doortally.face.features import Face, unit
from doortally.face.landmarks import Landmarks
from doortally.face.shots import MAX_SHOTS, BestShots, Shot
from doortally.face.template import Template
from doortally.node.sources import open_source

FOLDER = DATA / "chokepoint"
CUTS = (1000, 80, 60, 50)
# The tracker sees no narrower faces than this.
SMALLEST = 30


@dataclass
class View:
    gray: np.ndarray
    seen: Landmarks
    width: float
    shot: Shot
    face: Face
    template: Template


def labelled(name, key):
    boxes = defaultdict(list)
    with (FOLDER / name).open() as file:
        for row in csv.DictReader(file):
            boxes[row[key]].append((int(row["person"]), [float(row[side]) for side in "xywh"]))
    return boxes


def tracks(pack, pictures):
    found = defaultdict(list)
    for picture, boxes in pictures:
        gray = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        for person, box in boxes:
            if box[2] < SMALLEST:
                continue
            alone, seen = BestShots(), pack.finder.around(gray, box)
            alone.offer(gray, seen, picture.view)
            for shot in alone:
                face = pack.finder.face(shot)
                found[person].append(View(gray, seen, box[2], shot, face, pack.describe([face])))
    return found


def best_shots(track, count=MAX_SHOTS):
    """The views whose shots `BestShots` ends with. A shot is known by its quality."""
    shots = BestShots()
    for view in track:
        shots.offer(view.gray, view.seen)
    return [view for view in track if view.shot.quality in {shot.quality for shot in shots.spread(count)}]


CHOICES = {
    "first frame": lambda track: track[:1],
    "best frame": lambda track: [max(track, key=lambda view: view.shot.quality)],
    "all frames": lambda track: track,
    f"top {MAX_SHOTS} by quality": lambda track: sorted(track, key=lambda view: -view.shot.quality)[
        :MAX_SHOTS
    ],
    f"{MAX_SHOTS} evenly spaced": lambda track: [
        part[len(part) // 2] for part in np.array_split(track, MAX_SHOTS) if len(part)
    ],
    "best shots": best_shots,
    "3 of the best shots": lambda track: best_shots(track, 3),
}


def vectors(track):
    return np.array([view.template.vector for view in track])


def matchers(pack):
    """Each is what to keep of a track, and how to score lists of those against each other."""

    def fused(a, b):
        sides = [(np.array([t.vector for t in side]), [t.shots for t in side]) for side in (a, b)]
        return pack.bayes.scores(*sides[0], *sides[1])

    def every(x, y):
        return pack.bayes.scores(x, np.ones(len(x)), y, np.ones(len(y)))

    def each(score):
        return lambda a, b: np.array([[score(x, y) for y in b] for x in a])

    def vote(a, b):
        ballots = [np.array([every(x, y).max(axis=1) for y in b]) for x in a]
        # The mean score only breaks ties.
        return np.array(
            [np.bincount(s.argmax(0), None, len(b)) / s.shape[1] + 1e-4 * s.mean(1) for s in ballots]
        )

    def subspace(track):
        between = pack.bayes.between
        return np.linalg.svd(unit(vectors(track) * np.sqrt(between / (2 * between + 1))), False)[2][:3]

    def pooled(track):
        return pack.describe([view.face for view in track], [view.shot.quality for view in track])

    return {
        "pooled features": (pooled, fused),
        "mean vector": (lambda track: Template(vectors(track).mean(axis=0), len(track), ""), fused),
        "mean score": (vectors, each(lambda x, y: every(x, y).mean())),
        "max score": (vectors, each(lambda x, y: every(x, y).max())),
        "vote": (vectors, vote),
        "mutual subspace": (subspace, each(lambda x, y: np.linalg.norm(x @ y.T, 2))),
    }


def measure(entries, exits, choose, keep, score):
    def cuts(side):
        for most in CUTS:
            cut = {person: [view for view in track if view.width <= most] for person, track in side.items()}
            yield {person: keep(choose(track)) for person, track in cut.items() if track}

    first, joint, scores, same = [], [], [], []
    for inside, leaving in product(cuts(entries), cuts(exits)):
        leaving = {person: kept for person, kept in leaving.items() if person in inside}
        matrix = score(list(leaving.values()), list(inside.values()))
        match = np.array(list(leaving))[:, None] == np.array(list(inside))
        first.append(match[np.arange(len(match)), matrix.argmax(axis=1)])
        joint.append(match[linear_sum_assignment(matrix, maximize=True)])
        scores.append(matrix.ravel())
        same.append(match.ravel())
    rates = [float(np.concatenate(hits).mean()) for hits in (first, joint)]
    return (
        f"{first[0].sum()} of {len(first[0])}",
        *rates,
        equal_error(np.concatenate(scores), np.concatenate(same)),
    )


def load_tracks(pack):
    boxes = labelled("entry_crowd.csv", "frame")
    with open_source(FOLDER / "entry_crowd.mp4") as source:
        frames = ((f.colour(), boxes[str(i)]) for i, f in enumerate(source.frames()) if i % 3 == 0)
        entries = tracks(pack, frames)
    stills = sorted(labelled("exit_stills.csv", "file").items())
    return entries, tracks(pack, ((cv2.imread(str(FOLDER / "exit_stills" / name)), b) for name, b in stills))


def main():
    pack = load_pack(*sys.argv[1:2])
    entries, exits = load_tracks(pack)
    ways = matchers(pack)
    cases = [*product(CHOICES, list(ways)[:1]), *product(["best shots", "all frames"], list(ways)[1:])]
    table(
        ["frames", "matching", "whole tracks, rank 1", "all cuts, rank 1", "assigned jointly", "equal error"],
        ((choice, way, *measure(entries, exits, CHOICES[choice], *ways[way])) for choice, way in cases),
    )


if __name__ == "__main__":
    main()
