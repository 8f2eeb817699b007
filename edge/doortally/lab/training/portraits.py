"""New views and new faces from a photo whose 3D mesh is known.

Photo collections are mostly frontal and taken at eye level. A door sees people turned away and from above.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numba
import numpy as np

from doortally.face.landmarks import Landmarks
from doortally.lab.training.mesh import landmarks_of, points_of
from doortally.system.arrays import Floats, Image

# Where the relief's vertices lie, in boxes from the face's centre: dense on the face, sparse outside.
_STEPS = np.sinh(np.linspace(-2.6, 2.6, 45)) / 2.6
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).astype(np.float32)

# MediaPipe's mean mesh over LFW, in boxes: the right one of each pair, the midline, then the forehead.
_RIGHT = (
    (0.19, -0.16, 0.0), (0.27, -0.16, 0.03), (0.105, -0.15, 0.0), (0.33, -0.23, 0.02), (0.23, -0.28, -0.06),
    (0.08, -0.25, -0.1), (0.12, 0.08, -0.11), (0.16, 0.245, 0.0), (0.24, 0.09, -0.03), (0.42, -0.04, 0.35),
    (0.34, 0.33, 0.25),
)  # fmt: skip
_HEAD = np.array([
    *((side * x, y, z) for x, y, z in _RIGHT for side in (-1, 1)),
    (0, -0.18, -0.1), (0, 0.04, -0.24), (0, 0.12, -0.13), (0, 0.2, -0.13), (0, 0.34, -0.09), (0, 0.54, 0.01),
    (0, -0.48, -0.08), (-0.21, -0.46, -0.03), (0.21, -0.46, -0.03),
])  # fmt: skip


@dataclass(frozen=True)
class Portrait:
    """A photo draped over a relief of its face, with the rest of the picture falling away behind."""

    picture: Image
    points: Floats  # (n, 3) landmarks with depth
    relief: Floats  # (rows, columns, 3): x and y in the picture, and depth
    landmarks: Landmarks

    @classmethod
    def of(cls, picture: Image, mesh: Floats) -> Self:
        """From MediaPipe's dense mesh."""
        return cls._draped(picture, points_of(mesh), mesh, spacing=0.04)

    @classmethod
    def guessed(cls, picture: Image, points: Floats) -> Self:
        """From our own flat landmarks, with the depth that an average head has in their pose."""
        head = np.column_stack([_HEAD, np.ones(len(_HEAD))])
        camera = np.linalg.lstsq(head[: len(points)], points)[0]
        away = np.cross(*camera[:3].T)
        mesh = np.column_stack([head @ camera, _HEAD @ away / np.linalg.norm(away) ** 0.5]).astype(np.float32)
        mesh[: len(points), :2] = points
        return cls._draped(picture, mesh[: len(points)], mesh, spacing=0.11)

    @classmethod
    def _draped(cls, picture: Image, points: Floats, mesh: Floats, spacing: float) -> Self:
        """`spacing` is about how far apart the mesh's vertices are, in boxes."""
        landmarks = landmarks_of(points)
        size = landmarks.box[2]
        flat = (mesh[:, :2] - points[:, :2].mean(axis=0)) / size
        grid = _GRID.reshape(-1, 2)
        squared = np.square(grid).sum(axis=1)[:, None] - 2 * grid @ flat.T + np.square(flat).sum(axis=1)
        nearest = squared.min(axis=1)
        # Where the mesh folds over itself, the nearer surface is the one in the photo.
        weights = np.exp(
            np.maximum((nearest[:, None] - squared) / (0.075 * spacing), -30)
            - mesh[:, 2] / size / (2 * spacing)
        )
        outside = np.maximum(np.sqrt(np.abs(nearest)) - spacing, 0)
        behind = np.exp(-outside / 0.25)
        depth = behind * (weights @ mesh[:, 2] / weights.sum(axis=1))
        depth += (1 - behind) * (points[:, 2].mean() + 0.7 * size)
        relief = np.column_stack([grid * size + points[:, :2].mean(axis=0), depth])
        return cls(picture, points, relief.reshape(*_GRID.shape[:2], 3).astype(np.float32), landmarks)

    def blended(self, other: "Portrait", share: Floats) -> Self:
        """This face with `other`'s features laid over its own; `share` is a coarse map, 0 to 1."""
        height, width = self.picture.shape[:2]
        ours = np.column_stack([self.points[:, :2], np.ones(len(self.points), np.float32)])
        affine = np.linalg.lstsq(ours, other.points[:, :2])[0]
        coarse = (np.arange(24, dtype=np.float32) + 0.5) / 24
        grid = np.stack(np.meshgrid(coarse * width - 0.5, coarse * height - 0.5), axis=-1)
        squared = np.square(grid[..., :1] - ours[:, 0]) + np.square(grid[..., 1:] - ours[:, 1])
        weights = 1 / np.square(squared / self.landmarks.box[2] ** 2 + 0.003)
        rest = weights @ (other.points[:, :2] - ours @ affine) / (weights.sum(axis=2, keepdims=True) + 100)
        source = cv2.resize((grid @ affine[:2] + affine[2] + rest).astype(np.float32), (width, height))
        theirs = _sampled(other.picture, source)
        mask = cv2.resize(share.astype(np.float32), (width, height))
        return replace(self, picture=cv2.blendLinear(theirs, self.picture, mask, 1 - mask))

    def view(
        self, yaw: float, pitch: float, *, side: int, box: float, rng: np.random.Generator, bend: float = 0.0
    ) -> tuple[Image, Floats]:
        """The picture and 3D points after turning by these degrees, with the face `box` pixels wide.

        `bend` distorts the head at random by about that share of its size, which makes it another person's.
        """
        vertices = np.concatenate([self.relief.reshape(-1, 3), self.points])
        vertices = (vertices - self.points.mean(axis=0)) / self.landmarks.box[2]
        if bend:
            waves = vertices @ rng.normal(0, 3, (3, 6)) + rng.uniform(0, 2 * np.pi, 6)
            vertices += np.sin(waves.astype(np.float32)) @ rng.normal(0, bend / 2, (6, 3))
            vertices *= np.exp(rng.normal(0, 3 * bend, 3))
        turn = cv2.Rodrigues(np.radians([pitch, 0, 0]))[0] @ cv2.Rodrigues(np.radians([0, -yaw, 0]))[0]
        vertices = (vertices @ turn.T * box + (side - 1) / 2).astype(np.float32)
        count = len(self.points)
        source = _rasterise(vertices[:-count].reshape(self.relief.shape), self.relief, side)
        return _sampled(self.picture, source), vertices[-count:]


