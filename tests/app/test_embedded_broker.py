"""Any local user can reach the embedded broker's port, so nothing may work without its password."""

import socket

import paho.mqtt.client as mqtt
import pytest

from support.broker import Subscriber, embedded, wait_for  # noqa: F401
from support.site import coordinator, deliver, passage, uplink


def stranger(broker, client_id="", password=None):
    """Connects with a will, subscribes and publishes without waiting for leave. Returns what it heard."""
    heard = []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id)
    client.username_pw_set(password and "doortally", password)
    client.will_set("doortally/forged", "will", qos=1)
    client.on_connect = lambda _, __, ___, reason, ____: heard.append(str(reason))
    client.on_message = lambda _, __, message: heard.append(message.topic)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.publish("doortally/forged", "message")
    wait_for(lambda: client.loop(0.1) != mqtt.MQTT_ERR_SUCCESS)
    return heard


@pytest.mark.parametrize("password", [None, "guess", "x" * 32, "x" * 40_000])
def test_a_stranger_reads_nothing_forges_nothing_and_displaces_nobody(embedded, password):  # noqa: F811
    with (
        Subscriber(embedded.config) as subscriber,
        coordinator(embedded) as service,
        uplink(embedded) as node,
    ):
        deliver(node, passage(1))
        known = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "known", clean_session=False)
        known.username_pw_set(*embedded.config.login)
        known.connect("127.0.0.1", embedded.port)
        wait_for(lambda: not known.loop(0.1) and known.is_connected())
        for client_id in ("", "known"):
            assert set(stranger(embedded, client_id, password)) <= {"Not authorized"}
        deliver(node, passage(2))
        subscriber.wait("doortally/areas/hall/count", b"2")
        assert len(service.events) == 2
        assert subscriber.payloads("doortally/forged") == []
        known.publish("doortally/known", "still here")
        subscriber.wait("doortally/known", b"still here")


def test_noise_and_silence_stop_nothing(embedded):  # noqa: F811
    address = "127.0.0.1", embedded.port
    with socket.create_connection(address) as silent:
        for noise in (b"", b"\x10", b"\xff" * 64, b"GET / HTTP/1.0\r\n\r\n"):
            with socket.create_connection(address) as connection:
                connection.sendall(noise)
        with Subscriber(embedded.config) as subscriber:
            subscriber.publish("doortally/x", "still here")
            subscriber.wait("doortally/x", b"still here")
        assert silent.getpeername() == address
