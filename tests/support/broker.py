"""Brokers on loopback, and a subscriber that remembers what it gets.

Import a fixture by name to use it: `from support.broker import broker  # noqa: F401`.
"""

import json
import socket
import subprocess
import threading
import time
from contextlib import suppress

import paho.mqtt.client as mqtt
import pytest

from doortally.config.services import BrokerConfig
from support.needs import program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, timeout=60, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if what else condition}"
        time.sleep(0.01)
    return value


class Mosquitto:
    """A real Mosquitto that keeps its database in `folder`. `settings` replace `allow_anonymous true`."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self._program = program("mosquitto")
        self.folder, self.port, self.process = folder, free_port(), None
        self.config = BrokerConfig(url=f"mqtt://127.0.0.1:{self.port}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "mosquitto.conf").write_text(
            f"user root\npersistence true\npersistence_location {folder}/\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        with (self.folder / "mosquitto.log").open("a") as log:
            self.process = subprocess.Popen([self._program, "-c", self.folder / "mosquitto.conf"], stderr=log)
        wait_for(self._listening)
        return self

    def _listening(self):
        assert self.process.poll() is None, (self.folder / "mosquitto.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, kill=False):
        (self.process.kill if kill else self.process.terminate)()
        self.process.wait()

    def wipe(self):
        """Kills it and empties its database, as a power cut can."""
        self.stop(kill=True)
        (self.folder / "mosquitto.db").write_bytes(b"")

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def embedded():
    from doortally.app.standalone.broker import EmbeddedBroker

    with EmbeddedBroker() as server:
        yield server


@pytest.fixture
def broker(tmp_path):
    """Mosquitto where it is installed, else the embedded broker. Connect with `broker.config`."""
    from doortally.app.standalone.broker import EmbeddedBroker

    try:
        server = Mosquitto(tmp_path / "mosquitto")
    except pytest.skip.Exception:
        server = EmbeddedBroker()
    with server:
        yield server


def broker_yaml(config):
    """The value of `broker:` in a configuration file."""
    keys = ("url", "username", "password", "protocol")
    return json.dumps({key: getattr(config, key) for key in keys if getattr(config, key)})


class Subscriber:
    """A plain paho client, subscribed once it is made, and again whenever the broker comes back."""

    def __init__(self, config, topic="doortally/#", context=None):
        self.messages = []
        self.subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(*config.login)
        if context:
            self.client.tls_set_context(context)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_message = lambda _, __, message: self.messages.append(message)
        self.client.connect(*config.address)
        self.client.loop_start()
        assert self.subscribed.wait(60), "the broker did not take the subscription"

    def publish(self, topic, payload, retain=False):
        data = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self.client.publish(topic, data, qos=1, retain=retain).wait_for_publish(60)

    def payloads(self, topic):
        return [m.payload for m in self.messages[:] if m.topic == topic]

    def json(self, topic):
        return [json.loads(payload) for payload in self.payloads(topic)]

    def wait(self, topic, wanted):
        """Waits until the topic's latest payload is these bytes, or JSON with these fields. Returns it."""

        def latest():
            for payload in self.payloads(topic)[-1:]:
                if isinstance(wanted, bytes):
                    return payload == wanted and [payload]
                return wanted.items() <= json.loads(payload).items() and [json.loads(payload)]

        return wait_for(latest, what=lambda: f"{wanted} on {topic}, got {self.payloads(topic)[-1:]}")[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class Cable:
    """A TCP relay to a loopback port. Once cut it swallows bytes, as lost Wi-Fi does, until it is mended."""

    def __init__(self, port):
        self._target, self._cut, self._sockets = port, False, []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.config = BrokerConfig(url=f"mqtt://127.0.0.1:{self._server.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._cut = True

    def mend(self):
        """The connections that lost bytes are reset."""
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)
        self._cut = False

    def _accept(self):
        with suppress(OSError):
            while near := self._server.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if not self._cut:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError), self._server:
            self._server.shutdown(socket.SHUT_RDWR)
        self.mend()
