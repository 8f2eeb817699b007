"""Labels photos with the 3D mesh of Google's MediaPipe, and derives our landmarks, box and pose from it."""

import zipfile
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.face.landmarks import MIDLINE, MIRROR, NAMES, PAIRS, Landmarks
from doortally.face.litert import Model
from doortally.system.arrays import Box, Floats, Image

_MEMBER = "mediapipe/modules/face_landmark/face_landmark.tflite"
_SIDE = 192
# The mesh vertices whose mean is each landmark; picture-left, then picture-right.
_PAIRED = {
    # A pupil lies a little above the line between the corners, so they count four times each beside the lids.
    "eye": ((33, 133) * 4 + (159, 145, 158, 160), (263, 362) * 4 + (386, 374, 385, 387)),
    "eye_outer": ((33,), (263,)),
    "eye_inner": ((133,), (362,)),
    "brow_outer": ((70, 46), (300, 276)),
    "brow": ((105, 52), (334, 282)),
    "brow_inner": ((107, 55), (336, 285)),
    "nose_wing": ((64,), (294,)),
    "mouth_corner": ((61,), (291,)),
    "cheek": ((205,), (425,)),
    "temple": ((234,), (454,)),
    "jaw": ((172,), (397,)),
}
_SINGLE = dict(zip(MIDLINE, (168, 4, 2, 0, 17, 152), strict=True))
_VERTICES = [*(side for pair in PAIRS for side in _PAIRED[pair]), *((_SINGLE[name],) for name in MIDLINE)]
_WEIGHTS = np.array([np.bincount(group, minlength=468) / len(group) for group in _VERTICES], np.float32)

# Medians over LFW: where `frontalface_alt` puts its box, and the slope of a face that looks ahead.
_BOX_PER_RADIUS = 2.92
_BOX_OFFSET = np.array([0.0, -0.052, -0.024])
_LEVEL_PITCH = 1.7


class MeshLabeller:
    """Runs MediaPipe's mesh network, read from its wheel (`pip download --no-deps mediapipe==0.10.21`)."""

    def __init__(self, wheel: Path) -> None:
        try:
            with zipfile.ZipFile(wheel) as archive:
                self._model = Model(archive.read(_MEMBER), _MEMBER)
        except (OSError, KeyError, zipfile.BadZipFile):
            raise UsageError(
                f"{wheel} is not MediaPipe's wheel: get it with `pip download --no-deps mediapipe==0.10.21`"
            ) from None

    def label(self, bgr: Image, box: Box) -> tuple[Floats, float]:
        """The (468, 3) mesh of the face in `box`, in pixels with depth from the camera, and its logit."""
        x, y, width, height = box
        mesh, _ = self._pass(bgr, np.array([x + width / 2, y + height / 2]), 1.7 * width, 0.0)
        for _ in range(2):
            # MediaPipe's own rule for the next crop: upright, and half as large again as the mesh.
            low, high = mesh[:, :2].min(axis=0), mesh[:, :2].max(axis=0)
            dx, dy, _ = mesh[263] - mesh[33]
            mesh, logit = self._pass(bgr, (low + high) / 2, 1.5 * (high - low).max(), np.arctan2(dy, dx))
        return mesh, logit

    def _pass(self, bgr: Image, centre: Floats, size: float, roll: float) -> tuple[Floats, float]:
        step = size / _SIDE
        turn = step * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
        matrix = np.column_stack([turn, centre - turn @ np.full(2, (_SIDE - 1) / 2)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(bgr, matrix, (_SIDE, _SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        mesh = self._model.run(view[None, :, :, ::-1] / np.float32(255)).reshape(-1, 3)
        # The network measures from the corner of the first pixel; we measure from its centre.
        places = (mesh[:, :2] - 0.5) @ turn.T + matrix[:, 2]
        return np.column_stack([places, mesh[:, 2] * step]).astype(np.float32), self._model.output(1).item()


def points_of(mesh: Floats) -> Floats:
    """Our landmarks, with depth, of one mesh or a stack of them."""
    return _WEIGHTS @ mesh


def head_axes(points: Floats) -> Floats:
    """Rows: unit vectors towards the head's picture-right, its chin and its back."""
    across = (points - points[MIRROR])[1 : 2 * len(PAIRS) : 2].sum(axis=0)
    across /= np.linalg.norm(across)
    down = points[[NAMES.index(name) for name in ("left_mouth_corner", "right_mouth_corner", "chin")]].mean(0)
    down -= points[:2].mean(axis=0)
    down -= across * (down @ across)
    down /= np.linalg.norm(down)
    return np.stack([across, down, np.cross(across, down)])


def landmarks_of(points: Floats) -> Landmarks:
    """What a perfect `Landmarker` would say of a face with these 3D points."""
    axes, middle = head_axes(points), points.mean(axis=0)
    size = _BOX_PER_RADIUS * float(np.sqrt(np.square(points - middle).sum(axis=1).mean()))
    x, y, _ = (middle + size * _BOX_OFFSET @ axes - (size - 1) / 2).tolist()
    ahead = -axes[2]
    yaw = np.degrees(np.arctan2(ahead[0], -ahead[2]))
    pitch = np.degrees(np.arcsin(ahead[1])) - _LEVEL_PITCH
    return Landmarks(points[:, :2].astype(np.float32), 1.0, (x, y, size, size), float(yaw), float(pitch))
