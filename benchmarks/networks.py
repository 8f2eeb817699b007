"""The landmark network on BioID, what each pack's network costs, and the imported one beside dlib itself.

    python benchmarks/networks.py [--dlib PYTHON FILE]

PYTHON is an interpreter that has dlib, and FILE is dlib's weights. CPU time, one thread.
"""

import argparse
import csv
import subprocess
import tempfile
import time
from pathlib import Path

import face_data  # isort: skip

import cv2
import numpy as np

from doortally import load_pack
from doortally.face.cnn import Network
from doortally.face.finder import FaceFinder
from doortally.face.manifest import known_packs
from doortally.lab.photos import read_photo
from doortally.lab.training.samples import degraded

DLIB = """
import sys, time, dlib, numpy as np
network, chips = dlib.face_recognition_model_v1(sys.argv[1]), np.load(sys.argv[2])
start = time.process_time()
np.save(sys.argv[2], [network.compute_face_descriptor(chip) for chip in chips])
print(dlib.__version__, 1000 * (time.process_time() - start) / len(chips))
"""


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


def costs(faces):
    for name in known_packs():
        pack = load_pack(name)
        size = sum(feature.path(pack.folder).stat().st_size for feature in pack.manifest.features)
        shot = milliseconds(lambda face, pack=pack: pack.describe([face]), faces)
        yield name, f"{size / 1e6:.1f}", f"{shot:.2f}"


def beside_dlib(faces, python, weights):
    (network,) = load_pack("dlib-resnet").backends
    assert isinstance(network, Network)
    chips = [network.align(face.colour, face.landmarks.points) for face in faces]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "chips.npy")
        np.save(path, np.array(chips)[..., ::-1])
        version, slow = subprocess.check_output([python, "-c", DLIB, weights, path], text=True).split()
        theirs = np.load(path)
    ours, fast = np.array([network.describe(chip) for chip in chips]), milliseconds(network.describe, chips)
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    print(f"\ndlib {version}: {float(slow):.1f} ms. Ours: {fast:.2f} ms, {float(slow) / fast:.1f}x as fast")
    print(f"cosine over {len(chips)} chips: least {cosines.min():.5f}, mean {cosines.mean():.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dlib", nargs=2, metavar=("PYTHON", "FILE"))
    dlib = parser.parse_args().dlib
    finder, random = FaceFinder(), np.random.default_rng(0)
    landmarks(finder)
    faces = [face for photo in face_data.lfw()[0][7::100] if (face := finder.photo(read_photo(photo.path)))]
    faces += [degraded(face, finder, random) for face in faces]
    face_data.table(["pack", "models, MB", "ms a shot"], costs(faces))
    if dlib:
        beside_dlib(faces, *dlib)


if __name__ == "__main__":
    main()
