"""Sends passages through random faults, and checks that each is counted once. `make soak` runs it at length.

Nodes, the coordinator and Mosquitto are real processes with real files. The nodes have no camera. The only
change to the product is that the coordinator writes each passage's identity into its event's `door`.
"""

import argparse
import json
import logging
import multiprocessing
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from doortally.config.services import AreaConfig
from doortally.coordinator.storage import store
from doortally.coordinator.storage.history import History
from doortally.protocol.events import Entered, Exited
from support.broker import Cable, Mosquitto, Subscriber, wait_for
from support.site import BoardClock, coordinator, passage, uplink

NODES = [(door, direction) for door in ("front", "back") for direction in ("in", "out")]
DAY = 86400
# Forked from a process that has the imports and no threads, so that a restart takes milliseconds.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["support.soak"])


class SteppedClock(BoardClock):
    def __init__(self, boot, booted, error):
        super().__init__(boot, time.monotonic() - booted)
        self._error = error

    def wall(self):
        return super().wall() + self._error.value


def run_node(config, folder, clock, door, direction, shared, total, rate):
    """Each line of its diary says that a passage is about to be sent (+), or has been accepted (=)."""
    logging.disable()
    broker, name = SimpleNamespace(config=config), f"{door}-{direction}"
    clock = SteppedClock(*clock)
    with (
        uplink(broker, direction, folder / name, clock, id=name, area=door, door=door) as node,
        (folder / f"{name}.diary").open("ab", buffering=0) as diary,
    ):
        due = time.monotonic()
        while shared.sent.value < total:
            time.sleep(max((due := due + 1 / rate) - time.monotonic(), 0))
            # On a slow machine the nodes would finish early, and leave the coordinator no faults to meet.
            while len(node.outbox) > 1000:
                time.sleep(0.1)
                due = time.monotonic()
            line = f"{name}/{node._run}/{node._number + 1}\n".encode()
            diary.write(b"+" + line)
            # A new face even after a kill: the same one twice in seconds is rightly taken for one person.
            shared.faces.value += 1
            node.send(
                passage(2 * shared.faces.value + (door == "back"), clock.monotonic(), direction == "out")
            )
            diary.write(b"=" + line)
            shared.sent.value += 1
        while True:
            shared.drained.value = node.drain(1)
            time.sleep(0.05)


def run_coordinator(config, folder, clock):
    areas = {door: AreaConfig(max_dwell=20) for door, _ in NODES}
    broker, clock = SimpleNamespace(config=config), SteppedClock(*clock)
    logging.disable(logging.WARNING)
    service = coordinator(broker, folder / "coordinator", clock, areas=areas, retention=3000 * DAY)
    service._on_event.clear()
    site = service._dispatcher.site
    count = site.passage
    site.passage = lambda passage, now: [
        replace(event, door=passage.id) if isinstance(event, Entered | Exited) else event
        for event in count(passage, now)
    ]
    with service:
        while True:
            time.sleep(0.2)
            service.check()


class Board:
    """A process that can be killed, and comes back in the same boot or a new one."""

    def __init__(self, target, cable, folder, *arguments):
        self.cable, self.error = cable, _processes.RawValue("d")
        self._target, self._folder, self._arguments = target, folder, arguments
        self.process = None
        self.start(reboot=True)

    def start(self, reboot):
        if reboot:
            self._boot = (f"boot-{time.monotonic_ns()}", time.monotonic())
        arguments = (self.cable.config, self._folder, (*self._boot, self.error), *self._arguments)
        self.process = _processes.Process(target=self._target, args=arguments, daemon=True)
        self.process.start()

    def kill(self):
        assert self.process.exitcode in (None, -9), "a process ended by itself"
        self.process.kill()
        self.process.join()


