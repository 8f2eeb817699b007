"""Passages counted across a floor line at real doors, as filmed and as other cameras would show them.

python benchmarks/doors.py
"""

import csv
from dataclasses import dataclass, replace

from crowd import looks, ways  # isort: skip

import cv2
import numpy as np
from face_data import DATA, table

from doortally.counting.doorway import Doorway


@dataclass(frozen=True)
class Door:
    """`points` are the floor line's ends and the inside point."""

    pictures: list
    points: np.ndarray
    entries: int
    exits: int
    fps: float = 10

    @property
    def doorway(self):
        start, end, inside = map(tuple, self.points.tolist())
        return Doorway(floor_line=(start, end), inside=inside)


def rows():
    with (DATA / "doors/doors.csv").open() as file:
        return list(csv.DictReader(file))


def door_of(row, pictures):
    points = np.array(f"{row['floor_line']},{row['inside']}".split(","), float).reshape(3, 2)
    return Door(pictures, points, int(row["entries"]), int(row["exits"]))


def shifted(door, share):
    """The line moved towards the inside by a share of the picture."""
    start, end, inside = door.points
    across = (end - start)[::-1] * (1, -1) / np.hypot(*(end - start))
    return replace(door, points=door.points + share * across * np.sign(across @ (inside - start)))


CHANGES = {
    "as filmed": lambda door: door,
    "mirrored": lambda door: replace(
        door, pictures=(cv2.flip(gray, 1) for gray in door.pictures), points=door.points * (-1, 1) + (1, 0)
    ),
    "backwards": lambda door: replace(
        door, pictures=door.pictures[::-1], entries=door.exits, exits=door.entries
    ),
    "5 frames a second": lambda door: replace(door, pictures=door.pictures[::2], fps=5),
    "brightness 40%": lambda door: replace(
        door, pictures=(cv2.convertScaleAbs(gray, alpha=0.4) for gray in door.pictures)
    ),
    "line 3% further in": lambda door: shifted(door, 0.03),
    "line 3% further out": lambda door: shifted(door, -0.03),
}


def main():
    lines, errors = [], dict.fromkeys(CHANGES, 0)
    for row in rows():
        filmed = door_of(row, [frame.gray for frame in looks(DATA / "doors" / row["file"])])
        lines.append([row["file"].split(".")[0], row["view"], f"{filmed.entries}, {filmed.exits}"])
        for name, change in CHANGES.items():
            door = change(filmed)
            found = ways(door.pictures, door.fps, doorway=door.doorway, direction="both")
            wrong = abs(found.count("in") - door.entries) + abs(found.count("out") - door.exits)
            errors[name] += wrong * (row["view"] != "dense")
            # Played backwards, those who came in go out.
            counts = [found.count("in"), found.count("out")][:: -1 if name == "backwards" else 1]
            lines[-1].append("{0}{1}, {2}{0}".format("**" * bool(wrong), *counts))
    total = ["errors, without the dense clip", "", "", *errors.values()]
    table(["clip", "view", "true in, out", *CHANGES], [*lines, total])


if __name__ == "__main__":
    main()
