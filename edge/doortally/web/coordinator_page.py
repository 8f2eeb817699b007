"""The coordinator's page: what it shows of each area, and the two ways to correct a count."""

import bisect
import re
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Raw
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from doortally.config.services import WebConfig
from doortally.config.values import ID_PATTERN
from doortally.coordinator.service import Coordinator
from doortally.protocol import messages
from doortally.protocol.events import Command
from doortally.protocol.stills import Still
from doortally.subscribers.dwell import summarise
from doortally.subscribers.totals import Calendar
from doortally.web.answers import answer, body_of
from doortally.web.api import Api, area_of, areas_of, nodes_of
from doortally.web.guard import Guarded

_CURVE_POINTS = 300
_EVENTS = 40
_VISITS = 48
# In seconds: where the bars of the dwell chart part.
_DWELL_EDGES = (10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14400)


class CoordinatorPage:
    def __init__(self, coordinator: Coordinator, web: WebConfig, checks: dict[str, str]) -> None:
        self._coordinator, self._settings, self._web = coordinator, coordinator.settings, web
        self._api = Api(coordinator, checks)
        routes = [
            Route("/page/state", self._state),
            Route("/page/areas/{area}", self._today),
            Route("/page/areas/{area}/command", self._command, methods=["POST"]),
            Route("/page/stills/{node}", self._still),
            Route("/page/thumbnails/{visit}", self._thumbnail),
        ]
        self.app = Guarded(web, "coordinator.html", [*routes, *self._api.routes])

    def _state(self, _: Request) -> Response:
        snapshot, settings = self._api.snapshot(), self._settings
        return answer(
            {
                "login": self._web.password_hash is not None,
                "name": settings.name,
                "time": snapshot.time,
                "time_zone": settings.time_zone or "UTC",
                "streams": settings.streams,
                "problems": snapshot.problems,
                "doors": {
                    door: {"name": c.name, "sides": settings.sides(door)}
                    for door, c in settings.doors.items()
                },
                "areas": areas_of(snapshot, self._coordinator),
                "nodes": nodes_of(snapshot),
            }
        )

    def _today(self, request: Request) -> Response:
        area, history = area_of(request, self._coordinator), self._coordinator.history
        zone = ZoneInfo(self._settings.time_zone or "UTC")
        now = self._coordinator.snapshot().time
        midnight = (
            datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        )
        dwells, pictures = history.dwells(area, midnight), self._coordinator.pictures
        bars = Counter(bisect.bisect(_DWELL_EDGES, dwell) for dwell in dwells)
        today = [
            day
            for days in Calendar(history, area, "day", (midnight, now + 1), zone, now).periods()
            for day in days
        ]
        visits = self._coordinator.visits(area, _VISITS + 1)
        return answer(
            {
                "time": now,
                "midnight": midnight,
                "totals": {
                    key: getattr(today[0], key) if today else 0 for key in ("entries", "exits", "peak")
                },
                "curve": self._curve(area, midnight, now),
                "dwell": summarise(area, dwells),
                "dwell_edges": _DWELL_EDGES,
                "dwell_bars": [bars[bar] for bar in range(len(_DWELL_EDGES) + 1)],
                "events": [Raw(event) for event in history.happenings(area, now + 1, _EVENTS)],
                "more_visits": len(visits) > _VISITS,
                "visits": [
                    {
                        "visit": visit.visit,
                        "door": visit.door,
                        "entered_at": visit.entered_at,
                        "thumbnail": pictures.thumbnail(visit.visit) is not None,
                    }
                    for visit in visits[:_VISITS]
                ],
            }
        )

    def _curve(self, area: str, midnight: float, now: float) -> list[tuple[float, int]]:
        """From a little before today's first event: the empty hours before it would only squeeze the rest."""
        history = self._coordinator.history
        first = history.first_after(area, midnight)
        start = midnight if first is None else max(midnight, first - max((now - first) / 20, 5))
        # Events are stamped to the millisecond, which may round the latest one up.
        return history.curve(area, start, now + 1, max((now - start) / _CURVE_POINTS, 0.1))

    async def _command(self, request: Request) -> Response:
        area, command = area_of(request, self._coordinator), await body_of(request, Command)
        result = await run_in_threadpool(self._coordinator.command, area, command)
        return answer(result, 200 if result.ok else 409)

    async def _still(self, request: Request) -> Response:
        if not self._settings.streams:
            raise HTTPException(404, "streams are off; see coordinator.streams")
        node = request.path_params["node"]
        picture = self._coordinator.pictures.watch(node) if re.fullmatch(ID_PATTERN, node) else None
        try:
            return answer(picture and messages.decode(picture, Still))
        except messages.Malformed:
            return answer(None)

    async def _thumbnail(self, request: Request) -> Response:
        if (thumbnail := self._coordinator.pictures.thumbnail(request.path_params["visit"])) is None:
            raise HTTPException(404, "that visit has ended, or has no thumbnail")
        return Response(thumbnail, media_type="image/jpeg")
