"""Invented films of people who queue at a door, pass it both ways, stop and turn back."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from doortally.lab.training.people import examples
from doortally.lab.training.people.crowds import COLUMNS, ROWS, Actor, Camera, Crowds, labels, spread
from doortally.system.arrays import Floats, Image

_ROOM = 0.48  # metres that people keep between them


@dataclass
class _Walk:
    actor: Actor
    way: float  # 1 or -1, along the stream
    lane: float
    speed: float
    start: float
    pushes: list[Floats]
    waits_until: float = 0.0


def film(crowds: Crowds, rng: random.Random, length: float) -> Iterator[tuple[float, Image, Floats]]:
    """Each look's time, its picture, and a table with a row for everybody, in view or not."""
    camera = Camera.at_random(rng)
    door = camera.below(rng.uniform(0.35, 0.65) * COLUMNS, rng.uniform(0.4, 0.65) * ROWS, 1)
    reach = min(1.2 + 0.6 * COLUMNS / camera.project(np.append(door, 1))[2], 5)
    angle = rng.choice((math.pi / 2, math.pi / 2, 0)) + rng.gauss(0, 0.35)
    ahead, aside = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    width, speed = spread(rng, 0.15, 0.5 * reach), spread(rng, 0.4, 1.6) * rng.choice((1,) * 7 + (2.5,))
    gap = spread(rng, 0.4, 2.5) / speed**0.5
    if rng.random() < 0.4:
        camera = camera.walled(door, angle, width + 0.35)
    onward, halts, seconds = (
        rng.random(),
        0.08 * rng.random() ** 2,
        rng.choice((0.1,) * 5 + (0.14, 0.2, 0.25)),
    )
    # People may come from one side of the door, and turn off to one side after it.
    bends, walks = [rng.gauss(0, 0.6) * reach * (rng.random() < 0.6) for _ in range(2)], []
    for start in np.cumsum([rng.expovariate(1 / gap) for _ in range(round(length / gap))]):
        way, lane = 1 if rng.random() < onward else -1, rng.uniform(-width, width)
        place = door - way * reach * ahead + (lane + bends[way < 0] + rng.gauss(0, 0.4)) * aside
        actor = crowds.person(place, angle - way * math.pi / 2, np.zeros(2))
        walks.append(_Walk(actor, way, lane, speed * rng.uniform(0.8, 1.2), start, crowds.things(0.1)))
    backdrop, fixtures, shade = crowds.backdrop(camera), crowds.fixtures(camera), crowds.shade()
    for time in np.arange(0, length, seconds):
        present = {
            n: walk
            for n, walk in enumerate(walks)
            if walk.start <= time and abs((walk.actor.place - door) @ ahead) < reach + 0.7
        }
        places = np.array([walk.actor.place for walk in present.values()])
        for walk in present.values():
            if rng.random() < halts:
                walk.waits_until, walk.way = (
                    time + spread(rng, 0.1, 4),
                    walk.way * rng.choice((1, -1)),
                )
            actor = walk.actor
            far = float((actor.place - door) @ ahead / reach)
            lane = walk.lane + bends[far > 0] * far**2
            wish = walk.way * ahead + np.clip(2 * (lane - (actor.place - door) @ aside), -1, 1) * aside
            wish /= math.hypot(*wish)
            apart = actor.place - places
            push = (apart.T * np.clip(_ROOM / (np.hypot(*apart.T) + 0.01) - 0.85, 0, 1)).sum(1)
            pace = actor.pace + 0.35 * (walk.speed * wish * (time > walk.waits_until) + 7 * push - actor.pace)
            turn = math.remainder(math.atan2(-pace[0], pace[1]) - actor.heading, math.tau)
            heading = actor.heading + turn * min(0.4 * math.hypot(*pace), 0.5)
            walk.actor = replace(actor, pace=pace, heading=heading).after(seconds)
        actors = [walk.actor for walk in present.values()]
        things = [walk.actor.pushing(thing) for walk in present.values() for thing in walk.pushes]
        picture, owners = crowds.film(camera, actors + things + fixtures, backdrop, *shade)
        people = np.full((len(walks), examples.COLUMNS), np.nan)
        people[list(present)] = labels(camera, actors, owners)
        yield float(time), picture, people
