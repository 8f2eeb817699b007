"""A broker may allow only a few unacknowledged messages. HiveMQ allows 10, and hangs up on the 11th."""

import socket
import threading

import pytest

from doortally.config.services import BrokerConfig
from doortally.protocol.link import Link
from support.broker import wait_for

CONNECT, PUBLISH, DISCONNECT = 1, 3, 14


def strict_broker(listener, allowed, batches):
    """Acknowledges only once the client has gone quiet, and notes how many messages had come by then."""
    while sum(batches) < 30:
        with listener.accept()[0] as connection:
            waiting = []
            while sum(batches) < 30:
                connection.settimeout(0.05)
                try:
                    head = connection.recv(1)
                except TimeoutError:
                    batches.append(len(waiting))
                    connection.sendall(b"".join(b"\x40\x02" + number for number in waiting))
                    waiting.clear()
                    continue
                if not head or head[0] >> 4 == DISCONNECT:
                    break
                connection.settimeout(None)
                body = connection.recv(connection.recv(1)[0], socket.MSG_WAITALL)
                if head[0] >> 4 == CONNECT:
                    connection.sendall(bytes([0x20, 6, 0, 0, 3, 0x21, 0, allowed]))
                elif head[0] >> 4 == PUBLISH:
                    waiting.append(body[3:5])


@pytest.mark.parametrize("allowed", [3, 10])
def test_no_more_are_in_flight_than_the_broker_allows(allowed):
    batches = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=strict_broker, args=(listener, allowed, batches), daemon=True).start()
        link = Link(BrokerConfig(url=f"mqtt://127.0.0.1:{listener.getsockname()[1]}", protocol="5"), "a")
        link.on_connect(lambda session: [session.publish("t", "x") for _ in range(30)])
        with link:
            wait_for(lambda: sum(batches) >= 30)
    assert (sum(batches), max(batches) <= allowed) == (30, True)
