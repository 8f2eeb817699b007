"""The amd64 package, in a container with Debian's own systemd and dpkg. `make amd64-test` runs these.

They follow one machine through one story, in order.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from rusty_bacnet import BACnetClient, ObjectIdentifier, ObjectType, PropertyIdentifier

from support.boards import Laptop, site_file
from support.broker import wait_for
from support.commands import doortally, scene
from support.firmware import BUILD, DIST, SITE_PACKAGES, VERSION, repack, run_release
from support.guests import AREA, HUB_AND_DOOR, Door, end_all_visits, hear, occupancy, subscribe, updating
from support.needs import ROOT, program
from support.qemu import PATIENCE
from support.streams import Lens, RtspCamera
from support.updates import make_bundle

RELEASED = BUILD / "released-amd64"
PACKAGE = DIST / f"doortally_{VERSION}_amd64.deb"
CODE = f"{SITE_PACKAGES}/doortally"


class Pc:
    """It shares this process's network."""

    def __init__(self, root):
        self.root = root
        subprocess.run(["cp", "-a", BUILD / "pc", root], check=True)
        options = "--quiet --boot --register=no --keep-unit --console=passive --link-journal=no"
        environment = os.environ | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
        self._process = subprocess.Popen(
            [program("systemd-nspawn"), "-D", root, *options.split()], env=environment
        )
        self._init = wait_for(self._find_init)
        self.wait_until("systemctl is-system-running | grep -qE 'running|degraded'")

    def _find_init(self):
        assert self._process.poll() is None
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text().split()
        return next((pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)

    def run(self, script):
        command = ["nsenter", "--target", self._init, "--all", "sh", "-ec", script]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, env={"PATH": "/usr/sbin:/usr/bin"}
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def wait_until(self, test):
        self.run(f"until {test}; do sleep 1; done")

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def switch_off(self):
        print(self.run("journalctl --no-pager -n 200"))
        os.kill(int(self._init), signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self.root)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A PC that runs 0.2.0, with 24 people inside and two who have left."""
    folder = tmp_path_factory.mktemp("story")
    laptop = Laptop(folder / "laptop", site_file(devices=HUB_AND_DOOR))
    laptop.path.write_text(yaml.safe_dump(laptop.site))
    run_release(RELEASED, "-m", "doortally", "site", "make", laptop.path)
    pc = Pc(folder / "root")
    try:
        pc.put("boot/firmware/doortally.yaml", laptop.card("hub").read_text())
        shutil.copy(RELEASED / "dist/doortally_0.2.0_amd64.deb", pc.root / "root/released.deb")
        pc.run("dpkg --install /root/released.deb")
        with subscribe(laptop) as client:
            door = ROOT / "tests/firmware/released_door.py"
            run_release(RELEASED, door, laptop.card("door"), folder / "old", "26", "2")
            entries = hear(client, f"{AREA}/event", 26, event_type="entered")
            hear(client, f"{AREA}/event", 2, event_type="exited")
        yield SimpleNamespace(folder=folder, laptop=laptop, pc=pc, entries=entries)
    finally:
        pc.switch_off()


def stored(story):
    """The count, and what the coordinator exports of its visits and hours."""
    state = occupancy(story.laptop)
    visits, hours = (
        json.loads(
            doortally("export", table, "--site", story.laptop.path, "--format=json", "--wait=120").stdout
        )
        for table in ("visits", "hours")
    )
    return (
        [state[key] for key in ("epoch", "count", "entries", "exits")],
        [[visit[key] for key in ("visit", "entered_at", "exited_at", "ended")] for visit in visits],
        [sum(hour[key] for hour in hours) for key in ("entries", "exits")],
    )


def test_a_device_on_0_2_0_takes_this_release_and_keeps_its_count_visits_and_history(story):
    before = stored(story)
    assert (before[0][1:], len(before[1]), before[2]) == ([24, 26, 2], 26, [26, 2])
    # 0.2.0 knows only bundles for arm64, and does not look at what dpkg is given.
    bundle = make_bundle(story.folder / "first.bundle", VERSION, package=PACKAGE)
    with updating(story.laptop, bundle) as result:
        assert result() == (f"hub: updated to {VERSION}", 0)
    assert stored(story) == before
    with Door(story.folder / "door", story.laptop) as door, subscribe(story.laptop) as client:
        door.passes("out", 7)
        (left,) = hear(client, f"{AREA}/event", event_type="exited")
    assert (left["count"], left["visit"]) == (23, story.entries[7]["visit"])


def rolls_back(story, version, added):
    """Returns what the laptop said."""
    before, package = stored(story), repack(PACKAGE, story.folder, version, added)
    with updating(
        story.laptop, make_bundle(story.folder / "a.bundle", version, "amd64", package=package)
    ) as result:
        said, status = result()
    assert status == 1
    assert (
        story.pc.run("dpkg-query -Wf '${Version} ${Status}' doortally") == f"{VERSION} install ok installed"
    )
    assert f"upgrade doortally:amd64 {version} {VERSION}" in story.pc.run("cat /var/log/dpkg.log")
    assert stored(story) == before
    return said


def test_dpkg_rolls_back_a_release_that_migrates_and_fails_its_check(story):
    changes = {
        f"{CODE}/coordinator/storage/store.py": "MIGRATIONS += ('CREATE TABLE later (a)',)",
        f"{CODE}/fleet/checks/board.py": "FULL_MB = LOW_MB = 10**9",
        f"{CODE}/fleet/device/update.py": "TRIES = 2",
    }
    said = rolls_back(story, "9.0.0", changes)
    assert said.startswith(f"hub: FAILED: it runs {VERSION}: the new release failed its checks"), said


def test_dpkg_rolls_back_a_package_that_it_cannot_configure(story):
    said = rolls_back(story, "9.0.1", {f"{SITE_PACKAGES}/doortally_kernels/lbp.py": "raise ImportError"})
    assert said == f"hub: FAILED: it runs {VERSION}: the new release did not start"


def test_a_release_that_hangs_is_rolled_back(story):
    """Every command of it hangs. The two limits that end that are cut to a minute each."""
    limits = {"doortally-provision": "TimeoutStartSec", "judge-doortally": "RuntimeMaxSec"}
    for unit, key in limits.items():
        assert story.pc.run(f"systemctl show --value -p {key.replace('Sec', 'USec')} {unit}") in (
            "5min",
            "20min",
        )
        story.pc.put(f"etc/systemd/system/{unit}.service.d/hurry.conf", f"[Service]\n{key}=60\n")
    said = rolls_back(story, "9.0.2", {f"{CODE}/cli/__init__.py": "import time; time.sleep(10**6)"})
    assert said == f"hub: FAILED: it runs {VERSION}: the new release did not start"
    assert "reached runtime time limit" in story.pc.run("journalctl -u judge-doortally")
    inside = {event["visit"] for event in story.entries[2:]} - {story.entries[7]["visit"]}
    assert end_all_visits(story.laptop, 23) == inside


def test_twelve_rtsp_cameras_each_count_their_people(story):
    """Each camera has an area of its own, and its own connection to one RTSP server."""
    laptop, lens, rooms = story.laptop, Lens(scene([], []).draw, (640, 480)), [f"room{n}" for n in range(12)]
    with RtspCamera(story.folder, lens) as camera:
        cameras = {room: {"door": room, "direction": "in", "source": camera.url} for room in rooms}
        laptop.site["areas"] = {room: {} for room in rooms}
        laptop.site["doors"] = {room: {"to": room} for room in rooms}
        laptop.site["devices"] = {
            "hub": HUB_AND_DOOR["hub"] | {"page": True, "holds": 12, "cameras": cameras}
        }
        laptop.site["bacnet"] = {"address": "0.0.0.0", "device_id": 4711}
        laptop.run("push", "--wait", 120)
        for room in rooms:
            story.pc.wait_until(f"journalctl -u doortally-node@{room} | grep -q 'camera ok'")
        with subscribe(laptop) as client:
            lens.show = scene([1, 2, 3], [1, 7, 13]).draw
            for room in rooms:
                hear(client, f"doortally/areas/{room}/occupancy", count=3)
            time.sleep(10)
            assert [
                hear(client, f"doortally/areas/{room}/occupancy")[-1]["count"] for room in rooms
            ] == 12 * [3]
        findings = json.loads(doortally("site", "check", laptop.path, "--json", "--wait=120").stdout)["hub"]
    seeing = {each["subject"] for each in findings if (each["check"], each["level"]) == ("camera", "ok")}
    assert seeing == set(rooms), findings
    log = story.pc.run("journalctl -u 'doortally-node@*'")
    assert (log.count("Starting doortally-node"), "Compiling" in log) == (12, False), log


def test_the_ventilation_reads_those_counts_over_bacnet(story):
    async def read_all(address):
        async with BACnetClient(interface="127.0.0.1", port=0, broadcast_address="127.0.0.1") as client:

            async def read(thing, name):
                return (await client.read_property(address, thing, getattr(PropertyIdentifier, name))).value

            _, *points = await read(ObjectIdentifier(ObjectType.DEVICE, 4711), "OBJECT_LIST")
            return {await read(each, "OBJECT_NAME"): await read(each, "PRESENT_VALUE") for each in points}

    values = asyncio.run(read_all("127.0.0.1:47808"))
    assert [values[f"room{n}.count"] for n in range(12)] == 12 * [3]
