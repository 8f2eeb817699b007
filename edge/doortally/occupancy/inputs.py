"""What a site is told: its plan, and passages. Times are Unix seconds, durations seconds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Protocol, Self
from zoneinfo import ZoneInfo

from doortally.config.services import AreaConfig, CoordinatorConfig, Views
from doortally.face.bayes import JointBayes
from doortally.face.template import Template
from doortally.occupancy.count import tuning
from doortally.protocol.tracks import WAYS, Way


@dataclass(frozen=True, slots=True)
class Door:
    """Going `in` through a door leaves `source` and enters `target`. None is the outside."""

    source: str | None
    target: str | None

    @property
    def areas(self) -> list[str]:
        return [area for area in (self.source, self.target) if area is not None]


# Two areas may each have a door called `front`, so a door is known by its name and by what it joins.
DoorId = tuple[str, Door]


@dataclass(frozen=True, slots=True)
class SiteSettings:
    areas: Mapping[str, AreaConfig] = field(default_factory=dict)
    doors: Mapping[str, Door] = field(default_factory=dict)
    timezone: tzinfo = UTC
    retention: float = math.inf
    views: Mapping[str, Views] = field(default_factory=dict)

    @classmethod
    def of(cls, config: CoordinatorConfig) -> Self:
        doors = {name: Door(*config.sides(name)) for name in config.doors}
        views = {name: door.views for name, door in config.doors.items() if door.views}
        return cls(config.areas, doors, ZoneInfo(config.time_zone or "UTC"), config.retention, views)

    @property
    def logbook_span(self) -> float:
        """For how long the bare times of passages are kept. Judging a blind spell takes a day of them."""
        return min(max(self.retention, tuning.DAY), tuning.LATEST)

    def nest(self, area: str | None) -> list[str]:
        """The area, then the one that it lies within, and so on outwards."""
        nest = []
        while area is not None:
            nest.append(area)
            area = self.areas[area].within if area in self.areas else None
        return nest

    def crossings(self, door: Door, direction: Way = "in") -> list[tuple[str, bool]]:
        """The areas whose count a passage changes, each with whether it is left. Those left come first."""
        ends = (door.source, door.target) if direction == "in" else (door.target, door.source)
        left, entered = map(self.nest, ends)
        return [(area, True) for area in left if area not in entered] + [
            (area, False) for area in reversed(entered) if area not in left
        ]

    def door(self, name: str | None, area: str | None) -> Door:
        """What a camera's door joins. A door that is not declared leads from outside to the camera's area."""
        return self.doors.get(name or "", Door(None, area))


@dataclass(frozen=True, slots=True)
class Passage:
    """One person through one door, as one camera saw it.

    `area` stands for a door from outside, and is read only if the site declares no such `door`. `since` is
    when the camera first saw the person: those it saw at the same moment are different people.
    `template` is the face. `along` is where they crossed the floor line: 0 at its start, and 1 at its end.
    """

    id: str
    camera: str
    door: str
    direction: Way
    time: float
    template: Template | None = None
    time_uncertain: bool = False
    area: str | None = None
    since: float | None = None
    clothes: Template | None = None
    along: float | None = None


@dataclass(frozen=True, slots=True)
class BlindTime:
    """A time in which people may have gone these `ways` of an area unseen; `at_least` so many of them.

    A `routine` one may come every day, as darkness does.
    """

    since: float
    until: float
    ways: tuple[Way, ...] = WAYS
    at_least: int = 0
    routine: bool = False


class Matcher(Protocol):
    """The part of a pack that a site needs."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def bayes(self) -> JointBayes: ...
