"""`doortally site update`, on loopback. `make update-test` does the same to the real image."""

import json
import os
import sqlite3
import time
import zipfile
from contextlib import ExitStack, closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import pkcs7

from doortally.fleet.checks.findings import Finding
from doortally.fleet.device import agent, trial, update, uploads
from doortally.fleet.device.admin import Part, is_older
from doortally.fleet.device.layout import DRAWING, Layout
from doortally.fleet.laptop import authority, rollout
from doortally.fleet.laptop.bundle import read_bundle
from doortally.fleet.laptop.project import Project
from doortally.node.delivery.outbox import Outbox
from support.boards import Laptop, site_file
from support.site import deliver, passage, stored_visits
from support.updates import UpdatingBoard, small_bundle

COUNT = "doortally/areas/hall/count"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("doortally.fleet.device.layout.ARCHITECTURE", "arm64")
    monkeypatch.setattr(update, "PAUSE_S", 0)
    monkeypatch.setattr(rollout, "POLL_S", 0.05)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("bundles"), {}

    def bundle(*release):
        return made.get(release) or made.setdefault(release, small_bundle(folder, *release))

    return bundle


@pytest.fixture
def site(tmp_path):
    """The hub and `exit` have the image, and `side` has the package."""
    settings = site_file()
    camera = {"door": "front", "direction": "in", "source": "/dev/video0"}
    settings["devices"]["side"] = {"page": False, "cameras": {"side-in": camera}}
    laptop = Laptop(tmp_path / "laptop", settings)
    laptop.run("make")
    with ExitStack() as stack:
        for name, route in (("hub", "image"), ("exit", "image"), ("side", "package")):
            board = UpdatingBoard(tmp_path / name, laptop.card(name), route=route)
            setattr(laptop, name, stack.enter_context(board))
        yield laptop


def hall(site):
    return site.hub.running["coordinator"].snapshot().areas["hall"]


def test_every_device_is_updated_with_the_coordinator_first_and_nothing_is_lost(site, bundles, monkeypatch):
    deliver(site.hub.running["node-front-in"], *map(passage, range(24)))
    drawing = site.exit.layout.state("node-front-out") / DRAWING
    drawing.write_text("drawn")
    before, order = hall(site), []
    for name in ("hub", "exit", "side"):
        getattr(site, name).during_trial = lambda name=name: order.append(name)
    # A camera that was dead before is no reason to refuse a release.
    site.exit.findings = [Finding("camera", "failed", "unplugged")]

    assert site.run("update", bundles("1.10.0")).splitlines() == [
        f"{name}: updated to 1.10.0" for name in ("hub", "exit", "side")
    ]
    assert (len(order), order[0]) == (3, "hub")
    assert "rauc status mark-good" in site.hub.commands
    assert (hall(site).epoch, hall(site).count, drawing.read_text()) == (before.epoch, 24, "drawn")
    with site.subscriber("dash") as dash:
        deliver(site.exit.running["node-front-out"], passage(7, shot=1))
        site.hub.running["coordinator"].flush()
        dash.wait(COUNT, b"23")
    assert len(stored_visits(site.hub.running["coordinator"].history)) >= 1
    assert [path.name for path in site.hub.layout.updates.iterdir()] == ["outcome.json"]
    assert not list(site.hub.layout.state("agent").iterdir())

    assert site.run("update", bundles("1.10.0")).count("up to date, on 1.10.0") == 3
    assert "to go back to 1.9.0, add --older" in site.run("update", bundles("1.9.0"), "side", status=1)
    # The package that was kept makes a way back.
    assert "side: FAILED: it runs 1.10.0" in site.run(
        "update", bundles("2.0.0", "migrates"), "side", status=1
    )
    assert site.run("update", bundles("1.9.0"), "side", "--older") == "side: updated to 1.9.0\n"
    monkeypatch.setattr(agent, "run_check", lambda _: b"[]")
    releases = {name: found[0]["detail"] for name, found in json.loads(site.run("check", "--json")).items()}
    assert (releases["hub"], releases["side"]) == ("1.10.0, from the image", "1.9.0, from the package")


def test_a_release_that_fails_on_the_first_device_reaches_no_other(site, bundles):
    assert site.run("update", bundles("2.0.0", "never-starts"), "exit", "hub", status=1).splitlines() == [
        "exit: not updated, since another device failed",
        "hub: FAILED: it runs 1.0.0: the new release did not start",
    ]
    assert not site.exit.commands


def test_a_device_with_another_processor_is_passed_over(site, bundles):
    said = site.run("update", bundles("2.0.0", "works", "amd64"), "side")
    assert (said, site.side.commands) == (
        "side: passed over, since it needs the release's bundle for arm64\n",
        [],
    )


def test_a_coordinator_that_migrates_and_fails_goes_back_with_every_passage(site, bundles):
    deliver(site.hub.running["node-front-in"], *map(passage, range(24)))
    before = hall(site)

    def someone_enters():
        node = site.side.running["node-side-in"]
        node.send(passage(50))
        assert not node.drain(1.5)

    site.hub.during_trial = someone_enters
    said = site.run("update", bundles("2.0.0", "migrates"), "hub", status=1)
    assert (
        said == "hub: FAILED: it runs 1.0.0: the new release failed its checks (board, pack: it is missing)\n"
    )
    assert "rauc status mark-good" not in site.hub.commands
    deliver(site.side.running["node-side-in"])
    assert (hall(site).epoch, hall(site).count) == (before.epoch, 25)
    deliver(site.hub.running["node-front-in"], passage(51))
    assert not list(site.hub.layout.updates.rglob("*.key"))


