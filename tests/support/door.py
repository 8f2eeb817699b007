"""A coordinator and the two cameras of its door, on a clock that the test moves."""

import itertools
from contextlib import contextmanager

from doortally.protocol.events import Command
from doortally.protocol.messages import Health
from doortally.system.clock import ManualClock
from support.site import coordinator, deliver, passage, uplink

# 15 January 2027, at 08:00 in UTC.
START = 1_800_000_000
MINUTE, HOUR, DAY = 60, 3600, 86400
_ids = itertools.count()


def hall(service):
    return service.snapshot().areas["hall"]


def set_count(service, count, area="hall"):
    assert service.command(area, Command(id=str(next(_ids)), command="set_count", count=count)).ok


def sees(node, camera="ok"):
    node.set_health(Health(camera=camera))
    deliver(node)


class WatchedDoor:
    def __init__(self, service, clock, nodes):
        self.service, self.clock, self.nodes = service, clock, nodes

    def wait(self, seconds):
        """Returns the quality afterwards."""
        self.clock.seconds += seconds
        for node in self.nodes.values():
            node._tell()
            deliver(node)
        self.service.tick()
        return hall(self.service).quality

    def walk(self, way, person=None):
        deliver(self.nodes[way], passage(person, self.clock.seconds, shot=way == "out"))

    def visit(self, person, seconds):
        self.walk("in", person)
        self.wait(seconds)
        self.walk("out", person)

    def cover(self, way, seconds):
        sees(self.nodes[way], "covered")
        self.clock.seconds += seconds
        sees(self.nodes[way])


@contextmanager
def door(broker, state_dir=None, name=None, **settings):
    clock = ManualClock(START)
    with (
        coordinator(broker, state_dir, clock, **settings) as service,
        uplink(broker, "in", clock=clock, name=name) as entry,
        uplink(broker, "out", clock=clock) as way_out,
    ):
        sees(entry), sees(way_out)
        yield WatchedDoor(service, clock, {"in": entry, "out": way_out})
