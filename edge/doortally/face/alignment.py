"""Alignment: turn, scale and shift a face, or bend it, so that its landmarks lie on a reference shape."""

import cv2
import numpy as np

from doortally.system.arrays import Floats, Image


def similarity(points: Floats, target: Floats) -> Floats:
    """The 2×3 matrix that takes `points` closest to `target`, by least squares."""
    source, goal = points @ np.array((1, 1j)), target @ np.array((1, 1j))
    source_centre, goal_centre = source.sum() / len(source), goal.sum() / len(goal)
    source -= source_centre
    turn = np.vdot(source, goal) / max(np.vdot(source, source).real, 1e-9)
    shift = goal_centre - turn * source_centre
    return np.array(((turn.real, -turn.imag, shift.real), (turn.imag, turn.real, shift.imag)))


def moved(points: Floats, matrix: Floats) -> Floats:
    return (points @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


def warp(picture: Image, matrix: Floats, side: int) -> Image:
    """The square view that `matrix` describes."""
    return cv2.warpAffine(_softened(picture, matrix), matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)


def bent(picture: Image, points: Floats, target: Floats, spline: Floats, side: int) -> Image:
    """The square view in which `points` lie on `target`.

    `spline` is (n, n, points). For a coarse grid over the view, it gives the place in the picture as a
    weighted mean of `points`.
    """
    centre = points.mean(axis=0)
    grid = (spline.reshape(-1, len(points)) @ (points - centre) + centre).astype(np.float32, copy=False)
    places = cv2.resize(grid.reshape(*spline.shape[:2], 2), (side, side))
    picture = _softened(picture, similarity(points, target))
    return cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload,no-any-return]


def _softened(picture: Image, matrix: Floats) -> Image:
    """Blurred if `matrix` shrinks it, or fine detail would alias."""
    zoom = float(np.hypot(matrix[0, 0], matrix[0, 1]))
    if zoom >= 0.8:
        return picture
    return cv2.GaussianBlur(picture, (0, 0), 0.4 * min(1 / zoom**2 - 1, 400) ** 0.5)
