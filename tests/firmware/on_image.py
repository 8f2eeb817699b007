"""The released image, booted under emulation. `make image-test` builds it and runs these.

A boot takes minutes, so each test follows one card through a story.
"""

import base64
import hashlib
import itertools
import json
import subprocess
import sys
import threading
import time

import pytest

from doortally import load_pack
from support.boards import Board
from support.broker import wait_for
from support.commands import doortally
from support.firmware import DIST, IMAGE, KERNELS
from support.guests import AREA, end_all_visits, hear, heard, make_site, subscribe
from support.needs import ROOT
from support.qemu import (
    CARD_BYTES,
    OWN_PACE,
    PATIENCE,
    Machine,
    Neighbour,
    SdCard,
    generic_board,
    raspberry_pi_3,
    serving,
)

CLIP = {"front-in": {"door": "front", "direction": "in", "source": "/boot/firmware/clip.mp4"}}


@pytest.fixture(scope="module")
def clip(data):
    return data / "chokepoint/entry_crowd.mp4"


@pytest.fixture(scope="module")
def people(clip):
    """How many passages this machine finds in the clip."""
    count = len(
        subprocess.check_output([sys.executable, ROOT / "tests/firmware/passages.py", clip]).splitlines()
    )
    assert count >= 23
    return count


@pytest.fixture
def card(tmp_path):
    card = SdCard(tmp_path)
    yield card
    card.path.unlink()


def count_the_clip(machine, client, people):
    hear(client, f"{AREA}/event", people, event_type="entered")
    machine.wait_until("! systemctl is-active doortally-node@front-in | grep -qxE 'active|deactivating'")
    log = machine.run("journalctl --sync && journalctl -u doortally-node@front-in")
    assert (log.count("Starting doortally-node"), log.count("Deactivated successfully")) == (1, 1), log
    entries = heard(client, f"{AREA}/event", event_type="entered")
    assert len(entries) == people
    assert machine.run("systemctl is-system-running || systemctl --failed") == "running"
    print(
        machine.run(
            "journalctl -u 'doortally-*' -o short-monotonic; grep -E '^Mem(Total|Avail)' /proc/meminfo"
        )
    )
    return entries


def test_the_release_files_describe_the_image(card):
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=DIST, check=True)
    stem = IMAGE.name.removesuffix(".img.zst")
    (entry,) = json.loads((DIST / f"{stem}.json").read_text())["os_list"]
    digest = hashlib.sha256()
    with card.path.open("rb") as file:
        for start in range(0, entry["extract_size"], 1 << 20):
            digest.update(file.read(min(1 << 20, entry["extract_size"] - start)))
    assert (entry["extract_sha256"], entry["image_download_size"]) == (
        digest.hexdigest(),
        IMAGE.stat().st_size,
    )
    listed = {line.split()[0] for line in (DIST / f"{stem}.contents.txt").read_text().splitlines()}
    assert {"doortally", "linux-image-arm64", "mosquitto", "numba"} <= listed
    # What a Pi 3, a Zero 2 W and a Pi 4 load before Linux.
    boards = {f"bcm{name}.dtb" for name in ("2837-rpi-3-b", "2837-rpi-zero-2-w", "2711-rpi-4-b")}
    assert {
        "bootcode.bin",
        "start.elf",
        "fixup.dat",
        "start4.elf",
        "fixup4.dat",
        "u-boot.bin",
        *boards,
    } <= set(card.names())


def test_a_node_with_512_mb_finds_its_coordinator_by_name_and_counts(tmp_path, card, clip, people):
    laptop = make_site(tmp_path, "fused", hub={"coordinator": True, "page": False}, door={"cameras": CLIP})
    card.write("doortally.yaml", laptop.card("door").read_bytes())
    card.write("clip.mp4", clip.read_bytes())
    network = Neighbour("lib-hub.local", laptop.site["port"])
    with (
        Board(tmp_path / "hub", laptop.card("hub"), pack=load_pack("fused", scoring_only=True)),
        subscribe(laptop) as client,
        Machine(card, [*generic_board(card, 512), *network.hardware], files=network.files) as machine,
    ):
        count_the_clip(machine, client, people)
        assert machine.run("getent hosts lib-door.local").split()[0] == "10.0.2.15"
        inspect_the_system(machine)
    assert card.report.startswith("APPLIED")
    assert "doortally.yaml" not in card.names()


def test_a_raspberry_pi_3_starts_from_its_card_and_runs_the_coordinator(tmp_path, card):
    laptop = make_site(tmp_path, hub={"coordinator": True, "page": False})
    card.write("doortally.yaml", laptop.card("hub").read_bytes())
    with Machine(card, raspberry_pi_3(card)) as machine:
        # Asking systemd every few seconds would slow this board down.
        machine.wait_until("test -e /var/lib/doortally/coordinator/coordinator.db")
        machine.wait_until("systemctl --quiet is-active doortally-coordinator")
        assert "Raspberry Pi 3 Model B" in machine.run("tr -d '\\0' </proc/device-tree/model")
        assert machine.run("findmnt -no source /").startswith("/dev/mmcblk")
        assert "BOOT_A_LEFT=9" in machine.run("fw_printenv")
        # The driver is there and has found the firmware. QEMU's never says that the voltage is low.
        assert machine.run("cat /sys/class/hwmon/*/in0_lcrit_alarm") == "0"
        machine.wait_until("grep -q NETWORK /boot/firmware/doortally-report.txt && sync")
    assert machine.slots_started == ["A"]
    assert card.report.startswith("APPLIED")
    assert "NETWORK: no cable is plugged in" in card.report


