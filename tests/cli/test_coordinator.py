"""`doortally coordinator` as systemd runs it."""

import os
import socket
import subprocess
import sys

from support.broker import Subscriber, broker_yaml

COMMAND = [sys.executable, "-m", "doortally", "coordinator", "--config"]
HALL = "doortally/areas/hall"


def test_it_notifies_systemd_and_keeps_its_count_through_a_kill(broker, tmp_path):
    config = tmp_path / "hub.yaml"
    config.write_text(
        f"broker: {broker_yaml(broker.config)}\nstate_dir: state\ncoordinator: {{web: null, areas: [hall]}}"
    )
    with Subscriber(broker.config) as seen, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "s"))
        systemd.settimeout(120)
        process = subprocess.Popen(
            [*COMMAND, config], env=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "s")}
        )
        try:
            notices = []
            while b"READY=1" not in notices or notices.count(b"WATCHDOG=1") < 2:
                notices.append(systemd.recv(64))
            seen.wait(f"{HALL}/count", b"0")
            seen.publish(f"{HALL}/command", {"id": "a", "command": "set_count", "count": 7})
            before = seen.wait(f"{HALL}/occupancy", {"count": 7})
            process.kill()
            process.wait()
            seen.wait("doortally/coordinator/status", b"offline")
            seen.messages.clear()
            process = subprocess.Popen([*COMMAND, config], stdout=subprocess.PIPE)
            seen.wait(f"{HALL}/occupancy", before)
            process.terminate()
            assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 0)
        finally:
            process.kill()


def test_a_wrong_file_is_one_line_and_status_2(tmp_path):
    (tmp_path / "hub.yaml").write_text(
        "broker: mqtt://127.0.0.1\nstate_dir: a\ncoordinator: {area: {hall: }}"
    )
    result = subprocess.run([*COMMAND, "hub.yaml"], cwd=tmp_path, capture_output=True, text=True)
    line = "doortally: hub.yaml:3: coordinator: unknown key 'area'; did you mean 'areas'?\n"
    assert (result.returncode, result.stdout, result.stderr) == (2, "", line)
