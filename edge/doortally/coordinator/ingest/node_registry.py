"""What the coordinator knows of each node: whether it may count, what it has delivered, if it is heard."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec import field as default
from msgspec.structs import replace

from doortally.config.services import CoordinatorConfig, ExpectedNode
from doortally.coordinator.ingest.timeline import Anchors
from doortally.coordinator.spells import Spell
from doortally.occupancy.inputs import DoorId, SiteSettings
from doortally.protocol.events import moment
from doortally.protocol.messages import Backlog, Health, Report, SentPassage, decode, encode
from doortally.protocol.tracks import Direction, Way, ways_of
from doortally.system.bounded import remember

log = logging.getLogger(__name__)

MAX_NODES = 2000
# A node resends only the front of its outbox, which spans 64 runs at most.
MAX_RUNS = 128
SILENT_S = 10.0
# A node that gets no answer reports every second.
NEWCOMERS_S = 2.0
RETIRE_S = 7 * 86400.0
CATCHING_UP = "catching up"
_KEY = "node/"

State = Literal["online", "offline", "ended", "refused", "never_seen"]


class Refusal(NamedTuple):
    """`reason` is counted, and `text` shown at both ends. `elsewhere`: another coordinator may want it."""

    reason: str
    text: str


class Record(Struct, kw_only=True):
    """What is stored of a node. `confirmed` is the highest passage number of each of its recent runs."""

    name: str | None
    area: str | None
    door: str
    direction: Direction
    first_seen: float
    last_seen: float
    run: str
    release: str | None = None
    board: str | None = None
    matches: bool = True
    blind_spells: int = 0
    losses: int = 0
    # Why its camera cannot see, if it cannot.
    fault: str | None = None
    dark_since: float | None = None
    # It is starting after a planned stop, and has not had a picture yet.
    resuming: bool = False
    # Its file ended, or it is gone for good: either way its silence is no blind spell.
    ended: bool = False
    # It went offline, and has not delivered its backlog since. A restart must not forget that doubt.
    away: bool = False
    confirmed: dict[str, int] = {}
    anchors: Anchors = default(default_factory=Anchors)

    def is_new(self, passage: SentPassage) -> bool:
        return passage.number > self.confirmed.get(passage.run, 0)

    def confirm(self, passage: SentPassage) -> None:
        remember(self.confirmed, passage.run, passage.number, MAX_RUNS)


# What a record copies from each report.
_REPORTED = set(Record.__struct_fields__).intersection(Report.__struct_fields__)


@dataclass(slots=True)
class _Presence:
    """What is only in memory. `heard` is on the real monotonic clock."""

    heard: float = field(default_factory=monotonic)
    report: Report | None = None
    offline: bool = False
    # It has been out of touch, and has yet to deliver all that it saw meanwhile.
    behind: bool = False
    delivered_until: float = -math.inf
    refusal: str | None = None
    uncounted: Sequence[str] = ()
    tracks: Counter[str] = field(default_factory=Counter)


class NodeState(Struct, frozen=True):
    """A node as pages and the HTTP API show it. `tracks` counts verdicts since the start."""

    id: str
    name: str | None
    area: str | None
    door: str | None
    direction: str | None
    state: State
    last_seen: datetime | None
    health: Health | None
    outbox: Backlog | None
    refusal: str | None
    tracks: dict[str, int]
    release: str | None
    board: str | None
    matches: bool


class NodeRegistry:
    def __init__(
        self, config: CoordinatorConfig, pack: str, settings: SiteSettings, saved: Mapping[str, bytes]
    ) -> None:
        self.config, self._pack, self._settings = config, pack, settings
        self.records = {
            key.removeprefix(_KEY): decode(value, Record)
            for key, value in saved.items()
            if key.startswith(_KEY)
        }
        # Each known node counts as heard now, so that it has time to report before it is taken for offline.
        self._presence = {node: _Presence() for node in (*self.records, *config.nodes)}
        for node, record in self.records.items():
            self._presence[node].behind = record.away
        self.changed: set[str] = set()
        self._started = monotonic()

    def areas(self, door: str | None, area: str | None) -> list[str]:
        """Those of this coordinator's areas that a camera at this place counts."""
        crossings = self._settings.crossings(self._settings.door(door, area))
        return [side for side, _ in crossings if side in self.config.areas]

    def ways_by_area(self, node: str) -> dict[str, tuple[Way, ...]]:
        """For each area that this node counts, whether it counts those who go in, out or both."""
        ways: dict[str, tuple[Way, ...]] = {}
        for way in ways_of(self.records[node].direction):
            for area, leaving in self._settings.crossings(self.door(node)[1], way):
                ways[area] = (*ways.get(area, ()), "out" if leaving else "in")
        return {area: ways[area] for area in ways if area in self.config.areas}

    def door(self, node: str) -> DoorId:
        place = self._place(node)
        return place.door or "", self._settings.door(place.door, place.area)

    def joined(self, door: DoorId) -> list[str]:
        return self.areas(door[0], door[1].target)

    def cameras(self, door: DoorId) -> list[str]:
        ended = {node for node, record in self.records.items() if record.ended}
        return [node for node in self._presence if node not in ended and self.door(node) == door]

    def undeclared_views(self) -> dict[str, list[str]]:
        """By area, a reason for doubt for each door that has two cameras one way and lacks `views`."""
        counting = Counter(
            (self.door(node), way)
            for node, record in self.records.items()
            if not record.ended and record.door not in self._settings.views
            for way in ways_of(record.direction)
        )
        reasons: dict[str, list[str]] = {}
        for door in dict.fromkeys(door for (door, _), cameras in counting.items() if cameras > 1):
            for area in self.joined(door):
                reasons.setdefault(area, []).append(
                    f"door {door[0]}: two cameras count the same way, and are taken to see the same people; "
                    "give the door 'views: same' or 'views: side_by_side'"
                )
        return reasons

    def ways(self, door: DoorId) -> set[str]:
        """The ways through a door that its cameras count, or are expected to."""
        directions = {self._place(node).direction for node in self.cameras(door)}
        return {way for direction in directions if direction for way in ways_of(direction)}

    def delivered_until(self, door: DoorId) -> float:
        """The steady time up to which every passage through a door has been counted."""
        return min((self._presence[node].delivered_until for node in self.cameras(door)), default=math.inf)

    def name(self, node: str) -> str | None:
        expected, record = self.config.nodes.get(node), self.records.get(node)
        return (expected.name if expected else None) or (record.name if record else None)

    def refusal(self, node: str, report: Report) -> Refusal | None:
        """Why the node may not count."""
        areas = self.areas(report.door, report.area)
        if report.area is None and not areas:
            problem = f"is missing, and the coordinator has no door '{report.door}'; add either"
            return Refusal("elsewhere", f"node.area: {problem}")
        if not areas:
            problem = (
                f"the coordinator has no area '{report.area}', only {', '.join(self.config.areas)[:200]}"
            )
            return Refusal("elsewhere", f"node.area: {problem}; correct either")
        sides = [*areas, *self._settings.door(report.door, report.area).areas]
        if report.area and report.area not in sides:
            return Refusal(
                "elsewhere",
                f"node.area: door '{report.door}' does not lead to '{report.area}'; remove the key",
            )
        for key in ("area", "door", "direction"):
            wanted, given = getattr(self.config.nodes.get(node), key, None), getattr(report, key)
            if wanted and wanted != given and not (key == "area" and wanted in sides):
                return Refusal(
                    "misplaced", f"node.{key}: the coordinator expects '{wanted}' of {node}; correct either"
                )
        if node not in self.records and not self._make_room():
            return Refusal("too_many", f"node.id: the coordinator already has {MAX_NODES} nodes; add another")
        return None

    def warning(self, report: Report) -> str | None:
        """Such a node still counts, so that an update which changes a pack can reach one board at a time."""
        if report.pack == self._pack:
            return None
        return (
            f"the packs differ (the node has {repr(report.pack)[:80]}, the coordinator {self._pack!r}), "
            "so its people are counted but their faces are not matched; give both the same pack and release"
        )

    def refuse(self, node: str, why: str, areas: Sequence[str]) -> None:
        """`areas` are those whose count lacks this node's passages meanwhile."""
        if node in self._presence or len(self._presence) < 2 * MAX_NODES:
            presence = self._presence.setdefault(node, _Presence())
            if presence.refusal is None:
                log.error("refused node %s: %s", node, why)
            presence.heard, presence.offline = monotonic(), False
            presence.refusal, presence.uncounted = why, areas

    def accept(self, node: str, report: Report, now: float) -> Record:
        """Takes in a report's news of its node. The record that it returns replaces any earlier one."""
        news = {key: getattr(report, key) for key in _REPORTED}
        known = self.records.get(node)
        presence = self._presence.setdefault(node, _Presence())
        record = replace(known, **news) if known else Record(**news, first_seen=now, last_seen=now)
        record.ended = report.health.camera == "ended"
        if record != known:
            self.changed.add(node)
        record.last_seen = now
        self.records[node] = record
        if presence.report is None or presence.offline:
            log.info("node %s is online", node)
            presence.behind = True
        logged = presence.report.outbox.problems if presence.report else ()
        for problem in set(report.outbox.problems).difference(logged):
            log.error("node %s: %r", node, problem)
        if warning := self.warning(report):
            if presence.report is None or presence.report.pack != report.pack:
                log.warning("node %s: %s", node, warning)
            checks = {**report.health.checks, "pack": warning}
            report = replace(report, health=replace(report.health, checks=checks))
        presence.heard, presence.offline, presence.refusal = monotonic(), False, None
        presence.report = replace(report, passages=())
        return record

    def delivered(self, node: str, report: Report) -> None:
        """Everything that was in the node's outbox when it sent this report has been counted."""
        presence, record = self._presence[node], self.records[node]
        if record.away:
            self.changed.add(node)
        presence.behind = record.away = False
        presence.delivered_until = record.anchors.known.get(report.boot, -math.inf) + report.sent

    def resume(self) -> None:
        """The coordinator has heard nobody for a while, which is no fault of the nodes."""
        for presence in self._presence.values():
            presence.heard, presence.behind = monotonic(), True

    @property
    def unheard(self) -> bool:
        """Whether a known node has yet to report or to deliver its backlog, and is not offline."""
        known = (self._presence[node] for node in self.records)
        return any((each.behind or not each.report) and not (each.offline or each.refusal) for each in known)

    def absent(self, areas: Sequence[str], since: float) -> bool:
        """Whether a node of these areas is away, or unheard since then. At the start, a new one may be."""
        return monotonic() < self._started + NEWCOMERS_S or any(
            (record.last_seen < since or self._presence[node].offline)
            and not record.ended
            and not set(areas).isdisjoint(self.areas(record.door, record.area))
            for node, record in self.records.items()
        )

    def count_track(self, node: str, verdict: str) -> None:
        tracks = self._presence[node].tracks
        if verdict in tracks or len(tracks) < 32:
            tracks[verdict] += 1

    def went_offline(self, node: str) -> None:
        presence, record = self._presence.get(node), self.records.get(node)
        if presence and not presence.offline:
            presence.offline, presence.refusal = True, None
            if not record and node not in self.config.nodes:
                del self._presence[node]
            if record and not record.ended:
                log.warning("node %s is offline", node)
                record.away = True
                self.changed.add(node)

    def review(self, now: float, corrected: str | None = None) -> list[str]:
        """Marks the silent nodes as offline, and returns those that it now gives up for gone.

        A node is gone once new ones count its ways through its door. One that has long been silent is gone
        when someone sets the count of its area, `corrected`: only a person can know that its door is shut.
        """
        silent = monotonic() - SILENT_S
        newest: dict[tuple[DoorId, str], float] = {}
        for node, record in self.records.items():
            for place in ((self.door(node), way) for way in ways_of(record.direction)):
                newest[place] = max(newest.get(place, record.first_seen), record.first_seen)
        retired = []
        for node, presence in list(self._presence.items()):
            if presence.heard < silent:
                self.went_offline(node)
            gone = self.records.get(node) if presence.offline and node not in self.config.nodes else None
            if gone and not gone.ended:
                replaced = all(
                    newest[self.door(node), way] > gone.last_seen for way in ways_of(gone.direction)
                )
                forsaken = now - gone.last_seen > RETIRE_S and corrected in self.areas(gone.door, gone.area)
                if replaced or forsaken:
                    gone.ended = True
                    self.changed.add(node)
                    retired.append(node)
        return retired

    def silences(self) -> dict[str, list[Spell]]:
        """By area, the nodes that are not heard now. One that was only cut off leaves no lasting doubt."""
        silences: dict[str, list[Spell]] = {}
        for node, presence in self._presence.items():
            if not (presence.offline or presence.refusal or presence.behind):
                continue
            record = self.records.get(node)
            if presence.refusal and presence.uncounted:
                areas = presence.uncounted
            elif record:
                areas = [] if record.ended else self.areas(record.door, record.area)
            elif expected := self.config.nodes.get(node):
                areas = self.areas(expected.door, expected.area) or list(self.config.areas)
            else:
                areas = []
            what, since = self._state(node).replace("_", " "), record.last_seen if record else None
            if record and not (presence.offline or presence.refusal):
                what, since = CATCHING_UP, None
            for area in areas:
                silences.setdefault(area, []).append(
                    Spell(source=node, name=self.name(node), what=what, since=since)
                )
        return silences

    def states(self, skew: float) -> list[NodeState]:
        states = []
        for node, presence in sorted(self._presence.items()):
            record, report = self.records.get(node), presence.report
            place, joins = self._place(node), self.door(node)[1]
            area = place.area or joins.target or joins.source
            states.append(
                NodeState(
                    *(node, self.name(node), area, place.door, place.direction),
                    state=self._state(node),
                    last_seen=moment(record.last_seen + skew) if record else None,
                    health=report.health if report else None,
                    outbox=report.outbox if report else None,
                    refusal=presence.refusal,
                    tracks=dict(presence.tracks),
                    release=record.release if record else None,
                    board=record.board if record else None,
                    matches=record.matches if record else True,
                )
            )
        return states

    def _place(self, node: str) -> Record | ExpectedNode:
        return self.records.get(node) or self.config.nodes.get(node, ExpectedNode())

    def _state(self, node: str) -> State:
        presence, record = self._presence[node], self.records.get(node)
        if presence.refusal:
            return "refused"
        if record is None:
            return "never_seen"
        if presence.offline or presence.report is None:
            return "ended" if record.ended else "offline"
        return "online"

    def _make_room(self) -> bool:
        if len(self.records) >= MAX_NODES:
            for node, record in self.records.items():
                if record.ended and self._presence[node].offline and node not in self.config.nodes:
                    del self.records[node], self._presence[node]
                    self.changed.add(node)
                    break
        return len(self.records) < MAX_NODES

    def changes(self) -> dict[str, bytes | None]:
        changed, self.changed = self.changed, set()
        return {_KEY + node: encode(self.records[node]) if node in self.records else None for node in changed}