def inspect_the_system(machine):
    modes = machine.run("for at in / /boot/firmware /var; do findmnt -no options $at | cut -c1-2; done")
    assert modes.split() == ["ro", "ro", "rw"]
    assert int(machine.run("findmnt -bno size /var")) > CARD_BYTES / 4
    assert machine.run("cat /sys/class/watchdog/watchdog0/state") == "active"
    # No password that could be typed, and no key but the public certificates of the web's authorities.
    assert machine.run("cut -d: -f2 /etc/shadow | tr -d '!*\n'") == ""
    assert machine.run("grep -rls 'PRIVATE KEY' /etc /root /home /boot || true") == ""
    assert machine.run("systemd-analyze verify --recursive-errors=no doortally-provision.service") == ""
    for service in ("agent", "bridge", "broker", "coordinator", "node@front-in"):
        assert machine.run(f"systemd-analyze verify --recursive-errors=no doortally-{service}.service") == ""
        print(
            machine.run(f"systemd-analyze security --threshold=25 doortally-{service}.service").splitlines()[
                -1
            ]
        )
    script = base64.b64encode((ROOT / "tests/firmware/kernel_cache.py").read_bytes()).decode()
    kernels = machine.run(
        f"echo {script} | base64 -d | runuser -u doortally -- /usr/lib/doortally/bin/python -I"
    )
    assert json.loads(kernels) == {"loaded": KERNELS, "compiled": 0}


def test_a_hub_with_1_gb_keeps_its_count_through_a_power_cut_and_a_wrong_file(tmp_path, card, clip, people):
    laptop = make_site(tmp_path, hub={"coordinator": True, "cameras": CLIP})
    settings = laptop.card("hub").read_bytes()
    card.write("doortally.yaml", settings)
    card.write("clip.mp4", clip.read_bytes())
    hardware = [*generic_board(card, 1024), *OWN_PACE, *serving(laptop.site["port"])]

    with Machine(card, hardware) as machine, subscribe(laptop) as client:
        entries = count_the_clip(machine, client, people)
        last = cut_power_while_writing(machine, client)

    card.write("doortally.yaml", settings.replace(b"direction: in", b"direction: sideways"))
    # Or the clip would play again.
    board = generic_board(card, 1024, "systemd.mask=doortally-node@front-in.service")
    with Machine(card, [*board, *OWN_PACE, *serving(laptop.site["port"])]) as machine:
        with subscribe(laptop) as client:
            before = hear(client, f"{AREA}/occupancy")[-1]
        assert (before["epoch"], before["entries"]) == (last["epoch"], people)
        assert last["count"] <= before["count"] <= last["count"] + 100
        assert card.report.startswith("NOT APPLIED")
        assert "direction" in card.report

        assert end_all_visits(laptop, people) == {event["visit"] for event in entries}
        run_two_cameras(machine, laptop)


def cut_power_while_writing(machine, client):
    """Each new count is a write to the card. Returns the last occupancy that a subscriber was told."""

    def flood():
        for count in itertools.count(100):
            command = {"id": f"c{count}", "command": "set_count", "count": count}
            if not client.publish(f"{AREA}/command", json.dumps(command)):
                return
            # A few ahead, so that the coordinator never idles.
            while len(heard(client, f"{AREA}/command/result")) < count - 110 and not client.gone:
                time.sleep(0.01)

    threading.Thread(target=flood, daemon=True).start()
    hear(client, f"{AREA}/event", 40, event_type="corrected")
    machine.cut_power()
    wait_for(lambda: client.gone)
    return heard(client, f"{AREA}/event")[-1]


def run_two_cameras(machine, laptop):
    """The kernel's own test driver stands in for two USB cameras, and the laptop sends the new settings."""
    machine.run("modprobe vivid n_devs=2 node_types=1,1 vid_cap_nr=0,1 && udevadm settle")
    laptop.site["devices"]["hub"]["cameras"] = {
        way: {"door": "front", "direction": way, "source": f"/dev/video{n}", "size": "320x180", "fps": 10}
        for n, way in enumerate(("in", "out"))
    }
    laptop.run("push", "--via", "127.0.0.1", "--wait", PATIENCE)
    for way in ("in", "out"):
        machine.wait_until(f"journalctl -u doortally-node@{way} | grep -q 'camera ok'")

    command = "site", "check", laptop.path, "--json", "--via", "127.0.0.1", "--wait", PATIENCE
    findings = json.loads(doortally(*command).stdout)["hub"]
    passed = {(finding["subject"], finding["check"]) for finding in findings if finding["level"] == "ok"}
    assert {("in", "camera"), ("out", "camera"), ("coordinator", "credentials")} <= passed, findings

    machine.run("systemctl kill --signal STOP doortally-node@in")
    machine.wait_until("[ $(journalctl -u doortally-node@in | grep -c 'camera ok') -ge 2 ]")
    assert "Watchdog timeout" in machine.run("journalctl -u doortally-node@in")
    print(machine.run("journalctl -u 'doortally-*' -o short-monotonic; grep '^MemAvail' /proc/meminfo"))
