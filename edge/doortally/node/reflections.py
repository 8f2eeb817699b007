"""Faces that are another face's mirror image.

A reflection in a door or a wall is as far from the camera as the person and as high, and shows the same face
reversed, and fainter if the glass is clear. Most are also too far from the camera's axis to be passages; this
finds the ones that are not.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2

from doortally.node.flow import face_patch
from doortally.node.picture import Picture
from doortally.node.track import Track

# The correlation of one face with the other reversed: for a faint image in glass, and for a mirror.
_FAINT_ALIKE = 0.8
_ALIKE = 0.92
# A faint image has at most this share of the contrast.
_FAINT = 0.65


def note_reflections(picture: Picture, seen: Sequence[Track]) -> None:
    """Among the tracks sighted in this picture, mark each that looks like another's reflection."""
    middle = picture.size[0] / 2
    for pair in combinations(seen, 2):
        inner, outer = sorted(pair, key=lambda track: abs(track.last.spot.x - middle))
        a, b = inner.last.spot, outer.last.spot
        if a.unlike(b) > 1.15 or abs(a.y - b.y) > 0.3 * a.size:
            continue
        one, other = face_patch(picture, a), cv2.flip(face_patch(picture, b), 1)
        alike = cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED)[0, 0]
        # A face that is merely the same both ways round, like a twin's, is no evidence.
        if (
            alike < _FAINT_ALIKE
            or alike < cv2.matchTemplate(one, cv2.flip(other, 1), cv2.TM_CCOEFF_NORMED)[0, 0]
        ):
            continue
        contrast = cv2.meanStdDev(other)[1].item() / cv2.meanStdDev(one)[1].item()
        if contrast > 1 / _FAINT:
            inner.mirrorings += 1
        elif contrast < _FAINT or alike > _ALIKE:
            outer.mirrorings += 1