def _sampled(picture: Image, source: Floats) -> Image:
    return cv2.remap(picture, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload,no-any-return]


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def _rasterise(moved: Floats, relief: Floats, side: int) -> Floats:
    """For each pixel, the place in the photo that the nearest triangle of the moved relief shows there."""
    source = np.zeros((side, side, 2), np.float32)
    depth = np.full((side, side), 1e9, np.float32)
    for row in range(len(moved) - 1):
        for column in range(moved.shape[1] - 1):
            for corner in range(2):
                a, b, c = (row + corner, column + corner), (row, column + 1), (row + 1, column)
                x0, y0, z0 = moved[(*a, 0)], moved[(*a, 1)], moved[(*a, 2)]
                x1, y1, z1 = moved[(*b, 0)] - x0, moved[(*b, 1)] - y0, moved[(*b, 2)] - z0
                x2, y2, z2 = moved[(*c, 0)] - x0, moved[(*c, 1)] - y0, moved[(*c, 2)] - z0
                area = x1 * y2 - x2 * y1
                if abs(area) < 1e-6:
                    continue
                left, right = max(int(x0 + min(0, x1, x2) + 1), 0), min(int(x0 + max(0, x1, x2) + 1), side)
                top, bottom = max(int(y0 + min(0, y1, y2) + 1), 0), min(int(y0 + max(0, y1, y2) + 1), side)
                for y in range(top, bottom):
                    for x in range(left, right):
                        u = ((x - x0) * y2 - (y - y0) * x2) / area
                        v = ((y - y0) * x1 - (x - x0) * y1) / area
                        z = z0 + u * z1 + v * z2
                        if min(u, v, 1 - u - v) > -1e-4 and z < depth[y, x]:
                            depth[y, x] = z
                            for k in range(2):
                                source[y, x, k] = (
                                    (1 - u - v) * relief[(*a, k)] + u * relief[(*b, k)] + v * relief[(*c, k)]
                                )
    return source
