"""One coordinator under load, on Mosquitto: passages a second, time from passage to event, and bytes written.

Run it as `make bench-delivery`. The coordinator is the real command, with its state on disk. The nodes are
stand-ins, each with its own connection, and their people are drawn from the pack's own model.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
from stand_ins import Crowd, StandIn

from doortally.counting.reports import TrackClosed
from doortally.face.pack import load_pack
from doortally.face.template import Template
from doortally.protocol.tracks import Verdict
from support.broker import Mosquitto, Subscriber
from support.site import deliver, uplink

PACK = load_pack("lbp", scoring_only=True)
RNG = np.random.default_rng(0)


def usage(pid):
    """CPU seconds, bytes given to write(2), and bytes that the kernel sent to the disk."""
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    io = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return np.array(
        [(int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK"), int(io["wchar"]), int(io["write_bytes"])]
    )


def person():
    return RNG.normal(size=PACK.dimensions) * np.sqrt(PACK.bayes.between)


def passage(face):
    now = time.monotonic()
    template = Template((face + RNG.normal(size=face.shape)).astype(np.float32), 1.0, PACK.fingerprint)
    return TrackClosed(1, now - 1, now, Verdict.PASSED, template)


def start_coordinator(stack, folder, broker, areas):
    settings = {"web": None, "areas": {f"area-{number}": {} for number in range(areas)}}
    config = folder / "coordinator.yaml"
    config.write_text(
        json.dumps({"broker": broker.config.url, "state_dir": "state", "coordinator": settings})
    )
    command = [sys.executable, "-m", "doortally", "coordinator", "--config", config]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    return process.pid


def load(folder, nodes, areas, rate, seconds, dwell):
    """People come at random through random doors, and leave `dwell` seconds later on average."""
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        seen = stack.enter_context(Subscriber(broker.config, "doortally/areas/+/event"))
        pid = start_coordinator(stack, folder, broker, areas)
        doors = []
        for door in range(nodes // 2):
            place = {"pack": PACK.fingerprint, "area": f"area-{door % areas}", "door": f"door-{door}"}
            address = broker.config.address
            doors.append([StandIn(address, f"{door}-{way}", direction=way, **place) for way in ("in", "out")])
        crowd = Crowd([node for door in doors for node in door])
        crowd.drain(120)
        # The first match loads the kernels.
        face = person()
        for node in doors[0]:
            node.walk(passage(face).template, time.monotonic())
            crowd.drain(120)
        crowd.serve(time.monotonic() + 1)
        seen.messages.clear()

        inside, before = deque(), usage(pid)
        began = due = time.monotonic()
        for _ in range(total := int(rate * seconds)):
            crowd.serve(due := due + RNG.exponential(1 / rate))
            if RNG.random() < len(inside) / (rate * dwell):
                inside.rotate(RNG.integers(len(inside)))
                (_, node), face = inside.pop()
            else:
                inside.append((doors[RNG.integers(len(doors))], person()))
                (node, _), face = inside[-1]
            node.walk(passage(face).template, due)
        sent = time.monotonic()
        crowd.drain(600)
        done, cost = time.monotonic(), usage(pid) - before
        time.sleep(1)
        to_wall = time.time() - time.monotonic()
    delays = [
        1000 * (message.timestamp + to_wall - datetime.fromisoformat(event["time"]).timestamp())
        for message in seen.messages
        if (event := json.loads(message.payload))["event_type"] in ("entered", "exited")
    ]
    return {
        "offered_per_s": rate,
        "held_per_s": round(total / (done - began)),
        "backlog_at_end_s": round(done - sent, 2),
        "passages": total,
        "events": len(delays),
        "latency_ms": {f"p{rank}": round(np.percentile(delays, rank), 1) for rank in (50, 99, 100)},
        "coordinator_cpu_ms_per_passage": round(1000 * cost[0] / total, 2),
        "coordinator_bytes_per_passage": round(cost[1] / total),
    }


def wear(folder, passages=40):
    """The worst case for a card: people far apart, so that each passage has its own commits."""
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder / "mosquitto"))
        pids = {"node": os.getpid(), "coordinator": start_coordinator(stack, folder, broker, 1)}
        ways = [
            stack.enter_context(uplink(broker, way, folder / way, pack=PACK, area="area-0"))
            for way in ("in", "out")
        ]
        people = [person() for _ in range(passages // 2 + 1)]
        for node in ways:
            assert node.wait_ready(120)
            deliver(node, passage(people[0]))
        # A match settles, and its templates are erased, 30 s after the exit.
        time.sleep(35)
        start = {name: usage(pid) for name, pid in pids.items()}
        time.sleep(10)
        idle = {name: usage(pid) for name, pid in pids.items()}
        for node in ways:
            for face in people[1:]:
                deliver(node, passage(face))
                time.sleep(1.5)
        time.sleep(35)
        return {
            name: {
                "idle_bytes": int(idle[name][1] - start[name][1]),
                "bytes_per_passage": round((usage(pid) - idle[name])[1] / passages),
                "disk_bytes_per_passage": round((usage(pid) - idle[name])[2] / passages),
            }
            for name, pid in pids.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--areas", type=int, default=20)
    parser.add_argument("--rates", type=float, nargs="*", default=[250, 500], help="passages a second")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--dwell", type=float, default=10, help="seconds")
    parser.add_argument("--wear", action="store_true", help="measure only the bytes written")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for rate in [None] if options.wear else options.rates:
        with tempfile.TemporaryDirectory() as name:
            shape = (options.nodes, options.areas, rate, options.seconds, options.dwell)
            print(json.dumps(wear(Path(name)) if options.wear else load(Path(name), *shape)), flush=True)


if __name__ == "__main__":
    main()
