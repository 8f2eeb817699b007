"""Invented faces, drawn from a statistical model of shape and appearance. See data/faces.md."""

from dataclasses import dataclass
from importlib.resources import as_file, files
from typing import Self

import cv2
import numpy as np

from doortally.system.arrays import Box, Floats, Image

# The model's picture, and where a detector's box lies in it.
WIDTH, HEIGHT = 96, 120
BOX: Box = (6.0, 22.0, 84.0, 84.0)

# BGR. A face's colour is drawn apart from its features, between these two.
_SKIN = ((62, 82, 120), (134, 154, 192))
_HAIR = ((22, 22, 26), (24, 28, 36), (28, 36, 52), (36, 54, 80), (62, 100, 130), (125, 125, 130))
# Beyond this many deviations a component gives caricatures.
_REACH = 1.6


@dataclass(frozen=True, slots=True)
class Head:
    """A cut-out that a scene can put on a body. `picture` is BGRA, and `box` is the face in it."""

    picture: Image
    box: Box

    @property
    def skin(self) -> tuple[float, ...]:
        x, y, width, height = self.box
        cheeks = self.picture[int(y + 0.5 * height) : int(y + 0.62 * height), int(x + 0.25 * width) :]
        return tuple(cheeks[:, : int(width / 2), :3].mean(axis=(0, 1)).tolist())


@dataclass(frozen=True)
class FaceModel:
    """Means, and principal components one deviation long. Faces are symmetric: looks hold the left half."""

    shape: Floats  # (points, 2)
    shape_modes: Floats  # (k, points, 2)
    look: Floats  # (HEIGHT, WIDTH / 2, 3): a face in the mean shape, as multiples of its skin's colour
    look_modes: Floats  # (m, HEIGHT, WIDTH / 2, 3)

    @classmethod
    def load(cls) -> Self:
        with as_file(files("doortally") / "data" / "faces.npz") as path, np.load(path) as saved:
            modes = saved["look_modes"] * saved["steps"][:, None, None, None]
            return cls(saved["shape"], saved["shape_modes"], saved["look"], modes)

    def face(self, rng: np.random.Generator) -> Image:
        """A new face, filling a WIDTH by HEIGHT picture."""
        shape = self.shape + np.tensordot(_draw(rng, len(self.shape_modes)), self.shape_modes, 1)
        half = self.look + np.tensordot(_draw(rng, len(self.look_modes)), self.look_modes, 1)
        look = np.concatenate([half, half[:, ::-1]], axis=1)
        # Components are smooth. Skin has marks of its own, and they are much of what tells people apart.
        marks = sum(
            cv2.GaussianBlur(rng.standard_normal((HEIGHT, WIDTH), np.float32), (0, 0), sigma) * sigma
            for sigma in (0.8, 2.0)
        )
        look *= 1 + 0.06 * np.asarray(marks)[..., None]
        look *= np.add(_SKIN[0], rng.uniform() * np.subtract(_SKIN[1], _SKIN[0]))
        return _warp(np.clip(look, 0, 255).astype(np.uint8), _spline(shape), self.shape)

    def head(self, rng: np.random.Generator) -> Head:
        """A new face, with hair."""
        side, top, bottom = 16, 16, 24
        face = cv2.copyMakeBorder(self.face(rng), top, bottom, side, side, cv2.BORDER_REPLICATE)
        size, middle = face.shape, (WIDTH - 1) / 2 + side
        strands = cv2.GaussianBlur(rng.standard_normal(size[:2], np.float32), (0, 0), 0.7, sigmaY=6)
        hair = np.multiply(_HAIR[rng.integers(len(_HAIR))], 1 + 0.7 * strands[..., None])
        length = rng.choice([0, 0, 8, 26])
        volume = rng.uniform(0, 5)
        crown = _oval(
            size, (middle, top + 40 + length), (41 + volume + length / 5, 42 + volume + length), 0.05
        )
        crown *= np.clip((top + 62 + 1.8 * length - np.arange(size[0])) / 8, 0, 1)[:, None]
        skin = _oval(size, (middle, top + 61), (37.5, 54), 0.07)
        parting = middle + rng.uniform(-7, 7)
        below_hairline = _oval(size, (parting, top + 92 + rng.uniform(0, 9)), (52, 82), 0.05)
        shown = (skin * below_hairline)[..., None]
        picture = np.dstack([face * shown + hair * (1 - shown), 255 * np.maximum(crown, skin)])
        return Head(np.clip(picture, 0, 255).astype(np.uint8), (BOX[0] + side, BOX[1] + top, *BOX[2:]))


def _spline(points: Floats) -> Floats:
    """For each pixel of the model's picture, the thin-plate weights that carry `points` to any others."""
    pixels = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1).reshape(-1, 2)

    def basis(at: Floats) -> Floats:
        squared = np.square((at[:, None] - points) / WIDTH).sum(axis=2)
        return np.column_stack([squared * np.log(squared + 1e-12), np.ones(len(at)), at / WIDTH])

    top = basis(points)
    system = np.vstack([top, np.hstack([top[:, -3:].T, np.zeros((3, 3))])])
    return np.asarray(basis(pixels.astype(float)) @ np.linalg.inv(system)[:, : len(points)], np.float32)


def _warp(picture: Image, weights: Floats, points: Floats) -> Image:
    """`picture` moved so that its `points` lie where those given to `_spline` do."""
    source = (weights @ points.astype(np.float32)).reshape(HEIGHT, WIDTH, 2)
    return cv2.remap(
        picture, source[..., 0], source[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


def _draw(rng: np.random.Generator, count: int) -> Floats:
    return np.clip(rng.standard_normal(count, np.float32), -_REACH, _REACH)


def _oval(
    shape: tuple[int, ...], centre: tuple[float, float], radii: tuple[float, float], soft: float
) -> Floats:
    """1 inside, fading to 0 over the outer share `soft` of the radius."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    distance = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1])
    return np.asarray(np.clip((1 - distance) / soft, 0, 1), np.float32)
