"""A connection to the MQTT broker that comes back by itself.

Each connection is a fresh paho client with a clean session, driven by a thread of ours. So nothing queues in
memory or on the broker during an outage, nothing stale is sent after one, and no exception ends the thread.
Whatever must arrive is sent again by its owner, from disk.
"""

import contextlib
import hashlib
import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from doortally.config.services import BrokerConfig
from doortally.errors import UsageError

log = logging.getLogger(__name__)

KEEPALIVE_S = 10
ANSWER_S = 5.0
MAX_RETRY_S = 3.0
# The broker is asked to send nothing larger (MQTT 5 only).
MAX_PACKET_BYTES = 1024 * 1024
# Unacknowledged messages that a connection holds before it drops more.
MAX_QUEUED = 20_000
# Messages sent and not yet acknowledged, unless the broker allows fewer.
MAX_IN_FLIGHT = 20
# Longer than a name lookup and a TLS handshake that both time out.
_HUNG_S = 120.0


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


Handler = Callable[[Message], None]


class Session:
    """One connection. What is published on it after it has ended goes nowhere."""

    def __init__(self, client: mqtt.Client) -> None:
        self._client = client

    def publish(
        self, topic: str, payload: bytes | str, *, retain: bool = False, qos: int = 1
    ) -> mqtt.MQTTMessageInfo:
        return self._client.publish(topic, payload, qos, retain)


def acknowledged(sent: mqtt.MQTTMessageInfo) -> bool:
    return sent.rc == mqtt.MQTT_ERR_SUCCESS and sent.is_published()


