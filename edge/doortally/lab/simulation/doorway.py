"""A doorway as a camera above head height sees it, with people walking towards the camera or away.

It is drawn cheaply, for showing and timing the system. It says nothing about accuracy on real people.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from doortally.counting.frames import Frame
from doortally.lab.simulation.faces import Head
from doortally.node.sources.base import Source, Wants, every_frame
from doortally.system.arrays import Image

Colour = Sequence[float]

# In metres. x runs to the picture's right, and depth away from the camera.
_CAMERA_HEIGHT = 2.3
_DOOR_DEPTH, _DOOR_WIDTH, _DOOR_HEIGHT = 5.2, 1.5, 2.1
_FARTHEST, _NEAREST = 6.0, 0.8
_FACE = 0.18
# In picture heights.
_FOCAL = 2.0
_HORIZON = 0.02
# Fractional bits of the coordinates that OpenCV draws with.
_SHIFT = 4


@dataclass(frozen=True, slots=True)
class Walker:
    """One walk through the picture, from beside the door at `start` seconds to below the camera.

    `lane` is in metres from the middle, up to about 0.35. Someone with `turn_back_at` comes only to within
    that many metres of the camera, and then backs out. Someone who goes `away` walks the other way, from
    below the camera to the door, and shows their back.
    """

    head: Head
    start: float
    lane: float = 0.0
    speed: float = 1.2
    face_height: float = 1.62
    shirt: Colour = (140, 90, 50)
    turn_back_at: float | None = None
    away: bool = False

    @property
    def end(self) -> float:
        way = _FARTHEST - _NEAREST if self.turn_back_at is None else 2 * (_FARTHEST - self.turn_back_at)
        return self.start + way / self.speed

    def place(self, time: float) -> tuple[float, float]:
        """x and depth."""
        depth = _FARTHEST - (self.end - time if self.away else time - self.start) * self.speed
        if self.turn_back_at is not None:
            depth = self.turn_back_at + abs(depth - self.turn_back_at)
        behind = max(0.0, (depth - _DOOR_DEPTH) / (_FARTHEST - _DOOR_DEPTH))
        # People spread out in the room, and bunch up below the camera.
        x = self.lane * (0.45 + 0.2 * depth)
        return x + (math.copysign(1.25, self.lane) - x) * behind**2, depth


def procession(heads: Sequence[Head], starts: Sequence[float], rng: np.random.Generator) -> list[Walker]:
    """Walkers who differ in pace, height and dress, and keep left and right by turns."""
    return [
        Walker(
            head,
            start,
            lane=(-1) ** index * rng.uniform(0.18, 0.32),
            speed=rng.uniform(1.1, 1.3),
            face_height=rng.uniform(1.52, 1.7),
            shirt=rng.uniform(40, 190, 3).tolist(),
        )
        for index, (head, start) in enumerate(zip(heads, starts, strict=True))
    ]


class Scene:
    """Draws any moment, in any order. Equal arguments give equal pictures."""

    def __init__(
        self,
        walkers: Sequence[Walker],
        size: tuple[int, int] = (640, 480),
        *,
        wall: Colour = (176, 190, 196),
        beyond: Colour = (226, 214, 196),
        noise: float = 1.5,
    ) -> None:
        self.walkers = walkers
        self.size = width, height = size
        self._room = self._draw_room(wall, beyond)
        self._post = max(round(self.project(-_DOOR_WIDTH / 2, 0, _DOOR_DEPTH)[0]), 0)
        # Each frame takes its noise from another place in this, around 128.
        grain = np.random.default_rng(0).standard_normal((height + 97, (width + 89) * 3), np.float32)
        self._grain = np.rint(128 + noise * grain).astype(np.uint8).reshape(height + 97, -1, 3)

    def draw(self, time: float) -> Image:
        picture = self._room.copy()
        present = [
            (*walker.place(time), walker) for walker in self.walkers if walker.start <= time < walker.end
        ]
        for x, depth, walker in sorted(present, key=lambda entry: -entry[1]):
            self._draw_walker(picture, walker, x, depth, time)
            if depth > _DOOR_DEPTH:
                # The wall hides whoever is still behind it.
                left, right = self._post, self.size[0] - self._post
                picture[:, :left], picture[:, right:] = self._room[:, :left], self._room[:, right:]
        tick = round(time * 1000)
        grain = self._grain[tick * 31 % 97 :, tick * 17 % 89 :][: self.size[1], : self.size[0]]
        return cv2.addWeighted(picture, 1, grain, 1, -128, picture)

    def project(self, x: float, height: float, depth: float) -> tuple[float, float]:
        """From metres to pixels."""
        scale = _FOCAL * self.size[1] / depth
        return self.size[0] / 2 + x * scale, _HORIZON * self.size[1] + (_CAMERA_HEIGHT - height) * scale

    def _fill(self, picture: Image, colour: Colour, corners: Sequence[tuple[float, float, float]]) -> None:
        points = np.rint(np.array([self.project(*corner) for corner in corners]) * 2**_SHIFT)
        cv2.fillConvexPoly(picture, points.astype(np.int32), tuple(map(float, colour)), cv2.LINE_AA, _SHIFT)

    def _draw_room(self, wall: Colour, beyond: Colour) -> Image:
        width, height = self.size
        room = np.empty((height, width, 3), np.uint8)
        room[:] = wall

        def panel(colour: Colour, left: float, right: float, low: float, high: float) -> None:
            corners = ((left, low), (right, low), (right, high), (left, high))
            self._fill(room, colour, [(x, y, _DOOR_DEPTH) for x, y in corners])

        for row in range(3):
            near, far = _DOOR_DEPTH - 0.4 * (row + 1), _DOOR_DEPTH - 0.4 * row
            for column in range(-8, 8):
                a, b, shade = 0.4 * column, 0.4 * (column + 1), 112 + 22 * ((row + column) % 2)
                self._fill(room, (shade,) * 3, [(a, 0, far), (b, 0, far), (b, 0, near), (a, 0, near)])
        half = _DOOR_WIDTH / 2
        panel(np.multiply(wall, 0.8).tolist(), -4, 4, 0, 0.9)
        panel((235, 235, 235), -4, 4, 0.88, 0.93)
        panel((60, 78, 104), -half - 0.09, half + 0.09, 0, _DOOR_HEIGHT + 0.09)
        panel(beyond, -half, half, 0, _DOOR_HEIGHT)
        panel(np.multiply(beyond, 0.72).tolist(), -half, half, 0, 0.62)
        panel((70, 70, 70), 1.02, 1.52, 1.25, 1.85)
        panel((150, 175, 120), 1.05, 1.49, 1.28, 1.82)
        panel((225, 230, 232), -1.42, -1.1, 1.3, 1.72)
        y, x = np.ogrid[:height, :width]
        light = 1 - 0.3 * (np.square(x / width - 0.5) + np.square(y / height - 0.3))
        return np.asarray(room * light.astype(np.float32)[..., None], np.uint8)

    def _draw_walker(self, picture: Image, walker: Walker, x: float, depth: float, time: float) -> None:
        stride = math.sin((time - walker.start) * walker.speed * 4.4)
        x += 0.012 * stride
        face = walker.face_height - 0.012 * stride**2
        skin, sleeve = (np.multiply(colour, 0.8).tolist() for colour in (walker.head.skin, walker.shirt))

        def part(colour: Colour, *corners: tuple[float, float]) -> None:
            self._fill(picture, colour, [(x + dx, face - drop, depth) for dx, drop in corners])

        for side in (-1, 1):
            foot, hand = face - 0.09 * max(0, side * stride), 0.8 - 0.04 * side * stride
            part((58, 48, 44), (0, 0.7), (side * 0.18, 0.7), (side * 0.15, foot), (side * 0.04, foot))
            part(
                sleeve, *((side * a, b) for a, b in ((0.17, 0.2), (0.235, 0.26), (0.27, hand), (0.19, hand)))
            )
        part(
            walker.shirt, (-0.06, 0.15), (0.06, 0.15), (0.2, 0.21), (0.18, 0.76), (-0.18, 0.76), (-0.2, 0.21)
        )
        part(skin, (-0.046, 0.04), (0.046, 0.04), (0.052, 0.16), (0, 0.2), (-0.052, 0.16))
        width = _FACE * _FOCAL * self.size[1] / depth
        head = _from_behind(walker.head) if walker.away else walker.head
        _paste(picture, head, self.project(x, face, depth), width, 2.0 * stride)


def _from_behind(head: Head) -> Head:
    """The same outline, with the hair of its crown drawn down over the face."""
    x, y, width, _ = map(round, head.box)
    crown = head.picture[y // 2 : y - 2, x + width // 4 : x + 3 * width // 4, :3]
    picture = head.picture.copy()
    picture[..., :3] = cv2.resize(crown, picture.shape[1::-1])
    return Head(picture, head.box)


def _paste(picture: Image, head: Head, centre: tuple[float, float], width: float, roll: float) -> None:
    """Lay `head` over `picture` with its face `width` pixels wide at `centre`, turned by `roll` degrees."""
    x, y, box_width, box_height = head.box
    cut_out, scale = head.picture, width / box_width
    middle = np.array([x + box_width / 2, y + box_height / 2])
    while scale < 0.6:
        cut_out, scale, middle = cv2.pyrDown(cut_out), scale * 2, middle / 2
    left, top = max(int(centre[0] - 0.8 * width), 0), max(int(centre[1] - 1.05 * width), 0)
    region = picture[top : max(int(centre[1] + 1.05 * width), 0), left : max(int(centre[0] + 0.8 * width), 0)]
    if not region.size:
        return
    matrix = cv2.getRotationMatrix2D(middle.tolist(), roll, scale)
    matrix[:, 2] += np.subtract(centre, middle) - (left, top)
    placed = cv2.warpAffine(cut_out, matrix, (region.shape[1], region.shape[0]))
    alpha = placed[..., 3].astype(np.float32) / 255
    region[:] = cv2.blendLinear(cv2.cvtColor(placed, cv2.COLOR_BGRA2BGR), region, alpha, 1 - alpha)


class SimulatedCamera(Source):
    """A scene as a recording. Frames that nobody wants are never drawn."""

    def __init__(
        self, scene: Scene, seconds: float, fps: int = 10, name: str = "a simulated doorway"
    ) -> None:
        self.name = name
        self.scene = scene
        self.seconds = seconds
        self.fps = fps

    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        for index in range(round(self.seconds * self.fps)):
            if wants(time := index / self.fps):
                picture = self.scene.draw(time)
                yield Frame(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), time, partial(np.asarray, picture))

    def record(self, path: Path, bit_rate: int | None = None) -> None:
        """Write the frames as H.264, coded as a network camera codes them: at a steady quality or rate."""
        with av.open(f"file:{path}", "w") as container:
            options = {"preset": "superfast", "tune": "zerolatency", "g": str(2 * self.fps)}
            options |= {"b": str(bit_rate)} if bit_rate else {"crf": "24"}
            stream = container.add_stream("libx264", Fraction(self.fps), options)
            stream.width, stream.height = self.scene.size
            stream.codec_context.thread_count = 1
            for index in range(round(self.seconds * self.fps)):
                planes: Image = cv2.cvtColor(self.scene.draw(index / self.fps), cv2.COLOR_BGR2YUV_I420)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            container.mux(stream.encode())
