"""A board and the file on its boot partition."""

import configparser
import os
import random
import re
import shutil
import stat

import pytest

from doortally.config.yamlfile import read_yaml
from doortally.fleet.device import admin
from doortally.fleet.device.card import Card, page_password
from doortally.fleet.device.layout import REFUSAL, UPDATE, unit
from doortally.fleet.laptop.project import Project
from doortally.system.passwords import verify_password
from support.boards import Board, Laptop, site_file
from support.needs import ROOT
from support.usb import plug_in_usb_camera

WIFI = {"country": "uk", "ssid": "Café; #1", "password": r" a\b #c'd;"}


@pytest.fixture
def laptop(tmp_path):
    laptop = Laptop(tmp_path / "laptop", site_file(wifi=WIFI))
    laptop.run("make")
    return laptop


def files(board):
    run = board.layout.root / "run"
    return {str(path.relative_to(run)): path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_the_report_lists_the_cameras_that_are_plugged_in_at_each_start(laptop, tmp_path):
    board = Board(tmp_path, laptop.card("hub"))
    board.power_on()
    assert "No USB or ribbon camera" in board.report
    plug_in_usb_camera(board.layout.root, 0, "Logi", serial="A1")
    board.power_on()
    assert board.report.startswith("APPLIED.")
    assert board.report.endswith("source:\n/dev/v4l/by-id/usb-Logi_A1-video-index0  (Logi)\n")
    assert board.report.count("CAMERAS") == 1


def test_a_card_is_applied_and_moved_off_the_boot_partition(laptop, tmp_path):
    board = Board(tmp_path, laptop.card("hub"))
    # A second name for the same bytes shows what an undelete tool would find.
    os.link(board.boot / "doortally.yaml", tmp_path / "remains")
    started = board.power_on()
    assert list(started) == ["broker", "coordinator", "node-front-in", "agent"]
    assert all((ROOT / "systemd" / unit(name).replace("front-in", "")).exists() for name in started)
    assert [path.name for path in board.boot.iterdir()] == ["doortally-report.txt"]
    assert not any((tmp_path / "remains").read_bytes())
    assert board.report.startswith("APPLIED. This is lib-hub.local.")
    card = read_yaml(board.layout.card, Card)
    assert card.key not in board.report
    assert WIFI["password"] not in board.report
    for path in board.layout.root.rglob("*"):
        assert path.is_dir() or not path.stat().st_mode & (stat.S_IRWXO | stat.S_IWGRP), path

    # Later boots need no file, and write nothing but memory. One ends a wipe that a power cut stopped.
    shutil.copy(laptop.card("hub"), board.boot / ".doortally-erasing")
    before, stored = files(board), board.layout.card.stat().st_mtime_ns
    assert board.power_on() == started
    assert (files(board), board.layout.card.stat().st_mtime_ns) == (before, stored)
    assert board.provision() == {}
    assert len(list(board.boot.iterdir())) == 1


def test_a_card_holds_only_its_own_devices_secrets(laptop):
    laptop.site["devices"]["hub"]["cameras"]["front-in"]["source"] = "rtsp://admin:hub-secret@cam/1"
    laptop.site["devices"]["exit"]["wifi"] = False
    assert "hub-secret" not in laptop.run("make")
    vault = Project(laptop.path).vault
    hub, node = (laptop.card(name).read_text() for name in ("hub", "exit"))
    for secret in (vault.authority.key.splitlines()[1], vault.installer, *vault.subscribers.values()):
        assert secret not in hub + node
    assert vault.devices["exit"].key not in hub
    for secret in (vault.devices["hub"].key, "hub-secret", "PRIVATE KEY", "Café", "$7$"):
        assert secret in hub
        assert secret not in node


def test_one_board_runs_two_cameras_each_with_its_login_state_and_page(laptop, tmp_path):
    device = laptop.site["devices"]["exit"]
    device["page"] = True
    device["cameras"]["side"] = {
        "door": "front",
        "direction": "out",
        "source": "/dev/video2",
        "size": "320x240",
    }
    printed = laptop.run("make")
    board = Board(tmp_path, laptop.card("exit"))
    assert list(board.power_on()) == ["node-front-out", "node-side", "agent"]
    first, second = board.config("node-front-out"), board.config("node-side")
    assert first.state_dir != second.state_dir
    assert first.broker.password != second.broker.password
    assert second.node.size == (320, 240)
    for config in (first, second):
        assert f"https://lib-exit.local:{config.node.web.listen.port} ({config.node.id})" in printed
    password = page_password(read_yaml(board.layout.card, Card).key, "page")
    assert f"admin, {password}" in printed
    assert verify_password(password, second.node.web.password_hash)

    # Neither a renewed certificate nor the other camera's removal restarts a node.
    del device["cameras"]["side"]
    certificate = first.node.web.cert.read_bytes()
    laptop.run("make", "--renew")
    (board.boot / "doortally.yaml").write_bytes(laptop.card("exit").read_bytes())
    assert board.provision() == {"node-side": "stop", "agent": "restart"}
    assert first.node.web.cert.read_bytes() != certificate


def test_nodes_dial_the_coordinator_by_its_avahi_name(laptop, tmp_path):
    del laptop.site["devices"]["hub"]["address"]
    laptop.run("make")
    board = Board(tmp_path, laptop.card("exit"))
    board.power_on()
    assert board.config("node-front-out").broker.address.host == "lib-hub.local"


def test_wifi_names_and_passwords_stay_text(laptop, tmp_path):
    laptop.site["wifi"] = WIFI | {"others": [{"ssid": "[ipv4]\nmethod=disabled", "hidden": True}]}
    laptop.site["time_server"] = "ntp.example.org"
    laptop.run("make")
    board = Board(tmp_path, laptop.card("exit"))
    board.power_on()
    first, second = (configparser.ConfigParser() for _ in range(2))
    first.read(board.layout.networks / "doortally-0.nmconnection")
    second.read(board.layout.networks / "doortally-1.nmconnection")
    assert bytes(map(int, first["wifi"]["ssid"].split(";")[:-1])).decode() == WIFI["ssid"]
    assert first["wifi-security"]["psk"] == r"\sa\\b\s#c'd;"
    assert second.sections() == ["connection", "wifi"]
    assert read_yaml(board.layout.card, Card).wifi.country == "GB"
    assert files(board)["systemd/timesyncd.conf.d/doortally-server.conf"] == b"[Time]\nNTP=ntp.example.org\n"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("doortally.yaml", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("doortally.yaml.txt", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("DOORTALLY.YML", lambda text: text.rstrip().encode()),
        (
            "doortally (1).yaml",
            lambda text: (
                text.replace("'127.0.0.1:", "‘127.0.0.1:").replace("'\nbroker_", "’\nbroker_").encode()
            ),
        ),
    ],
)
def test_files_as_notepad_and_textedit_save_them(laptop, tmp_path, name, save):
    board = Board(tmp_path, laptop.card("hub"))
    board.power_on()
    clean = files(board)
    board.layout.card.unlink()
    (board.boot / name).write_bytes(save(laptop.card("hub").read_text()))
    (board.boot / f"._{name}").write_bytes(b"\0\5\26\7")
    board.power_on()
    assert files(board) == clean
    assert not (board.boot / name).exists()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text.replace("direction: in", "direction: inn", 1), "direction: 'inn' is not a choice"),
        (lambda text: text.replace("  country", "\tcountry"), "indent with spaces, not tabs"),
        (lambda text: "{\\rtf1\\ansi " + text, "TextEdit: Format, Make Plain Text"),
        (lambda text: text[: len(text) // 2], "doortally.yaml:"),
        (lambda text: text[:-9], "key or certificate was changed"),
        (lambda text: text.replace("front-in", "side-in"), "an id, key or certificate was changed"),
        (lambda text: re.sub(r"127.0.0.1:\d+", "127.0.0.1:0", text), "has port 0"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace("format: 1", "format: 2"), "use the same release"),
        (lambda text: text.replace("MIGHAg", "MIGHBg"), "key or certificate was changed"),
        (lambda text: text.replace("  installer:", '  "x\\ntopic #":'), "logins"),
        (lambda text: "site: lib\nareas: {hall: }\ndevices: {}", "is the site file"),
    ],
)
def test_a_wrong_file_is_reported_and_the_last_good_one_runs(laptop, tmp_path, spoil, said):
    board = Board(tmp_path, laptop.card("hub"))
    started, good = board.power_on(), files(board)
    (board.boot / "doortally.yaml").write_text(spoil(laptop.card("hub").read_text()))
    assert board.power_on() == started
    assert files(board) == good
    assert board.report.startswith("NOT APPLIED. The device runs with its last good settings.")
    assert said in board.report
    assert (board.boot / "doortally.yaml").exists()


