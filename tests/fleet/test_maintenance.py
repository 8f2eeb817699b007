"""A running site, looked after from the laptop: pushes, renewals, backups and new SD cards."""

import base64
import gzip
import json
import os
import shutil
import sqlite3
import ssl
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, closing

import pytest
from typer.testing import CliRunner

from doortally.cli import app
from doortally.config.values import DAY
from doortally.coordinator.storage.backup import HISTORY, export_history, restore_history
from doortally.coordinator.storage.history import History
from doortally.coordinator.storage.store import Store
from doortally.fleet.device import agent
from doortally.fleet.device.layout import DRAWING
from doortally.fleet.laptop.project import Project
from doortally.fleet.laptop.remote import Remote
from doortally.protocol.tls import expiry, expiry_warning
from support.boards import Board, Laptop, mosquitto
from support.broker import free_port
from support.site import deliver, passage, stored_visits, template

COUNT = "doortally/areas/hall/count"
DRAWN = (
    '{"version":1,"drawn":{"line":[[0.0,0.6],[1.0,0.6]],"ignore":[]},"configured":{"line":null,"ignore":[]}}'
)


@pytest.fixture
def laptop(tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("make")
    return laptop


def boards(laptop, folder, **options):
    return [Board(folder / name, *laptop.card(name).parent.iterdir(), **options) for name in ("hub", "exit")]


def test_a_push_changes_only_what_was_edited_and_keeps_the_count(laptop, tmp_path):
    hub, exit_ = boards(laptop, tmp_path)
    with hub, exit_:
        deliver(hub.running["node-front-in"], passage(1), passage(2))
        before = hub.running | {"other": exit_.running["agent"]}
        laptop.site["areas"]["hall"]["capacity"] = 2
        assert laptop.run("push") == "hub: updated\nexit: up to date\n"
        after = hub.running | {"other": exit_.running["agent"]}
        assert {name for name in before if before[name] is not after[name]} == {"coordinator", "agent"}
        assert hub.running["coordinator"].snapshot().areas["hall"].full

        laptop.site["prefix"] = "town/doors"
        assert laptop.run("push") == "hub: updated\nexit: updated\n"
        deliver(exit_.running["node-front-out"], passage(1, shot=1))
        with laptop.subscriber("sign") as sign:
            sign.wait("town/doors/areas/hall/count", b"1")


def test_an_absent_device_fails_alone_and_an_old_folder_rolls_nothing_back(laptop, tmp_path):
    shutil.copytree(laptop.folder, tmp_path / "old")
    old = Laptop(tmp_path / "old", dict(laptop.site))
    with boards(laptop, tmp_path, only=["broker", "agent"])[0]:
        laptop.site["name"] = "Library"
        printed = laptop.run("push", "--wait=5", status=1)
        assert "hub: updated\nexit: FAILED: it does not answer" in printed
        assert "runs newer settings" in old.run("push", "hub", status=1)


@pytest.mark.parametrize("age", [5 * 365 + 10, 20 * 365 + 10], ids=["broker's", "authority's"])
def test_even_a_certificate_that_has_ended_is_renewed_with_no_visit(tmp_path, age):
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("push", status=2)
    Project(laptop.path, may_create=True, now=time.time() - age * DAY).make()
    hub, exit_ = boards(laptop, tmp_path)
    with hub, exit_:
        deliver(hub.running["node-front-in"], passage(1), passage(2))
        assert "ended on" in expiry_warning(
            hub.running["node-front-in"].link.certificate.encode(), time.time()
        )
        with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
            laptop.subscriber("sign")
        assert "hub: updated" in laptop.run("push")
        node = exit_.running["node-front-out"]
        deliver(node, passage(1, shot=1))
        assert expiry(node.link.certificate.encode()) > time.time() + 1800 * DAY
        with laptop.subscriber("sign") as sign:
            sign.wait(COUNT, b"1")


def test_a_long_answer_arrives_whole_across_a_lost_connection(laptop, tmp_path, monkeypatch):
    result = os.urandom(2_000_000)
    with boards(laptop, tmp_path, only=["broker", "agent"])[0] as hub:
        monkeypatch.setattr(
            agent, "run_doortally", lambda *_: hub.running["agent"].link.reconnect() or result
        )
        with Remote(Project(laptop.path), 60) as remote:
            assert remote.ask("hub", "history") == result


def rows(state_dir, query):
    with closing(sqlite3.connect(state_dir / "coordinator.db")) as sql:
        return sql.execute(query).fetchall()


def test_a_site_is_reflashed_from_its_backup_on_another_laptop(laptop, tmp_path):
    learnt = "SELECT * FROM site WHERE key LIKE 'learnt/%' OR key LIKE 'cameras/%' ORDER BY key"
    hub, exit_ = boards(laptop, tmp_path / "old")
    with hub, exit_:
        start = time.monotonic() - 600
        deliver(hub.running["node-front-in"], *(passage(person, start + 5 * person) for person in range(50)))
        deliver(exit_.running["node-front-out"], *(passage(n, start + 300 + 5 * n, 1) for n in range(45)))
        coordinator = hub.running["coordinator"]
        coordinator.flush()
        (exit_.layout.state("node-front-out") / DRAWING).write_text(DRAWN)
        archive = laptop.run("backup").strip()
        epoch = coordinator.snapshot().areas["hall"].epoch
        quarters = coordinator.history.quarters("hall", 0, 2**40)
    state = hub.layout.state("coordinator")
    assert len(rows(state, "SELECT * FROM secrets WHERE key LIKE 'template/%'")) == 5
    assert any(key == "learnt/hall" for key, _ in rows(state, learnt))

    with zipfile.ZipFile(archive) as opened:
        assert opened.namelist() == ["site.yaml", "secrets.json", "doortally-history.bin"]
        raw = gzip.decompress(opened.read("doortally-history.bin"))
    kept = {
        key: value for line in raw.splitlines() for key, value in json.loads(line).get("records", {}).items()
    }
    assert set(kept) == {"site", "learnt/hall", "cameras/hall", "timeline"}
    raw += b"".join(map(base64.b64decode, kept.values()))
    secrets = [value[-32:] for (value,) in rows(state, "SELECT value FROM secrets")]
    secrets += [(state / "coordinator.key").read_bytes(), b"template/"]
    assert not any(secret in raw for secret in secrets + [template(n).to_bytes()[-32:] for n in range(50)])

    other = Laptop(tmp_path / "other", laptop.site)
    assert CliRunner().invoke(app, ["site", "restore", archive, str(other.folder)]).exit_code == 0
    assert len(other.run("reissue").splitlines()) == 3
    hub, exit_ = boards(other, tmp_path / "new")
    with hub, exit_, laptop.subscriber("sign") as sign:
        assert "History and calibration come from the backup" in hub.report
        assert [path.name for path in hub.boot.iterdir()] == ["doortally-report.txt"]
        assert (exit_.layout.state("node-front-out") / DRAWING).read_text() == DRAWN
        coordinator = hub.running["coordinator"]
        assert rows(hub.layout.state("coordinator"), learnt) == rows(state, learnt)
        restored = coordinator.history.quarters("hall", 0, 2**40)
        assert restored == quarters._replace(closing=(*quarters.closing[:-1], 0))
        assert coordinator.history.doors("hall", 0, 2**40) == ["front"]
        assert len(stored_visits(coordinator.history)) == 45
        deliver(hub.running["node-front-in"], passage(99))
        sign.wait(COUNT, b"1")
        occupancy = coordinator.snapshot().areas["hall"]
        assert (occupancy.epoch != epoch, occupancy.seq, occupancy.entries) == (True, 1, 1)

    # The same files on a card that is in use replace nothing.
    (exit_.layout.state("node-front-out") / DRAWING).write_text("newer")
    for board in boards(other, tmp_path / "new"):
        board.power_on()
    assert "was not used" in hub.report
    assert (
        sum(History(hub.layout.state("coordinator") / "coordinator.db").quarters("hall", 0, 2**40).entries)
        == 51
    )
    assert (exit_.layout.state("node-front-out") / DRAWING).read_text() == "newer"


def test_a_dead_nodes_card_is_reissued_with_its_drawing_and_needs_no_push(laptop, tmp_path, monkeypatch):
    monkeypatch.setattr(agent, "run_doortally", lambda *_: b"history")
    hub, exit_ = boards(laptop, tmp_path)
    with hub:
        with exit_:
            (exit_.layout.state("node-front-out") / DRAWING).write_text(DRAWN)
            laptop.run("backup")
        assert laptop.run("reissue", "exit") == f"{laptop.card('exit')}\n"
        with Board(tmp_path / "spare", laptop.card("exit")) as spare:
            assert spare.running["node-front-out"].wait_ready(60)
            assert (spare.layout.state("node-front-out") / DRAWING).read_text() == DRAWN


def test_with_the_site_dark_a_backup_still_holds_the_authority_and_says_what_it_lacks(
    laptop, tmp_path, caplog
):
    laptop.run("backup", "--to", tmp_path / "b.zip", "--via", free_port(), "--wait=0.2", status=1)
    assert "lacks the history" in caplog.text
    assert zipfile.ZipFile(tmp_path / "b.zip").namelist() == ["site.yaml", "secrets.json"]

    laptop.run("reissue", "--backup", tmp_path / "b.zip")
    assert "no history or calibration comes back" in caplog.text

    stranger = Laptop(tmp_path / "stranger")
    stranger.run("make")
    assert "of another site" in stranger.run("reissue", "--backup", tmp_path / "b.zip", status=2)
    assert "no backup" in laptop.run("reissue", "--backup", laptop.path, status=2)
    refused = CliRunner().invoke(app, ["site", "restore", str(tmp_path / "b.zip"), str(stranger.folder)])
    assert "is in the way" in str(refused.exception)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"junk",
        gzip.compress(b'{"format": 1, "schema": 1}\n')[:-3],
        gzip.compress(b'{"format": 1, "schema": 99}\n'),
        gzip.compress(b'{"format": 1, "schema": 1}\n{"table": "secrets", "records": {"a": ""}}'),
        gzip.compress(b'{"format": 1, "schema": 1}\n{"table": "hours", "rows": [[1]]}'),
    ],
    ids=["empty", "junk", "cut", "later", "other table", "other columns"],
)
def test_a_damaged_history_is_set_aside(tmp_path, caplog, data):
    (tmp_path / HISTORY).write_bytes(data)
    restore_history(tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("*.damaged-1")] == [data]
    assert len(list(tmp_path.iterdir())) == 1
    assert "the backup cannot be used" in caplog.text


