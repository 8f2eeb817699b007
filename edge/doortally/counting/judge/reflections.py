"""Faces that are another face's mirror image.

A reflection in a door or a wall is as far from the camera as the person and as high, and shows the same face
reversed, and fainter if the glass is clear. Most are also too far from the camera's axis to be passages; this
finds the ones that are not.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2

from doortally.counting.picture import Picture
from doortally.counting.track.flow import face_patch
from doortally.counting.track.track import Track
from doortally.system.arrays import Image

# The correlation of one face with the other reversed: for a faint image in glass, and for a mirror.
_FAINT_ALIKE = 0.88
_ALIKE = 0.92
# A faint image has at most this share of the contrast.
_FAINT = 0.65
# Pixels of a face's patch, and those by which two tracks' boxes may disagree.
_SIDE, _SLACK = 24, 2


def note_reflections(picture: Picture, seen: Sequence[Track]) -> None:
    """Among the tracks sighted in this picture, mark each that looks like another's reflection."""
    middle = picture.size[0] / 2
    for pair in combinations(seen, 2):
        inner, outer = sorted(pair, key=lambda track: abs(track.head.x - middle))
        a, b = inner.head, outer.head
        if a.unlike(b) > 1.15 or abs(a.y - b.y) > 0.3 * a.size:
            continue
        face, other = face_patch(picture, a, _SIDE), face_patch(picture, b, _SIDE, _SLACK)
        alike = _correlation(cv2.flip(face, 1), other)
        # Two faces that match as well without being reversed are only look-alikes.
        if alike < _FAINT_ALIKE or alike < _correlation(face, other):
            continue
        contrast = float(other[_SLACK:-_SLACK, _SLACK:-_SLACK].std() / (face.std() + 1e-6))
        if contrast > 1 / _FAINT:
            inner.face.mirrorings += 1
        elif contrast < _FAINT or alike > _ALIKE:
            outer.face.mirrorings += 1


def _correlation(face: Image, surround: Image) -> float:
    return cv2.minMaxLoc(cv2.matchTemplate(surround, face, cv2.TM_CCOEFF_NORMED))[1]
