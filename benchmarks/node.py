"""What a node costs as a service. Each runs the real command or service, with a broker and a coordinator.

    python benchmarks/node.py start      seconds until ready, and for `doortally --help`
    python benchmarks/node.py latency    from a face leaving the picture to the event at a subscriber
    python benchmarks/node.py live       `doortally run` on the crowd clip, by RTSP and MJPEG at once
    python benchmarks/node.py memory [--frames 500000]

All but the last are wall-clock figures: run them on a quiet machine.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np

EVENTS = "doortally/areas/hall/event"


def resident_mb(pid="self", field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@contextmanager
def site(folder, source, pack):
    """Mosquitto and a coordinator. Yields the broker and a node's configuration file."""
    from support.broker import Mosquitto
    from support.commands import started

    with Mosquitto(folder / "broker") as broker:
        common = f"broker: {broker.config.url}\npack: {pack}\nstate_dir: {folder}"
        (folder / "c.yaml").write_text(f"{common}/c\ncoordinator: {{web: null, areas: {{hall: {{}}}}}}")
        node = f"{{id: in, area: hall, door: front, direction: in, source: '{source}'}}"
        (folder / "n.yaml").write_text(f"{common}/n\nnode: {node}")
        with started("coordinator", "--config", folder / "c.yaml", stderr=subprocess.PIPE) as coordinator:
            coordinator.stderr.readline()
            yield broker, folder / "n.yaml"


def start(folder, options):
    from support.commands import doortally, started
    from support.streams import MjpegCamera

    def help_():
        began = time.monotonic()
        doortally("--help")
        return time.monotonic() - began

    def ready():
        began = time.monotonic()
        with started("node", "--config", config) as node:
            assert "ready" in node.stderr.readline()
            return time.monotonic() - began

    with MjpegCamera() as camera, site(folder, camera.url, options.pack) as (_, config):
        for name, timed in (("--help", help_), ("node ready", ready)):
            timed()
            cpu = children_cpu()
            walls = [timed() for _ in range(5)]
            print(f"{name}: median {np.median(walls):.2f} s, CPU {(children_cpu() - cpu) / 5:.2f} s")


def latency(folder, options):
    from support.broker import Subscriber, wait_for
    from support.commands import scene, started
    from support.streams import Lens, RtspCamera

    people = scene(range(12), np.arange(12) * 2.03)
    # The moment when the middle of each face crosses the picture's lower edge.
    left = [
        next(
            t
            for t in np.arange(w.start, w.end, 0.005)
            if people.project(0, w.face_height, w.place(t)[1])[1] > 480
        )
        for w in people.walkers
    ]
    with (
        RtspCamera(folder, Lens(scene([], []).draw, (640, 480), fps=20)) as camera,
        site(folder, camera.url, options.pack) as (broker, config),
        Subscriber(broker.config, EVENTS) as subscriber,
        started("node", "--config", config) as node,
    ):
        wait_for(lambda: "camera ok" in node.stderr.readline())
        camera.lens.show, began = people.draw, time.monotonic()
        wait_for(lambda: len(subscriber.messages) >= len(left))
        peak = resident_mb(node.pid, "VmHWM")
    delays = np.array([message.timestamp for message in subscriber.messages]) - began - left
    print(f"median {np.median(delays):.2f} s, worst {delays.max():.2f} s of {len(left)}; node {peak:.0f} MB")


def live(folder, options):
    from support.broker import free_port, wait_for
    from support.commands import started
    from support.needs import data_folder, program
    from support.streams import RtspCamera

    # Coded beforehand, so that sending costs next to nothing. The first frames repeat while the run starts.
    ffmpeg = [program("ffmpeg"), "-nostdin", "-v", "fatal"]
    padded = ["-vf", "loop=10:30,tpad=stop_mode=clone:stop=60,setpts=N/30/TB", "-r", "30"]
    h264 = [*padded, "-preset", "superfast", "-tune", "zerolatency", "-g", "30", "h264.mp4"]
    mjpeg = [*padded, "-c:v", "mjpeg", "-q:v", "4", "mjpeg.avi"]
    subprocess.run([*ffmpeg, "-i", data_folder() / "chokepoint/entry_crowd.mp4", *h264, *mjpeg], cwd=folder)

    def send(name, *to):
        return subprocess.Popen([*ffmpeg, "-re", "-i", folder / name, "-c", "copy", *to])

    def cpu_seconds():
        return sum(map(int, Path(f"/proc/{run.pid}/stat").read_text().split()[13:15])) / os.sysconf(
            "SC_CLK_TCK"
        )

    with RtspCamera(folder) as server:
        entry, exit_ = server.url.replace("door", "spare"), f"http://127.0.0.1:{free_port()}/"
        with (
            send("h264.mp4", "-rtsp_transport", "tcp", "-f", "rtsp", entry) as first,
            send("mjpeg.avi", "-f", "mpjpeg", "-listen", "1", exit_) as last,
            started("run", "--entry", entry, "--exit", exit_, "--pack", options.pack) as run,
        ):
            for _ in range(2):
                wait_for(lambda: "camera ok" in run.stderr.readline())
            cpu, began = cpu_seconds(), time.monotonic()
            first.wait()
            share, peak = (cpu_seconds() - cpu) / (time.monotonic() - began), resident_mb(run.pid, "VmHWM")
            last.wait()
            run.send_signal(signal.SIGINT)
            kinds = [json.loads(line)["event_type"] for line in run.stdout]
    print(f"{kinds.count('entered')} entered and {kinds.count('exited')} exited, of 24 each")
    print(f"{share:.0%} of one core, {peak:.0f} MB")


def memory(folder, options):
    from doortally.lab.simulation.doorway import SimulatedCamera
    from support.commands import scene

    # Two people every half a minute. Small frames, or decoding would take most of the time.
    SimulatedCamera(scene(range(2), [0, 1], (320, 240)), 30, fps=30).record(folder / "clip.mp4")
    with site(folder, folder / "clip.mp4", options.pack) as (_, config):
        subprocess.run(
            [sys.executable, __file__, "feed", "--frames", str(options.frames), "--config", config]
        )


def feed(_, options):
    """A node alone in this process, given its clip again and again without waiting for real time."""
    import doortally.cli.node  # noqa: F401
    from doortally.config.services import load_config
    from doortally.face.pack import load_pack
    from doortally.node.delivery.uplink import Uplink
    from doortally.node.service import Node, open_camera
    from doortally.system.clock import ManualClock

    config, clock = load_config(options.config, "node"), ManualClock(time.time())
    pack, closed, plays = load_pack(config.pack), [0], -(-options.frames // 900)
    with Uplink(config, pack.fingerprint, clock) as uplink:
        node = Node(config.node, None, pack, uplink)
        node.on_closed.append(lambda track: closed.__setitem__(0, closed[0] + (track.template is not None)))
        for play in range(1, plays + 1):
            with open_camera(config.node, "source") as source:
                for frame in source.frames(lambda t, at=30 * play: node.wants(t + at)):
                    clock.seconds = frame.time + 30 * play
                    node.process(replace(frame, time=clock.seconds))
            if play == 1 or play % max(1, plays // 10) == 0 or play == plays:
                print(f"{900 * play:7} frames, {closed[0]:5} passages: {resident_mb():.1f} MB", flush=True)
        print(f"peak {resident_mb(field='VmHWM'):.1f} MB; all confirmed: {uplink.drain(60)}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (start, latency, live, memory, feed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--frames", type=int, default=500_000)
    parser.add_argument("--pack", default="lbp")
    parser.add_argument("--config", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        jobs[arguments.job](Path(temporary), arguments)
