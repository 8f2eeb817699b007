"""Fits what an import adds to dlib's network: its 8-bit scales and its scoring."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.cnn import ALIGNMENTS, Aligner
from doortally.face.manifest import read_manifest
from doortally.face.pack import load_backend
from doortally.lab.importing.packs import DLIB, RECIPE, SCALES
from doortally.lab.networks.dlib_resnet import SIDE
from doortally.lab.networks.graph import Graph
from doortally.lab.networks.tflite import calibrate, write_quantised
from doortally.lab.photos import Photo, person_digest
from doortally.lab.training.packs import embed_photos, numbered, write_pack
from doortally.lab.training.samples import samples
from doortally.lab.training.scoring import Correction, Scoring, fit_scoring
from doortally.system.arrays import Floats, Image, Ints

_CALIBRATION_PHOTOS = 150
# The network learnt its distances from far more photos than we have, so ours should bend them only a little.
_SHRINK = 0.5


def fit_recipe(graph: Graph, photos: Sequence[Photo], folder: Path) -> None:
    """Writes the whole pack, and its scales beside it."""
    scales, manifest = _scales(graph, photos), read_manifest(RECIPE)
    (folder / SCALES).write_text(json.dumps(scales) + "\n")
    (feature,) = manifest.features
    (folder / feature.file).write_bytes(write_quantised(graph, scales, DLIB))
    (embeddings,), used = embed_photos([load_backend(feature, folder)], photos)
    people = {person_digest(photo.person) for photo in used}
    write_pack(folder, manifest, fit_dlib_scoring(embeddings, numbered(used)), people)


def fit_dlib_scoring(embeddings: Floats, people: Ints) -> Scoring:
    """Corrects all variances by one factor. One for each, as other packs have, would undo the shrinking."""
    scoring = fit_scoring([embeddings], people, [False], shrink=_SHRINK)
    between = scoring.bayes.between
    factor = np.average(scoring.correction([embeddings], people).within, weights=between / (1 + between))
    return scoring.corrected(Correction(np.array([factor]), np.ones(1)))


def _scales(graph: Graph, photos: Sequence[Photo]) -> list[tuple[float, int]]:
    align = Aligner(ALIGNMENTS["dlib"], SIDE, SIDE)
    chips: list[Image] = [
        cv2.cvtColor(align(face.colour, face.landmarks.points), cv2.COLOR_BGR2RGB)
        for _, copies in samples(photos[:: max(len(photos) // _CALIBRATION_PHOTOS, 1)], "Calibrating")
        for face in copies
        if face.colour is not None
    ]
    if not chips:
        raise UsageError("none of the photos shows a face: give photos like those of LFW")
    # Clipping gains little on the usual face, and takes a rare one far from what dlib would say.
    return [(float(f"{step:.5g}"), zero) for step, zero in calibrate(graph, chips, clipped=0)]
