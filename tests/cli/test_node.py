"""`doortally node` as a service: beside a coordinator and a real broker, under systemd, on a bare device."""

import json
import os
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from doortally.counting.doorway import Doorway
from doortally.lab.simulation.doorway import SimulatedCamera
from doortally.node.service import Node
from doortally.protocol.tracks import Verdict
from support.broker import broker, broker_yaml, free_port, mosquitto, wait_for  # noqa: F401
from support.commands import doortally, scene, started
from support.needs import program
from support.site import coordinator, uplink
from support.streams import MjpegCamera


def node_file(folder, server, direction, source):
    path = folder / f"{direction}.yaml"
    path.write_text(
        f"broker: {broker_yaml(server.config)}\nstate_dir: state/front-{direction}\n"
        f"node: {{id: front-{direction}, area: hall, door: front, direction: {direction},"
        f" source: '{source}'}}\n"
    )
    return path


def test_two_nodes_and_a_coordinator_take_the_count_up_and_down(mosquitto, clips, tmp_path):  # noqa: F811
    SimulatedCamera(scene([3, 1, 2], [0, 1.2, 2.4]), 8).record(tmp_path / "out.mp4")
    (site := tmp_path / "coordinator.yaml").write_text(
        f"broker: {mosquitto.config.url}\nstate_dir: state/coordinator\n"
        f"coordinator:\n  web: {{listen: '127.0.0.1:{free_port()}'}}\n  areas:\n    hall: {{capacity: 40}}\n"
    )
    watch = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mosquitto.port), "-W", "200"]
    with ExitStack() as stack:
        counts = stack.enter_context(
            subprocess.Popen([*watch, "-t", "doortally/areas/hall/count"], stdout=subprocess.PIPE)
        )
        stack.callback(counts.kill)
        # The entry node plays its whole file before there is a coordinator, and must wait for one.
        entry = stack.enter_context(
            started("node", "--config", node_file(tmp_path, mosquitto, "in", clips / "in.mp4"))
        )
        assert any("ready" in line for line in entry.stderr)
        began = time.monotonic()
        assert any("waiting for the coordinator" in line for line in entry.stderr)
        assert time.monotonic() - began > 9, "a file plays in real time"
        stack.enter_context(started("coordinator", "--config", site))
        assert (entry.wait(), entry.stdout.read()) == (0, "")
        assert doortally("node", "--config", node_file(tmp_path, mosquitto, "out", "out.mp4")).returncode == 0
        seen = [int(counts.stdout.readline())]
        while max(seen) < 3 or seen[-1]:
            seen.append(int(counts.stdout.readline()))
    assert seen[: seen.index(3)] == sorted(seen[: seen.index(3)])
    assert list(dict.fromkeys(seen[seen.index(3) :])) == [3, 2, 1, 0]
    retained = subprocess.run(
        [*watch, "-C", "1", "-t", "doortally/areas/hall/occupancy"], capture_output=True
    )
    assert json.loads(retained.stdout).items() >= {"entries": 3, "exits": 3, "quality": "ok"}.items()


def files_in(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_an_idle_node_pings_systemd_writes_nothing_and_stops_on_sigterm(broker, pack, tmp_path):  # noqa: F811
    (folder := tmp_path / "node").mkdir()
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        coordinator(broker, pack=pack) as service,
        MjpegCamera() as camera,
    ):
        systemd.bind(f"\0doortally-test-{os.getpid()}")
        environment = os.environ | {"NOTIFY_SOCKET": f"@doortally-test-{os.getpid()}"}
        with started(
            "node", "--config", node_file(folder, broker, "in", camera.url), env=environment
        ) as node:
            assert systemd.recv(99) == b"READY=1"
            wait_for(lambda: any(n.health and n.health.camera == "ok" for n in service.snapshot().nodes))

            def written():
                fields = dict(
                    line.split(": ") for line in Path(f"/proc/{node.pid}/io").read_text().splitlines()
                )
                return fields["write_bytes"], files_in(folder)

            # Its first answer makes it store the coordinator's key.
            time.sleep(1)
            before, began = written(), time.monotonic()
            # Two heartbeats.
            while time.monotonic() < began + 7:
                assert systemd.recv(99) == b"WATCHDOG=1"
            assert written() == before
            libraries = Path(f"/proc/{node.pid}/maps").read_text()
            assert not [name for name in ("scipy/optimize", "torch", "matplotlib") if name in libraries]
            node.terminate()
            assert node.wait() == 0


def test_a_missing_source_names_the_file_and_the_key(broker, tmp_path):  # noqa: F811
    done = doortally("node", "--config", path := node_file(tmp_path, broker, "in", "nowhere.mp4"))
    assert done.returncode == 2
    assert (
        done.stderr
        == f"doortally: {path}: node.source: {tmp_path}/nowhere.mp4 does not exist; check the path\n"
    )


@pytest.mark.parametrize(
    ("doorway", "passages"), [(Doorway(), 1), (Doorway(ignore=(((0, 0), (1, 0), (1, 1), (0, 1)),)), 0)]
)
def test_a_page_sees_each_view_and_may_redraw_the_doorway(broker, pack, doorway, passages):  # noqa: F811
    with coordinator(broker, pack=pack) as service, uplink(broker, pack=pack) as link:
        node, closed, views = Node(link.node, SimulatedCamera(scene([1], [-1]), 4.5), pack, link), [], []
        node.on_closed.append(closed.append)
        node.doorway = doorway
        node.on_frame.append(views.append)
        node.run(threading.Event())
        assert link.drain(60)
    assert max(len(view.tracks) for view in views) == passages
    assert [track.verdict for track in closed] == [Verdict.PASSED] * passages
    assert len(service.events) == passages
