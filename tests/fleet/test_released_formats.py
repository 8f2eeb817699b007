"""What version 0.1.0 stored still opens. The samples were made by that release, and are never remade."""

import shutil
import tarfile
from types import SimpleNamespace

import yaml
from typer.testing import CliRunner

from doortally import load_pack
from doortally.cli import app
from doortally.config.services import NodeConfig
from doortally.coordinator.storage.backup import restore_history
from doortally.coordinator.storage.store import Store
from doortally.fleet.device.layout import DRAWING
from doortally.node.drawing import Drawings
from support.boards import Board, Laptop
from support.needs import ROOT

SAMPLES = ROOT / "tests/samples/1"


def laptop_at(folder):
    return Laptop(folder, yaml.safe_load((folder / "site.yaml").read_text()))


def test_a_card_makes_a_node(tmp_path):
    board = Board(tmp_path)
    shutil.copy(SAMPLES / "card.yaml", board.boot / "doortally.yaml")
    board.power_on()
    assert board.report.startswith("APPLIED")
    node = board.config("node-front-out").node
    assert (node.id, node.door, node.direction) == ("front-out", "front", "out")


def test_a_site_folder_keeps_its_authority_and_logins(tmp_path):
    with tarfile.open(SAMPLES / "site.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    kept = [tmp_path / "site/ca.crt", *tmp_path.glob("site/subscribers/*/login.json")]
    before = [path.read_bytes() for path in kept]
    laptop_at(tmp_path / "site").run("make")
    assert len(kept) == 4
    assert [path.read_bytes() for path in kept] == before


def test_a_backup_brings_back_its_history_and_drawing(tmp_path):
    archive = SAMPLES / "backup.zip"
    assert CliRunner().invoke(app, ["site", "restore", str(archive), str(tmp_path / "site")]).exit_code == 0
    laptop = laptop_at(tmp_path / "site")
    laptop.run("reissue", "--backup", archive)
    hub, exit_ = (Board(tmp_path / name, *laptop.card(name).parent.iterdir()) for name in ("hub", "exit"))
    hub.power_on()
    exit_.power_on()
    assert (exit_.layout.state("node-front-out") / DRAWING).read_bytes() == (SAMPLES / DRAWING).read_bytes()
    restore_history(hub.layout.state("coordinator"))
    store = Store(hub.layout.state("coordinator"))
    quarters = store.history.quarters("hall", 0, 2**40)
    assert (sum(quarters.entries), sum(quarters.exits)) == (5, 3)
    assert len(list(store.history.visits("hall", 0, 2**40))) == 3
    store.close()


def test_a_drawing_is_restored(tmp_path):
    shutil.copy(SAMPLES / DRAWING, tmp_path)
    node = SimpleNamespace(
        config=NodeConfig(id="a", area="hall", door="front", direction="in", source="a.mp4")
    )
    Drawings(node, tmp_path).restore()
    assert node.doorway.line == ((0.1, 0.6), (0.9, 0.6))
    assert node.doorway.ignore == (((0, 0), (0.2, 0), (0.2, 0.3)),)


def test_a_pack_keeps_its_fingerprint():
    assert load_pack(SAMPLES / "pack").fingerprint == "03b1dc41a1996ecf"
