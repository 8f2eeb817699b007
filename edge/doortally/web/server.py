"""An HTTP server on a thread of its own."""

import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from doortally.config.services import WebConfig
from doortally.config.values import Address
from doortally.errors import UsageError
from doortally.system.process import in_background

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 200


class _Certificate:
    """Each handshake gets the certificate that is on disk, so that a renewal needs no restart."""

    def __init__(self, cert: Path, key: Path) -> None:
        self._files = cert, key
        self._stamp: list[int] = []
        self._load()
        self.context = self._latest
        self.context.sni_callback = self._choose

    def _load(self) -> None:
        if (stamp := [file.stat().st_mtime_ns for file in self._files]) != self._stamp:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(*self._files, password="")
            self._latest, self._stamp = context, stamp

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        # Halfway through a renewal the two files do not fit, and the old pair goes on.
        with suppress(OSError):
            self._load()
        connection.context = self._latest


@contextmanager
def serve(app: ASGIApp, web: WebConfig, key: str) -> Iterator[str]:
    """Serves `app`, and yields its address. `key` names `web` in errors."""
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        # Its warnings are about what strangers send, and would let them fill the log.
        log_level="error",
        access_log=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    config.load()
    if web.cert and web.key:
        try:
            config.ssl = _Certificate(web.cert, web.key).context
        except OSError as error:
            reason = "not a matching pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(
                f"{key}.cert: {web.cert} and {web.key} cannot be used ({reason}); "
                "give a PEM certificate and its unencrypted key"
            ) from None
    with _listen(web.listen, key) as listener:
        server = uvicorn.Server(config)
        host = socket.gethostname() if web.listen.host in ("0.0.0.0", "::") else web.listen.host
        address = Address(host, listener.getsockname()[1])
        with in_background(
            "web", lambda: server.run([listener]), partial(setattr, server, "should_exit", True), 5
        ):
            yield f"{'https' if web.cert else 'http'}://{address}/"


def _listen(address: Address, key: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, dualstack_ipv6=address.host == "::")
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise UsageError(f"{key}.listen: {address} cannot be used ({reason}); choose another") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
