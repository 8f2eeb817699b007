"""Training photos as faces, each in several copies that stand for different cameras."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.features import Face
from doortally.face.finder import FaceFinder
from doortally.face.landmarks import MIRROR
from doortally.lab.photos import Photo, read_photo, warn_of
from doortally.lab.training.degrade import degrade
from doortally.system.progress import progress

COPIES = 3


def samples(
    photos: Sequence[Photo], description: str, *, quiet: bool = False
) -> Iterator[tuple[int, list[Face]]]:
    """For each usable photo, its index and its face: as it is, as a doorway camera sees it, and mirrored."""
    finder = FaceFinder()
    unreadable, faceless = [], []
    for index, photo in enumerate(progress(photos, description)):
        try:
            face = finder.photo(read_photo(photo.path))
        except UsageError:
            unreadable.append(photo.path)
            continue
        if face is None:
            faceless.append(photo.path)
            continue
        # Seeded by the face, so that a photo's copies do not depend on what else is in the folder.
        random = np.random.default_rng(zlib.crc32(face.gray.tobytes()))
        yield index, [face, degraded(face, finder, random), mirrored(face)]
    if not quiet:
        warn_of("not readable as a picture", unreadable, "left out")
        warn_of("no face found", faceless, "left out")


def degraded(face: Face, finder: FaceFinder, random: np.random.Generator) -> Face:
    """The landmarks are found afresh, since their errors are part of what a poor camera does."""
    x, y, width, height = box = face.landmarks.box
    picture, matrix = degrade(face.gray if face.colour is None else face.colour, box, random)
    gray = picture if face.colour is None else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    across, down = matrix[0, 0], matrix[1, 1]
    landmarks = finder.landmarker.refine(gray, (x * across, y * down, width * across, height * down))
    return Face(gray, None if face.colour is None else picture, landmarks)


def mirrored(face: Face) -> Face:
    """Keeps the old yaw, so that a back end which mirrors by yaw sees the face's other side."""
    right = face.gray.shape[1] - 1
    x, y, width, height = face.landmarks.box
    points = (face.landmarks.points[MIRROR] * (-1, 1) + (right, 0)).astype(np.float32)
    landmarks = replace(face.landmarks, points=points, box=(right + 1 - x - width, y, width, height))
    return Face(cv2.flip(face.gray, 1), None if face.colour is None else cv2.flip(face.colour, 1), landmarks)
