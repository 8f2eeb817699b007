"""A node's page: aim the camera, draw the line, test the door."""

import time
from collections import deque

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from doortally.config.services import WebConfig
from doortally.counting.reports import TrackClosed
from doortally.errors import UsageError
from doortally.node.door_tests import DoorTestRelay
from doortally.node.drawing import Drawings, Shapes
from doortally.node.service import Node
from doortally.protocol.door_tests import DoorRequest
from doortally.protocol.messages import Word
from doortally.protocol.tracks import Verdict, Way
from doortally.web import walk
from doortally.web.aiming import Aiming
from doortally.web.answers import answer, body_of, query_of
from doortally.web.guard import Guarded

_TRAIL_POINTS = 24


class _Viewer(Struct, kw_only=True):
    """Each page that is open chooses a name for itself."""

    viewer: Word = "-"


class _Switch(_Viewer):
    on: bool


class _Redrawn(Shapes, frozen=True):
    """`was` is the drawing that the page showed when it was changed there."""

    was: Shapes | None = None


class NodePage:
    def __init__(self, node: Node, web: WebConfig, drawings: Drawings) -> None:
        self._node, self._web, self._drawings = node, web, drawings
        self._aiming = Aiming(node)
        self._tests = DoorTestRelay(node.uplink.link, node.uplink.topics, node.config.id)
        self._closed: deque[tuple[float, str, Way | None]] = deque(maxlen=5)
        node.on_closed.append(self._note)
        routes = [
            Route("/page/state", self._state),
            Route("/page/aiming", self._aim, methods=["POST"]),
            Route("/page/still", self._still),
            Route("/page/proposal", self._proposal),
            Route("/page/drawing", self._draw, methods=["POST"]),
            Route("/page/door-test", self._door_test, methods=["POST"]),
        ]
        self.app = Guarded(web, "node.html", routes)

    def _note(self, track: TrackClosed) -> None:
        # Far faces come and go many times, so a glimpse is shown only until the next track.
        if self._closed and self._closed[0][1] == Verdict.TOO_BRIEF:
            self._closed.popleft()
        self._closed.appendleft((time.monotonic(), track.verdict, track.direction))

    async def _state(self, _: Request) -> Response:
        node, config, uplink = self._node, self._node.config, self._node.uplink
        problems = [node.problem, uplink.refusal, uplink.link.problem, *uplink.outbox.backlog().problems]
        problems += [problem and f"{check}: {problem}" for check, problem in node.checks.copy().items()]
        return answer(
            {
                "login": self._web.password_hash is not None,
                "node": {key: getattr(config, key) for key in ("id", "name", "area", "door", "direction")},
                "health": node.health,
                "connected": uplink.answered,
                "problems": list(filter(None, problems)),
                "aiming_s": round(self._aiming.seconds_left),
                "findings": self._aiming.adviser.findings(time.monotonic(), node.doorway.floor_line),
                "totals": self._aiming.totals,
                "drawing": Shapes.of(node.doorway),
                "latest": [
                    {
                        "ago_s": round(time.monotonic() - when),
                        "way": way,
                        "detail": "" if way else walk.explain(verdict),
                    }
                    for when, verdict, way in self._closed.copy()
                ],
            }
        )

    async def _aim(self, request: Request) -> Response:
        switch = await body_of(request, _Switch)
        self._aiming.switch(switch.viewer, switch.on)
        return answer({})

    async def _still(self, request: Request) -> Response:
        if not self._aiming.seconds_left:
            raise HTTPException(409, "the aiming view is off")
        return answer(await self._aiming.still(query_of(request, _Viewer).viewer))

    def _proposal(self, _: Request) -> Response:
        proposal, paths = self._aiming.proposal()
        if proposal is None:
            raise HTTPException(409, "nobody has walked through yet; walk in and out a few times first")
        trails = [path[:: len(path) // _TRAIL_POINTS + 1] for path in paths]
        return answer(proposal._asdict() | {"trails": trails})

    async def _draw(self, request: Request) -> Response:
        change = await body_of(request, _Redrawn)
        if change.was and change.was != Shapes.of(self._node.doorway):
            problem = (
                "someone else has just changed the drawing, so your change was not saved; this is theirs"
            )
            raise HTTPException(409, problem)
        try:
            self._drawings.apply(change)
        except UsageError as error:
            raise HTTPException(400, str(error)) from None
        return answer({})

    async def _door_test(self, request: Request) -> Response:
        told = await run_in_threadpool(self._tests.ask, await body_of(request, DoorRequest))
        if told.error:
            raise HTTPException(409, told.error)
        if told.reports is None:
            return answer({})
        verdicts = {step.verdict for report in told.reports.values() for step in report.steps}
        explanations = {verdict: walk.explain(verdict) for verdict in (*verdicts, Verdict.TOO_BRIEF.value)}
        return answer({"revision": told.revision, "reports": told.reports, "explanations": explanations})
