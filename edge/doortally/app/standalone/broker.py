"""An MQTT 3.1.1 broker inside this process, on a free loopback port.

Every local user can reach a loopback port, so it takes a password that never leaves this process.
"""

import asyncio
import hmac
import logging
import secrets
import socket
import threading
from contextlib import suppress
from typing import Self

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

from doortally.config.services import BrokerConfig

_SETTINGS = {
    "listeners": {"default": {"type": "external"}},
    # This plugin admits everyone who gets as far as amqtt.
    "plugins": {"amqtt.plugins.base.BaseAuthPlugin": {}},
}
_NOT_AUTHORISED = b"\x20\x02\x00\x05"
_MAX_CONNECT_BYTES = 16384
_CONNECT_TIMEOUT = 10.0


class EmbeddedBroker:
    """Runs while the `with` block does. Clients connect with `config`."""

    def __init__(self) -> None:
        # amqtt warns of every client that goes away. Ours report their own trouble.
        logging.getLogger("amqtt").setLevel(logging.CRITICAL)
        self._password = secrets.token_urlsafe(24)
        # Bound at once: a client that connects before the thread is ready waits in the backlog.
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self.config = BrokerConfig(
            url=f"mqtt://127.0.0.1:{self.port}",
            username="doortally",
            password=self._password,
            protocol="3.1.1",
        )
        self._loop = asyncio.new_event_loop()
        # The same goes for the tasks that amqtt abandons when a connection breaks.
        self._loop.set_exception_handler(lambda loop, context: None)
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="broker", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(5)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        broker = Broker(dict(_SETTINGS))
        await broker.start()

        async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connect = await asyncio.wait_for(_read_packet(reader), _CONNECT_TIMEOUT)
                if self._has_password(connect):
                    stream = _Replay(connect, reader)
                    await broker.external_connected(stream, StreamWriterAdapter(writer), "default")
                else:
                    writer.write(_NOT_AUTHORISED)
            writer.close()

        server = await asyncio.start_server(admit, sock=self._socket)
        await self._stop.wait()
        server.close()
        await broker.shutdown()

    def _has_password(self, connect: bytes) -> bool:
        """Checked here because amqtt hands over a client's session and will before it checks a password.

        The password is the last field of a CONNECT packet.
        """
        return hmac.compare_digest(connect[-len(self._password) :], self._password.encode())


async def _read_packet(reader: asyncio.StreamReader) -> bytes:
    """A whole MQTT packet, or nothing if it is too long to be one of our clients' first."""
    header = await reader.readexactly(2)
    length = header[1] & 0x7F
    if header[1] & 0x80:
        header += await reader.readexactly(1)
        length += header[2] << 7
    return header + await reader.readexactly(length) if length < _MAX_CONNECT_BYTES else b""


class _Replay(StreamReaderAdapter):  # type: ignore[misc]
    """A connection whose first bytes were already read."""

    def __init__(self, first: bytes, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self._first = first

    async def read(self, n: int = -1) -> bytes:
        if not self._first:
            return bytes(await super().read(n))
        data, self._first = self._first[:n], self._first[n:]
        return data
