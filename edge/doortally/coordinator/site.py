"""A site's areas and doors: passages in, events out. No I/O and no clock; not thread-safe."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from doortally.coordinator.inputs import AreaSettings, Door, Matcher, Passage, SiteSettings
from doortally.errors import UsageError
from doortally.events import Command, CommandResult, Corrected, Entered, Event, Exited, Occupancy, moment

__all__ = ["AreaSettings", "Changes", "Door", "OpenVisit", "Passage", "Site", "SiteSettings"]


@dataclass(frozen=True, slots=True)
class Changes:
    """Records to store (None: to erase), and the areas whose occupancy is to be published again."""

    records: dict[str, bytes | None]
    areas: set[str]


@dataclass(frozen=True, slots=True)
class OpenVisit:
    visit: str
    door: str
    entered_at: float
    has_template: bool


class _Area(msgspec.Struct):
    time: float
    count: int = 0
    entries: int = 0
    exits: int = 0
    seq: int = 0
    visits: list[OpenVisit] = []
    reasons: list[str] = []
    commands: list[str] = []


class Site:
    def __init__(
        self, settings: SiteSettings, pack: Matcher, now: float, saved: Mapping[str, bytes] | None = None
    ) -> None:
        saved = saved or {}
        self.settings = settings
        self.epoch = saved["epoch"].decode() if saved else secrets.token_hex(8)
        self._areas = {name: _Area(now) for name in settings.areas}
        for key, value in saved.items():
            if key.startswith("area/"):
                self._areas[key[5:]] = msgspec.msgpack.decode(value, type=_Area)
        self._records: dict[str, bytes | None] = {} if saved else {"epoch": self.epoch.encode()}
        self._changed = set(self._areas)

    @property
    def areas(self) -> list[str]:
        return list(self._areas)

    def route(self, door: str, area: str | None) -> Door:
        if door in self.settings.doors:
            return self.settings.doors[door]
        if area is None:
            raise UsageError(f"door {door!r} is not under coordinator.doors: declare it, or set node.area")
        return Door(None, area)

    def passage(self, passage: Passage, now: float) -> list[Event]:
        door = self.route(passage.door, passage.area)
        left, came = (door.source, door.target) if passage.direction == "in" else (door.target, door.source)
        events: list[Event] = []
        if left:
            area = self._areas.setdefault(left, _Area(now))
            area.exits += 1
            visit = area.visits.pop(0) if area.visits else None
            events.append(
                Exited(
                    **self._head(left, -min(1, area.count), passage.time, now),
                    time_uncertain=passage.time_uncertain,
                    visit=visit.visit if visit else None,
                    entered_at=moment(visit.entered_at) if visit else None,
                    dwell_s=passage.time - visit.entered_at if visit else None,
                    confidence=0.0,
                    final=True,
                    door=passage.door,
                )
            )
        if came:
            area = self._areas.setdefault(came, _Area(now))
            area.entries += 1
            area.visits.append(OpenVisit(secrets.token_hex(8), passage.door, passage.time, False))
            head = self._head(came, 1, passage.time, now)
            head["time_uncertain"] = passage.time_uncertain
            events.append(Entered(**head, visit=area.visits[-1].visit, door=passage.door))
        return events

    def tick(self, now: float) -> list[Event]:
        return []

    def flush(self, now: float) -> list[Event]:
        return []

    def command(self, area: str, command: Command, now: float) -> tuple[CommandResult, list[Event]]:
        if area not in self._areas:
            return CommandResult(id=command.id, ok=False, error="no such area"), []
        state = self._areas[area]
        if command.id in state.commands:
            return CommandResult(id=command.id, ok=False, error="this id was used before"), []
        count = 0 if command.command == "reset" else command.count
        if count is None:
            return CommandResult(id=command.id, ok=False, error="set_count needs a count"), []
        state.commands.append(command.id)
        state.reasons.clear()
        event = Corrected(**self._head(area, count - state.count, now, now), reason=command.command)
        return CommandResult(id=command.id, ok=True, count=count), [event]

    def blind(self, camera: str, door: str, area: str | None, why: str, now: float) -> None:
        route = self.route(door, area)
        for name in filter(None, (route.source, route.target)):
            state = self._areas.setdefault(name, _Area(now))
            if f"{camera}: {why}" not in state.reasons:
                state.reasons.append(f"{camera}: {why}")
                self._changed.add(name)

    def sighted(self, camera: str) -> None:
        pass

    def occupancy(self, area: str) -> Occupancy:
        state = self._areas[area]
        capacity = self.settings.areas.get(area, AreaSettings()).capacity
        return Occupancy(
            area=area,
            count=state.count,
            entries=state.entries,
            exits=state.exits,
            capacity=capacity,
            full=capacity is not None and state.count >= capacity,
            quality="doubtful" if state.reasons else "ok",
            reasons=tuple(state.reasons),
            epoch=self.epoch,
            seq=state.seq,
            time=moment(state.time),
        )

    def visits(self, area: str, limit: int | None = None) -> list[OpenVisit]:
        return self._areas[area].visits[::-1][:limit]

    def changes(self) -> Changes:
        for name in self._changed:
            self._records[f"area/{name}"] = msgspec.msgpack.encode(self._areas[name])
        changes = Changes(self._records, self._changed)
        self._records, self._changed = {}, set()
        return changes

    def _head(self, name: str, delta: int, time: float, now: float) -> dict[str, Any]:
        area = self._areas[name]
        area.count += delta
        area.seq += 1
        area.time = now
        self._changed.add(name)
        return {
            "id": secrets.token_hex(8),
            "epoch": self.epoch,
            "seq": area.seq,
            "area": name,
            "time": moment(time),
            "recorded_at": moment(now),
            "delta": delta,
            "count": area.count,
        }
