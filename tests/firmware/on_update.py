"""Updates of the released image, under emulation. `make update-test` builds it and runs these.

A boot takes minutes, so the tests follow one card through one story, in order. The power is cut at five
moments, and after each the device must start and count one more person.
"""

import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from support.broker import wait_for
from support.firmware import BUILD, BUNDLE, SITE_PACKAGES, VERSION
from support.guests import (
    AREA,
    HUB_AND_DOOR,
    Door,
    end_all_visits,
    hear,
    make_site,
    occupancy,
    subscribe,
    updating,
)
from support.needs import program
from support.qemu import PATIENCE, Machine, SdCard, generic_board, serving
from support.updates import make_bundle, small_bundle

ROOT_IMAGE = BUILD / "image/root.ext4"
UPDATES = "/var/lib/doortally/update"
# The laptop, except that it signs as another site.
STRANGER = """
import time
from doortally.cli import main
from doortally.fleet.laptop import authority
sign, other = authority.sign_release, authority.new_authority("lib", time.time())
authority.sign_release = lambda _, __, manifest: sign(other, [], manifest)
main()
"""


def debugfs(image, *commands):
    command = [program("debugfs"), *["-w"] * (image != ROOT_IMAGE), "-f", "-", image]
    subprocess.run(command, input="\n".join(commands), text=True, check=True, capture_output=True)


def change_release(image, folder, version, **changes):
    """Edits doortally inside a root file system. Each change is a module's name, and a line to add to it."""
    for module, line in ({"__init__": f"__version__ = {version!r}"} | changes).items():
        path = f"doortally/{module.replace('.', '/')}.py"
        (folder / "edited").write_text(f"{(BUILD / 'product' / path).read_text()}{line}\n")
        parent, _, name = f"{SITE_PACKAGES}/{path}".rpartition("/")
        cached = f"__pycache__/{name.removesuffix('.py')}.cpython-313.pyc"
        debugfs(image, f"cd {parent}", f"rm {cached}", f"rm {name}", f"write {folder / 'edited'} {name}")


class Story:
    def __init__(self, folder):
        self.folder, self.card, self.laptop = folder, SdCard(folder), make_site(folder, **HUB_AND_DOOR)
        self.card.write("doortally.yaml", self.laptop.card("hub").read_bytes())
        # So that the release's own bundle is the newer one.
        change_release(f"{self.card.path}?offset={self.card.partition(2)}", folder, "0.0.1")
        self.door, self.inside, self.visits, self.epoch = Door(folder / "door", self.laptop), 0, set(), None

    def power_on(self):
        board = generic_board(self.card, 1024, "systemd.mask=report-doortally-network.service")
        self.machine = Machine(self.card, [*board, *serving(self.laptop.site["port"])])

    def cut_power(self):
        self.machine.cut_power()
        self.power_on()

    def until(self, condition):
        wait_for(lambda: condition() or time.sleep(0.05), PATIENCE)

    def enter(self, people=1):
        self.door.passes("in", *range(self.inside, self.inside + people))
        self.inside += people

    def still_counts(self):
        """Everyone who has entered is counted once, in the same epoch."""
        self.door.delivered()
        with subscribe(self.laptop) as client:
            state = hear(client, f"{AREA}/occupancy", entries=self.inside)[-1]
        self.epoch = self.epoch or state["epoch"]
        assert (state["count"], state["epoch"]) == (self.inside, self.epoch)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("story"))
    story.power_on()
    with ExitStack() as stack:
        stack.callback(story.card.path.unlink)
        stack.callback(lambda: story.machine.cut_power())
        stack.enter_context(story.door)
        with subscribe(story.laptop) as client:
            story.enter(22)
            story.visits = {
                event["visit"] for event in hear(client, f"{AREA}/event", 22, event_type="entered")
            }
        story.still_counts()
        yield story


def test_a_bundle_that_another_site_signed_is_refused(story):
    bundle = small_bundle(story.folder, "9.0.0")
    with updating(story.laptop, bundle, program=[sys.executable, "-c", STRANGER]) as result:
        said, status = result()
    assert ("runs 0.0.1: the bundle is not signed by this site" in said, status) == (True, 1), said
    assert story.card.slots == ("A B", 9, 0)


