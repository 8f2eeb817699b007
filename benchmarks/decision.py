"""How long the coordinator's logic takes with a full area, and whether its memory grows.

    PYTHONPATH=tests python benchmarks/decision.py latency [--inside 10000] [--rate 250]
    PYTHONPATH=tests python benchmarks/decision.py month [--days 30]

Faces are drawn from a Joint Bayesian model about as weak as LBP, so that many exits stay pending: the slow
case. They give no accuracy figure. Times are CPU time, and include encoding the changed records.
"""

import argparse
import gc
import json
import os
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from doortally.config.services import AreaConfig
from doortally.face.bayes import JointBayes
from doortally.lab.simulation.day import AREA, Plan, simulate
from doortally.occupancy.inputs import Passage, SiteSettings
from doortally.occupancy.site import Site
from support.site_kinds import drawn_people

PACK = SimpleNamespace(fingerprint="drawn", bayes=JointBayes(np.geomspace(1.1, 0.04, 256, dtype=np.float32)))
SETTINGS = SiteSettings({AREA: AreaConfig()})


def latency(inside, rate):
    """Fill the area, then let one person in and one out by turns, at `rate` passages a second."""
    rng, exits = np.random.default_rng(0), min(inside, 2500)
    people = drawn_people(PACK.bayes, PACK.fingerprint, inside + exits, rng, photos=2)
    site, now, tick = Site(SETTINGS, PACK, 0.0), 0.0, 0.0
    times = {"entry": [], "exit": [], "tick": []}

    def timed(kind, call, *arguments):
        start = time.thread_time()
        call(*arguments)
        site.changes()
        times[kind].append(1000 * (time.thread_time() - start))

    def send(person, direction):
        door, face = f"door{person % 8}", people[person][direction == "out"]
        passage = Passage(f"{person}{direction}", door + direction, door, direction, now, face, area=AREA)
        timed("entry" if direction == "in" else "exit", site.passage, passage, now)

    for person in range(inside):
        now += 3600 / inside
        send(person, "in")
    times["entry"].clear()
    for newcomer, leaver in enumerate(rng.permutation(inside)[:exits].tolist(), inside):
        now += 2 / rate
        send(newcomer, "in")
        send(leaver, "out")
        if now >= tick:
            timed("tick", site.tick, now)
            tick = now + 1
    times["passage"] = times["entry"] + times["exit"]
    report = {"inside": inside, "count": site.occupancy(AREA).count}
    for kind, values in times.items():
        figures = (np.mean(values), *np.percentile(values, (50, 99, 100)))
        report[f"{kind}_ms"] = dict(
            zip(("mean", "p50", "p99", "max"), np.round(figures, 2).tolist(), strict=True)
        )
    print(json.dumps(report))


def month(days):
    """Days of 1,000 visits with 5% of passages missed each way, and no reset."""
    people = drawn_people(PACK.bayes, PACK.fingerprint, 600, np.random.default_rng(0))
    site, store, clock = Site(SETTINGS, PACK, 0.0), {}, 0.0
    for index in range(days):
        day, start = simulate(Plan(missed_in=0.05, missed_out=0.05), people, index), index * 86400
        errors = []
        for passage in [*day.passages, None]:
            now = start + (passage.time if passage else 86400)
            while clock < now:
                site.tick(clock)
                if clock < start + day.seconds:
                    errors.append(abs(site.occupancy(AREA).count - day.inside(clock - start)))
                clock += 300
            if passage:
                site.passage(replace(passage, time=now), now)
        store = {key: value for key, value in (store | site.changes().records).items() if value is not None}
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        report = {
            "day": index + 1,
            "resident_mb": round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1),
            "stored_kb": round(sum(map(len, store.values())) / 1000, 1),
            "count_error": round(float(np.mean(errors)), 1),
        }
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["latency", "month"])
    parser.add_argument("--inside", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=250)
    parser.add_argument("--days", type=int, default=30)
    options = parser.parse_args()
    latency(options.inside, options.rate) if options.what == "latency" else month(options.days)
