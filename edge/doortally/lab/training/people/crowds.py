"""Invented crowds before a real backdrop, filmed twice in a row by a camera at any height and tilt."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from doortally.lab.training.people.examples import (
    BOX,
    DOUBTFUL,
    FEET,
    HEAD,
    HEAD_M,
    KIND,
    SHOWS,
    SIDE,
    Example,
    table,
)
from doortally.lab.training.people.figures import Wardrobe, fixture, thing, walker
from doortally.lab.training.people.rendering import frames_of, nearest, paint
from doortally.system.arrays import Floats, Image, Ints

ROWS, COLUMNS = 192, 224
_PIXELS = np.array(np.meshgrid(np.arange(COLUMNS) - COLUMNS / 2, np.arange(ROWS) - ROWS / 2), np.float32)
_STEP_M, _DOOR_M = 0.7, 2.05


@dataclass(frozen=True)
class Actor:
    """`poses` are a figure's rods at the two ends of its stride. A thing has one pose."""

    poses: Floats
    place: Floats
    heading: float
    pace: Floats  # metres a second
    size: float = 1.0
    phase: float = 0.0

    def after(self, seconds: float) -> "Actor":
        walked = seconds * math.hypot(*self.pace)
        return replace(
            self, place=self.place + seconds * self.pace, phase=self.phase + math.pi * walked / _STEP_M
        )

    def pushing(self, thing: Floats) -> "Actor":
        ahead = np.array([-math.sin(self.heading), math.cos(self.heading)])
        return replace(self, poses=thing, place=self.place + 0.8 * ahead)

    def rods(self) -> Floats:
        share = 0.5 + 0.5 * math.sin(self.phase) * min(math.hypot(*self.pace) + 0.2, 1)
        rods = share * self.poses[0] + (1 - share) * self.poses[-1]
        rods[:, :9] = (rods[:, :9].reshape(-1, 3) @ _turn(self.heading, 0, 1).T).reshape(-1, 9)
        rods[:, :12] *= self.size
        rods[:, :6] += (*self.place, 0, *self.place, 0)
        return np.asarray(rods)


@dataclass(frozen=True)
class Camera:
    """It hangs over the floor's origin, and `turn` takes the floor's axes to its own.

    `wall` is the depth beyond which each pixel shows nobody.
    """

    height: float
    turn: Floats
    focal: float
    light: Floats
    wall: Floats | float = math.inf

    @classmethod
    def at_random(cls, rng: random.Random) -> "Camera":
        tilt = math.radians(min(5 + 95 * rng.random() ** 1.25, 90))
        metre = spread(
            rng, 20 + 22 * math.sin(tilt), 300
        )  # in pixels, at the head of someone in the middle of the picture
        focal = max(spread(rng, 85, 330), 0.55 * metre)
        height = 1.65 + max(focal / metre * math.sin(tilt), 0.1 + 0.35 * math.sin(tilt))
        turn = _turn(rng.gauss(0, 0.08), 0, 1) @ _turn(math.pi / 2 + tilt, 1, 2)
        light = np.array([rng.gauss(0, 0.6), rng.gauss(0, 0.6), 1])
        return cls(height, turn, focal, light * rng.uniform(0.1, 0.8) / np.linalg.norm(light))

    def below(self, x: float, y: float, height: float) -> Floats:
        """The place on the floor under a point at this height that shows at x, y."""
        ray = self.turn.T @ (x - COLUMNS / 2, y - ROWS / 2, self.focal)
        return np.asarray(ray[:2] * (self.height - height) / max(-ray[2], 0.08 * self.focal))

    def walled(self, door: Floats, angle: float, reach: float) -> "Camera":
        """With a wall whose doorway faces this way, and reaches so far to each side of `door`."""
        ahead, aside = _turn(-angle, 0, 1)[:2, :2]
        rays = np.dstack([*_PIXELS / np.float32(self.focal), np.ones_like(_PIXELS[0])]) @ self.turn
        depths = door @ ahead / (rays[..., :2] @ ahead + 1e-9)
        along, height = depths * (rays[..., :2] @ aside) - door @ aside, self.height + depths * rays[..., 2]
        is_wall = (depths > 0) & (height > 0) & ((np.abs(along) > reach) | (height > _DOOR_M))
        return replace(self, wall=np.where(is_wall, depths, np.inf))

    def project(self, point: Floats) -> Floats:
        """A point's x and y in the picture, and the pixels to a metre there."""
        x, y, depth = self.turn @ (point - (0, 0, self.height))
        return np.asarray(np.array([x, y, 1]) * self.focal / max(depth, 0.1) + (COLUMNS / 2, ROWS / 2, 0))

    def view(self, rods: Floats) -> Floats:
        rods = rods.copy()
        rods[:, 2:6:3] -= self.height
        rods[:, :9] = (rods[:, :9].reshape(-1, 3) @ self.turn.T).reshape(-1, 9)
        return rods


