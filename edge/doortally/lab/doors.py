"""Clips of real doors in which every passage is labelled, and the score of a count against them."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from doortally.counting.doorway import Doorway
from doortally.errors import UsageError

Passage = tuple[float, str]  # its time in seconds, and its direction


@dataclass(frozen=True)
class Door:
    """One line across a clip. Nobody is blamed for counting an `unsure` passage, or for missing it."""

    name: str
    file: Path
    scene: str
    use: str
    view: str
    crowding: str
    doorway: Doorway
    slack: float
    sure: list[Passage]
    unsure: list[Passage]

    def errors(self, counted: Iterable[Passage]) -> tuple[int, int]:
        """The missed and the false, once passages of one direction and within the slack are paired."""
        found, labelled = list(counted), self.sure + self.unsure
        fits = np.array(
            [[way == other and abs(time - at) <= self.slack for at, other in found] for time, way in labelled]
        ).reshape(len(labelled), len(found))
        worth = np.where(np.arange(len(labelled)) < len(self.sure), 2, 1)[:, None] * fits
        rows, columns = linear_sum_assignment(worth, maximize=True)
        paired = worth[rows, columns]
        return len(self.sure) - int(np.sum(paired == 2)), len(found) - int(np.sum(paired > 0))


def read_doors(data: Path) -> list[Door]:
    """From the folder that holds `passages/`."""
    passages, doors = _rows(data / "passages" / "passages.csv"), []
    for row in _rows(data / "passages" / "doors.csv"):
        points = np.array(f"{row['floor_line']},{row['inside']}".split(","), float).reshape(3, 2)
        start, end, inside = map(tuple, points.tolist())
        own = [one for one in passages if one["door"] == row["door"]]
        sure, unsure = (
            [(float(one["time"]), one["direction"]) for one in own if one["sure"] == answer]
            for answer in ("yes", "no")
        )
        names = row["door"], data / row["file"], row["scene"], row["use"], row["view"], row["crowding"]
        doorway = Doorway(floor_line=(start, end), inside=inside)
        doors.append(Door(*names, doorway, float(row["slack"]), sure, unsure))
    return doors


def _rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}); check the data's folder") from None
