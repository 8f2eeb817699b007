"""Similarity alignment: turn, scale and shift a face so that its landmarks lie nearest a reference shape."""

import cv2
import numpy as np

from doortally.arrays import Floats, Image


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
    """The square view that `matrix` describes. Shrinking blurs first, or fine detail would alias."""
    zoom = float(np.hypot(matrix[0, 0], matrix[0, 1]))
    if zoom < 0.8:
        picture = cv2.GaussianBlur(picture, (0, 0), 0.4 * min(1 / zoom**2 - 1, 400) ** 0.5)
    return cv2.warpAffine(picture, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
