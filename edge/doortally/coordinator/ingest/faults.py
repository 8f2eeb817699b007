"""Reads from the nodes' reports when people may have passed uncounted, and tells the areas' doubts."""

from collections.abc import Iterable

from doortally.coordinator.doubts import COORDINATOR, Doubts, Spell
from doortally.coordinator.ingest.node_registry import NodeRegistry, Record
from doortally.coordinator.ingest.timeline import Timeline
from doortally.protocol.messages import Report

# A planned restart is harmless if it takes no longer than this, which allows for a reboot,
MAX_HARMLESS_S = 180.0
# and if fewer people than this are to be expected at the door in that time.
MAX_HARMLESS_PEOPLE = 1 / 3
# A node that joins later than this, knowing another epoch, has come from another site.
YOUNG_EPOCH_S = 86400.0


class Faults:
    """The coordinator's `epoch` began at the steady time `began`."""

    def __init__(
        self, nodes: NodeRegistry, doubts: Doubts, timeline: Timeline, epoch: str, began: float
    ) -> None:
        self._nodes, self._doubts, self._timeline = nodes, doubts, timeline
        self._epoch, self._began = epoch, began

    def hear(self, node: str, before: Record | None, report: Report) -> None:
        """Call it once the report is accepted. `before` is the node's record as it was until then."""
        now, record = self._timeline.now(), self._nodes.records[node]
        same_run = before if before and before.run == report.run else None
        since = before.last_seen if before else None
        # A node of version 1 remembers no epoch, but it echoes the time of whoever answered it last.
        answered_by_another = report.epoch != self._epoch if report.epoch else report.echo is not None
        if before is None and answered_by_another and now < self._began + YOUNG_EPOCH_S:
            self.state_lost(self._nodes.areas(report.door, report.area))
        if before and not same_run and not before.ended:
            record.resuming = report.last_stop is not None and report.last_stop.run == before.run
            if not record.resuming:
                self._add(node, "restarted", since, now)
        if record.resuming:
            self._judge_restart(node, record, report)
        if report.losses > (same_run.losses if same_run else 0):
            self._add(node, "passages lost" if report.outbox.passages_lost else "outbox damaged", since, now)

        fault = f"camera {report.health.camera}".replace("_", " ") if report.health.blind else None
        if fault != record.fault:
            self._doubts.end(node, now)
            record.fault = fault
            self._nodes.changed.add(node)
        if not fault and report.blind_spells > (same_run.blind_spells if same_run else 0):
            self._add(node, "camera interrupted", since, now)
        if fault:
            self._add(node, fault, now if since is None else since, None)

    def gone(self, node: str) -> None:
        record, now = self._nodes.records[node], self._timeline.now()
        self._doubts.end(node, now)
        record.fault = None
        self._add(node, "gone", record.last_seen, now)

    def state_lost(self, areas: Iterable[str]) -> None:
        spell = Spell(source=COORDINATOR, what="state lost", until=self._began)
        for area in areas:
            self._doubts.add(area, spell, self._timeline.now())

    def _judge_restart(self, node: str, record: Record, report: Report) -> None:
        """The door was unwatched from the planned stop until the new run's first picture."""
        stop, anchors, now = report.last_stop, record.anchors.known, self._timeline.now()
        harmless, since, until = False, None, now
        if stop and stop.boot in anchors:
            since = min(anchors[stop.boot] + stop.time, now)
            if report.watching_since is not None:
                until = max(min(anchors[report.boot] + report.watching_since, now), since)
            harmless = (
                not stop.approaching
                and (stop.boot == report.boot or self._timeline.is_measured_since(since))
                and until - since <= MAX_HARMLESS_S
                and (until - since) * stop.passages_per_s < MAX_HARMLESS_PEOPLE
            )
        if not harmless:
            self._add(node, "restarted", since, until)
        if not harmless or report.watching_since is not None:
            record.resuming = False
            self._nodes.changed.add(node)

    def _add(self, node: str, what: str, since: float | None, until: float | None) -> None:
        record, entered = self._nodes.records[node], self._nodes.entered(node)
        for area in self._nodes.areas(record.door, record.area):
            spell = Spell(
                source=node,
                name=self._nodes.name(node),
                what=what,
                since=since,
                until=until,
                hides_entries=area in entered,
            )
            self._doubts.add(area, spell, self._timeline.now())
