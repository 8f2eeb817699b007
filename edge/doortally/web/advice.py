"""What an installer should change about a camera, judged by the faces that it has just seen."""

import statistics
from collections import deque
from typing import NamedTuple

import cv2
from msgspec import Struct

from doortally.counting.reports import TrackView
from doortally.system.arrays import Image

# The least width of a face at its nearest, in pixels.
MIN_SIZE = 55
# The strength of a face's edges over its contrast. Footage in focus gives 0.55 and more.
MIN_SHARPNESS = 0.42
# The mean grey of a face, and the same as a share of the bright part of its surroundings.
MIN_LIGHT = 40
MIN_SHARE_OF_BACKGROUND = 0.35
# In degrees.
MAX_PITCH = 25
MAX_YAW = 35

# Advice rests on the latest frames that held a face, about 8 s of them, so it stays once the installer has
# passed. It waits for a whole approach, or every face would first be called too small.
_FRAMES = 80
_APPROACH_FRAMES = 40
_FEWEST_FRAMES = 5
_PATCH = 32


class Reading(NamedTuple):
    size: float
    sharpness: float
    light: float
    share_of_background: float
    pitch: float
    yaw: float


class Finding(Struct, frozen=True):
    """`advice` is empty if all is well."""

    topic: str
    value: str
    advice: str


def read_face(gray: Image, track: TrackView) -> Reading | None:
    """None for a face that is partly out of the picture."""
    x, y, size, _ = map(round, track.box)
    if min(x, y, gray.shape[1] - x - size, gray.shape[0] - y - size) < 0 or size < 8:
        return None
    middle = gray[y + size // 5 : y + size * 9 // 10, x + size // 7 : x + size * 6 // 7]
    patch = cv2.resize(middle, (_PATCH, _PATCH), interpolation=cv2.INTER_AREA)
    light, contrast = (value.item() for value in cv2.meanStdDev(patch))
    # Relative to contrast, so that a dim face is not also called blurred.
    sharpness = cv2.meanStdDev(cv2.Laplacian(patch, cv2.CV_16S)[1:-1, 1:-1])[1].item() / (contrast + 1)
    around = gray[max(y - size, 0) : y + size, max(x - size, 0) : x + 2 * size]
    levels = sorted(cv2.resize(around, (12, 8), interpolation=cv2.INTER_NEAREST).ravel().tolist())
    background = levels[len(levels) * 3 // 4]
    return Reading(size, sharpness, light, light / (background + 1), track.pitch, abs(track.yaw))


def _merit(reading: Reading) -> float:
    return min(reading.size, 2 * MIN_SIZE) / (1 + (reading.yaw / 35) ** 2 + (reading.pitch / 35) ** 2)


class Adviser:
    """The frame thread calls `see`, and any thread `findings`."""

    def __init__(self) -> None:
        self._readings: deque[Reading] = deque(maxlen=_FRAMES)
        self._settled = False

    def see(self, gray: Image, tracks: tuple[TrackView, ...]) -> None:
        if tracks and (reading := read_face(gray, max(tracks, key=lambda track: track.box[2]))):
            self._readings.append(reading)
        self._settled |= len(self._readings) >= (_APPROACH_FRAMES if tracks else _FEWEST_FRAMES)

    def typical(self) -> Reading | None:
        """The median of the best views: every face is small from afar, and seen from above at last."""
        if not self._settled:
            return None
        readings = sorted(self._readings.copy(), key=_merit, reverse=True)
        best = readings[: max(len(readings) // 6, 3)]
        return Reading(*map(statistics.median, zip(*best, strict=True)))

    def findings(self) -> list[Finding]:
        face = self.typical()
        return judge(face) if face else []


def judge(face: Reading) -> list[Finding]:
    size = f"{face.size:.0f} px"
    height = f"{abs(face.pitch):.0f}° from {'above' if face.pitch >= 0 else 'below'}"
    side = f"{face.yaw:.0f}° from the side"
    # A face of few pixels is soft whatever the lens does, and size is then the thing to mend.
    blurred = face.sharpness < MIN_SHARPNESS * min(face.size / MIN_SIZE, 1) ** 2
    backlit = face.share_of_background < MIN_SHARE_OF_BACKGROUND
    faults = [
        ("Face size", size, face.size < MIN_SIZE, "too small. Move the camera nearer, or zoom in"),
        ("Sharpness", "blurred", blurred, "blurred. Clean and focus the lens, or add light"),
        ("Light", "backlit", backlit, "backlit. Keep windows out of view, or light people from the front"),
        ("Light", "dark", face.light < MIN_LIGHT, "too dark. Light people from the front"),
        ("Height", height, face.pitch > MAX_PITCH, "seen from too high. Lower the camera, or move it back"),
        ("Height", height, face.pitch < -MAX_PITCH, "seen from too low. Raise the camera to head height"),
        ("Direction", side, face.yaw > MAX_YAW, "seen from the side. Have people walk towards the camera"),
    ]
    well = {"Face size": size, "Sharpness": "", "Light": "", "Height": height, "Direction": side}
    findings = {topic: Finding(topic, value, "") for topic, value in well.items()}
    # In reverse, so that a topic's first fault is the one that stays.
    for topic, value, found, advice in reversed(faults):
        if found:
            findings[topic] = Finding(topic, value, f"Faces are {advice}.")
    return list(findings.values())