class Faults:
    """Faults overlap: each is mended a random while later, by a timer."""

    def __init__(self, rng, broker, hub, nodes):
        self.made = Counter()
        self._rng, self._broker, self._hub, self._nodes = rng, broker, hub, nodes
        self._mending, self._kinds = {}, []

    def make_one(self):
        rng = self._rng
        if not self._kinds:
            kinds = [
                (fault, who) for fault in ("killed", "rebooted", "cut off") for who in ("node", "coordinator")
            ]
            kinds += [("clock stepped", "node"), ("clock stepped", "coordinator")]
            self._kinds = rng.sample([*kinds, ("killed", "broker"), ("wiped", "broker")], 10)
        fault, who = self._kinds.pop()
        part = {"node": rng.choice(self._nodes), "coordinator": self._hub, "broker": self._broker}[who]
        if part in self._mending:
            self._mending[part].join()
        self.made[f"{who} {fault}"] += 1
        if fault == "clock stepped":
            part.error.value = rng.choice([-1, 1]) * rng.choice([5, 3600, 3 * DAY])
            return
        if fault == "cut off":
            part.cable.cut()
            mend = part.cable.mend
        elif who == "broker":
            part.wipe() if fault == "wiped" else part.stop(kill=True)
            mend = part.start
        else:
            part.kill()
            mend = lambda: part.start(reboot=fault == "rebooted")  # noqa: E731
        self._mending[part] = threading.Timer(rng.uniform(0, 1), mend)
        self._mending[part].start()

    def finish(self):
        for timer in self._mending.values():
            timer.join()


def soak(folder, passages, faults, seed, rate=300):
    """Raises AssertionError if a passage was lost, doubled or out of order. Returns what happened."""
    each = -(-passages // len(NODES))
    shared = [
        SimpleNamespace(**{name: _processes.RawValue("q") for name in ("faces", "sent", "drained")})
        for _ in NODES
    ]
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        seen = stack.enter_context(Subscriber(broker.config, "doortally/areas/+/event"))
        cables = [stack.enter_context(Cable(broker.port)) for _ in range(len(NODES) + 1)]
        hub = Board(run_coordinator, cables.pop(), folder)
        stack.callback(hub.kill)
        nodes = []
        for place, cable, state in zip(NODES, cables, shared, strict=True):
            nodes.append(Board(run_node, cable, folder, *place, state, each, rate / len(NODES)))
            stack.callback(nodes[-1].kill)
        chaos = Faults(random.Random(seed), broker, hub, nodes)
        stack.callback(chaos.finish)
        wait_for(lambda: seen.messages, 120)
        for number in range(1, faults + 1):
            due = passages * number / (faults + 1)
            wait_for(lambda due=due: sum(state.sent.value for state in shared) >= due, 600)
            chaos.make_one()
        chaos.finish()
        wait_for(lambda: all(state.drained.value for state in shared), 1200)
    return {"faults": dict(sorted(chaos.made.items()))} | audit(folder, seen.messages)


def audit(folder, received):
    lines = [line for diary in folder.glob("*.diary") for line in diary.read_text().split()]
    begun, accepted = ({line[1:] for line in lines if line[0] == mark} for mark in "+=")
    stored, counted, latest = {}, Counter(), {}
    with closing(History(folder / "coordinator" / store.FILE)) as history:
        for area in history.areas():
            replay = history.replay(area, None, 0, limit=10**9)
            assert not replay.gone
            total = 0
            for seq, payload in enumerate(replay.events, 1):
                event = json.loads(payload)
                total += event["delta"]
                assert (event["epoch"], event["seq"], event["count"]) == (replay.epoch, seq, total)
                stored[event["id"]] = payload
                if event["event_type"] in ("entered", "exited"):
                    counted[event["door"]] += 1
                    run, _, number = event["door"].rpartition("/")
                    assert int(number) == latest.get(run, 0) + 1, f"{event['door']} is out of order"
                    latest[run] = int(number)
    result = {
        "accepted": len(accepted),
        "lost": len(accepted - counted.keys()),
        "counted twice": sum(times > 1 for times in counted.values()),
        "invented": len(counted.keys() - begun),
        # The node was killed inside `send`, so either outcome is right.
        "cut short": len(begun - accepted),
        "events": len(stored),
        "events heard live": len({message.payload for message in received}),
    }
    assert result["lost"] == result["counted twice"] == result["invented"] == 0, result
    assert all(stored[json.loads(message.payload)["id"]] == message.payload for message in received)
    assert not list(folder.rglob("*.damaged-*"))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=250)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rate", type=float, default=200, help="passages a second")
    options = vars(parser.parse_args())
    folder = Path(tempfile.mkdtemp())
    print(f"working in {folder}, which is kept if the soak fails", file=sys.stderr)
    print(json.dumps(soak(folder, **options), indent=2))
    shutil.rmtree(folder)
