"""The coordinator's page: what it shows of each area, and the two ways to correct a count."""

import bisect
import math
import re
from collections import Counter
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec import Raw, Struct, structs
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from doortally.config.services import WebConfig
from doortally.config.values import ID_PATTERN
from doortally.coordinator.service import Coordinator
from doortally.protocol import messages
from doortally.protocol.events import Command, CommandResult
from doortally.protocol.stills import Still
from doortally.subscribers.dwell import summarise
from doortally.subscribers.totals import Calendar, Period
from doortally.web.answers import answer, body_of, query_of
from doortally.web.api import Api, area_of, areas_of
from doortally.web.guard import Guarded
from doortally.web.sign import Signs

_CURVE_POINTS = 300
_EVENTS = 40
_VISITS = 48
# In seconds: where the bars of the dwell chart part.
_DWELL_EDGES = (10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 14400)


# Everything but pictures.
_VIEWABLE = ("/page/state", "/page/visitors", "/page/areas/", "/sign/", "/api/", "/metrics")


class _Deadline(Struct):
    """A command that is held up past this Unix time is dropped, since its sender has given up on it."""

    before: float = math.inf


class CoordinatorPage:
    def __init__(self, coordinator: Coordinator, web: WebConfig, checks: dict[str, str]) -> None:
        self._coordinator, self._settings, self._web = coordinator, coordinator.settings, web
        self._api, self._zone = Api(coordinator, checks), ZoneInfo(self._settings.time_zone or "UTC")
        signs = Signs(coordinator, web.password_hash)
        routes = [
            Route("/page/state", self._state),
            Route("/page/visitors", self._visitors),
            Route("/page/areas/{area}", self._today),
            Route("/page/areas/{area}/command", self._command, methods=["POST"]),
            Route("/page/stills/{node}", self._still),
            Route("/page/thumbnails/{visit}", self._thumbnail),
        ]
        self.app = Guarded(
            web, "coordinator.html", [*routes, *signs.routes, *self._api.routes], _VIEWABLE, signs.admits
        )

    def _state(self, request: Request) -> Response:
        snapshot, settings = self._api.snapshot(), self._settings
        midnight, view_only = self._midnight(snapshot.time), request.state.role != "admin"
        return answer(
            {
                "login": self._web.password_hash is not None,
                "name": settings.name,
                "time": snapshot.time,
                "time_zone": self._zone.key,
                "today": midnight.date(),
                "midnight": midnight.timestamp(),
                "view_only": view_only,
                "streams": settings.streams and not view_only,
                "connected": snapshot.connected,
                "problems": snapshot.problems,
                "within": {area: config.within for area, config in settings.areas.items()},
                "doors": {
                    door: {"name": c.name, "sides": settings.sides(door)}
                    for door, c in settings.doors.items()
                },
                "areas": areas_of(snapshot, self._coordinator),
                "nodes": snapshot.nodes,
                "door_tests": [
                    structs.replace(report, steps=[], disagreements=[])
                    for report in self._coordinator.door_reports()
                ],
            }
        )

    def _visitors(self, _: Request) -> Response:
        """Each area's entries today, and a week ago up to the same time. Null if nothing was recorded."""
        now = self._coordinator.snapshot().time
        week_ago = (datetime.fromtimestamp(now, self._zone) - timedelta(7)).timestamp()
        return answer(
            {
                area: {
                    name: day.entries if (day := self._day_until(area, until, now)) else None
                    for name, until in (("today", now), ("last_week", week_ago))
                }
                for area in self._settings.areas
            }
        )

    def _day_until(self, area: str, until: float, now: float) -> Period | None:
        """The totals from midnight, unless no camera was counting."""
        span = self._midnight(until).timestamp(), until + 1
        days = Calendar(self._coordinator.history, area, "day", span, self._zone, now).periods()
        return next((day for batch in days for day in batch if day.watched), None)

    def _today(self, request: Request) -> Response:
        area, history = area_of(request, self._coordinator), self._coordinator.history
        now = self._coordinator.snapshot().time
        midnight = self._midnight(now).timestamp()
        dwells, pictures = history.dwells(area, midnight), self._coordinator.pictures
        bars = Counter(bisect.bisect(_DWELL_EDGES, dwell) for dwell in dwells)
        today = self._day_until(area, now, now)
        visits = self._coordinator.visits(area, _VISITS + 1)
        return answer(
            {
                "time": now,
                "midnight": midnight,
                "totals": today and {"entries": today.entries, "exits": today.exits, "peak": today.peak},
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
                        "thumbnail": request.state.role == "admin"
                        and pictures.thumbnail(visit.visit) is not None,
                    }
                    for visit in visits[:_VISITS]
                ],
            }
        )

    def _midnight(self, now: float) -> datetime:
        return datetime.combine(datetime.fromtimestamp(now, self._zone), time(), self._zone)

    def _curve(self, area: str, midnight: float, now: float) -> list[tuple[float, int]]:
        """From a little before today's first event: the empty hours before it would only squeeze the rest."""
        history = self._coordinator.history
        first = history.first_after(area, midnight)
        start = midnight if first is None else max(midnight, first - max((now - first) / 20, 5))
        # Events are stamped to the millisecond, which may round the latest one up.
        return history.curve(area, start, now + 1, max((now - start) / _CURVE_POINTS, 0.1))

    async def _command(self, request: Request) -> Response:
        area, command = area_of(request, self._coordinator), await body_of(request, Command)
        result = await run_in_threadpool(self._obey, area, command, query_of(request, _Deadline).before)
        return answer(result, 200 if result.ok else 409)

    def _obey(self, area: str, command: Command, before: float) -> CommandResult:
        # If the coordinator hangs, so does the snapshot.
        if self._coordinator.snapshot().time > before:
            return CommandResult(id=command.id, ok=False, error="that took too long, so nothing was changed")
        return self._coordinator.command(area, command)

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
