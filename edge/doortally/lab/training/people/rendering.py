"""Draws rods as a pinhole camera sees them. x runs to the picture's right, y down it and z away."""

import math

import numba
import numpy as np

from doortally.system.arrays import Floats, Image, Ints

_NEAREST = 0.08  # metres
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


def frames_of(rods: Floats) -> tuple[Floats, Floats, Floats]:
    """For each rod: the matrix that makes its radii 1, the camera's place after it, and half its length."""
    along = (rods[:, 3:6] - rods[:, :3]) / 2
    half = np.linalg.norm(along, axis=1) + 1e-6
    along = along / half[:, None]
    deep = np.cross(along, rods[:, 6:9] + 1e-4)
    deep /= np.linalg.norm(deep, axis=1, keepdims=True)
    matrices = np.stack([np.cross(deep, along), deep, along], 1) / rods[:, 9:12, None]
    cameras = -np.einsum("nij,nj->ni", matrices, (rods[:, :3] + rods[:, 3:6]) / 2)
    return matrices, cameras, half / rods[:, 11]


@_compiled  # type: ignore[untyped-decorator]
def nearest(
    rods: Floats, matrices: Floats, cameras: Floats, halves: Floats, focal: float, rows: int, columns: int
) -> tuple[Ints, Floats]:
    """The rod that each pixel shows, or -1, and its depth."""
    shown, depths = np.full((rows, columns), -1, np.int32), np.full((rows, columns), 1e3, np.float32)
    for n in range(len(rods)):
        m, (x, y, z), half, radius = matrices[n], cameras[n], halves[n], rods[n, 9:12].max()
        if max(rods[n, 2], rods[n, 5]) < _NEAREST:
            continue
        left, right = _reach(rods[n], 0, radius, focal, columns)
        top, bottom = _reach(rods[n], 1, radius, focal, rows)
        for row in range(top, bottom):
            v = (row + 0.5 - rows / 2) / focal
            for column in range(left, right):
                u = (column + 0.5 - columns / 2) / focal
                dx, dy = m[0, 0] * u + m[0, 1] * v + m[0, 2], m[1, 0] * u + m[1, 1] * v + m[1, 2]
                a, b, c = dx * dx + dy * dy, x * dx + y * dy, x * x + y * y - 1
                if b * b <= a * c:
                    continue
                depth, dz = (-b - math.sqrt(b * b - a * c)) / a, m[2, 0] * u + m[2, 1] * v + m[2, 2]
                if abs(z + depth * dz) > half:  # the ray can meet only the round end
                    past = z - math.copysign(half, z + depth * dz)
                    a, b, c = a + dz * dz, b + past * dz, c + past * past
                    if b * b <= a * c:
                        continue
                    depth = (-b - math.sqrt(b * b - a * c)) / a
                if _NEAREST < depth < depths[row, column]:
                    shown[row, column], depths[row, column] = n, depth
    return shown, depths


@_compiled  # type: ignore[untyped-decorator]
def _reach(rod: Floats, axis: int, radius: float, focal: float, pixels: int) -> tuple[int, int]:
    """The pixels along one axis between which a rod lies."""
    low, high = math.inf, -math.inf
    for end in (0, 3):
        for depth in (rod[end + 2] - radius, rod[end + 2] + radius):
            zoom = focal / max(depth, _NEAREST)
            low, high = (
                min(low, (rod[end + axis] - radius) * zoom),
                max(high, (rod[end + axis] + radius) * zoom),
            )
    return max(int(low + pixels / 2), 0), min(int(high + pixels / 2) + 1, pixels)


@_compiled  # type: ignore[untyped-decorator]
def paint(
    picture: Floats, shown: Ints, depths: Floats, rods: Floats, matrices: Floats, cameras: Floats,
    halves: Floats, focal: float, textures: Image, light: Floats,
) -> None:  # fmt: skip
    """Paints what `nearest` found. `light` points at the lamp, and its length is the lamp's share."""
    rows, columns = shown.shape
    ambient, last = 1.1 - 0.8 * math.sqrt((light**2).sum()), textures.shape[1] - 1.001
    for row in range(rows):
        for column in range(columns):
            n = shown[row, column]
            if n < 0:
                continue
            m, depth, half = matrices[n], depths[row, column], halves[n]
            u, v = (column + 0.5 - columns / 2) / focal, (row + 0.5 - rows / 2) / focal
            x = cameras[n, 0] + depth * (m[0, 0] * u + m[0, 1] * v + m[0, 2])
            y = cameras[n, 1] + depth * (m[1, 0] * u + m[1, 1] * v + m[1, 2])
            z = cameras[n, 2] + depth * (m[2, 0] * u + m[2, 1] * v + m[2, 2])
            lit = square = 0.0
            for axis in range(3):
                normal = m[0, axis] * x + m[1, axis] * y + m[2, axis] * (z - min(max(z, -half), half))
                lit, square = lit + normal * light[axis], square + normal * normal
            wrap = rods[n, 14]
            across = min(max(0.5 + 0.5 * x, 0), 1) * last
            down = min(max(0.5 - (0.5 - wrap / 2) * z / (half + 1) + wrap * y, 0), 1) * last
            texture, i, j = textures[int(rods[n, 12])], int(across), int(down)
            above = texture[j, i] * (i + 1 - across) + texture[j, i + 1] * (across - i)
            below = texture[j + 1, i] * (i + 1 - across) + texture[j + 1, i + 1] * (across - i)
            level = (above + (below - above) * (down - j)) * rods[n, 13] / 128
            picture[row, column] = level * (ambient + max(lit / math.sqrt(square), 0))
