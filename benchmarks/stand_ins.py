"""Hundreds of nodes in one thread, for loading a coordinator.

Each has its own connection and speaks the link's protocol as an uplink does. Real uplinks have two threads
each, and 200 of them in one process wait for Python's lock, not for the coordinator.
"""

import selectors
import socket
import time

import paho.mqtt.client as mqtt

from doortally.protocol import messages
from doortally.protocol.messages import (
    HEARTBEAT_S,
    MAX_BATCH,
    Backlog,
    Health,
    Reply,
    Report,
    SentPassage,
    TrackNotice,
)
from doortally.protocol.sealing import seal

TOPICS = messages.Topics("doortally")


class StandIn:
    def __init__(self, address, name, **about):
        self.name, self.about = name, about
        self.waiting, self.reply = [], None
        self.serial = self.answered = self.number = self.batch = 0
        self.sent_at = self.replied_at = 0.0
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_message = self.confirmed
        self.client.connect(*address, keepalive=3600)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe(TOPICS.to_node(name))
        self.client.publish(TOPICS.node(name, "status"), "online", retain=True)
        self.report()

    def walk(self, template, at):
        """A track opens, and passes at the monotonic time `at`."""
        self.client.publish(
            TOPICS.from_node(self.name, "track"), messages.encode(TrackNotice(track=self.number))
        )
        self.number += 1
        sealed = seal(template.to_bytes(), self.reply.key, self.name, "template")
        self.waiting.append(SentPassage("run", self.number, "boot", at, at - 1, time.time(), template=sealed))
        if self.answered == self.serial:
            self.report()

    def report(self):
        self.serial, self.sent_at = self.serial + 1, time.monotonic()
        passages = tuple(self.waiting[:MAX_BATCH])
        self.batch = len(passages)
        report = Report(
            run="run",
            serial=self.serial,
            boot="boot",
            sent=self.sent_at,
            echo=self.reply.now + self.sent_at - self.replied_at if self.reply else None,
            health=Health(camera="ok"),
            outbox=Backlog(waiting=len(self.waiting)),
            passages=passages,
            **self.about,
        )
        self.client.publish(TOPICS.from_node(self.name, "report"), messages.encode(report))

    def confirmed(self, client, _, message):
        reply = messages.decode(message.payload, Reply)
        assert not reply.refusal, reply.refusal
        if reply.serial == self.serial:
            self.reply, self.replied_at, self.answered = reply, time.monotonic(), reply.serial
            del self.waiting[: self.batch]
            if self.waiting:
                self.report()


class Crowd:
    def __init__(self, nodes):
        self.nodes, self.turn, self.selector = nodes, 0, selectors.DefaultSelector()
        for node in nodes:
            self.selector.register(node.client.socket(), selectors.EVENT_READ, node.client)

    def serve(self, until):
        """Reads replies and sends heartbeats until this monotonic time."""
        while True:
            for key, _ in self.selector.select(min(max(until - time.monotonic(), 0), 0.005)):
                key.data.loop_read()
                # paho only queues what a callback publishes.
                key.data.loop_write()
            self.turn += 1
            if time.monotonic() - (node := self.nodes[self.turn % len(self.nodes)]).sent_at > HEARTBEAT_S:
                node.report()
            if time.monotonic() >= until:
                return

    def drain(self, timeout):
        give_up = time.monotonic() + timeout
        while any(node.waiting or not node.reply for node in self.nodes):
            assert time.monotonic() < give_up, "the coordinator did not confirm"
            self.serve(time.monotonic() + 0.02)