def test_a_power_cut_while_the_bundle_is_sent(story):
    size = "cat /var/lib/doortally/agent/bundle-* 2>/dev/null | wc -c"
    with updating(story.laptop, BUNDLE):
        story.machine.wait_until(f"[ $({size}) -gt 20000000 ] && sync")
        story.cut_power()
    story.enter()
    story.still_counts()
    assert int(story.machine.run(size)) > 20_000_000


def test_a_power_cut_while_the_slot_is_written(story):
    with updating(story.laptop, BUNDLE) as result:
        story.until(lambda: any(story.card.peek(story.card.partition(3) + (20 << 20), 1 << 20)))
        story.cut_power()
        story.enter()
        assert result() == (
            "hub: FAILED: it runs 0.0.1: it lost its power while it installed; run the update again",
            1,
        )
    story.still_counts()
    assert story.machine.slots_started == ["A"]


def test_the_release_is_applied_with_24_inside_despite_a_power_cut_during_its_trial(story):
    assert occupancy(story.laptop)["count"] == 24
    with updating(story.laptop, BUNDLE) as result:
        story.until(lambda: story.machine.slots_started == ["A", "B"])
        story.enter()
        story.machine.wait_until(f"test -d {UPDATES}/before")
        story.cut_power()
        assert result() == (f"hub: updated to {VERSION}", 0)
    story.still_counts()
    assert (story.machine.slots_started, story.card.slots) == (["B"], ("B A", 9, 9))
    assert story.machine.run(f"ls {UPDATES} /var/lib/doortally/agent | grep -v :").split() == ["outcome.json"]


def test_a_release_that_does_not_boot_rolls_back_after_a_power_cut_as_the_slots_switch(story):
    (story.folder / "empty/boot").mkdir(parents=True)
    debugfs(
        ROOT_IMAGE,
        *(f"dump /boot/{name} {story.folder}/empty/boot/{name}" for name in ("vmlinuz", "initrd.img")),
    )
    image = story.folder / "empty.ext4"
    subprocess.run(
        [program("mke2fs"), "-qt", "ext4", "-d", story.folder / "empty", image, "100M"], check=True
    )
    with updating(story.laptop, make_bundle(story.folder / "empty.bundle", "9.0.0", image=image)) as result:
        story.until(lambda: story.card.slots == ("A B", 3, 9))
        story.cut_power()
        story.enter()
        said, status = result()
    assert (said.startswith(f"hub: FAILED: it runs {VERSION}:"), status) == (True, 1), said
    story.still_counts()
    assert story.machine.slots_started == ["A", "A", "A", "B"]


def test_a_release_that_migrates_and_fails_its_check_rolls_back_though_the_power_fails_then(story):
    image = story.folder / "failing.ext4"
    subprocess.run(["cp", "--sparse=always", ROOT_IMAGE, image], check=True)
    changes = {
        "coordinator.storage.store": "MIGRATIONS += ('CREATE TABLE later (a)',)",
        "fleet.checks.board": "FULL_MB = LOW_MB = 10**9",
        "fleet.device.update": "TRIES = 2",
    }
    change_release(image, story.folder, "9.0.1", **changes)
    bundle = make_bundle(story.folder / "failing.bundle", "9.0.1", image=image)
    image.unlink()
    with updating(story.laptop, bundle) as result:
        story.until(lambda: story.machine.slots_started[4:] == ["A"])
        story.enter()
        story.machine.wait_until("grep -qs 'TABLE later' /var/lib/doortally/coordinator/coordinator.db*")
        story.until(lambda: story.card.slots == ("B", 0, 9))
        story.cut_power()
        said, status = result()
    assert (f"it runs {VERSION}: the new release failed its checks" in said, status) == (True, 1), said
    story.still_counts()
    assert story.machine.slots_started == ["B"]


def test_every_visit_is_still_open_and_known_by_its_face(story):
    with subscribe(story.laptop) as client:
        story.door.passes("out", 7)
        (left,) = hear(client, f"{AREA}/event", event_type="exited")
    assert left["visit"] in story.visits
    assert story.visits - {left["visit"]} <= end_all_visits(story.laptop, story.inside - 1)
