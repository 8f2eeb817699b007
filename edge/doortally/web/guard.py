"""What stands before every route of both pages: the host name, the origin and the login."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from doortally.config.services import WebConfig
from doortally.config.values import parse_address
from doortally.errors import DoortallyError
from doortally.web.answers import answer, body_of, refusal
from doortally.web.logins import SESSION_S, VIEWER, Logins, Role

STATIC = Path(__file__).with_name("static")
# What programs read. They send a password with each request, where a browser has a session.
_FOR_PROGRAMS = ("/api/", "/metrics")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    # A face must not reach the browser's disk either.
    (b"cache-control", b"no-store"),
]


class _Login(Struct):
    username: Annotated[str, Meta(max_length=200)]
    password: Annotated[str, Meta(max_length=1000)]


class Guarded:
    """An ASGI application: the page in the static file `home`, and its `routes`.

    The user `viewer` may read the paths that start with one of `viewable`. A request that `admits` accepts
    needs no login. Routes find out who asks from `request.state.role`.
    """

    def __init__(
        self,
        web: WebConfig,
        home: str,
        routes: Sequence[BaseRoute],
        viewable: tuple[str, ...] = (),
        admits: Callable[[Request], bool] = lambda _: False,
    ) -> None:
        self._web, self._home, self._viewable, self._admits = web, home, viewable, admits
        self._logins = Logins(web)
        # Browsers share cookies between the ports of a host, and one board may serve several pages.
        self._cookie = f"{'__Host-' if web.cert else ''}doortally-{web.listen.port}"
        own = [
            Route("/", self._page),
            Route("/login", self._users),
            Route("/login", self._log_in, methods=["POST"]),
            Route("/logout", self._log_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=STATIC)),
        ]
        self._app = Starlette(
            routes=[*own, *routes], exception_handlers={HTTPException: _explain, DoortallyError: _explain}
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        request = Request(scope)
        try:
            request.state.role = await self._admit(request)
        except HTTPException as error:
            opened = error.status_code == 401 and "WWW-Authenticate" not in (error.headers or ())
            opened = opened and "text/html" in request.headers.get("accept", "")
            await (_login_page(request, 401) if opened else refusal(error))(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Role | None:
        """Returns None for what needs no login."""
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if not reads and not path.startswith(_FOR_PROGRAMS):
            _check_origin(request)
        if not self._web.password_hash:
            _check_host(request)
            return "admin"
        role = self._logins.session(request.cookies.get(self._cookie, ""))
        if path in ("/", "/login", "/logout") or path.startswith("/static/") or self._admits(request):
            return role
        # A browser would answer a challenge to the page's own script with a prompt of its own.
        from_script = (
            request.headers.get("sec-fetch-dest") == "empty" and "authorization" not in request.headers
        )
        if role is None and (from_script or not path.startswith(_FOR_PROGRAMS)):
            raise HTTPException(401, "log in first")
        if role is None and (login := _basic_login(request)):
            role = await self._logins.check(_address(request), *login)
        if role is None:
            challenge = {"WWW-Authenticate": 'Basic realm="doortally", charset="UTF-8"'}
            raise HTTPException(401, "give a user name and its password", challenge)
        if role == "viewer" and not (reads and path.startswith(self._viewable)):
            raise HTTPException(403, "this login may only look at the counts")
        return role

    async def _page(self, request: Request) -> Response:
        return (
            HTMLResponse((STATIC / self._home).read_bytes()) if request.state.role else _login_page(request)
        )

    async def _users(self, _: Request) -> Response:
        """The user names to hint at. One that the installer chose stays a secret."""
        standard = {"admin": self._web.username == "admin", VIEWER: self._web.viewer_hash and self._viewable}
        return answer({"users": [user for user, exists in standard.items() if exists]})

    async def _log_in(self, request: Request) -> Response:
        login = await body_of(request, _Login)
        if not self._web.password_hash:
            return answer({})
        role = await self._logins.check(_address(request), login.username, login.password)
        if role is None or role == "reader" or (role == "viewer" and not self._viewable):
            raise HTTPException(403, "the user name or the password is wrong")
        response, token = answer({}), self._logins.open_session(role)
        secure = self._web.cert is not None
        response.set_cookie(self._cookie, token, SESSION_S, secure=secure, httponly=True, samesite="strict")
        return response

    async def _log_out(self, request: Request) -> Response:
        self._logins.close_session(request.cookies.get(self._cookie, ""))
        return answer({})


def _login_page(request: Request, status: int = 200) -> Response:
    """Its links are relative, so that it works under a reverse proxy's prefix."""
    up = b"../" * (request.scope["path"].count("/") - 1)
    return HTMLResponse((STATIC / "login.html").read_bytes().replace(b'"static/', b'"%bstatic/' % up), status)


async def _explain(_: Request, error: Exception) -> Response:
    return refusal(error if isinstance(error, HTTPException) else HTTPException(503, str(error)))


def _check_host(request: Request) -> None:
    """A site can point its own name at 127.0.0.1, and would then read a page that has no login."""
    try:
        local = parse_address(request.headers.get("host", ""), 80).loopback
    except ValueError:
        local = False
    if not local:
        raise HTTPException(
            421, "with no login, this page answers only to localhost and 127.0.0.1; set web.password_hash"
        )


def _check_origin(request: Request) -> None:
    """Browsers say where a request comes from. Older ones never send JSON across sites unasked."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        foreign = site != "same-origin"
    else:
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if foreign:
        raise HTTPException(403, "another site cannot change anything here")
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send Content-Type: application/json")


def _basic_login(request: Request) -> tuple[str, str] | None:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        user, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return None
    return (user, password) if scheme.lower() == "basic" else None


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
