"""Facial landmarks, pose and a face confidence, from a tiny network on a grey crop."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from doortally.face.manifest import LANDMARKS
from doortally.system.arrays import Box, Floats, Image

# Pairs come first, the picture-left point of each before the picture-right one. The midline follows.
PAIRS = (
    "eye", "eye_outer", "eye_inner", "brow_outer", "brow", "brow_inner", "nose_wing", "mouth_corner",
    "cheek", "temple", "jaw",
)  # fmt: skip
MIDLINE = ("nose_bridge", "nose_tip", "nose_base", "upper_lip", "lower_lip", "chin")
NAMES = (*(f"{side}_{pair}" for pair in PAIRS for side in ("left", "right")), *MIDLINE)
# In a mirrored picture, point i lies where the mirror puts point MIRROR[i] of the original.
MIRROR = np.array([i ^ 1 if i < 2 * len(PAIRS) else i for i in range(len(NAMES))])

SIDE = 48  # pixels of the network's input
CONTEXT = 1.4  # the crop's width in boxes: room for a box that is a quarter off
# Added to a crop's deviation, in grey levels, so that the noise of a flat wall is not blown up into texture.
CONTRAST_FLOOR = 2.0


@dataclass(frozen=True, slots=True)
class Landmarks:
    points: Floats  # (len(NAMES), 2), x and y in picture pixels; a pixel's centre is a whole number
    confidence: float  # 0 to 1 that the box given held a face
    box: Box  # square, placed as a Haar detection would be
    yaw: float  # degrees, positive when turned towards the picture's right
    pitch: float  # degrees, positive when looking down or seen from above

    @property
    def eyes(self) -> Floats:
        """The centres of the eyes, picture-left first."""
        return self.points[:2]


class Landmarker:
    """Finds the landmarks of the face in a box. Each thread needs its own."""

    def __init__(self) -> None:
        from doortally.system.litert import Model

        self._model = Model(LANDMARKS.read_bytes(), "the landmark model")

    def locate(self, gray: Image, box: Box) -> Landmarks:
        """One pass. The box may be a quarter off in place or size, and may overhang the picture."""
        return self._pass(gray, box, 0.0, mirrored=False)

    def refine(self, gray: Image, box: Box) -> Landmarks:
        """For templates: looks again, centred and upright, and averages that with its mirror image."""
        first = self.locate(gray, box)
        dx, dy = (first.points[1:16:2] - first.points[0:16:2]).sum(axis=0).tolist()
        roll = math.atan2(dy, dx)
        a = self._pass(gray, first.box, roll, mirrored=False)
        b = self._pass(gray, first.box, roll, mirrored=True)
        x, y, size, _ = ((p + q) / 2 for p, q in zip(a.box, b.box, strict=True))
        return Landmarks(
            (a.points + b.points) / 2,
            (a.confidence + b.confidence) / 2,
            (x, y, size, size),
            (a.yaw + b.yaw) / 2,
            (a.pitch + b.pitch) / 2,
        )

    def _pass(self, gray: Image, box: Box, roll: float, *, mirrored: bool) -> Landmarks:
        x, y, width, height = map(float, box)
        size = max((width + height) / 2, 1.0)
        cx, cy = x + (width - 1) / 2, y + (height - 1) / 2
        cos, sin, flip = size * math.cos(roll), size * math.sin(roll), -1.0 if mirrored else 1.0
        axes = ((flip * cos, flip * sin), (-sin, cos))
        out = self._model.run(normalise(crop(gray, (cx, cy), axes)).reshape(1, SIDE, SIDE, 1))
        # The points come first and then the face's centre, in box widths from the middle of the crop.
        places = out[:-4].reshape(-1, 2) @ np.array(axes, np.float32) + np.array((cx, cy), np.float32)
        log_size, yaw, pitch, logit = out[-4:].tolist()
        size *= math.exp(log_size)
        cx, cy = places[-1].tolist()
        return Landmarks(
            places[MIRROR] if mirrored else places[:-1],
            0.5 + 0.5 * math.tanh(logit / 2),
            (cx - (size - 1) / 2, cy - (size - 1) / 2, size, size),
            flip * math.degrees(yaw),
            math.degrees(pitch),
        )


def crop(gray: Image, centre: tuple[float, float], axes: tuple[tuple[float, float], ...]) -> Image:
    """The network's view of a box, given by its centre and the vectors along its top and left edges."""
    (ax, ay), (bx, by) = axes
    # A large face is sampled at twice the size and halved, or its fine detail would alias.
    side = 2 * SIDE if math.hypot(ax, ay) * CONTEXT > 1.5 * SIDE else SIDE
    step, half = CONTEXT / side, (side - 1) / 2
    ax, ay, bx, by = ax * step, ay * step, bx * step, by * step
    matrix = np.array(((ax, bx, centre[0] - half * (ax + bx)), (ay, by, centre[1] - half * (ay + by))))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(gray, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return view if side == SIDE else cv2.resize(view, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def normalise(view: Image) -> Floats:
    """Scales a crop by the contrast of its middle: a bright door behind a dark face must not flatten it."""
    margin = SIDE // 4
    mean, deviation = cv2.meanStdDev(view[margin:-margin, margin:-margin])
    levels = view.astype(np.float32)
    levels -= mean.item()
    levels *= 1 / (deviation.item() + CONTRAST_FLOOR)
    return np.minimum(np.maximum(levels, -3, out=levels), 3, out=levels)
