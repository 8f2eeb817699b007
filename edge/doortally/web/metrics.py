"""A coordinator's snapshot as Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric

from doortally.config.services import CoordinatorConfig
from doortally.coordinator.service import Snapshot
from doortally.subscribers.dwell import Dwell

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Iterable[tuple[Mapping[str, str | None], float | None]]


def _metric(name: str, meaning: str, samples: Samples) -> Metric:
    """A counter if its name ends in `_total`, else a gauge. A sample with no value is left out."""
    name = f"doortally_{name}"
    metric = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
    for labels, value in samples:
        if value is not None:
            metric.add_sample(name, {key: text or "" for key, text in labels.items()}, float(value))
    return metric


class _Collected(list[Metric]):
    """What `generate_latest` takes."""

    def collect(self) -> list[Metric]:
        return self


def metrics(snapshot: Snapshot, settings: CoordinatorConfig, dwells: list[Dwell]) -> bytes:
    process = ProcessCollector(registry=None).collect()
    found = *_areas(snapshot, settings, dwells), *_nodes(snapshot), *_coordinator(snapshot), *process
    return generate_latest(_Collected(found))


def _coordinator(snapshot: Snapshot) -> Iterator[Metric]:
    yield _metric("broker_connected", "1 while the broker is connected.", [({}, snapshot.connected)])
    yield _metric("problems", "Faults of the coordinator's board or link.", [({}, len(snapshot.problems))])
    yield _metric("passages_total", "Passages received.", [({}, snapshot.passages)])
    yield _metric("duplicates_total", "Passages received again.", [({}, snapshot.duplicates)])
    dropped = [({"reason": reason}, number) for reason, number in snapshot.dropped.items()]
    yield _metric("dropped_total", "Messages and templates thrown away.", dropped)


def _areas(snapshot: Snapshot, settings: CoordinatorConfig, dwells: list[Dwell]) -> Iterator[Metric]:
    areas = [({"area": area}, state) for area, state in snapshot.areas.items()]
    names = [({"area": area, "name": config.name}, 1) for area, config in settings.areas.items()]
    yield _metric("area_info", "An area's display name.", names)
    yield _metric("area_people", "The count of people inside.", ((a, s.count) for a, s in areas))
    yield _metric("area_people_low", "The low end of the count's range.", ((a, s.low) for a, s in areas))
    yield _metric("area_people_high", "The high end of that range.", ((a, s.high) for a, s in areas))
    yield _metric("area_capacity", "The configured capacity.", ((a, s.capacity) for a, s in areas))
    yield _metric("area_full", "1 at or over capacity.", ((a, s.full) for a, s in areas))
    yield _metric("area_near_full", "1 at or over alert_at.", ((a, s.near_full) for a, s in areas))
    yield _metric("area_doubtful", "1 if the count is doubtful.", ((a, s.quality != "ok") for a, s in areas))
    yield _metric("area_entries_total", "Passages in.", ((a, s.entries) for a, s in areas))
    yield _metric("area_exits_total", "Passages out.", ((a, s.exits) for a, s in areas))
    medians = [({"area": dwell.area}, dwell.median_s) for dwell in dwells]
    yield _metric("area_median_dwell_seconds", "Of the latest matched visits.", medians)


def _nodes(snapshot: Snapshot) -> Iterator[Metric]:
    nodes = [({"node": node.id}, node) for node in snapshot.nodes]
    keys = ("name", "area", "door", "direction")
    places = [(n | {key: getattr(node, key) for key in keys}, 1) for n, node in nodes]
    yield _metric("node_info", "A node's display name and place.", places)
    yield _metric("node_up", "1 while it reports.", ((n, s.state == "online") for n, s in nodes))
    seen = [(n, s.last_seen.timestamp()) for n, s in nodes if s.last_seen]
    yield _metric("node_last_seen_timestamp_seconds", "Its last report.", seen)
    tracks = [(n | {"verdict": v}, count) for n, s in nodes for v, count in s.tracks.items() if v != "opened"]
    yield _metric("node_tracks_total", "Closed tracks, by verdict.", tracks)

    healths = [(n, s.health) for n, s in nodes if s.health and s.state == "online"]
    yield _metric("node_camera_ok", "1 while its camera sees.", ((n, not h.blind) for n, h in healths))
    yield _metric("node_frames_per_second", "Frames looked at.", ((n, h.fps) for n, h in healths))
    yield _metric(
        "node_dropped_frames_total", "Frames it was late for.", ((n, h.dropped) for n, h in healths)
    )
    failed = [(n, sum(map(bool, health.checks.values()))) for n, health in healths]
    yield _metric("node_failed_checks", "Self-checks that found a problem.", failed)

    outboxes = [(n, s.outbox) for n, s in nodes if s.outbox and s.state == "online"]
    yield _metric("node_waiting_passages", "In its outbox.", ((n, o.waiting) for n, o in outboxes))
    yield _metric("node_lost_passages_total", "Given up.", ((n, o.passages_lost) for n, o in outboxes))