def test_the_commands_that_the_units_run_bring_a_reissued_coordinator_up(laptop, tmp_path):
    Store(tmp_path / "old").close()
    with closing(sqlite3.connect(tmp_path / "old/coordinator.db")) as sql, sql:
        sql.execute("INSERT INTO quarters VALUES ('hall', 3600, 7, 6, 5, 0, 4, 3.5)")
    hub, doortally = Board(tmp_path, laptop.card("hub")), [sys.executable, "-m", "doortally"]
    with (hub.boot / "doortally-history.bin").open("wb") as out:
        export_history(tmp_path / "old", out)
    apply = [*doortally, "device", "apply", "--boot", hub.boot, "--root", hub.layout.root]
    assert "restart doortally-node@front-in.service" in subprocess.check_output(apply, text=True)
    with ExitStack() as stack:
        stack.enter_context(mosquitto(hub.layout.services / "broker/mosquitto.conf", tmp_path / "cwd"))
        for service, command in (("coordinator", ["coordinator"]), ("agent", ["device", "agent"])):
            config = hub.layout.services / service / "config.yaml"
            process = stack.enter_context(subprocess.Popen([*doortally, *command, "--config", config]))
            stack.callback(process.terminate)
        with laptop.subscriber("sign") as sign:
            sign.wait(COUNT, b"0")
        assert laptop.run("push", "hub", "--wait=60") == "hub: up to date\n"
    assert rows(hub.layout.state("coordinator"), "SELECT * FROM quarters") == [
        ("hall", 3600, 7, 6, 5, 0, 4, 3.5)
    ]
