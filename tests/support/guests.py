"""A site whose coordinator is an emulated board: its laptop, a subscriber, and a door on this machine."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np

from doortally import load_pack
from doortally.counting.reports import TrackClosed
from doortally.face.template import Template
from doortally.protocol.tracks import Verdict
from doortally.system.clock import Clock
from support.boards import Board, Laptop, site_file
from support.broker import wait_for
from support.commands import DOORTALLY
from support.qemu import PATIENCE

AREA = "doortally/areas/hall"
# A coordinator with no camera, which is quickest to start, and a board with both cameras of the door.
HUB_AND_DOOR = {
    "hub": {"coordinator": True, "address": "127.0.0.1", "page": False},
    "door": {
        "page": False,
        "cameras": {way: {"door": "front", "direction": way, "source": f"/{way}"} for way in ("in", "out")},
    },
}


def make_site(folder, pack="lbp", **devices):
    laptop = Laptop(folder / "laptop", site_file(devices=devices, pack=pack))
    laptop.run("make")
    return laptop


def subscribe(laptop):
    """Over TLS, as soon as the broker is there."""

    def attempt():
        with suppress(OSError):
            return laptop.subscriber("desk")
        time.sleep(1)

    return wait_for(attempt, PATIENCE)


def heard(client, topic, **fields):
    payloads = (json.loads(payload) for name, payload in client.messages[:] if name == topic)
    return [payload for payload in payloads if fields.items() <= payload.items()]


def hear(client, topic, number=1, **fields):
    def enough():
        assert not client.gone, "the broker has gone"
        return len(heard(client, topic, **fields)) >= number or time.sleep(0.2)

    wait_for(enough, PATIENCE, lambda: f"{number} of {fields} on {topic}, got {heard(client, topic)}")
    return heard(client, topic, **fields)


class Door(Board):
    """Real uplinks, which send the passages of made-up people. The same number always has the same face."""

    def __init__(self, folder, laptop):
        super().__init__(folder, laptop.card("door"), only=["node-in", "node-out"])
        self._pack = load_pack("lbp", scoring_only=True)

    def passes(self, way, *people):
        for person in people:
            vector = (
                np.random.default_rng(person).normal(size=len(self._pack.bayes.between)).astype(np.float32)
            )
            now, face = Clock().monotonic(), Template(vector, 1.0, self._pack.fingerprint)
            self.running[f"node-{way}"].send(TrackClosed(person, now - 1, now, Verdict.PASSED, face))

    def delivered(self):
        assert all(node.drain(PATIENCE) for node in self.running.values())


@contextmanager
def updating(laptop, bundle, *options, program=DOORTALLY):
    """`doortally site update` of the hub, as a process. Yields a function that waits for what it prints."""
    command = [*program, "site", "update", laptop.path, bundle, "hub", "--wait", "120", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: (process.stdout.read().strip(), process.wait())
        finally:
            process.kill()


def occupancy(laptop):
    """When a trial has just ended, the broker restarts once more before it tells subscribers anything."""
    while True:
        with subscribe(laptop) as client:
            wait_for(lambda: client.gone or heard(client, f"{AREA}/occupancy") or time.sleep(0.2), PATIENCE)
            if states := heard(client, f"{AREA}/occupancy"):
                return states[-1]


def end_all_visits(laptop, count):
    """A reset ends every open visit, and so names them."""
    with subscribe(laptop) as client:
        client.publish(f"{AREA}/command", json.dumps({"id": "end", "command": "reset"}))
        return {event["visit"] for event in hear(client, f"{AREA}/event", count, event_type="expired")}
