"""Feeds the coordinator generated messages, and the loader generated files. `make fuzz` runs it at length.

Each input is a sound one with a few values or bytes changed, so that most get past the first check.
"""

import argparse
import json
import logging
import math
import random
import re
import resource
import signal
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from doortally.config.services import AreaConfig, CoordinatorConfig, DoorConfig, load_config
from doortally.coordinator.ingest.dispatcher import Dispatcher
from doortally.coordinator.ingest.inbox import Arrival
from doortally.coordinator.storage.store import Store
from doortally.errors import UsageError
from doortally.face.template import Template
from doortally.protocol.door_tests import DoorAnswer, DoorRequest, Start, Tap
from doortally.protocol.link import Message
from doortally.protocol.messages import Health, Reply, Report, SentPassage, TrackNotice, decode, encode
from doortally.protocol.sealing import seal
from doortally.system.clock import ManualClock
from support.site import DIMENSIONS, PACK, template

MAX_MEMORY = 2 * 1024**3
MAX_CPU_S = 2.0
ODD_VALUES = [
    *(None, True, 0, -1, 1, 2**53, 2**63 - 1, -(2**63), 1e-320, -1e10, 1e11, 1e308, math.nan, -math.inf),
    *("", "in", "out", "lab", "covered", "ended", "reset", "#", "a/b", "\0", "é\n" * 200, "x" * 64),
    *([], {}, [[]], {"a": 1}),
]
CONFIGURATION = """\
broker: {url: "mqtts://hub.local:8883", ca: ca.crt, username: me, password: secret, protocol: 5}
state_dir: state
prefix: site/doortally
pack: lbp
node:
  id: front-in
  name: Front door
  area: hall
  door: front
  direction: in
  source: clip.mp4
  rotate: 90
  size: 640x480
  fps: 15
  line: [[0, 0.5], [1, 0.5]]
  ignore:
    - [[0, 0], [0.2, 0], [0.2, 0.4]]
  web: 8081
coordinator:
  time_zone: Europe/Lisbon
  retention: 30d
  home_assistant: no
  web: {listen: "127.0.0.1:8080"}
  areas:
    hall: &hall {capacity: 40, max_dwell: 12h, daily_reset: 03:30}
    lab: {<<: *hall, name: Lab}
  doors: {lab: {from: hall, to: lab}}
  nodes: [front-in, lab-in]
"""
ODD_TEXTS = [
    *(
        "",
        "~",
        "no",
        "12:00",
        "-1",
        "1e999",
        ".nan",
        "9" * 5000,
        "٣",
        "²",
        "[]",
        "{}",
        "[[",
        "*hall",
        "&a [*a]",
    ),
    *(
        "<<",
        "? [a]",
        "!!binary x",
        "!!python/object:os.x",
        "|",
        "\t",
        "'",
        '"\\0"',
        '"\\n"',
        '"\\ud800"',
        "---",
    ),
    *(
        "“x”",
        "\xa0",
        "a" * 5000,
        "../x",
        "~/x",
        "[::1]:1",
        "'[x'",
        "0.0.0.0:1",
        "a..b:1",
        "outside",
        "hall",
        "7",
    ),
]


def changed_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.choice([0, 1, 2, 20, len(data)]) :]


def changed_value(value, rng):
    if isinstance(value, dict) and value and rng.random() < 0.97:
        key = rng.choice(list(value))
        return value | {key: changed_value(value[key], rng)}
    if isinstance(value, list | tuple) and value and rng.random() < 0.9:
        at = rng.randrange(len(value))
        return [*value[:at], changed_value(value[at], rng), *value[at + 1 :]]
    return changed_bytes(value, rng) if isinstance(value, bytes) else rng.choice(ODD_VALUES)


