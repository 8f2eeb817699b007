"""`--annotate`: the footage with its tracks and verdicts drawn on, to show why someone was missed."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Self

import av
import cv2
import numpy as np

from doortally.config.services import NodeConfig
from doortally.counting.doorway import Point
from doortally.counting.reports import TrackClosed, TrackView
from doortally.errors import UsageError
from doortally.node.service import Node, View
from doortally.protocol.tracks import Verdict
from doortally.system.arrays import Box, Image
from doortally.system.files import check_output

_HEIGHT = 480
# Seconds for which a verdict stays where its track ended.
_SHOWN_FOR = 2.5
_TICK = Fraction(1, 1000)
# Two cameras' frames of nearly the same moment make one frame of the film.
_SHORTEST_FRAME = 0.05
# Where no frame was looked at, as in empty footage, the film moves on after so many seconds.
_LONGEST_FRAME = 1.0
TRACK, LINE, _ZONE = (210, 240, 79), (63, 210, 255), (93, 93, 255)
_PASSED, _REJECTED = (90, 230, 90), (190, 190, 190)

_Colour = tuple[int, int, int]


class _Panel:
    """One camera's part of the film."""

    def __init__(self, camera: NodeConfig) -> None:
        self._camera = camera
        self._view: View | None = None
        self._boxes: dict[int, Box] = {}
        self._verdicts: list[tuple[float, Box, str, _Colour]] = []
        self.width = 0

    def see(self, view: View) -> None:
        height, width = view.frame.gray.shape
        self.width = self.width or 2 * round(_HEIGHT * width / height / 2)
        self._view = view
        self._boxes.update((track.track, track.box) for track in view.tracks)
        self._verdicts = [each for each in self._verdicts if each[0] > view.frame.time - _SHOWN_FOR]

    def close(self, track: TrackClosed) -> None:
        if self._view and (box := self._boxes.pop(track.track, None)):
            passed = track.verdict is Verdict.PASSED
            text = f"counted {track.direction}" if passed else track.verdict.replace("_", " ")
            colour = _PASSED if passed else _REJECTED
            self._verdicts.append((self._view.frame.time, box, f"{track.track}: {text}", colour))

    def draw(self) -> Image:
        assert self._view
        frame = self._view.frame
        height, width = frame.gray.shape
        picture = frame.patch((0, 0, width, height), (self.width, _HEIGHT))
        self._draw_doorway(picture)
        for track in self._view.tracks:
            self._draw_track(picture, track, (width, height))
        for _, (x, y, _, tall), text, colour in self._verdicts:
            label(picture, text, (x / width, (y + tall / 2) / height), colour)
        return picture

    def _draw_doorway(self, picture: Image) -> None:
        for zone in self._camera.ignore:
            stroke(picture, [*zone, zone[0]], _ZONE)
        stroke(picture, self._camera.floor_line or self._camera.line or (), LINE)
        if self._camera.inside:
            label(picture, "inside", self._camera.inside, LINE)

    def _draw_track(self, picture: Image, track: TrackView, size: tuple[int, int]) -> None:
        for x, y, width, height in filter(None, (track.box, track.face)):
            corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]
            stroke(picture, np.divide(corners, size).tolist(), TRACK)
        stroke(picture, [(x / size[0], y / size[1]) for x, y in track.path], TRACK, thickness=1)
        label(picture, str(track.track), (track.box[0] / size[0], track.box[1] / size[1]), TRACK)


class Annotator:
    """Writes the cameras side by side as H.264. Use it as a context manager; threads may share it."""

    def __init__(self, path: Path, cameras: Sequence[NodeConfig]) -> None:
        if path.suffix.lower() not in (".mp4", ".mkv", ".mov"):
            raise UsageError(f"--annotate: {path} is no video's name; end it in .mp4")
        check_output("--annotate", path, (Path(camera.source) for camera in cameras))
        self._file = path.open("wb")
        self._film = av.open(self._file, "w")
        self._stream: av.VideoStream | None = None
        self._panels = [_Panel(camera) for camera in cameras]
        self._counted: Counter[str | None] = Counter()
        self._began = self._now = self._written = 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, self._film:
            if self._stream:
                # The tracks that were open at the end have been judged since the last frame.
                self._write(self._now + _SHORTEST_FRAME)
                self._write(self._now + 1)
                self._film.mux(self._stream.encode())

    def follow(self, camera: int, node: Node) -> None:
        """Films a node that runs in real time."""
        node.on_frame.append(lambda view: self.see(camera, view, monotonic()))
        node.on_closed.append(partial(self.close, camera))

    def see(self, camera: int, view: View, time: float) -> None:
        """`time` is the frame's, on a clock that all cameras share."""
        with self._lock:
            self._panels[camera].see(view)
            self._now = max(self._now, time)
            due = not self._stream or self._now >= self._written + _SHORTEST_FRAME
            if due and all(panel.width for panel in self._panels):
                self._write(self._now)

    def close(self, camera: int, track: TrackClosed) -> None:
        with self._lock:
            self._panels[camera].close(track)
            self._counted[track.direction] += track.verdict is Verdict.PASSED

    def _write(self, time: float) -> None:
        picture = cv2.hconcat([panel.draw() for panel in self._panels])
        entries, exits = self._counted["in"], self._counted["out"]
        label(picture, f"in {entries}   out {exits}   inside {max(entries - exits, 0)}", (0, 0), LINE)
        if self._stream is None:
            self._stream = self._film.add_stream("libx264", 10, {"preset": "ultrafast"})
            self._stream.height, self._stream.width = picture.shape[:2]
            self._stream.codec_context.time_base, self._began = _TICK, time
        else:
            self._began += max(time - self._written - _LONGEST_FRAME, 0)
        frame = av.VideoFrame.from_ndarray(np.asarray(picture, np.uint8), "bgr24")
        frame.pts, frame.time_base = round((time - self._began) / _TICK), _TICK
        self._film.mux(self._stream.encode(frame))
        self._written = time


def stroke(picture: Image, points: Iterable[Point], colour: _Colour, thickness: int = 2) -> None:
    """Points are shares of the picture."""
    pixels = np.reshape(list(points), (-1, 2)) * picture.shape[1::-1]
    cv2.polylines(picture, [pixels.astype(np.int32)], False, colour, thickness, cv2.LINE_AA)


def label(picture: Image, text: str, at: Point, colour: _Colour) -> None:
    """Dark text on a coloured plate, which is moved into the picture if it would overhang."""
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.55
    width, height = np.add(cv2.getTextSize(text, *font, 1)[0], 10).tolist()
    x = min(max(round(at[0] * picture.shape[1]), 0), picture.shape[1] - width)
    y = min(max(round(at[1] * picture.shape[0]), 0), picture.shape[0] - height)
    cv2.rectangle(picture, (x, y), (x + width, y + height), colour, cv2.FILLED)
    cv2.putText(picture, text, (x + 5, y + height - 5), *font, (28, 24, 17), 1, cv2.LINE_AA)
