"""What 0.1.0 and 0.2.0 stored still opens. Each release made its own samples, which are never remade."""

import shutil
import tarfile
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from doortally import load_pack
from doortally.cli import app
from doortally.config.camera_url import parse_url
from doortally.config.manager import WebhookConfig
from doortally.config.services import NodeConfig
from doortally.coordinator.storage.backup import restore_history
from doortally.coordinator.storage.store import Store
from doortally.counting.doorway import Doorway
from doortally.errors import DoortallyError
from doortally.fleet.device import trial
from doortally.fleet.device.layout import DRAWING
from doortally.node.delivery.handover import Handover
from doortally.node.drawing import Drawings
from doortally.node.sources import CertificatePin
from doortally.subscribers import webhooks
from doortally.system.clock import Clock
from support.boards import Board, Laptop
from support.broker import Subscriber, wait_for
from support.needs import ROOT
from support.pages import served
from support.site import stored_visits

FIRST, SECOND = ROOT / "tests/samples/1", ROOT / "tests/samples/2"
LINE = (0.1, 0.6), (0.9, 0.6)
each_release = pytest.mark.parametrize("samples", [FIRST, SECOND], ids=["0.1.0", "0.2.0"])


def laptop_at(folder):
    return Laptop(folder, yaml.safe_load((folder / "site.yaml").read_text()))


@each_release
def test_a_card_makes_a_node(tmp_path, samples):
    board = Board(tmp_path)
    shutil.copy(samples / "card.yaml", board.boot / "doortally.yaml")
    board.power_on()
    assert board.report.startswith("APPLIED")
    node = board.config("node-front-out").node
    assert (node.id, node.door, node.direction) == ("front-out", "front", "out")


@each_release
def test_a_site_folder_keeps_its_authority_and_logins(tmp_path, samples):
    with tarfile.open(samples / "site.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    kept = [tmp_path / "site/ca.crt", *tmp_path.glob("site/subscribers/*/login.json")]
    before = [path.read_bytes() for path in kept]
    laptop_at(tmp_path / "site").run("make")
    assert len(kept) == 4
    assert [path.read_bytes() for path in kept] == before


@each_release
def test_a_backup_brings_back_its_history_and_drawing(tmp_path, samples):
    archive = samples / "backup.zip"
    assert CliRunner().invoke(app, ["site", "restore", str(archive), str(tmp_path / "site")]).exit_code == 0
    laptop = laptop_at(tmp_path / "site")
    laptop.run("reissue", "--backup", archive)
    hub, exit_ = (Board(tmp_path / name, *laptop.card(name).parent.iterdir()) for name in ("hub", "exit"))
    hub.power_on()
    exit_.power_on()
    assert (exit_.layout.state("node-front-out") / DRAWING).read_bytes() == (samples / DRAWING).read_bytes()
    restore_history(hub.layout.state("coordinator"))
    store = Store(hub.layout.state("coordinator"))
    quarters = store.history.quarters("hall", 0, 2**40)
    assert (sum(quarters.entries), sum(quarters.exits)) == (5, 3)
    assert len(stored_visits(store.history)) == 3
    store.close()


@pytest.mark.parametrize(
    ("samples", "lines"),
    [(FIRST, {"line": LINE}), (SECOND, {"floor_line": LINE, "inside": (0.5, 0.9)})],
)
def test_a_drawing_is_restored(samples, lines):
    node = SimpleNamespace(
        config=NodeConfig(id="a", area="hall", door="front", direction="in", source="a.mp4")
    )
    Drawings(node, samples).restore()
    assert node.doorway == Doorway(ignore=(((0, 0), (0.2, 0), (0.2, 0.3)),), **lines)


def test_a_cameras_certificate_is_still_the_only_one_trusted():
    url, pin = parse_url("rtsps://192.0.2.10:322/a"), CertificatePin(SECOND, read_only=True)
    with pytest.raises(DoortallyError, match="new certificate"):
        pin.verify(url, b"another certificate")
    pin.verify(url, b"a certificate")


def test_what_the_release_before_an_update_left_is_understood():
    layout = SimpleNamespace(updates=SECOND, release="0.3.0")
    assert trial.on_trial(layout).excused == ["front-in/camera"]
    assert trial.read_outcome(layout).problem == "the new release did not start"
    assert Handover(SECOND, "run", Clock()).last_stop.time > 0


def test_waiting_alerts_and_announced_devices_are_taken_over(mosquitto, tmp_path, monkeypatch):
    for name in ("alerts.json", "discovery.json"):
        shutil.copy(SECOND / name, tmp_path)
    posted, gone = [], "homeassistant/device/doortally_area_gone/config"
    monkeypatch.setattr(webhooks, "_post", lambda _, body: posted.append(body) or ("", True, 0))
    hook = WebhookConfig(url="http://127.0.0.1:9/hook", on=("full",))
    with (
        Subscriber(mosquitto.config, gone) as subscriber,
        served(mosquitto, tmp_path, web=None, webhooks=(hook,)),
    ):
        subscriber.wait(gone, b"")
        assert b"hall is full: 4 of 4 inside." in wait_for(lambda: posted)[0]


def test_a_site_with_a_bridge_keeps_its_topics(tmp_path):
    with tarfile.open(SECOND / "site.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    laptop = laptop_at(tmp_path / "site")
    laptop.site["bridge"] = {"address": "localhost"}
    assert "topics under doortally/\n" in laptop.run("make")


def test_a_pack_keeps_its_fingerprint():
    """Both releases have this one format of pack."""
    assert load_pack(FIRST / "pack").fingerprint == "03b1dc41a1996ecf"
