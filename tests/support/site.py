"""A coordinator and its nodes' uplinks without cameras: passages of made-up people, on a made-up pack."""

import itertools
import json
import re
from dataclasses import dataclass
from datetime import UTC
from types import SimpleNamespace

import numpy as np

from doortally.body import vectors
from doortally.config.services import AreaConfig, Config, CoordinatorConfig, NodeConfig
from doortally.coordinator.service import Coordinator
from doortally.counting.reports import TrackClosed
from doortally.face.bayes import JointBayes
from doortally.face.features import unit
from doortally.face.template import Template
from doortally.node.delivery.uplink import Uplink
from doortally.protocol.tracks import Verdict
from doortally.subscribers.export import Exporter, Selection
from doortally.system.clock import Clock

DIMENSIONS = 256


@dataclass(frozen=True)
class MadeUpPack:
    fingerprint: str = "made-up"
    bayes = JointBayes(np.full(DIMENSIONS, 1.0, np.float32))


PACK = MadeUpPack()
_tracks = itertools.count(1)


def template(person, shot=0, pack=PACK):
    """The same person's templates match, whatever the shot, and nobody else's do."""
    face, noise = (
        np.random.default_rng(seed).normal(size=DIMENSIONS) for seed in ([person], [person, shot + 1])
    )
    return Template((face + noise).astype(np.float32), 1.0, pack.fingerprint)


def outfit(person, view=0):
    """Two views of a person's clothes are about as alike as real ones."""
    cloth, noise = (
        np.random.default_rng(seed).normal(size=vectors.DIMENSIONS)
        for seed in ([7, person], [8, person, view])
    )
    return Template(unit(1.6 * cloth + noise).astype(np.float16).astype(np.float32), 4.0, vectors.MODEL)


def passage(person=None, time=None, shot=0, direction=None, clothes=None):
    """A track that passed at `time`, by default now. With no person it has no template."""
    time = Clock().monotonic() if time is None else time
    face = None if person is None else template(person, shot)
    return TrackClosed(
        next(_tracks), time - 1, time, Verdict.PASSED, face, direction=direction, clothes=clothes
    )


def coordinator(broker, state_dir=None, clock=None, pack=PACK, **settings):
    """Of the area `hall`, unless told otherwise. `.events` collects what it announces."""
    settings = CoordinatorConfig(**{"areas": {"hall": AreaConfig()}, "web": None} | settings)
    service = Coordinator(
        Config(broker=broker.config, state_dir=state_dir, coordinator=settings), pack, clock
    )
    service.events = []
    service.on_event(service.events.append)
    return service


def uplink(broker, direction="in", state_dir=None, clock=None, pack=PACK, **settings):
    """Of the node `front-in` or `front-out`, unless told otherwise."""
    defaults = {"id": f"front-{direction}", "area": "hall", "door": "front", "source": "none"}
    node = NodeConfig(direction=direction, **defaults | settings)
    return Uplink(Config(broker=broker.config, state_dir=state_dir, node=node), pack.fingerprint, clock)


def deliver(node, *passages):
    for each in passages:
        node.send(each)
    assert node.drain(120), "the coordinator did not confirm"


def stored_visits(history, area="hall"):
    """Each has the columns of the export."""
    table = b"".join(Exporter(history, 2**32, UTC).export("visits", [area], Selection(format="json")))
    return [SimpleNamespace(**row) for row in json.loads(table)]


def reasons(service, area="hall"):
    """Who and what makes the area doubtful, without when."""
    return tuple(
        re.split(r" (?:since|from|at) \d", each)[0] for each in service.snapshot().areas[area].reasons
    )


class BoardClock(Clock):
    """Another board's clocks: it booted `uptime` seconds ago, and its date is `wrong` by so many seconds."""

    def __init__(self, boot, uptime=100.0, wrong=0.0):
        self.boot, self.wrong, self.ntp = boot, wrong, False
        self._zero = super().monotonic() - uptime

    def monotonic(self):
        return super().monotonic() - self._zero

    def wall(self):
        return super().wall() + self.wrong

    def synchronised(self):
        return self.ntp

    def skip(self, seconds):
        """Lets that much time pass at once."""
        self._zero -= seconds
        self.wrong += seconds
