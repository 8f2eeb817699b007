"""Who may use a page: passwords, how often they may be tried, and sessions."""

import asyncio
import hmac
import logging
import secrets
import time
from typing import Literal

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from doortally.config.services import WebConfig
from doortally.protocol.messages import Bucket, Limit
from doortally.system.bounded import remember
from doortally.system.passwords import verify_password

log = logging.getLogger(__name__)

Role = Literal["admin", "viewer", "reader"]

READER, VIEWER = "reader", "viewer"
SESSION_S = 12 * 3600
# Five tries at once from one address, then five a minute. All addresses together get thirty a minute.
_ONE_ADDRESS = Limit(0, 5 / 60, 5)
_ALL_ADDRESSES = Limit(0, 30 / 60, 30)
_MOST_REMEMBERED = 1000


class Logins:
    """Lives in memory, on the server's thread, so a restart ends every session."""

    def __init__(self, web: WebConfig) -> None:
        self._accounts: dict[str, tuple[Role, str | None]] = {
            READER: ("reader", web.reader_hash),
            VIEWER: ("viewer", web.viewer_hash),
            web.username: ("admin", web.password_hash),
        }
        self._decoy = web.password_hash or ""
        self._sessions: dict[str, tuple[Role, float]] = {}
        self._tries: dict[str, Bucket] = {}
        self._all_tries = Bucket(_ALL_ADDRESSES, time.monotonic())
        # A scraper sends its password with every request, and a hash is slow on purpose.
        self._proven: dict[str, dict[bytes, Role]] = {}
        self._key = secrets.token_bytes(32)
        self._one_at_a_time = asyncio.Lock()

    async def check(self, address: str, user: str, password: str) -> Role | None:
        """The role of that login, or None if it is wrong. Raises 429 once `address` has tried too often."""
        digest = hmac.digest(self._key, ascii((user, password)).encode(), "sha256")
        if role := self._proven.get(address, {}).get(digest):
            return role
        async with self._one_at_a_time:
            # A wrong try forgets the address's proven logins, or it could guess against them with no limit.
            proven = self._proven.pop(address, {})
            if digest not in proven:
                self._count_try(address)
                role, stored = self._accounts.get(user, (None, None))
                # An unknown user takes as long as a wrong password.
                right = await run_in_threadpool(verify_password, password, stored or self._decoy)
                if not (right and role and stored):
                    log.warning("a login from %s failed", address)
                    return None
                proven[digest] = role
            remember(self._proven, address, proven, _MOST_REMEMBERED)
            return proven[digest]

    def _count_try(self, address: str) -> None:
        now = time.monotonic()
        tries = self._tries.get(address) or Bucket(_ONE_ADDRESS, now)
        remember(self._tries, address, tries, _MOST_REMEMBERED)
        if not (tries.take(now) and self._all_tries.take(now)):
            raise HTTPException(429, "too many tries; wait a minute", {"Retry-After": "60"})

    def open_session(self, role: Role) -> str:
        token = secrets.token_urlsafe(32)
        remember(self._sessions, token, (role, time.monotonic() + SESSION_S), _MOST_REMEMBERED)
        return token

    def session(self, token: str) -> Role | None:
        role, end = self._sessions.get(token, (None, 0.0))
        return role if time.monotonic() < end else None

    def close_session(self, token: str) -> None:
        self._sessions.pop(token, None)
