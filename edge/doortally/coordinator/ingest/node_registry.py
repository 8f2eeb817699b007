"""What the coordinator knows of each node: whether it may count, what it has delivered, and if it can see."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec import field as default
from msgspec.structs import replace

from doortally.config.services import CoordinatorConfig, Direction, ExpectedNode
from doortally.coordinator.ingest.timeline import Anchors
from doortally.occupancy.site import Site
from doortally.protocol.messages import Backlog, Health, Report, SentPassage, decode, encode
from doortally.system.bounded import remember

log = logging.getLogger(__name__)

MAX_NODES = 2000
# A node resends only the front of its outbox, which spans 64 runs at most.
MAX_RUNS = 128
SILENT_S = 10.0
# A node that gets no answer reports every second.
NEWCOMERS_S = 2.0
RETIRE_S = 7 * 86400.0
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
    blind_spells: int = 0
    # Its file ended, or it is gone for good: either way its silence is no blind spell.
    ended: bool = False
    confirmed: dict[str, int] = {}
    anchors: Anchors = default(default_factory=Anchors)

    def is_new(self, passage: SentPassage) -> bool:
        return passage.number > self.confirmed.get(passage.run, 0)

    def confirm(self, passage: SentPassage) -> None:
        remember(self.confirmed, passage.run, passage.number, MAX_RUNS)


@dataclass(slots=True)
class _Presence:
    """What is only in memory. `heard` is on the real monotonic clock."""

    heard: float
    report: Report | None = None
    offline: bool = False
    refusal: str | None = None
    uncounted: Sequence[str] = ()
    tracks: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class NodeState:
    """A node as pages show it. `last_seen` is a Unix time, and `tracks` counts verdicts since the start."""

    id: str
    name: str | None
    area: str | None
    door: str | None
    direction: str | None
    state: State
    last_seen: float | None
    health: Health | None
    outbox: Backlog | None
    refusal: str | None
    tracks: dict[str, int]


class NodeRegistry:
    def __init__(
        self,
        config: CoordinatorConfig,
        pack: str,
        site: Site,
        saved: Mapping[str, bytes],
        monotonic: Callable[[], float],
    ) -> None:
        self._monotonic = monotonic
        self._config, self._pack, self._site = config, pack, site
        self.records = {
            key.removeprefix(_KEY): decode(value, Record)
            for key, value in saved.items()
            if key.startswith(_KEY)
        }
        # Each has a moment to report before it is missed.
        self._presence = {node: _Presence(self._monotonic()) for node in (*self.records, *config.nodes)}
        self.changed: set[str] = set()
        self._started = self._monotonic()

    def areas(self, door: str | None, area: str | None) -> list[str]:
        """Those of this coordinator's areas that a camera at this place counts."""
        return [side for side in self._site.settings.door(door, area).areas if side in self._config.areas]

    def refusal(self, node: str, report: Report) -> Refusal | None:
        """Why the node may not count."""
        areas = self.areas(report.door, report.area)
        if report.area is None and not areas:
            problem = f"is missing, and the coordinator has no door '{report.door}'; add either"
            return Refusal("elsewhere", f"node.area: {problem}")
        if not areas:
            problem = (
                f"the coordinator has no area '{report.area}', only {', '.join(self._config.areas)[:200]}"
            )
            return Refusal("elsewhere", f"node.area: {problem}; correct either")
        if report.area and report.area not in areas:
            return Refusal(
                "elsewhere",
                f"node.area: door '{report.door}' does not lead to '{report.area}'; remove the key",
            )
        if report.pack != self._pack:
            packs = f"node {node} has pack {repr(report.pack)[:80]} and the coordinator {self._pack!r}"
            return Refusal(
                "other_pack", f"pack: {packs}, whose templates cannot be compared; give both the same pack"
            )
        for key in ("area", "door", "direction"):
            wanted, given = getattr(self._config.nodes.get(node), key, None), getattr(report, key)
            if wanted and wanted != given and not (key == "area" and wanted in areas):
                return Refusal(
                    "misplaced", f"node.{key}: the coordinator expects '{wanted}' of {node}; correct either"
                )
        if node not in self.records and not self._make_room():
            return Refusal("too_many", f"node.id: the coordinator already has {MAX_NODES} nodes; add another")
        return None

    def refuse(self, node: str, why: str, areas: Sequence[str]) -> None:
        """`areas` are those that go uncounted for it."""
        if node in self._presence or len(self._presence) < 2 * MAX_NODES:
            presence = self._presence.setdefault(node, _Presence(self._monotonic()))
            if presence.refusal is None:
                log.error("refused node %s: %s", node, why)
            presence.heard, presence.offline = self._monotonic(), False
            presence.refusal, presence.uncounted = why, areas

    def accept(self, node: str, report: Report, now: float) -> Record:
        """Takes in a report's news of its node, and tells the site of any blind spell."""
        place = {key: getattr(report, key) for key in ("name", "area", "door", "direction")}
        known = self.records.get(node)
        before = known or Record(**place, first_seen=now, last_seen=now, run=report.run)
        presence = self._presence.setdefault(node, _Presence(self._monotonic()))
        restarted = before.run != report.run
        why = None
        if report.health.blind:
            why = f"camera {report.health.camera}"
        elif report.blind_spells > (0 if restarted else before.blind_spells):
            why = "passages lost" if report.outbox.problems else "camera interrupted"
        elif restarted and not before.ended:
            why = "restarted"
        if why:
            self._site.blind(node, report.door, report.area, why, now)
        if not report.health.blind:
            self._site.sighted(node)
        ended = report.health.camera == "ended"
        record = replace(before, **place, run=report.run, blind_spells=report.blind_spells, ended=ended)
        if record != known:
            self.changed.add(node)
        record.last_seen = now
        self.records[node] = record
        if presence.report is None or presence.offline:
            log.info("node %s is online", node)
        for problem in set(report.outbox.problems) - set(
            presence.report.outbox.problems if presence.report else ()
        ):
            log.error("node %s: %r", node, problem)
        presence.heard, presence.offline, presence.refusal = self._monotonic(), False, None
        presence.report = replace(report, passages=())
        return record

    @property
    def unheard(self) -> bool:
        """Whether a known node has yet to report since the start, and is not yet missed."""
        known = (self._presence[node] for node in self.records)
        return any(not (each.report or each.offline or each.refusal) for each in known)

    def absent(self, areas: Sequence[str]) -> bool:
        """Whether a node of these areas is away. Just after the start, one that is not even known may be."""
        return self._monotonic() < self._started + NEWCOMERS_S or any(
            self._state(node) == "offline" and not set(areas).isdisjoint(self.areas(record.door, record.area))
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
            if not record and node not in self._config.nodes:
                del self._presence[node]
            if record and not record.ended:
                log.warning("node %s is offline", node)
                self.changed.add(node)

    def review(self, now: float) -> None:
        """Misses the silent nodes, and gives up on those that were replaced or have long been gone."""
        silent = self._monotonic() - SILENT_S
        newest: dict[tuple[str, str], float] = {}
        for record in self.records.values():
            place = (record.door, record.direction)
            newest[place] = max(newest.get(place, record.first_seen), record.first_seen)
        for node, presence in list(self._presence.items()):
            if presence.heard < silent:
                self.went_offline(node)
            gone = self.records.get(node) if presence.offline and node not in self._config.nodes else None
            if gone and not gone.ended:
                replaced = newest[gone.door, gone.direction] > gone.last_seen
                if replaced or now - gone.last_seen > RETIRE_S:
                    if self.areas(gone.door, gone.area):
                        self._site.blind(node, gone.door, gone.area, "gone", now)
                    self._site.sighted(node)
                    gone.ended = True
                    self.changed.add(node)

    def doubts(self) -> dict[str, tuple[str, ...]]:
        """By area, the nodes that are not heard now. One that was only cut off leaves no lasting doubt."""
        doubts: dict[str, tuple[str, ...]] = {}
        for node, presence in self._presence.items():
            if not presence.offline and not presence.refusal:
                continue
            if presence.refusal and presence.uncounted:
                areas = presence.uncounted
            elif record := self.records.get(node):
                areas = [] if record.ended else self.areas(record.door, record.area)
            elif expected := self._config.nodes.get(node):
                areas = self.areas(expected.door, expected.area) or list(self._config.areas)
            else:
                areas = []
            for area in areas:
                doubts[area] = (*doubts.get(area, ()), f"{node}: {self._state(node).replace('_', ' ')}")
        return doubts

    def states(self, skew: float) -> list[NodeState]:
        states = []
        for node, presence in sorted(self._presence.items()):
            record, report = self.records.get(node), presence.report
            expected = self._config.nodes.get(node, ExpectedNode())
            place = record or expected
            states.append(
                NodeState(
                    *(node, expected.name or place.name, place.area, place.door, place.direction),
                    state=self._state(node),
                    last_seen=record.last_seen + skew if record else None,
                    health=report.health if report else None,
                    outbox=report.outbox if report else None,
                    refusal=presence.refusal,
                    tracks=dict(presence.tracks),
                )
            )
        return states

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
                if record.ended and self._presence[node].offline and node not in self._config.nodes:
                    del self.records[node], self._presence[node]
                    self.changed.add(node)
                    break
        return len(self.records) < MAX_NODES

    def changes(self) -> dict[str, bytes | None]:
        changed, self.changed = self.changed, set()
        return {_KEY + node: encode(self.records[node]) if node in self.records else None for node in changed}
