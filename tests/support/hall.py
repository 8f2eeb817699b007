"""A site with drawn faces, a store and a subscriber, for tests of the coordinator's logic."""

import itertools
from types import SimpleNamespace

import numpy as np

from doortally.config.services import AreaConfig
from doortally.coordinator.storage.upgrades import upgrades
from doortally.face.bayes import JointBayes
from doortally.face.template import Template
from doortally.occupancy.inputs import Passage, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.events import Command

START = 1_800_000_000.0
# Faces that are easy to tell apart, so that these tests are about logic and not about luck.
PACK = SimpleNamespace(fingerprint="drawn", bayes=JointBayes(np.full(96, 3, np.float32)))


class Hall:
    """Times are seconds from `START`. Every call stores what changed, as the service does."""

    def __init__(self, settings=None, *, pack=PACK, seed=0, **area):
        self.settings = settings or SiteSettings({"hall": AreaConfig(**area)})
        self.pack, self.now = pack, 0.0
        self.site = Site(self.settings, pack, START)
        self.events, self.store = [], {}
        self._rng, self._ids = np.random.default_rng(seed), itertools.count()
        self._note([])

    def face(self, person, shots=1.0):
        """A new view of a numbered person, or no template for None."""
        if person is None:
            return None
        between = self.pack.bayes.between
        identity = np.random.default_rng(1000 + person).standard_normal(len(between)) * np.sqrt(between)
        vector = identity + self._rng.standard_normal(len(between))
        return Template(vector.astype(np.float16).astype(np.float32), shots, self.pack.fingerprint)

    def passage(self, direction, person, at=None, *, door="front", camera=None, area="hall", **more):
        """Someone passes five seconds from now, or `at` a time, which may be in the past."""
        at = self.now + 5 if at is None else at
        self.now = max(self.now, at)
        face = person if isinstance(person, Template) else self.face(person)
        camera = camera or f"{door}-{direction}"
        self.last = Passage(
            str(next(self._ids)), camera, door, direction, START + at, face, area=area, **more
        )
        return self.send(self.last)

    def send(self, passage):
        return self._note(self.site.passage(passage, START + self.now))

    def enter(self, person, at=None, **more):
        return self.passage("in", person, at, **more)

    def leave(self, person, at=None, **more):
        return self.passage("out", person, at, **more)

    def wait(self, seconds, step=None):
        events, end = [], self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + (step or seconds))
            events += self._note(self.site.tick(START + self.now))
        return events

    def flush(self):
        return self._note(self.site.flush(START + self.now))

    def command(self, command, count=None, area="hall"):
        order = Command(id=f"c{next(self._ids)}", command=command, count=count)
        result, events = self.site.command(area, order, START + self.now)
        assert result.ok
        return self._note(events)

    def restart(self, pack=None):
        self.pack = pack or self.pack
        self.store = {key: value for key, value in (self.store | upgrades(self.store)).items() if value}
        self.site = Site(self.settings, self.pack, START + self.now, self.store)
        self._note([])

    def count(self, area="hall"):
        return self.site.occupancy(area).count

    def templates(self):
        return [key for key in self.store if key.startswith("template/")]

    def matches(self):
        """The latest word on each exit, by the id of its `exited` event."""
        return latest_matches(self.events)

    def _note(self, events):
        self.events += events
        for key, value in self.site.changes().records.items():
            if value is None:
                self.store.pop(key, None)
            else:
                self.store[key] = value
        return events


def latest_matches(events):
    return {getattr(e, "revises", e.id): e for e in events if e.event_type in ("exited", "revised")}


def kinds(events):
    return [(event.event_type, event.delta) for event in events]