def signed_by_a_page(project):
    """A stolen board holds a key and a certificate from the site's own authority."""
    page = authority.issue(project.vault.authority, ["lib-exit.local"], 0, time.time() + 999)
    key = serialization.load_pem_private_key(page.key.encode(), None)
    signer = x509.load_pem_x509_certificate(page.cert.encode()), key, hashes.SHA256()
    return lambda _, __, manifest: (
        pkcs7.PKCS7SignatureBuilder()
        .set_data(manifest)
        .add_signer(*signer)
        .sign(serialization.Encoding.DER, [pkcs7.PKCS7Options.Binary])
    )


def test_the_device_itself_refuses_a_wrong_bundle(site, bundles, monkeypatch):
    def refusal(device, version="2.0.0"):
        said = site.run("update", bundles(version), device, status=1)
        assert getattr(site, device).layout.release == "1.0.0"
        return said

    sign, stranger = authority.sign_release, authority.new_authority("lib", time.time())
    for signer in (lambda _, __, text: sign(stranger, [], text), signed_by_a_page(Project(site.path))):
        with monkeypatch.context() as patch:
            patch.setattr(authority, "sign_release", signer)
            assert "not signed by this site" in refusal("exit")
    with monkeypatch.context() as patch:
        patch.setattr(rollout, "is_older", lambda *_: False)
        assert "0.9.0 is older than its 1.0.0" in refusal("exit", "0.9.0")
    with monkeypatch.context() as patch:
        package = read_bundle(bundles("2.0.0"))["package"]
        patch.setattr(rollout.Rollout, "_plan", lambda *_: package)
        assert "is for doortally-package-arm64" in refusal("exit")

    agent_folder = site.side.layout.state("agent")
    (agent_folder / f"bundle-{package.name}").write_bytes(os.urandom(1000))
    assert "damaged" in refusal("side")
    # What was refused is gone, so another try starts afresh.
    assert site.run("update", bundles("2.0.0"), "side") == "side: updated to 2.0.0\n"


def test_a_device_that_still_trusts_the_former_authority_takes_the_signature(tmp_path, bundles):
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("make")
    vault, payload = Project(laptop.path).vault, read_bundle(bundles("2.0.0"))["image"]
    former = vault.authority.cert
    vault.replace_authority(time.time())
    signature = authority.sign_release(vault.authority, vault.endorsements, payload.manifest)
    with payload.body() as body:
        (tmp_path / "upload").write_bytes(body.read())
    order = update.Order(id="a", name="b", signature=signature)
    bundle = update.ReceivedBundle(
        UpdatingBoard(tmp_path / "a"), tmp_path, tmp_path / "upload", order, former
    )
    assert bundle.verify() == "2.0.0"


@pytest.mark.parametrize("damage", ["cut", "flipped", "image", "backup", "missing"])
def test_a_wrong_file_is_named_before_any_device_is_dialled(tmp_path, bundles, damage):
    laptop, path, whole = Laptop(tmp_path), tmp_path / "a.bundle", bundles("2.0.0").read_bytes()
    laptop.run("make")
    if damage == "backup":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("site.yaml", "")
    elif damage != "missing":
        flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
        path.write_bytes({"cut": whole[:-5000], "flipped": flipped, "image": os.urandom(9000)}[damage])
    assert ("does not exist" if damage == "missing" else "damaged") in laptop.run("update", path, status=2)


def test_an_upload_goes_on_where_it_stopped_and_takes_no_part_twice(tmp_path):
    layout = Layout(tmp_path)
    layout.state("agent").mkdir(parents=True)

    def send(name, offset, data):
        return uploads.receive(layout, Part(name=name, size=6, offset=offset, data=data))

    assert [send("a", 0, b"12"), send("a", 0, b"12"), send("a", 0, b""), send("a", 4, b"56")] == [2] * 4
    assert send("a", 2, b"3456789") == 6
    assert uploads.upload_path(layout, "a").read_bytes() == b"123456"
    send("b", 0, b"")
    assert [path.name for path in layout.state("agent").iterdir()] == ["bundle-b"]


@pytest.mark.parametrize("migrated", [False, True])
def test_a_roll_back_keeps_an_outbox_unless_the_old_release_could_not_open_it(tmp_path, migrated):
    old, new = Layout(tmp_path, "1"), Layout(tmp_path, "2")
    folder = old.state("node-a")
    Outbox(folder).close()
    old.updates.mkdir()
    trial.write_trial(old, trial.Trial(id="a", release="2", problem="it failed"))
    trial.prepare_data(new)
    with closing(sqlite3.connect(folder / "outbox.db")) as sql:
        sql.executescript("INSERT INTO passages VALUES (1, x'00');" + "PRAGMA user_version = 99" * migrated)
    # A power cut during the trial must not replace the copy.
    trial.prepare_data(new)
    trial.prepare_data(old)
    with closing(Outbox(folder)) as outbox:
        assert len(outbox) == (0 if migrated else 1)
    assert (trial.read_trial(old), trial.read_outcome(old).problem) == (None, "it failed")


def test_releases_are_ordered_by_number():
    releases = ["0.1.0", "0.2.0", "0.2.1", "0.10.0", "1.0.0"]
    assert all(is_older(a, b) == (i < j) for i, a in enumerate(releases) for j, b in enumerate(releases))
