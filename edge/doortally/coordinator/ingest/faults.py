"""Reads from the nodes' reports when people may have passed uncounted, and tells the areas' doubts."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from doortally.coordinator.doubts import Doubts
from doortally.coordinator.ingest.node_registry import NodeRegistry, Record
from doortally.coordinator.ingest.timeline import Timeline
from doortally.coordinator.spells import COORDINATOR, Spell
from doortally.protocol.messages import Report
from doortally.protocol.tracks import Verdict

# For this long, a new coordinator does not know how busy its doors are, so it assumes that any fault missed a
# person. A node that remembers another epoch shows in this time that state was lost. Later, it is taken to
# have come from another site.
YOUNG_EPOCH_S = 43200.0


class Faults:
    """The coordinator's `epoch` began at the steady time `began`."""

    def __init__(
        self, nodes: NodeRegistry, doubts: Doubts, timeline: Timeline, epoch: str, began: float
    ) -> None:
        self._nodes, self._doubts, self._timeline = nodes, doubts, timeline
        self._epoch, self._began = epoch, began
        # How many people each node is following, and the nodes that have lost sight of someone since their
        # last sound report. A fault that comes at such a moment may have cost a passage, however brief it is.
        self._following: Counter[str] = Counter()
        self._lost_sight: set[str] = set()

    def track(self, node: str, verdict: str | None) -> None:
        """A track has opened, or has closed with this verdict."""
        self._following[node] = max(self._following[node] + (-1 if verdict else 1), 0)
        if verdict and verdict != Verdict.PASSED:
            self._lost_sight.add(node)

    def hear(self, node: str, before: Record | None, report: Report) -> float | None:
        """Call it once the report is accepted. `before` is the node's record as it was until then.

        Returns since when the camera is known to have been counting, if it has.
        """
        now, record = self._timeline.now(), self._nodes.records[node]
        same_run = before if before and before.run == report.run else None
        young, since = now < self._began + YOUNG_EPOCH_S, before.last_seen if before else None
        in_view = self._following[node] > 0 or node in self._lost_sight
        missed = young or in_view
        spell = Spell(source=node, what="restarted", since=since, until=now, at_least=int(missed))
        if before is None and young and report.epoch not in (None, self._epoch):
            self.state_lost(self._nodes.areas(report.door, report.area))
        if before and not same_run and not before.ended:
            self._following[node] = 0
            planned = report.last_stop is not None and report.last_stop.run == before.run
            record.resuming = planned and not before.resuming
            if not record.resuming:
                # After a power cut of the whole site, boards with no clock cannot tell hours from seconds.
                unknown = before.resuming or not self._timeline.is_measured_since(before.last_seen)
                self._add(replace(spell, at_least=int(missed or unknown)))
        if record.resuming and report.watching_since is not None:
            self._add(self._planned_restart(replace(spell, at_least=int(in_view)), record, report))
            record.resuming = False
            self._nodes.changed.add(node)
        if report.losses > (same_run.losses if same_run else 0):
            what = "passages lost" if report.outbox.passages_lost else "outbox damaged"
            self._add(replace(spell, what=what, at_least=1))
        elif not report.losses and _skips_passages(report, record):
            self._add(replace(spell, what="passages lost", at_least=1))

        fault = f"camera {report.health.camera}" if report.health.blind else None
        if report.health.checks.get("drawing"):
            fault = fault or "drawing lost"
        interrupted = report.blind_spells > (same_run.blind_spells if same_run else 0)
        steady = same_run and not (record.fault or same_run.ended or interrupted)
        dark = report.health.camera == "dark"
        if fault != record.fault or dark != (record.dark_since is not None):
            self._doubts.end(node, self._nodes.config.areas, now, int(missed and bool(record.fault)))
            record.fault, record.dark_since = fault, now if dark else None
            self._following[node] = 0
            self._nodes.changed.add(node)
        if fault:
            self._add(replace(spell, what=fault, since=now if since is None else since, until=None))
        elif interrupted:
            self._add(replace(spell, what="camera interrupted"))
        if not fault and not record.resuming:
            self._lost_sight.discard(node)
        return since if steady else None if fault or record.ended else now

    def review_darkness(self, occupied: Callable[[str], bool]) -> None:
        """A dark picture is normal in an empty building.

        It is a fault while people are surely inside, or once another camera has seen someone use that door.
        """
        nodes, now = self._nodes, self._timeline.now()
        for node, record in nodes.records.items():
            if record.dark_since is None:
                continue
            others = (nodes.records.get(other) for other in nodes.cameras(nodes.door(node)) if other != node)
            used = any(other and other.anchors.latest > record.dark_since for other in others)
            since, areas = record.dark_since if used else now, nodes.areas(record.door, record.area)
            in_use = [area for area in areas if used or occupied(area)]
            self._add(Spell(source=node, what="camera dark", since=since, at_least=0, routine=True), in_use)
            self._doubts.end(node, set(areas).difference(in_use), now)

    def gone(self, node: str) -> None:
        record, now = self._nodes.records[node], self._timeline.now()
        self._doubts.end(node, self._nodes.config.areas, now)
        record.fault = record.dark_since = None
        self._add(Spell(source=node, what="gone", since=record.last_seen, until=now))

    def state_lost(self, areas: Iterable[str]) -> None:
        spell = Spell(source=COORDINATOR, what="state lost", until=self._began)
        for area in areas:
            self._doubts.add(area, spell, self._timeline.now())

    def _planned_restart(self, spell: Spell, record: Record, report: Report) -> Spell:
        """The door was unwatched only from the planned stop until the new run's first picture."""
        stop, anchors, now = report.last_stop, record.anchors.known, self._timeline.now()
        if stop is None or stop.boot not in anchors or report.watching_since is None:
            return replace(spell, since=None, at_least=1)
        since = min(anchors[stop.boot] + stop.time, now)
        until = max(min(anchors[report.boot] + report.watching_since, now), since)
        measured = stop.boot == report.boot or self._timeline.is_measured_since(since)
        return replace(spell, since=since, until=until, at_least=int(spell.at_least or not measured))

    def _add(self, spell: Spell, only: list[str] | None = None) -> None:
        for area, ways in self._nodes.ways_by_area(spell.source).items():
            if only is None or area in only:
                named = replace(spell, name=self._nodes.name(spell.source), ways=ways)
                self._doubts.add(area, named, self._timeline.now())


def _skips_passages(report: Report, record: Record) -> bool:
    """The coordinator has forgotten some that it confirmed, as when its card is put back to an older copy."""
    return any(each.number > record.confirmed.get(each.run, each.number) + 1 for each in report.passages[:1])
