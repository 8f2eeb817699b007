"""A full-screen sign for each area, and the link that opens one sign and nothing else."""

import hmac
import re
from itertools import product

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from doortally.coordinator.service import Coordinator, Snapshot
from doortally.occupancy.inputs import SiteSettings
from doortally.protocol.tracks import WAYS
from doortally.web.answers import answer
from doortally.web.api import area_of
from doortally.web.guard import STATIC
from doortally.web.sign_links import sign_key


class Signs:
    def __init__(self, coordinator: Coordinator, password_hash: str | None) -> None:
        self._coordinator, self._areas = coordinator, coordinator.settings.areas
        self._site = SiteSettings.of(coordinator.settings)
        self._keys = {
            area: sign_key(password_hash, area, config.sign) if password_hash else None
            for area, config in self._areas.items()
        }
        self.routes = [Route("/sign/{area}", self._page), Route("/sign/{area}/state", self._state)]

    def admits(self, request: Request) -> bool:
        """Whether this asks for a sign's state with its own key, or with any key for the bare page.

        That page holds nothing, and tells a screen whose link has been revoked so, in place of a login form.
        """
        sign = re.fullmatch("/sign/([^/]+)(/state)?", request.scope["path"])
        if not sign or (given := request.query_params.get("key")) is None:
            return False
        key = self._keys.get(sign[1])
        return not sign[2] or (key is not None and hmac.compare_digest(key.encode(), given.encode()))

    async def _page(self, request: Request) -> Response:
        if request.state.role:
            area_of(request, self._coordinator)
        return HTMLResponse((STATIC / "sign.html").read_bytes())

    def _state(self, request: Request) -> Response:
        area, snapshot = area_of(request, self._coordinator), self._coordinator.snapshot()
        state, config = snapshot.areas[area], self._areas[area]
        words = config.sign
        full = any(snapshot.areas[each].full for each in self._entered_with(area, snapshot))
        return answer(
            {
                "key": self._keys[area],
                "name": config.name or area,
                "count": state.count,
                "capacity": state.capacity,
                "full": full,
                "doubtful": state.quality != "ok",
                # Without its broker the coordinator hears of nobody, however well it answers.
                "in_touch": snapshot.connected,
                "message": words.please_wait if full else words.come_in,
                "inside": words.inside,
                "out_of_touch": words.out_of_touch,
            }
        )

    def _entered_with(self, area: str, snapshot: Snapshot) -> set[str]:
        """The area, and those around it that someone also enters by one of its doors, as from the street."""
        site, entered = self._site, {area}
        doors = {*site.doors.values(), *(site.door(node.door, node.area) for node in snapshot.nodes)}
        for door, way in product(doors, WAYS):
            sides = {side for side, leaving in site.crossings(door, way) if not leaving}
            if area in sides:
                entered |= sides.intersection(site.nest(area))
        return entered
