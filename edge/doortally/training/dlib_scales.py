"""Measures the 8-bit scales that an import gives to dlib's network."""

from pathlib import Path

import cv2

from doortally.arrays import Image
from doortally.errors import UsageError
from doortally.face.cnn import ALIGNMENTS, Aligner
from doortally.models.dlib_resnet import SIDE
from doortally.models.importing import read_dlib
from doortally.models.tflite import calibrate
from doortally.photos import list_photos
from doortally.training.samples import samples

_PHOTOS = 150


def measure_scales(source: str, folder: Path) -> list[tuple[float, int]]:
    graph, photos = read_dlib(source), list_photos(folder)
    align = Aligner(ALIGNMENTS["dlib"], SIDE, SIDE)
    chips: list[Image] = [
        cv2.cvtColor(align(face.colour, face.landmarks.points), cv2.COLOR_BGR2RGB)
        for _, copies in samples(photos[:: max(len(photos) // _PHOTOS, 1)], "Calibrating")
        for face in copies
        if face.colour is not None
    ]
    if not chips:
        raise UsageError(f"{folder}: no photo shows a face")
    return [(float(f"{step:.5g}"), zero) for step, zero in calibrate(graph, chips)]
