"""What an installer should change about a camera, judged by the latest walk past it."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
from msgspec import Struct

from doortally.counting.doorway import Point
from doortally.counting.reports import TrackView
from doortally.system.arrays import Image
from doortally.web.line_advice import judge_line

# The least length of a person at their nearest, as a share of the picture's longer side.
MIN_PERSON = 0.1
# The least width of a face at its nearest, in pixels.
MIN_SIZE = 55
# The strength of a face's edges over its contrast. Footage in focus gives 0.55 and more.
MIN_SHARPNESS = 0.42
# The grey of a face or of a picture, and the same as a share of the bright part of its surroundings.
MIN_LIGHT = 40
MIN_SHARE_OF_BACKGROUND = 0.35
# In degrees.
MAX_PITCH = 25
MAX_YAW = 35

# Advice rests on the latest walk, or on its last 15 s. While somebody is still in view it waits for a whole
# approach, or every face would first be called too small.
_FRAMES = 150
_APPROACH_FRAMES = 40
_FEWEST_FRAMES = 5
# A pause of so many seconds ends a walk.
_PAUSE = 1.5
# A walk says nothing about the present picture once that is this many times brighter or darker.
_OTHER_LIGHT = 2.0
_PATCH = 32
_TOO_DARK = "The picture is too dark. Add light, or check the lens."
_NO_FACE = (
    "No face was seen. Counting needs none. To match by faces, light people from the front and have them "
    "walk towards a camera near head height."
)


class Reading(NamedTuple):
    size: float
    sharpness: float
    light: float
    share_of_background: float
    pitch: float
    yaw: float


class Finding(Struct, frozen=True):
    """`advice` is empty if all is well. `ago_s` is the age of the walk that it rests on."""

    topic: str
    value: str
    advice: str
    ago_s: int


def read_face(gray: Image, track: TrackView) -> Reading | None:
    """None for a face that is unseen, or partly out of the picture."""
    if track.face is None:
        return None
    x, y, size, _ = map(round, track.face)
    if min(x, y, gray.shape[1] - x - size, gray.shape[0] - y - size) < 0 or size < 8:
        return None
    middle = gray[y + size // 5 : y + size * 9 // 10, x + size // 7 : x + size * 6 // 7]
    patch = cv2.resize(middle, (_PATCH, _PATCH), interpolation=cv2.INTER_AREA)
    light, contrast = (value.item() for value in cv2.meanStdDev(patch))
    # Relative to contrast, so that a dim face is not also called blurred.
    sharpness = cv2.meanStdDev(cv2.Laplacian(patch, cv2.CV_16S)[1:-1, 1:-1])[1].item() / (contrast + 1)
    around = gray[max(y - size, 0) : y + size, max(x - size, 0) : x + 2 * size]
    return Reading(size, sharpness, light, light / (_bright_level(around) + 1), track.pitch, abs(track.yaw))


def _bright_level(gray: Image) -> int:
    """The grey level that a quarter of the picture exceeds."""
    levels = sorted(cv2.resize(gray, (12, 8), interpolation=cv2.INTER_NEAREST).ravel().tolist())
    return int(levels[len(levels) * 3 // 4])


def _merit(reading: Reading) -> float:
    return min(reading.size, 2 * MIN_SIZE) / (1 + (reading.yaw / 35) ** 2 + (reading.pitch / 35) ** 2)


class _Look(NamedTuple):
    """One frame of a walk. `light` is that on its brightest person, and `face` its nearest face."""

    tracks: Sequence[TrackView]
    light: int
    face: Reading | None


class Adviser:
    """The frame thread calls `see`, and any thread `findings`. With `faces` false, no face is needed."""

    def __init__(self, *, faces: bool = True) -> None:
        self._wants_faces = faces
        self._level, self._size = 255, (1, 1)
        # The walk that is going on, when someone was last seen in it, and how bright the picture was then.
        self._open: deque[_Look] = deque(maxlen=_FRAMES)
        self._seen, self._seen_level = -math.inf, 0
        # The same of the latest walk that is long enough to judge.
        self._latest: tuple[list[_Look], float, int] = [], 0.0, 0

    def see(self, gray: Image, tracks: Sequence[TrackView], now: float) -> None:
        self._level, self._size = _bright_level(gray), (gray.shape[1], gray.shape[0])
        over = now - self._seen > _PAUSE
        if len(self._open) >= (_FEWEST_FRAMES if over else _APPROACH_FRAMES):
            self._latest = list(self._open), self._seen, self._seen_level
        if over:
            self._open.clear()
        if tracks:
            nearest = max(tracks, key=lambda track: track.face[2] if track.face else 0)
            light = max(_light_on(gray, track) for track in tracks)
            self._open.append(_Look(tracks, light, read_face(gray, nearest)))
            self._seen, self._seen_level = now, self._level

    def findings(self, now: float, floor_line: tuple[Point, Point] | None = None) -> list[Finding]:
        (walk, ended, then), level = self._latest, self._level
        if not walk or max(level, then) + 1 > _OTHER_LIGHT * (min(level, then) + 1):
            return [Finding("Light", "dark", _TOO_DARK, 0)] if level < MIN_LIGHT else []
        frames = [look.tracks for look in walk]
        longest = max(max(track.box[2:]) for tracks in frames for track in tracks) / max(self._size)
        rows = [_judge_person(longest), *(judge_line(frames, floor_line, self._size) if floor_line else ())]
        readings = [look.face for look in walk if look.face]
        if self._wants_faces and len(readings) >= _FEWEST_FRAMES:
            rows += _judge_face(_typical(readings))
        elif self._wants_faces:
            rows.append(("Face", "not seen", _NO_FACE))
        # A dark floor does no harm if the people on it are lit.
        if max(level, *(look.light for look in walk)) < MIN_LIGHT:
            rows = [("Light", "dark", _TOO_DARK), *(row for row in rows if row[0] != "Light")]
        return [Finding(topic, value, advice, round(now - ended)) for topic, value, advice in rows]


def _light_on(gray: Image, track: TrackView) -> int:
    x, y, width, height = (max(round(value), 0) for value in track.box)
    person = gray[y : y + height, x : x + width]
    return _bright_level(person) if person.size else 0


def _typical(readings: list[Reading]) -> Reading:
    """The median of the best views: every face is small from afar, and seen from above at last."""
    best = sorted(readings, key=_merit, reverse=True)[: max(len(readings) // 6, 3)]
    return Reading(*map(statistics.median, zip(*best, strict=True)))


def _judge_person(length: float) -> tuple[str, str, str]:
    advice = "People are too small to follow. Move the camera nearer, or zoom in."
    return "Person size", f"{length:.0%} of the picture", advice if length < MIN_PERSON else ""


def _judge_face(face: Reading) -> list[tuple[str, str, str]]:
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
    findings = {topic: (topic, value, "") for topic, value in well.items()}
    # In reverse, so that a topic's first fault is the one that stays.
    for topic, value, found, advice in reversed(faults):
        if found:
            findings[topic] = topic, value, f"Faces are {advice}."
    return list(findings.values())
