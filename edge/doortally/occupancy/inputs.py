"""What a site is told: its plan, and passages. Times are Unix seconds, durations seconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, time, tzinfo
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from doortally.face.bayes import JointBayes
    from doortally.face.template import Template


@dataclass(frozen=True, slots=True)
class AreaSettings:
    """`daily_reset` is a time of day in the site's time zone."""

    capacity: int | None = None
    max_dwell: float = 12 * 3600.0
    daily_reset: time | None = None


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
    areas: Mapping[str, AreaSettings] = field(default_factory=dict)
    doors: Mapping[str, Door] = field(default_factory=dict)
    timezone: tzinfo = UTC

    def door(self, name: str | None, area: str | None) -> Door:
        """What a camera's door joins. A door that is not declared leads from outside to the camera's area."""
        return self.doors.get(name or "", Door(None, area))

    def door_id(self, name: str, area: str | None) -> DoorId:
        return name, self.door(name, area)


@dataclass(frozen=True, slots=True)
class Passage:
    """One person through one door, as one camera saw it.

    `area` stands for a door from outside, and is read only if the site declares no such `door`. `since` is
    when the camera first saw the person: those it saw at the same moment are different people.
    """

    id: str
    camera: str
    door: str
    direction: Literal["in", "out"]
    time: float
    template: Template | None = None
    time_uncertain: bool = False
    area: str | None = None
    since: float | None = None


class Matcher(Protocol):
    """The part of a pack that a site needs."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def bayes(self) -> JointBayes: ...


def fits(template: Template, pack: Matcher) -> bool:
    """Whether a template can be scored with this pack."""
    return template.belongs_to(pack.fingerprint, len(pack.bayes.between))
