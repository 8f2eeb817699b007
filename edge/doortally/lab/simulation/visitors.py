"""The demo's story: six invented people come in, one more thinks better of it, and the six leave.

The front door has a camera for each way. Two of the six use the side door, whose one camera counts both ways.
"""

from dataclasses import dataclass, replace

import numpy as np

from doortally.lab.simulation.doorway import Scene, SimulatedCamera, Walker, procession
from doortally.lab.simulation.faces import FaceModel

# In seconds of a round.
ROUND = 34.0
_ENTRIES = (0.3, 2.6, 3.8, 6.5, 12.0, 15.0)
_TURNS_BACK = 8.5
# When each exit starts, and which entry's person it is.
_EXITS = ((10.0, 1), (18.0, 3), (19.5, 0), (21.5, 5), (22.8, 2), (29.0, 4))
# The entries whose people come and go by the side door.
_BY_THE_SIDE = (3, 4)


@dataclass(frozen=True, slots=True)
class Visitors:
    """What the three cameras see, and the truth: `leavers[k]` is the number of the entry that exit k ends."""

    entry: SimulatedCamera
    exit: SimulatedCamera
    side: SimulatedCamera
    leavers: list[int]
    turned_back: int


def visitors(rounds: int = 1, seed: int = 0) -> Visitors:
    """Each round has new people."""
    rng, model = np.random.default_rng(seed), FaceModel.load()
    coming: list[Walker] = []
    going: list[Walker] = []
    side: list[Walker] = []
    leavers: list[int] = []
    for number in range(rounds):
        offset = number * ROUND
        people = procession([model.head(rng) for _ in _ENTRIES], [offset + start for start in _ENTRIES], rng)
        for who, person in enumerate(people):
            (side if who in _BY_THE_SIDE else coming).append(person)
        coming.append(Walker(model.head(rng), offset + _TURNS_BACK, lane=0.1, turn_back_at=3.2))
        walks = procession([people[who].head for _, who in _EXITS], [offset + at for at, _ in _EXITS], rng)
        for walk, (_, who) in zip(walks, _EXITS, strict=True):
            away = who in _BY_THE_SIDE
            leaving = replace(walk, shirt=people[who].shirt, face_height=people[who].face_height, away=away)
            (side if away else going).append(leaving)
            leavers.append(number * len(_ENTRIES) + who)
    inside = Scene(going, wall=(196, 184, 170), beyond=(170, 200, 214))
    return Visitors(
        SimulatedCamera(Scene(coming), rounds * ROUND, name="a simulated entry"),
        SimulatedCamera(inside, rounds * ROUND, name="a simulated exit"),
        SimulatedCamera(Scene(side, wall=(170, 196, 176)), rounds * ROUND, name="a simulated side door"),
        leavers,
        rounds,
    )
