"""The Raspberry Pi OS route and the package's updates, under emulation. `make image-test` runs these.

The guest is Debian with cloud-init, and a unit that blocks as that system's dialog for a first user does.
The tests follow one card through one story, in order.
"""

from functools import partial
from types import SimpleNamespace

import pytest
import yaml

from support.boards import Laptop, site_file
from support.firmware import BUILD, PACKAGE, SITE_PACKAGES, VERSION, repack, run_release
from support.guests import AREA, HUB_AND_DOOR, Door, end_all_visits, hear, occupancy, subscribe, updating
from support.needs import ROOT
from support.qemu import Machine, SdCard, boot_options, generic_hardware, serving
from support.updates import make_bundle

RELEASED = BUILD / "released"
as_released = partial(run_release, RELEASED)
INSTALLED = "test -e /boot/firmware/user-data && ! test -e /boot/firmware/doortally_*.deb"


def power_on(story):
    (kernel,), (initrd,) = (BUILD.glob(f"base/boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
    # Raspberry Pi OS turns the memory controller off.
    options = boot_options("ttyAMA0", "root=LABEL=rootfs rw cgroup_disable=memory ds=nocloud")
    hardware = [*generic_hardware(story.card, 1024), *serving(story.laptop.site["port"])]
    story.machine = Machine(story.card, [*hardware, "-kernel", kernel, "-initrd", initrd, "-append", options])


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    story = SimpleNamespace(folder=folder, card=SdCard(folder, BUILD / "pios/card.img"))
    story.laptop = laptop = Laptop(folder / "laptop", site_file(devices=HUB_AND_DOOR))
    laptop.path.write_text(yaml.safe_dump(laptop.site))
    as_released("-m", "doortally", "site", "make", laptop.path)
    files = [*ROOT.glob("deploy/raspberry-pi-os/*"), *RELEASED.glob("dist/*.deb"), laptop.card("hub")]
    for path in files:
        story.card.write(path.name, path.read_bytes())
    power_on(story)
    yield story
    story.machine.cut_power()
    story.card.path.unlink()


def test_the_cloud_init_files_install_the_package_with_nobody_at_the_keyboard(story):
    story.machine.wait_until(INSTALLED)
    assert story.machine.run("systemctl is-enabled userconfig || true") == "masked"
    assert "NoCloud" in story.machine.run("cat /var/lib/cloud/instance/datasource")
    # dpkg starts the provisioning, and does not wait for it.
    story.machine.wait_until("test -s /boot/firmware/doortally-report.txt")
    assert story.machine.run("cat /boot/firmware/doortally-report.txt").lstrip("\ufeff").startswith("APPLIED")
    assert occupancy(story.laptop)["count"] == 0


def test_the_package_of_0_2_0_upgrades_with_all_that_it_stored(story):
    laptop, machine = story.laptop, story.machine
    with subscribe(laptop) as client:
        as_released(ROOT / "tests/firmware/released_door.py", laptop.card("door"), story.folder / "old", "24")
        entries = hear(client, f"{AREA}/event", 24, event_type="entered")
    story.visits, story.epoch = {event["visit"] for event in entries}, entries[0]["epoch"]
    assert machine.run("dpkg-query -W doortally").split() == ["doortally", "0.2.0"]
    machine.run("sync")
    machine.cut_power()
    story.card.write(PACKAGE.name, PACKAGE.read_bytes())
    power_on(story)
    story.machine.wait_until(INSTALLED)
    assert story.machine.run("dpkg-query -W doortally").split() == ["doortally", VERSION]

    with Door(story.folder / "door", laptop) as door, subscribe(laptop) as client:
        door.passes("out", 7)
        (left,) = hear(client, f"{AREA}/event", event_type="exited")
    assert (left["epoch"], left["count"], left["visit"]) == (story.epoch, 23, entries[7]["visit"])
    story.visits.remove(left["visit"])


def test_the_coordinators_memory_is_locked_out_of_swap(story):
    process = story.machine.run("systemctl show --value -p MainPID doortally-coordinator")
    # The C library keeps its random numbers in a page that is dropped (dp) rather than swapped.
    unlocked = f"grep 'VmFlags:.* wr ' /proc/{process}/smaps | grep -Evc ' (lo|dp) ' || true"
    assert story.machine.run(unlocked) == "0"


def test_site_update_installs_a_package_though_the_power_fails_while_it_is_unpacked(story):
    package = repack(PACKAGE, story.folder, "9.0.0")
    with updating(story.laptop, make_bundle(story.folder / "a.bundle", "9.0.0", package=package)) as result:
        story.machine.wait_until(f"ls {SITE_PACKAGES}/doortally/*.dpkg-new >/dev/null 2>&1 && sync")
        story.machine.cut_power()
        power_on(story)
        assert result() == ("hub: updated to 9.0.0", 0)
    assert occupancy(story.laptop)["epoch"] == story.epoch
    assert end_all_visits(story.laptop, 23) == story.visits
