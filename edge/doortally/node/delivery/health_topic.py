"""The retained topic on which subscribers read a node's health."""

import math

import msgspec
from msgspec.structs import asdict, replace

from doortally.config.services import NodeConfig
from doortally.protocol import messages
from doortally.protocol.link import Link
from doortally.protocol.messages import Backlog, Health, NodeHealth, Topics

HEALTH_S = 30.0


class HealthTopic:
    """Publishes at once on a change or a new connection, and otherwise every `HEALTH_S` seconds."""

    def __init__(self, link: Link, topics: Topics, node: NodeConfig) -> None:
        self._link, self._topic, self._node = link, topics.node(node.id, "health"), node
        self._published: object = None
        self._published_at = -math.inf

    def publish(self, health: Health, backlog: Backlog, refusal: str | None, now: float) -> None:
        if refusal:
            backlog = replace(backlog, problems=(*backlog.problems, refusal))
        news = (self._link.session, health.camera, health.checks, backlog.problems)
        if news != self._published or now >= self._published_at + HEALTH_S:
            fields = asdict(within_limits(health))
            state = NodeHealth(**fields, node=self._node.id, name=self._node.name, outbox=backlog)
            if self._link.publish(self._topic, msgspec.json.encode(state), retain=True):
                self._published, self._published_at = news, now


def within_limits(health: Health) -> Health:
    """Drops what breaks the format's limits, or the coordinator would refuse the report and its passages."""
    health = replace(health, checks={name: problem[:500] for name, problem in health.checks.items()})
    try:
        return messages.decode(messages.encode(health), Health)
    except (messages.Malformed, TypeError):
        return Health(camera=health.camera)