def _sound_message(rng, number, node, clock, key):
    kind = rng.choices(["report", "command", "track", "status", "picture", "test"], [80, 4, 5, 3, 3, 5])[0]
    if kind == "command":
        return kind, {"id": str(number), "command": rng.choice(["reset", "set_count"]), "count": 5}
    if kind == "test":
        test = str(number // 100)
        start = Start(id=test, kind=rng.choice(["walk", "audit"]))
        tap = Tap(test=test, id=str(rng.randrange(9)), button=rng.choice(["in", "out", "undo", "finish"]))
        return kind, msgspec.to_builtins(DoorRequest(start=start, taps=(tap,)))
    if kind != "report":
        return kind, msgspec.to_builtins(TrackNotice(track=1, verdict="still"))
    face = template(rng.randrange(50), number)
    if rng.random() < 0.1:
        face = Template(
            np.full(DIMENSIONS, rng.choice([0, 5e4, -65504])), rng.choice([1e-30, 1e6]), face.pack
        )
    data = face.to_bytes() if rng.random() < 0.9 else changed_bytes(face.to_bytes(), rng)
    run, now = f"run-{number // 100}", clock.monotonic()
    sealed = key and seal(data, key, node, "template")
    report = Report(
        run=run,
        serial=number,
        area="hall",
        door=rng.choice(["front", "lab"]),
        direction=rng.choice(["in", "out"]),
        pack=PACK.fingerprint,
        boot=f"boot-{number // 300}",
        sent=now,
        health=Health(camera="ok", numbers={"celsius": 50}),
        passages=(
            SentPassage(
                run, number + 1, f"boot-{number // 300}", now - 1, now - 3, clock.wall(), False, sealed
            ),
        ),
    )
    return kind, msgspec.msgpack.decode(encode(report))


def messages(count, seed, each=lambda: None):
    """Every answer must be readable, every change storable, and the stored state must open again."""
    rng, clock, outcomes, key = random.Random(seed), ManualClock(1.8e9), Counter(), None
    areas = {"hall": AreaConfig(max_dwell=600), "lab": AreaConfig(max_dwell=600)}
    config = CoordinatorConfig(
        areas=areas, doors={"lab": DoorConfig(from_="hall", to="lab")}, thumbnails=True
    )
    with closing(Store(None)) as store:
        for number in range(count):
            each()
            if number % 500 == 0:
                desk = Dispatcher(
                    config, PACK, clock, *store.load(), lambda reason, _: outcomes.update([reason])
                )
            clock.seconds += rng.expovariate(1 / 3)
            node = f"node-{rng.randrange(5)}"
            kind, value = _sound_message(rng, number, node, clock, key)
            for _ in range(rng.randrange(3)):
                value = changed_value(value, rng)
            payload = json.dumps(value).encode() if kind == "command" else encode(value)
            if rng.random() < 0.2:
                payload = changed_bytes(payload, rng)
            sender = "hall" if kind == "command" else node
            desk.handle(Arrival(kind, sender, Message("", payload, False), clock.monotonic()))
            while desk.count():
                pass
            while desk.answers:
                outcomes["answered"] += 1
                if isinstance(answer := desk.answers.popleft()[1], Reply):
                    key = decode(encode(answer), Reply).key or key
                elif isinstance(answer, DoorAnswer):
                    decode(encode(answer), DoorAnswer)
                else:
                    msgspec.json.encode(answer)
            if number % 20 == 0:
                desk.tick()
                store.prune(desk.now() - 600)
            batch, _ = desk.take_batch()
            store.commit(batch, desk.now())
            assert all(event.count >= 0 for event in batch.events)
            outcomes.update(events=len(batch.events))
    return outcomes


def configurations(count, seed, folder, each=lambda: None):
    """Each file must load, or be refused in one line that names it."""
    rng, outcomes, path = random.Random(seed), Counter(), folder / "fuzz.yaml"
    for _ in range(count):
        each()
        parts = re.split(r"([\s,\[\]{}]+|: )", CONFIGURATION)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            parts[rng.randrange(len(parts))] = rng.choice(rng.choice([ODD_TEXTS, ODD_TEXTS, parts]))
        data = "".join(parts).encode()
        path.write_bytes(changed_bytes(data, rng) if rng.random() < 0.2 else data)
        try:
            load_config(path)
            outcomes["loaded"] += 1
        except UsageError as error:
            assert re.fullmatch(f"{re.escape(str(path))}:.{{10,600}}", str(error)), str(error)  # noqa: PT017
            outcomes["refused"] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="of messages, and of configurations")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()
    # Compiling kernels is not what is being timed.
    messages(200, 0)
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    slowest, began = 0.0, time.process_time()

    def each():
        """SIGPROF ends the process if one input takes too long."""
        nonlocal slowest, began
        slowest, began = max(slowest, time.process_time() - began), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)

    with tempfile.TemporaryDirectory() as folder:
        print("messages", dict(messages(options.count, options.seed, each)))
        print("configurations", dict(configurations(options.count, options.seed, Path(folder), each)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"no crash; slowest input {slowest * 1000:.0f} ms of CPU; peak memory {peak:.0f} MB")
