"""Trains the model that invents the demo's faces.

python -m doortally.training.face_model PHOTOS edge/doortally/data/faces.npz
"""

import numpy as np

from doortally.arrays import Floats, Image
from doortally.face.landmarks import MIRROR, Landmarks
from doortally.simulation.faces import BOX, HEIGHT, WIDTH, FaceModel, spline, warp

_SHAPE_MODES = 12
_LOOK_MODES = 80


def fit(faces: list[tuple[Image, Landmarks]]) -> FaceModel:
    shapes = np.stack([_level(landmarks) for _, landmarks in faces])
    shape, shape_modes = _components(shapes, _SHAPE_MODES)
    weights = spline(shape)
    looks = np.stack([_look(warp(photo, weights, landmarks.points)) for photo, landmarks in faces])
    return FaceModel(shape, shape_modes, *_components(looks, _LOOK_MODES))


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
