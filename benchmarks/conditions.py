"""Equal error rates by yaw, face size and blur, and what mirroring, frontalisation and varied shots change.

    python benchmarks/conditions.py

Each variant trains its own LBP model, with no teacher, on up to 10 photos of each repeated person outside
folds 7 and 8. The test is all pairs among up to 6 photos of each person in those folds. Size and blur apply
to both photos.
"""

from dataclasses import replace
from unittest.mock import patch

from face_data import equal_error, faces_of, first_few, split, table  # isort: skip

import cv2
import numpy as np

from doortally.face import lbp
from doortally.face.alignment import similarity, warp
from doortally.face.features import Face
from doortally.face.finder import FaceFinder
from doortally.lab.photos import person_numbers
from doortally.lab.training.lbp import LbpTrainer
from doortally.lab.training.samples import samples
from doortally.lab.training.scoring import fit_scoring


def unmirrored(face):
    return replace(face, landmarks=replace(face.landmarks, yaw=0.0))


def unbent(picture, points, target, spline, side):
    """In place of frontalisation: only turned, scaled and shifted."""
    return warp(picture, similarity(points, target), side)


VARIANTS = {
    "as shipped": (replace, lbp.bent),
    "no mirroring": (unmirrored, lbp.bent),
    "not frontalised": (replace, unbent),
}


def spoiled(faces, width=None, blur=None):
    """`blur` is a Gaussian's deviation, as a share of the face's width. Landmarks are found afresh."""
    landmarker, out = FaceFinder().landmarker, []
    for face in faces:
        box = np.array(face.landmarks.box)
        zoom = width / box[2] if width else 1
        gray = cv2.GaussianBlur(face.gray, (0, 0), blur * box[2]) if blur else face.gray
        gray = cv2.resize(gray, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        out.append(Face(gray, None, landmarker.refine(gray, box * zoom)))
    return out


class Model:
    def __init__(self, alter, bent, train, people):
        self.alter, self.aligning = alter, patch.object(lbp, "bent", bent)
        sample = [alter(copies[0]) for _, copies in train[::20]]
        with self.aligning:
            trainer = LbpTrainer(sample, ((i, list(map(alter, copies))) for i, copies in train), len(train))
        people = people[trainer.found]
        self.features, embeddings = trainer.fit(np.arange(len(people)), people)
        self.scoring = fit_scoring([embeddings], people, [False])

    def scores(self, tracks, others=None):
        """All of `tracks`, each a list of faces, against all `others` or against themselves."""
        left = self._side(tracks)
        return self.scoring.bayes.scores(*left, *(self._side(others) if others else left))

    def _side(self, tracks):
        weights = np.full(len(tracks[0]), 1 / len(tracks[0]), np.float32)
        with self.aligning:
            embeddings = np.array([self.features.embed(list(map(self.alter, t)), weights) for t in tracks])
        return self.scoring.projection([embeddings]), list(map(len, tracks))


def by_condition(models, faces, people):
    same, once = people[:, None] == people, np.tri(len(people), k=-1, dtype=bool)

    def row(name, matrices, pairs):
        return name, int(same[pairs].sum()), *(equal_error(m[pairs], same[pairs]) for m in matrices)

    clean = [model.scores([[face] for face in faces]) for model in models]
    yield row("all", clean, once)
    yaw = np.array([face.landmarks.yaw for face in faces])
    larger = np.maximum.outer(abs(yaw), abs(yaw))
    for low, high in ((0, 10), (10, 20), (20, 30), (30, 90)):
        yield row(f"larger yaw {low}° to {high}°", clean, once & (larger >= low) & (larger < high))
    yield row(
        "turned opposite ways, both over 10°",
        clean,
        once & (np.outer(yaw < -10, yaw > 10) | np.outer(yaw > 10, yaw < -10)),
    )
    changes = {f"face {width} px wide": {"width": width} for width in (60, 40, 30)}
    changes |= {f"blur of {blur:.1%} of the width": {"blur": blur} for blur in (0.015, 0.03)}
    for name, change in changes.items():
        tracks = [[face] for face in spoiled(faces, **change)]
        yield row(name, [model.scores(tracks) for model in models], once)


def by_choice_of_shots(models, faces, people):
    """Three of a person's first five photos make a template, and their later photos are the probes."""
    own = [
        [faces[i] for i in np.flatnonzero(people == person)]
        for person in np.flatnonzero(np.bincount(people) > 5)
    ]
    probes = [[face] for photos in own for face in photos[5:10]]
    same = np.arange(len(own))[:, None] == [i for i, photos in enumerate(own) for _ in photos[5:10]]
    choices = {
        "the most frontal": lambda five: sorted(five, key=lambda face: abs(face.landmarks.yaw))[:1],
        "the 3 most frontal": lambda five: sorted(five, key=lambda face: abs(face.landmarks.yaw))[:3],
        "3 of varied yaw": lambda five: sorted(five, key=lambda face: face.landmarks.yaw)[::2],
    }
    for name, choose in choices.items():
        tracks = [choose(photos[:5]) for photos in own]
        yield name, int(same.sum()), *(equal_error(m.scores(tracks, probes), same) for m in models)


def main():
    train_photos, test_photos = split(most_each=10, singles=False)
    train = [
        (i, [replace(f, colour=None) for f in copies]) for i, copies in samples(train_photos, "Finding faces")
    ]
    models = [Model(*variant, train, person_numbers(train_photos)) for variant in VARIANTS.values()]
    faces = faces_of(test_photos)
    people = person_numbers(test_photos)[[face is not None for face in faces]]
    faces = list(filter(None, faces))
    few = np.flatnonzero(first_few(people, 6) & (np.bincount(people)[people] > 1))
    table(
        ["condition", "same-person pairs", *VARIANTS],
        by_condition(models, [faces[i] for i in few], people[few]),
    )
    table(["shots", "same-person pairs", *VARIANTS], by_choice_of_shots(models, faces, people))


if __name__ == "__main__":
    main()
