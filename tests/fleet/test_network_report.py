"""The report on the card says what became of the network."""

import pytest

from doortally.fleet.device import network
from doortally.fleet.device.system import System
from support.boards import Board, Laptop, site_file

WIFI = {"country": "PT", "ssid": "Café: staff", "password": "long enough"}
LOOPBACK = "GENERAL.TYPE:loopback\nGENERAL.STATE:100 (connected (externally))\nIP4.ADDRESS[1]:127.0.0.1/8\n"
UNPLUGGED = "GENERAL.TYPE:ethernet\nGENERAL.STATE:20 (unavailable)\n"
JOINED = "100 (connected)\nIP4.ADDRESS[1]:192.0.2.7/24"
WRONG_KEY = 'wlan0: CTRL-EVENT-SSID-TEMP-DISABLED id=0 ssid="x" auth_failures=1 duration=10 reason=WRONG_KEY'


class Radio(System):
    def __init__(self, layout, state, scan="", journal=""):
        super().__init__(layout)
        wifi = [f"GENERAL.TYPE:wifi\nGENERAL.STATE:{state}\n"] if state else []
        self._answers = {"show": "\n".join([LOOPBACK, UNPLUGGED, *wifi]), "--output=cat": journal}
        self._answers["list"] = scan.encode().hex().upper()

    def run(self, *command):
        return self._answers[command[-1]]


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "PATIENCE_S", 0)
    laptop = Laptop(tmp_path / "laptop", site_file(wifi=WIFI))
    laptop.run("make")
    return laptop


def report_after(board, *radio):
    network.observe(Radio(board.layout, *radio))
    board.provision()
    return board.report


def test_each_cause_is_named_and_replaces_the_last(laptop, tmp_path):
    board = Board(tmp_path / "exit", laptop.card("exit"))
    board.power_on()
    applied = board.report.strip()
    for said, *radio in [
        ("no radio was found", None),
        ("no radio is switched on", "20 (unavailable)"),
        ("name not seen. No Wi-Fi called 'Café: staff'", "30 (disconnected)", "Café"),
        ("password refused", "60 (connecting (need authentication))", WIFI["ssid"], WRONG_KEY),
        ("'Café: staff' is in range, but", "50 (connecting (configuring))", WIFI["ssid"]),
        ("no address", "70 (connecting (getting IP configuration))"),
        ("coordinator not found. This device has the address 192.0.2.7, by Wi-Fi", JOINED),
    ]:
        assert report_after(board, *radio).startswith(f"{applied}\n\nNETWORK: {said}")
    with Board(tmp_path / "hub", laptop.card("hub"), only=["broker"]):
        assert report_after(board, JOINED).endswith("by Wi-Fi, and reaches the coordinator.\n")
    assert board.report.count("NETWORK") == 1


def test_a_restart_that_changes_nothing_does_not_write_the_report(laptop, tmp_path):
    board = Board(tmp_path / "hub", laptop.card("hub"))
    board.power_on()
    (board.boot / "doortally.yaml").write_text("wrong")
    assert report_after(board, JOINED).startswith("NOT APPLIED")
    before = (board.boot / "doortally-report.txt").stat().st_mtime_ns
    board.power_on()
    assert "NETWORK: this device has the address" in report_after(board, JOINED)
    assert (board.boot / "doortally-report.txt").stat().st_mtime_ns == before
