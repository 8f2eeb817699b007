"""What the pages cost.

    PYTHONPATH=tests python benchmarks/pages.py aiming     a node's frame rate, with and without viewers
    PYTHONPATH=tests python benchmarks/pages.py history    the page's data and exports, of a million visits

Run them on an idle machine. `aiming` needs ChokePoint in DOORTALLY_DATA, and `history` 1.5 GB of disk.
"""

import http.client
import itertools
import multiprocessing
import os
import sqlite3
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

os.environ["OPENCV_FOR_THREADS_NUM"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from doortally.app.standalone.broker import EmbeddedBroker
from doortally.config.values import DAY
from support.needs import data_folder
from support.pages import Client, real_pack, secured, served
from support.site import uplink

ROUNDS = 4
VISITS = 1_000_000
CORES = sorted(os.sched_getaffinity(0))


def watch(port, ca, cookie, on, pictures):
    """Asks as the page does, from another core: pictures as fast as they come, and the state each second."""
    os.sched_setaffinity(0, CORES[-1:])
    while on.wait():
        context, due = ssl.create_default_context(cafile=ca), 0
        with closing(http.client.HTTPSConnection("127.0.0.1", port, context=context)) as connection:
            while on.is_set():
                state = time.monotonic() > due
                due = time.monotonic() + 1 if state else due
                connection.request("GET", "/page/state" if state else "/page/still", headers=cookie)
                pictures.value += b'"jpeg"' in connection.getresponse().read()


def aiming(folder):
    """A node that has one core and no time to spare: it decodes and processes the crowd clip flat out."""
    from doortally.app.node import attach_node
    from doortally.node.service import Node
    from doortally.node.sources import Capture, open_source

    clip, web = str(data_folder() / "chokepoint/entry_crowd.mp4"), secured(folder)
    os.sched_setaffinity(0, CORES[:1])
    with ExitStack() as stack:
        link = stack.enter_context(uplink(stack.enter_context(EmbeddedBroker()), pack=real_pack(), web=web))
        node, offset = Node(link.node, None, real_pack(), link), 0
        page = Client(stack.enter_context(attach_node(node, None)), web.cert)
        page.log_in()
        (server,) = (thread for thread in threading.enumerate() if thread.name == "web")
        server_clock = time.pthread_getcpuclockid(server.ident)
        spawn = multiprocessing.get_context("spawn")
        viewers = [(spawn.Event(), spawn.Value("i")) for _ in range(3)]
        for viewer in viewers:
            spawn.Process(
                target=watch, args=(page.port, web.cert, page.headers, *viewer), daemon=True
            ).start()

        def readings():
            return np.array(
                (time.monotonic(), time.thread_time(), time.clock_gettime(server_clock), viewers[0][1].value)
            )

        results = {0: [], 1: [], 3: []}
        for round_, number in itertools.product(range(ROUNDS + 1), results):
            page.json("/page/aiming", {"on": bool(number)})
            for place, (on, _) in enumerate(viewers):
                (on.set if place < number else on.clear)()
            time.sleep(1)
            frames, before, offset = 0, readings(), offset + 100
            with open_source(clip, "clip", Capture()) as source:
                for frame in source.frames(lambda seconds, offset=offset: node.wants(offset + seconds)):
                    node.process(replace(frame, time=offset + frame.time))
                    frames += 1
            seconds, working, serving, pictures = readings() - before
            # The first round only warms up.
            if round_:
                share = serving / seconds
                results[number].append(
                    (frames / seconds, (1 - share) * frames / working, share, pictures / seconds)
                )
            for on, _ in viewers:
                on.clear()
            time.sleep(0.5)

    print("'From CPU' is the rate on a core that only the server shares. On an idle machine the two agree.")
    print(f"{'viewers':8}{'frames/s':>18}{'from CPU':>18}{'server, of a core':>20}{'pictures/s':>12}")
    base = np.median(results[0], axis=0)
    for number, runs in results.items():
        *rates, share, pictures = np.median(runs, axis=0)
        shown = "".join(f"{rate:10.1f}{rate / base[n] - 1:+8.1%}" for n, rate in enumerate(rates))
        print(f"{number:<8}{shown}{share:20.3%}{pictures:12.1f}")


def write_a_year(path):
    """Evenly spread visits up to now, each with its three events, all of them kept."""
    start, gap = time.time() - 365 * DAY, 365 * DAY / VISITS
    with closing(sqlite3.connect(path, isolation_level=None)) as sql:
        sql.executescript(f"""
            PRAGMA synchronous = OFF; BEGIN;
            WITH RECURSIVE n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT {VISITS})
            INSERT INTO visits SELECT n, {start} + n * {gap}, 'hall', lower(hex(randomblob(16))),
                round({start} + n * {gap} - 60, 3), 'front', 'exit', NULL, 'front',
                20 + n % 4000, 0.99, 1 FROM n;
            WITH kinds(k, kind) AS (VALUES (0, 'entered'), (1, 'exited'), (2, 'revised'))
            INSERT INTO events SELECT 3 * id + k, stored, area, 3 * id + k, entered_at + k, id % 40,
                CAST(json_object('event_type', kind, 'id', visit, 'epoch', visit, 'seq', 3 * id + k,
                    'area', area, 'time', strftime('%Y-%m-%dT%H:%M:%fZ', entered_at, 'unixepoch'),
                    'count', id % 40, 'visit', visit, 'door', 'front', 'dwell_s', dwell_s, 'final', k = 2)
                AS BLOB) FROM visits CROSS JOIN kinds;
            INSERT INTO hours SELECT area, 3600 * CAST(entered_at / 3600 AS INTEGER), count(*), count(*), 39,
                count(*), sum(dwell_s) FROM visits GROUP BY 2;
            COMMIT; PRAGMA wal_checkpoint(TRUNCATE)""")


def history(folder):
    with EmbeddedBroker() as broker, served(broker, folder, retention=400 * DAY) as site:
        write_a_year(folder / "coordinator.db")
        # The zone in which it is latest in the day, and so in which today holds the most.
        offset = (23 - time.gmtime().tm_hour + 10) % 24 - 10
        requests = {
            "the page's data": [
                "/page/state",
                f"/page/areas/hall?zone=Etc/GMT{-offset:+}".replace("+", "%2B"),
            ],
            "1,000 missed events": [f"/api/v1/areas/hall/events?after={VISITS}"],
            "a year of hours": ["/api/v1/areas/hall/hours"],
            "metrics": ["/metrics"],
        }
        print(f"{'':24}{'first':>10}{'its CPU':>10}{'median':>10}{'its CPU':>10}")
        for name, paths in requests.items():
            runs = []
            for _ in range(21):
                began = time.monotonic(), time.process_time()
                assert all(site.page.ask(path).status == 200 for path in paths)
                runs.append((time.monotonic() - began[0], time.process_time() - began[1]))
            times = *runs[0], *map(statistics.median, zip(*runs, strict=True))
            print(f"{name:24}" + "".join(f"{1000 * seconds:7.1f} ms" for seconds in times))
        print("visits today:", site.page.json(requests["the page's data"][1])["totals"]["entries"])

    for format_ in ("csv", "json"):
        command = [sys.executable, "-m", "doortally", "export", "--state-dir", folder, "--format", format_]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"export of {VISITS:,} visits as {format_}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU")


if __name__ == "__main__":
    if sys.argv[1:] not in (["aiming"], ["history"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        {"aiming": aiming, "history": history}[sys.argv[1]](Path(scratch))
