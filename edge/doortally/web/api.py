"""The read-only HTTP API and the metrics. Its routes may wait for a disk, so they run on worker threads."""

import re
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, structs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from doortally.coordinator.service import Coordinator, Snapshot
from doortally.protocol.events import SCHEMA
from doortally.subscribers import dwell
from doortally.subscribers.export import Exporter, Selection, Table, TotalsSelection
from doortally.web import metrics
from doortally.web.answers import answer, query_of

MAX_EVENTS = 1000


class _Replay(Struct):
    epoch: str | None = None
    after: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_EVENTS)] = MAX_EVENTS


class _NoParameters(Struct):
    pass


def area_of(request: Request, coordinator: Coordinator) -> str:
    area: str = request.path_params["area"]
    if area not in coordinator.settings.areas:
        raise HTTPException(404, "there is no such area; /api/v1/areas lists them")
    return area


def areas_of(snapshot: Snapshot, coordinator: Coordinator) -> list[dict[str, Any]]:
    """Each area's occupancy, as on MQTT, with its display name."""
    names = coordinator.settings.areas
    return [structs.asdict(state) | {"name": names[area].name} for area, state in snapshot.areas.items()]


class Api:
    """`checks` holds the problem that each self-check of the coordinator's board has found, or ""."""

    def __init__(self, coordinator: Coordinator, checks: dict[str, str]) -> None:
        self._coordinator, self._checks = coordinator, checks
        self.routes = [
            Route("/api/v1/areas", self._areas),
            Route("/api/v1/areas/{area}", self._area),
            Route("/api/v1/areas/{area}/events", self._events),
            Route("/api/v1/areas/{area}/visits", lambda request: self._rows(request, "visits")),
            Route("/api/v1/areas/{area}/hours", lambda request: self._rows(request, "hours")),
            Route("/api/v1/areas/{area}/totals", lambda request: self._rows(request, "totals")),
            Route("/api/v1/totals", lambda request: self._rows(request, "totals")),
            Route("/api/v1/nodes", self._nodes),
            Route("/api/v1/door-tests", self._door_tests),
            Route("/metrics", self._metrics),
        ]

    def snapshot(self) -> Snapshot:
        snapshot = self._coordinator.snapshot()
        failed = [f"{check}: {problem}" for check, problem in self._checks.copy().items() if problem]
        return replace(snapshot, problems=[*snapshot.problems, *failed])

    def _areas(self, request: Request) -> Response:
        query_of(request, _NoParameters)
        return answer({"schema": SCHEMA, "areas": areas_of(self.snapshot(), self._coordinator)})

    def _area(self, request: Request) -> Response:
        query_of(request, _NoParameters)
        area, areas = area_of(request, self._coordinator), areas_of(self.snapshot(), self._coordinator)
        return answer(next(state for state in areas if state["area"] == area))

    def _nodes(self, request: Request) -> Response:
        query_of(request, _NoParameters)
        return answer({"schema": SCHEMA, "nodes": self.snapshot().nodes})

    def _door_tests(self, request: Request) -> Response:
        query_of(request, _NoParameters)
        return answer({"schema": SCHEMA, "tests": self._coordinator.door_reports()})

    def _events(self, request: Request) -> Response:
        area, query = area_of(request, self._coordinator), query_of(request, _Replay)
        replay = self._coordinator.history.replay(area, query.epoch, query.after, query.limit)
        content = {"schema": SCHEMA, **replay._asdict(), "events": [Raw(event) for event in replay.events]}
        if not replay.gone:
            return answer(content)
        # A status of its own, or a client that reads only `events` would take them for the missed ones.
        cause = (
            "retention has erased them" if query.epoch in (None, replay.epoch) else "a new epoch has begun"
        )
        return answer(content | {"error": f"some of these events are gone: {cause}"}, 410)

    def _rows(self, request: Request, table: Table) -> Response:
        coordinator = self._coordinator
        area = area_of(request, coordinator) if request.path_params else None
        areas, site = (
            ([area], None) if area else ([*coordinator.settings.areas], coordinator.settings.name or "")
        )
        query = query_of(request, TotalsSelection if table == "totals" else Selection)
        exporter = Exporter.of(coordinator.history, coordinator.settings, coordinator.snapshot().time)
        try:
            pieces = exporter.export(table, areas, query, site)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        if query.format == "json":
            return StreamingResponse(pieces, media_type="application/json")
        days = [re.sub(r"[^\d-]", "", edge.strip()[:10]) for edge in (query.since, query.until) if edge]
        name = "-".join(filter(None, [area, table, "-to-".join(days)]))
        saving = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        return StreamingResponse(pieces, headers=saving, media_type="text/csv")

    def _metrics(self, _: Request) -> Response:
        snapshot = self.snapshot()
        dwells = [dwell.latest(self._coordinator.history, area, snapshot.time) for area in snapshot.areas]
        text = metrics.metrics(snapshot, self._coordinator.settings, dwells)
        return Response(text, media_type=metrics.CONTENT_TYPE)
