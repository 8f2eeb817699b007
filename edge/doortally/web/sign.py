"""A full-screen sign for each area, and the link that opens one sign and nothing else."""

import hmac
import re

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from doortally.coordinator.service import Coordinator
from doortally.web.answers import answer
from doortally.web.api import area_of
from doortally.web.guard import STATIC
from doortally.web.sign_links import sign_key


class Signs:
    def __init__(self, coordinator: Coordinator, password_hash: str | None) -> None:
        self._coordinator, self._areas = coordinator, coordinator.settings.areas
        self._keys = {
            area: sign_key(password_hash, area, config.sign) if password_hash else None
            for area, config in self._areas.items()
        }
        self.routes = [Route("/sign/{area}", self._page), Route("/sign/{area}/state", self._state)]

    def has_key(self, request: Request) -> bool:
        """Whether this asks for a sign, with that sign's own key."""
        sign = re.fullmatch("/sign/([^/]+)(/state)?", request.scope["path"])
        key, given = self._keys.get(sign[1]) if sign else None, request.query_params.get("key", "")
        return key is not None and hmac.compare_digest(key.encode(), given.encode())

    async def _page(self, request: Request) -> Response:
        area_of(request, self._coordinator)
        return HTMLResponse((STATIC / "sign.html").read_bytes())

    def _state(self, request: Request) -> Response:
        area, snapshot = area_of(request, self._coordinator), self._coordinator.snapshot()
        state, config = snapshot.areas[area], self._areas[area]
        words = config.sign
        return answer(
            {
                "key": self._keys[area],
                "name": config.name or area,
                "count": state.count,
                "capacity": state.capacity,
                "full": state.full,
                "doubtful": state.quality != "ok",
                # Without its broker the coordinator hears of nobody, however well it answers.
                "in_touch": snapshot.connected,
                "message": words.please_wait if state.full else words.come_in,
                "inside": words.inside,
                "out_of_touch": words.out_of_touch,
            }
        )
