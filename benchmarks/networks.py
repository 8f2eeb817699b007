"""The landmarks on BioID, what a passage costs with each pack, and packs on degraded LFW pairs.

    python benchmarks/networks.py [PACK...]

A PACK must not have seen the people of folds 7 and 8. Times are CPU times of one thread.
"""

import csv
import sys
import time

import face_data  # isort: skip

import cv2
import numpy as np

from doortally import load_pack
from doortally.face.finder import FaceFinder
from doortally.face.manifest import known_packs
from doortally.face.shots import MAX_SHOTS
from doortally.lab.photos import read_photo
from doortally.lab.training.samples import samples


def milliseconds(job, items):
    job(items[0])
    start = time.process_time()
    for item in items:
        job(item)
    return 1000 * (time.process_time() - start) / len(items)


def landmarks(finder):
    errors, found = [], []
    with (face_data.DATA / "bioid" / "eyes.csv").open() as file:
        for row in csv.DictReader(file):
            gray = cv2.imread(str(face_data.DATA / "bioid" / row["file"]), cv2.IMREAD_GRAYSCALE)
            eyes = np.array([[row["rx"], row["ry"]], [row["lx"], row["ly"]]], float)
            if face := finder.central(gray):
                found.append((gray, face.box))
                refined = finder.landmarker.refine(gray, face.box)
                errors.append(
                    np.linalg.norm(refined.eyes - eyes, axis=1).max() / np.linalg.norm(eyes[0] - eyes[1])
                )
            else:
                errors.append(np.inf)
    print(f"BioID: a face in {len(found)} of {len(errors)} frames")
    for limit in (0.05, 0.1, 0.25):
        print(f"both eyes within {limit} of the eye distance: {np.mean(np.array(errors) <= limit):.1%}")
    for method in (finder.landmarker.locate, finder.landmarker.refine):
        print(f"{method.__name__}: {milliseconds(lambda view, method=method: method(*view), found):.3f} ms")


def costs(tracks):
    for name in known_packs():
        pack = load_pack(name)
        size = sum(feature.path(pack.folder).stat().st_size for feature in pack.manifest.features)
        yield name, f"{size / 1e6:.1f}", f"{milliseconds(pack.fuse, tracks):.1f}"


def on_degraded_pairs(names):
    """Both photos of a pair go through `degrade`, and their landmarks are found afresh."""
    photos = face_data.split()[1]
    pairs, faces = face_data.ListedPairs(photos), {row: seen[1] for row, seen in samples(photos, "Degrading")}
    for pack in map(load_pack, names):
        vectors = np.full((len(photos), pack.dimensions), np.nan, np.float32)
        for row in faces.keys() & {*pairs.a, *pairs.b}:
            vectors[row] = pack.describe([faces[row]]).vector
        yield pack.name, pairs.accuracy(pack.bayes.paired(vectors[pairs.a], vectors[pairs.b]))


def main():
    finder = FaceFinder()
    landmarks(finder)
    views = [(read_photo(photo.path), None) for photo in face_data.lfw()[0][7::20]]
    tracks = [finder.best_shots(views[first : first + 10]) for first in range(0, len(views), 10)]
    full = [shots for shots in tracks if len(shots) == MAX_SHOTS]
    face_data.table(["pack", "models, MB", f"ms for a passage of {MAX_SHOTS} shots"], costs(full))
    face_data.table(["pack", "degraded pairs"], on_degraded_pairs(sys.argv[1:] or ["cnn"]))


if __name__ == "__main__":
    main()
