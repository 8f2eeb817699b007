"""What the aiming view costs: a node's frame rate, with and without viewers.

    PYTHONPATH=tests python benchmarks/pages.py

Run it on an idle machine. It needs ChokePoint in DOORTALLY_DATA.
"""

import http.client
import itertools
import multiprocessing
import os
import ssl
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

os.environ["OPENCV_FOR_THREADS_NUM"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from doortally.app.standalone.broker import EmbeddedBroker
from support.needs import data_folder
from support.pages import Client, real_pack, secured
from support.site import uplink

ROUNDS = 4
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        aiming(Path(scratch))
