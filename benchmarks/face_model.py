"""Does an invented face resemble a person whom the face model was trained on?

    python benchmarks/face_model.py PHOTOS [PEOPLE]

Each probe's best `lbp` score against one photo of each of the first PEOPLE: for invented faces, for real
people who are left out of that gallery, and for second photos of people who are in it.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np

from doortally import NoFaceError, load_pack
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.simulation.faces import FaceModel

PROBES = 300
pack = load_pack("lbp")


def vectors(pictures):
    found = []
    for picture in pictures:
        try:
            found.append(pack.template([(picture, None)]).vector)
        except NoFaceError:
            continue
    return np.array(found)


def invented():
    model, rng = FaceModel.load(), np.random.default_rng(0)
    for _ in range(PROBES):
        head = model.head(rng).picture
        alpha = head[..., 3:] / 255
        yield cv2.resize((head[..., :3] * alpha + 128 * (1 - alpha)).astype(np.uint8), None, fx=1.3, fy=1.3)


people = {}
for photo in list_photos(Path(sys.argv[1])):
    people.setdefault(photo.person, []).append(photo.path)
albums = list(people.values())[: int(sys.argv[2]) if sys.argv[2:] else None]
gallery = vectors(read_photo(paths[0]) for paths in albums)
seconds = [paths[1] for paths in albums if len(paths) > 1][:PROBES]
strangers = np.linspace(0, len(gallery) - 1, PROBES).astype(int)
for name, probes in (
    ("invented faces", vectors(invented())),
    ("real people who are not in the gallery", gallery[strangers]),
    ("real people who are", vectors(map(read_photo, seconds))),
):
    scores = pack.bayes.scores(probes, np.ones(len(probes)), gallery, np.ones(len(gallery)))
    if "not" in name:
        scores[np.arange(PROBES), strangers] = -np.inf
    median, high = np.percentile(scores.max(axis=1), [50, 99])
    print(f"{name}: median {median:.1f}, 99th percentile {high:.1f}, of {len(probes)} against {len(gallery)}")
