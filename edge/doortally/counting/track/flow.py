"""Optical flow of the points of one face, on a small patch."""

import cv2
import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.face_position import FacePosition
from doortally.system.arrays import Image

# Every face is resampled to `_FACE` pixels in a patch of `_PATCH`, so that near and far faces cost the same.
_FACE = 24
_PATCH = 64
_ROW = np.linspace(-0.36, 0.36, 4) * _FACE
_OFFSETS = np.array([(x, y) for y in _ROW for x in _ROW], np.float32)
_POINTS = _OFFSETS + np.float32(_PATCH / 2)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
# The correlation of the face before and after, below which something else has taken its place.
_ALIKE = 0.6


def _patch(picture: Picture, spot: FacePosition, side: int) -> Image:
    zoom = spot.size / picture.scale / _FACE
    x, y = spot.x / picture.scale - zoom * side / 2, spot.y / picture.scale - zoom * side / 2
    return cv2.warpAffine(
        picture.small,
        np.array([[zoom, 0, x], [0, zoom, y]]),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def face_patch(picture: Picture, spot: FacePosition, border: int = 0) -> Image:
    """A face at a small fixed size, with `border` more pixels on each side."""
    return _patch(picture, spot, _FACE + 2 * border)


def follow(before: Picture, spot: FacePosition, after: Picture, guess: FacePosition) -> FacePosition | None:
    """Where the face at `spot` has gone, looking around `guess`. None if it is hidden or too changed."""
    old, new = _patch(before, spot, _PATCH), _patch(after, guess, _PATCH)
    edge = (_PATCH - _FACE) // 2
    face = old[edge:-edge, edge:-edge]
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        old, new, _POINTS, _POINTS.copy(), winSize=(8, 8), maxLevel=2, criteria=_STOP, minEigThreshold=1e-5
    )
    kept = found.ravel() == 1
    is_cut = guess.margin(*after.size) < 0.5
    if is_cut:
        # Points beyond the picture's edge follow only the smear that stands in for it.
        places = _OFFSETS * (guess.size / _FACE) + guess[:2]
        kept &= ((places > 0) & (places < after.size)).all(axis=1)
    if kept.sum() < 6:
        return None
    fit, _ = cv2.estimateAffinePartial2D(
        _OFFSETS[kept], moved[kept], ransacReprojThreshold=1.2, maxIters=30, refineIters=2
    )
    if fit is None:
        return None
    (cos, _, x), (sin, _, y) = fit.tolist()
    growth = 1 if is_cut else min(max((cos * cos + sin * sin) ** 0.5, 0.85), 1.18)
    zoom = guess.size / _FACE
    arrived = FacePosition(
        guess.x + (x - _PATCH / 2) * zoom, guess.y + (y - _PATCH / 2) * zoom, guess.size * growth
    )
    alike = cv2.matchTemplate(face_patch(after, arrived), face, cv2.TM_CCOEFF_NORMED)[0, 0]
    return arrived if alike >= _ALIKE else None