class Crowds:
    def __init__(
        self, wardrobe: Wardrobe, figures: int, backdrop: Callable[[], Image], rng: random.Random
    ) -> None:
        self._textures, self._backdrop, self._rng = wardrobe.textures, backdrop, rng
        self._walkers = [
            np.array([walker(wardrobe, random.Random(n), stride) for stride in (-1, 1)])
            for n in range(figures)
        ]
        self._things = [thing(wardrobe, rng)[None] for _ in range(figures // 4 + 1)]
        self._fixtures = [fixture(wardrobe, rng)[None] for _ in range(figures // 4 + 1)]

    def example(self) -> Example:
        rng = self._rng
        camera = Camera.at_random(rng)
        people = self._people(camera)
        if rng.random() < 0.25:
            door = np.array([rng.gauss(at, 0.3) for at in people[0].place])
            camera = camera.walled(door, rng.gauss(math.pi / 2, 0.6), spread(rng, 0.4, 1.2))
        backdrop = self.backdrop(camera)
        fixtures = self.fixtures(camera)
        things = [self._alone(camera, self._things) for _ in range(rng.choice((0, 0, 1, 2)))]
        things += map(people[0].pushing, self.things(0.3))
        # Where a crowd stays for long, it becomes part of the scene.
        stayed = [one.after(rng.uniform(-2, 1)) for one in self._people(camera)] * (rng.random() < 0.2)
        seconds, actors = rng.choice((0.1, 0.1, 0.1, 0.14, 0.2)), people + fixtures + things
        earlier = [actor.after(-seconds) for actor in actors]
        shade = self.shade()
        (now, owners), (before, _), (scene, _) = (
            self.film(camera, cast, backdrop, *shade)
            for cast in (actors, earlier, stayed + [fixed.after(-1) for fixed in fixtures])
        )
        scene = cv2.addWeighted(scene, 0.5, backdrop, 0.5, 0) if stayed else scene
        rows = labels(camera, people, owners)
        return Example(cv2.merge([now, before, scene]), rows[~np.isnan(rows[:, 0])])

    def backdrop(self, camera: Camera) -> Image:
        return np.where(np.isinf(camera.wall), self._backdrop(), self._backdrop())

    def person(self, place: Floats, heading: float, pace: Floats) -> Actor:
        rng = self._rng
        size = rng.uniform(0.84, 1.08) if rng.random() < 0.9 else rng.uniform(0.62, 0.85)
        return Actor(rng.choice(self._walkers), place, heading, pace, size, rng.uniform(0, math.tau))

    def things(self, chance: float) -> list[Floats]:
        """One thing, with this chance, and otherwise none."""
        return [self._rng.choice(self._things)] * (self._rng.random() < chance)

    def fixtures(self, camera: Camera) -> list[Actor]:
        return [self._alone(camera, self._fixtures) for _ in range(self._rng.choice((0, 0, 1, 2, 3)))]

    def shade(self) -> tuple[float, int]:
        """How dark shadows are, and over how many pixels they are blurred."""
        return self._rng.uniform(0.1, 0.65) * (self._rng.random() < 0.6), 1 + 2 * self._rng.randrange(8)

    def film(
        self, camera: Camera, actors: Sequence[Actor], backdrop: Image, shade: float, blur: int
    ) -> tuple[Image, Ints]:
        """The picture, and who shows at each pixel: twice the actor's number, plus 1 on their head."""
        if not actors:
            return backdrop, np.full(backdrop.shape, -1)
        parts = [actor.rods() for actor in actors]
        owners = np.concatenate([2 * n + (np.arange(len(rods)) < 2) for n, rods in enumerate(parts)] + [[-1]])
        rods, picture = np.vstack(parts), backdrop.astype(np.float32)
        if shade:
            flat = rods.copy()
            flat[:, :6] -= (flat[:, 2:6:3, None] * camera.light / camera.light[2]).reshape(-1, 6)
            flat = camera.view(flat)
            covered = nearest(flat, *frames_of(flat), camera.focal / 2, ROWS // 2, COLUMNS // 2)[0] >= 0
            shadow = cv2.blur(covered * np.float32(shade), (blur, blur))
            picture *= 1 - cv2.resize(shadow, (COLUMNS, ROWS))
        rods = camera.view(rods)
        frames = frames_of(rods)
        shown, depths = nearest(rods, *frames, camera.focal, ROWS, COLUMNS)
        shown[depths > camera.wall] = -1
        paint(picture, shown, depths, rods, *frames, camera.focal, self._textures, camera.turn @ camera.light)
        return cv2.convertScaleAbs(cv2.GaussianBlur(picture, (3, 3), 0.55)), owners[shown]

    def _people(self, camera: Camera) -> list[Actor]:
        """People who are scattered, or who press together and mostly go one way."""
        rng, people = self._rng, list[Actor]()
        heading, hurry, apart = rng.uniform(0, math.tau), rng.choice((0.5, 1.5, 2)), rng.uniform(0.33, 0.55)
        gathered, wanted = rng.choice((0.2, 0.9, 1)), round(spread(rng, 1.2, 15))
        for _ in range(3 * wanted):
            place = self._in_view(camera, rng.uniform(1, 1.6))
            if people and rng.random() < gathered:
                way = rng.uniform(0, math.tau)
                gap = apart * spread(rng, 1, 2)
                place = rng.choice(people).place + gap * np.array([math.cos(way), math.sin(way)])
            if len(people) < wanted and all(math.dist(place, other.place) > apart for other in people):
                way = heading + rng.gauss(0, 0.3) if rng.random() < 0.7 else rng.uniform(0, math.tau)
                pace = hurry * rng.random() * np.array([-math.sin(way), math.cos(way)])
                people.append(self.person(place, way, pace))
        return people

    def _alone(self, camera: Camera, figures: Sequence[Floats]) -> Actor:
        rng = self._rng
        pace = np.array([rng.gauss(0, 0.6), rng.gauss(0, 0.6)]) * (rng.random() < 0.4)
        return Actor(rng.choice(figures), self._in_view(camera, 0.6), rng.uniform(0, math.tau), pace)

    def _in_view(self, camera: Camera, height: float) -> Floats:
        return camera.below(self._rng.uniform(0, COLUMNS), self._rng.uniform(0.1, 1) * ROWS, height)


def labels(camera: Camera, people: Sequence[Actor], owners: Ints) -> Floats:
    """A box holds what shows of a person, and is NaN if nothing does. Those who barely show are doubtful."""
    rows, bodies = table(np.full((len(people), 4), np.nan)), (owners >> 1).astype(np.int8)
    areas = np.bincount(owners.ravel() + 1, minlength=2 * len(people) + 1)[1:]
    for n, (row, one) in enumerate(zip(rows, people, strict=True)):
        row[FEET] = camera.project(np.append(one.place, 0))[:2]
        if area := areas[2 * n] + areas[2 * n + 1]:
            left, top, width, height = cv2.boundingRect((bodies == n).view(np.uint8))
            head = camera.project(one.rods()[0, 3:6])
            row[BOX] = left, top, left + width, top + height
            row[HEAD], row[SIDE] = head[:2], HEAD_M * head[2]
            row[SHOWS] = areas[2 * n + 1] > 0.22 * row[SIDE] ** 2
            if not row[SHOWS] and area < min(2 * row[SIDE] ** 2, 0.06 * owners.size):
                row[KIND] = DOUBTFUL
    return rows


def spread(rng: random.Random, low: float, high: float) -> float:
    """A factor between two others, as likely to be twice as half."""
    return float(low * (high / low) ** rng.random())


def _turn(angle: float, first: int, second: int) -> Floats:
    """The rotation from one axis towards another."""
    turn = np.eye(3)
    turn[first, first] = turn[second, second] = math.cos(angle)
    turn[second, first], turn[first, second] = math.sin(angle), -math.sin(angle)
    return turn
