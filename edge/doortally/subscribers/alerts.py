"""Decides when an alert is due. One is raised once, and again only after its cause has clearly gone away."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct

from doortally.config.manager import AlertKind
from doortally.config.services import CoordinatorConfig
from doortally.coordinator.ingest.node_registry import NodeState
from doortally.coordinator.service import Snapshot
from doortally.occupancy.ledger import new_id
from doortally.protocol.events import SCHEMA, Event, moment

# A count must fall below its limit by this share of it, and by this many people at least, to alert again.
MARGIN_SHARE, MARGIN_PEOPLE = 0.1, 2
# A fault must last so many seconds to raise an alert, which a planned restart does not. It must then be gone
# for so many to raise another.
FAULT_S, RECOVERY_S = 15.0, 30.0
# A change that is recorded so many seconds late is part of a backlog, whose counts are those of the past.
# The area's count is not judged until so many seconds have gone by without another.
LATE_S, SETTLE_S = 60.0, 5.0


class Alert(Struct, frozen=True, kw_only=True):
    """What a webhook is sent. A retry has the same `id`. `text` is a sentence for a chat program to show."""

    schema: int = SCHEMA
    id: str
    alert: AlertKind
    area: str
    area_name: str | None
    count: int
    capacity: int | None
    time: datetime
    node: str | None
    reasons: tuple[str, ...]
    text: str


class AlertRules:
    """`raised` names the alerts whose cause has not gone away, and is what a restart must remember."""

    def __init__(self, settings: CoordinatorConfig, raised: Iterable[str]) -> None:
        self._settings, self.raised = settings, set(raised)
        # Since when each fault has been other than `raised` says.
        self._differs: dict[str, float] = {}
        self._backlog_until: dict[str, float] = {}

    def see_event(self, event: Event, monotonic: float) -> Iterator[Alert]:
        if event.delta and (event.recorded_at - event.time).total_seconds() > LATE_S:
            self._backlog_until[event.area] = monotonic + SETTLE_S
        if monotonic >= self._backlog_until.get(event.area, 0):
            yield from self.see_count(event.area, event.count, event.recorded_at.timestamp())

    def see_count(self, area: str, count: int, time: float) -> Iterator[Alert]:
        if (config := self._settings.areas.get(area)) is None:
            return
        limits: dict[AlertKind, int | None] = {"near_full": config.alert_at, "full": config.capacity}
        for kind, limit in limits.items():
            key = f"{kind}/{area}"
            if limit is None or count <= max(limit - max(math.ceil(MARGIN_SHARE * limit), MARGIN_PEOPLE), 0):
                self.raised.discard(key)
            elif count >= limit and key not in self.raised:
                self.raised.add(key)
                yield self._alert(kind, area, count, time, "is full" if kind == "full" else "is nearly full")

    def see_state(self, snapshot: Snapshot, monotonic: float) -> Iterator[Alert]:
        now = snapshot.time
        for area, state in snapshot.areas.items():
            if monotonic >= self._backlog_until.get(area, 0):
                yield from self.see_count(area, state.count, now)
            if self._rises(f"doubtful/{area}", state.quality != "ok", monotonic):
                yield self._alert("doubtful", area, state.count, now, "has a doubtful count", state.reasons)
        for node in snapshot.nodes:
            if self._rises(f"node_offline/{node.id}", node.state == "offline", monotonic):
                words = f"has a camera offline, {node.name or node.id}"
                for state in filter(None, map(snapshot.areas.get, self._areas_of(node))):
                    yield self._alert(
                        "node_offline", state.area, state.count, now, words, state.reasons, node.id
                    )

    def _areas_of(self, node: NodeState) -> list[str]:
        sides = self._settings.sides(node.door) if node.door in self._settings.doors else ()
        return [area for area in dict.fromkeys((node.area, *sides)) if area]

    def _rises(self, key: str, faulty: bool, now: float) -> bool:
        if faulty == (key in self.raised):
            self._differs.pop(key, None)
        elif now - self._differs.setdefault(key, now) >= (FAULT_S if faulty else RECOVERY_S):
            del self._differs[key]
            self.raised ^= {key}
            return faulty
        return False

    def _alert(
        self,
        kind: AlertKind,
        area: str,
        count: int,
        time: float,
        words: str,
        reasons: tuple[str, ...] = (),
        node: str | None = None,
    ) -> Alert:
        config = self._settings.areas[area]
        inside = f"{count} of {config.capacity}" if config.capacity else count
        return Alert(
            id=new_id(),
            alert=kind,
            area=area,
            area_name=config.name,
            count=count,
            capacity=config.capacity,
            time=moment(time),
            node=node,
            reasons=reasons,
            text=" ".join([f"{config.name or area} {words}: {inside} inside.", *(f"{r}." for r in reasons)]),
        )