def test_a_board_with_no_card_or_with_two_says_so_and_starts_nothing(laptop, tmp_path):
    board = Board(tmp_path)
    assert board.power_on() == {}
    assert "There is no doortally.yaml" in board.report
    for name in ("doortally.yaml", "doortally.yaml.txt"):
        (board.boot / name).write_bytes(laptop.card("hub").read_bytes())
    assert board.power_on() == {}
    assert "Keep one" in board.report


def test_root_takes_no_update_on_the_agents_word(laptop, tmp_path):
    board = Board(tmp_path, laptop.card("exit"))
    board.power_on()
    state, other = board.layout.state("agent"), laptop.card("hub").read_bytes()
    forged = admin.lock(admin.Ask(id="a", job="update", card=other), "0" * 64)
    (tmp_path / "precious").write_text("precious")
    (state / f"{REFUSAL}.new").symlink_to(tmp_path / "precious")
    for plant in (
        lambda path: path.write_bytes(forged),
        lambda path: path.symlink_to(laptop.card("hub")),
        os.mkfifo,
    ):
        plant(state / UPDATE)
        assert board.provision() == {}
        assert [path.name for path in state.iterdir()] == [REFUSAL]
    assert (tmp_path / "precious").read_text() == "precious"


def test_no_damage_to_a_card_stops_the_boot(laptop, tmp_path):
    board, rng = Board(tmp_path, laptop.card("hub")), random.Random(1)
    lines = laptop.card("hub").read_bytes().splitlines(keepends=True)
    board.power_on()
    for _ in range(150):
        spoilt, at = list(lines), rng.randrange(len(lines))
        cut = rng.randrange(len(lines[at]))
        junk = rng.choice([b"", b"\n", b"\xff", b"'", b": ", b"[", b"-1", b"\xc3\xa9", rng.choice(lines)])
        spoilt[at] = lines[at][:cut] + junk + rng.choice([b"\n", lines[at][cut + 1 :]])
        board.layout.card.write_bytes(b"".join(lines))
        (board.boot / "doortally.yaml").write_bytes(b"".join(spoilt))
        board.provision()
        assert board.report.startswith("NOT") == (board.boot / "doortally.yaml").exists()
        for path in board.layout.configs():
            board.config(path.parent.name)