class Link:
    """Keeps `status_topic` at `online`, with `offline` as its last will.

    Handlers run on the link's thread and must be quick. `problem` says why there is no connection.
    """

    def __init__(self, broker: BrokerConfig, client_id: str, status_topic: str | None = None) -> None:
        self.session: Session | None = None
        self.problem: str | None = None
        # How many messages the broker has refused.
        self.refusals = 0
        # The broker's, as PEM.
        self.certificate: str | None = None
        self.broker, self.client_id, self._status_topic = broker, client_id, status_topic
        self._protocol = mqtt.MQTTv311 if broker.protocol == "3.1.1" else mqtt.MQTTv5
        self._handlers: dict[str, list[Handler]] = {}
        self._on_connect: list[Callable[[Session], None]] = []
        self._client: mqtt.Client | None = None
        self._in_flight = MAX_IN_FLIGHT
        self._stop = threading.Event()
        self._progress = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="link", daemon=True)
        # Credentials that cannot be read are a wrong configuration now, and only a failed attempt later.
        self._new_client()

    def subscribe(self, topic: str, handler: Handler) -> None:
        """Lasts across reconnections. May be called at any time."""
        self._handlers = self._handlers | {topic: [*self._handlers.get(topic, []), handler]}
        if client := self._client:
            self._subscribe(client, [topic])

    def on_connect(self, listener: Callable[[Session], None]) -> None:
        """Called for each new connection, once its subscriptions are asked for."""
        self._on_connect.append(listener)

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False, qos: int = 1) -> bool:
        """Says False, and sends nothing, while there is no connection."""
        session = self.session
        return session is not None and not session.publish(topic, payload, retain=retain, qos=qos).rc

    def reconnect(self) -> None:
        """Starts again, with the credentials that are on disk now."""
        if client := self._client:
            client.disconnect()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and time.monotonic() - self._progress < _HUNG_S

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (session := self.session) and self._status_topic:
            with contextlib.suppress(RuntimeError, ValueError):
                session.publish(self._status_topic, "offline", retain=True).wait_for_publish(2)
        self._stop.set()
        self.reconnect()
        self._thread.join(2)

    def _new_client(self) -> mqtt.Client:
        user, password = self.broker.login
        if path := self.broker.password_file:
            try:
                password = path.read_text("utf-8-sig").strip()
            except (OSError, UnicodeError):
                raise UsageError(f"broker.password_file: {path} cannot be read as text; check it") from None
        # A broker gives a client id to whoever asks last, so a stranger must not be able to guess ours.
        secret = hashlib.sha256(f"{self.client_id}{password}".encode()).hexdigest()[:16]
        client_id = f"{self.client_id}-{secret}" if password else self.client_id
        client = mqtt.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=self._protocol, reconnect_on_failure=False
        )
        client.username_pw_set(user, password)
        if self.broker.secure:
            from doortally.protocol.tls import client_context

            client.tls_set_context(client_context(self.broker))
        if self._status_topic:
            client.will_set(self._status_topic, "offline", qos=1, retain=True)
        client.max_queued_messages_set(MAX_QUEUED)
        client.max_inflight_messages = self._in_flight
        client.on_connect = self._connected
        client.on_publish = self._published
        # With this set, other threads only queue their packets: a TLS socket must have one writer.
        client.on_socket_register_write = lambda *_: None
        return client

    def _run(self) -> None:
        delay = 0.1
        while not self._stop.is_set():
            began = self._progress = time.monotonic()
            try:
                self._converse()
            except (OSError, UsageError) as error:
                self._complain(getattr(error, "strerror", None) or str(error))
            except Exception as error:
                self._complain(f"{type(error).__name__} in the MQTT client")
            finally:
                self.session = self._client = None
            delay = 0.1 if time.monotonic() - began > KEEPALIVE_S else min(2 * delay, MAX_RETRY_S)
            self._stop.wait(delay * random.uniform(0.5, 1))

    def _converse(self) -> None:
        """One connection, from beginning to end."""
        client = self._new_client()
        options: dict[str, Any] = {}
        if self._protocol == mqtt.MQTTv5:
            options = {"clean_start": True, "properties": Properties(PacketTypes.CONNECT)}  # type: ignore[no-untyped-call]
            options["properties"].MaximumPacketSize = MAX_PACKET_BYTES
        self._answered = False
        client.connect(*self.broker.address, keepalive=KEEPALIVE_S, **options)
        connection: Any = client.socket()
        give_up = time.monotonic() + ANSWER_S
        with contextlib.closing(connection):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while client.loop(0.5) == mqtt.MQTT_ERR_SUCCESS and client.socket():
                self._progress = time.monotonic()
                if self._stop.is_set() and not client.want_write():
                    return
                if not self._answered and self._progress > give_up:
                    break
                # A broker that leaves Nagle's algorithm on would wait 40 ms for our delayed ACK.
                if hasattr(socket, "TCP_QUICKACK"):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if self._stop.is_set():
            return
        if self.session:
            self._complain(
                "the connection ended; if that keeps happening, check that no two devices share an id"
            )
        elif not self._answered:
            # A broker that knows only 3.1.1 may just hang up, or say nothing.
            if self.broker.protocol is None:
                self._protocol = mqtt.MQTTv311 if self._protocol == mqtt.MQTTv5 else mqtt.MQTTv5
            self._complain(
                "it did not answer; check the port, mqtt:// against mqtts://, and this device's credential"
            )

    def _complain(self, problem: str) -> None:
        problem = f"no connection to the broker at {self.broker.address}: {problem}"
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem = problem

    def _connected(self, client: mqtt.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self._answered = reason != "Unsupported protocol version"
        if reason.is_failure:
            if self._answered:
                self._complain(f"it says '{reason}'; check this device's credential")
            return
        if (allowed := getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT)) < self._in_flight:
            # The broker would hang up if we sent more, and paho takes a limit only before it connects.
            self._in_flight = max(allowed, 1)
            client.disconnect()
            return
        if self._protocol == mqtt.MQTTv311 and self.broker.protocol is None:
            # The silence may have been a broker shutting down, so the next connection asks for 5 again.
            self._protocol = mqtt.MQTTv5
        if self.problem:
            log.info("connected to the broker at %s", self.broker.address)
        self.problem = None
        if isinstance(secure := client.socket(), ssl.SSLSocket):
            self.certificate = ssl.DER_cert_to_PEM_cert(secure.getpeercert(True) or b"")
        self._client = client
        self._subscribe(client, list(self._handlers))
        session = Session(client)
        if self._status_topic:
            session.publish(self._status_topic, "online", retain=True)
        self.session = session
        for listener in self._on_connect:
            guarded(listener, session)

    def _subscribe(self, client: mqtt.Client, topics: list[str]) -> None:
        # Only MQTT 5 can say that a live message was published as retained.
        five = client.protocol == mqtt.MQTTv5
        option: Any = SubscribeOptions(qos=1, retainAsPublished=True) if five else 1
        for topic in topics:
            client.message_callback_add(topic, self._receiver(topic))
        if topics:
            client.subscribe([(topic, option) for topic in topics])

    def _receiver(self, pattern: str) -> Callable[[mqtt.Client, Any, mqtt.MQTTMessage], None]:
        def receive(client: mqtt.Client, _: Any, packet: mqtt.MQTTMessage) -> None:
            for handler in self._handlers[pattern]:
                guarded(handler, Message(packet.topic, bytes(packet.payload), bool(packet.retain)))

        return receive

    def _published(self, client: mqtt.Client, _: Any, mid: int, reason: Any, properties: Any) -> None:
        self.refusals += reason.is_failure
        if reason.is_failure and not self.problem:
            self.problem = (
                f"the broker refused a message ('{reason}'); check the id and prefix against its ACL"
            )
            log.error("%s", self.problem)


def guarded(listener: Callable[..., object], *arguments: object) -> None:
    """Calls a listener, whose failure must not stop the thread that serves the others."""
    try:
        listener(*arguments)
    except Exception:
        log.exception("a listener failed")
