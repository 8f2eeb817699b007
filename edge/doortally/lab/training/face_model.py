"""Trains the model that invents the demo's faces.

python -m doortally.lab.training.face_model PHOTOS edge/doortally/data/faces.npz
"""

from pathlib import Path

import numpy as np
import typer

from doortally.face.finder import FaceFinder
from doortally.face.landmarks import MIRROR, Landmarks
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.simulation.faces import BOX, HEIGHT, WIDTH, FaceModel, spline, warp
from doortally.system.arrays import Floats, Image
from doortally.system.progress import progress

_SHAPE_MODES = 12
_LOOK_MODES = 80
# In degrees.
_MOST_TURN = 12


def train(photos: Path, out: Path) -> None:
    """Each person gives one face that looks ahead, so that nobody weighs more than anyone else."""
    finder = FaceFinder()
    faces: dict[str, tuple[Image, Landmarks]] = {}
    for photo in progress(list_photos(photos), "Finding faces"):
        if photo.person not in faces and (face := finder.photo(read_photo(photo.path))):
            landmarks = face.landmarks
            if face.colour is not None and max(abs(landmarks.yaw), abs(landmarks.pitch)) < _MOST_TURN:
                faces[photo.person] = face.colour, landmarks
    fit(list(faces.values())).save(out)
    print(f"{out}: {len(faces)} people, {out.stat().st_size} bytes")


def fit(faces: list[tuple[Image, Landmarks]], looks: int = _LOOK_MODES) -> FaceModel:
    shape, shape_modes = _components(np.stack([_level(landmarks) for _, landmarks in faces]), _SHAPE_MODES)
    weights = spline(shape)
    halves = np.stack([_look(warp(photo, weights, landmarks.points)) for photo, landmarks in faces])
    return FaceModel(shape, shape_modes, *_components(halves, looks))


def _level(landmarks: Landmarks) -> Floats:
    """The points in the model's picture: upright, and averaged with their mirror image."""
    x, y, size, _ = landmarks.box
    points = (landmarks.points - (x + size / 2, y + size / 2)) @ np.array([1, 1j]) * BOX[2] / size
    points *= np.exp(-1j * np.angle(points[1] - points[0]))
    points = (points - points[MIRROR].conj()) / 2
    return np.column_stack([points.real + (WIDTH - 1) / 2, points.imag + BOX[1] + BOX[3] / 2])


def _look(face: Image) -> Floats:
    """The left half, averaged with the right, which also takes out light from the side."""
    half = (face[:, : WIDTH // 2].astype(np.float32) + face[:, : WIDTH // 2 - 1 : -1]) / 2
    # What lies outside the face is background, and would use up components.
    y, x = np.ogrid[:HEIGHT, : WIDTH // 2]
    inside = np.clip((1.06 - np.hypot((x - WIDTH / 2) / 37.5, (y - 61) / 54)) / 0.16, 0, 1)[..., None]
    skin = (half * inside).sum(axis=(0, 1)) / inside.sum()
    return np.asarray(half / np.maximum(skin, 1) * inside + 0.72 * (1 - inside), np.float32)


def _components(samples: Floats, count: int) -> tuple[Floats, Floats]:
    """The mean, and the first principal components, each one deviation long."""
    mean = samples.mean(axis=0)
    centred = (samples - mean).reshape(len(samples), -1)
    mixes = np.linalg.eigh(centred @ centred.T)[1][:, : -count - 1 : -1]
    return mean, (mixes.T @ centred / len(samples) ** 0.5).reshape(count, *mean.shape)


if __name__ == "__main__":
    typer.run(train)
