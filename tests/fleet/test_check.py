"""`doortally check`: each failure is found, named, and given a remedy."""

import json
import shutil
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import doortally.cli.check  # noqa: F401
from doortally.cli import app
from doortally.config.services import BrokerConfig, Config
from doortally.config.values import DAY
from doortally.face.pack import load_pack
from doortally.fleet.checks import board, broker, node
from doortally.fleet.checks.service import check_all
from doortally.fleet.laptop.project import Project
from doortally.lab.simulation.doorway import Scene, SimulatedCamera
from doortally.protocol.messages import Health
from support.boards import Board, Laptop
from support.broker import free_port, wait_for
from support.streams import Lens, MjpegCamera


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A coordinator and its node run. The exit's board is provisioned, and its node is stopped."""
    folder = tmp_path_factory.mktemp("site")
    laptop = Laptop(folder / "laptop")
    SimulatedCamera(Scene([], (320, 240)), 1, fps=10).record(folder / "door.mp4")
    laptop.site["devices"]["exit"]["cameras"]["front-out"]["source"] = str(folder / "door.mp4")
    laptop.run("make")
    hub = Board(folder / "hub", laptop.card("hub"), pack=load_pack("lbp", scoring_only=True))
    exit_ = Board(folder / "exit", laptop.card("exit"), only=[])
    with hub, exit_:
        hub.running["node-front-in"].set_health(Health(camera="ok", fps=10))
        yield laptop, hub, exit_


def problems(*configs):
    found = [finding for finding in check_all(configs) if finding.subject != "board" and finding.problem]
    assert all(finding.remedy for finding in found)
    return {finding.check: finding.problem for finding in found if finding.check != "service"}


def test_a_stopped_node_is_tried_from_camera_to_coordinator(site):
    path = site[2].layout.configs()[0]
    result = CliRunner().invoke(app, ["check", "--json", "--config", str(path)])
    levels = {finding["check"]: finding["level"] for finding in json.loads(result.stdout)}
    assert result.exit_code == 0
    for check in ("camera", "frame rate", "pack", "broker", "credentials", "coordinator", "clock", "disk"):
        assert levels[check] == "ok"
    assert {"temperature", "power"} < levels.keys()
    # It leaves no trace on the node's disk or at the coordinator.
    assert not list(site[2].layout.state("node-front-out").iterdir())
    assert [
        each.state for each in site[1].running["coordinator"].snapshot().nodes if each.id == "front-out"
    ] == ["never_seen"]


def test_a_running_node_is_asked_and_not_disturbed(site):
    _, hub, _ = site
    uplink = hub.running["node-front-in"]
    assert uplink.wait_ready(60)
    session = uplink.link.session
    assert problems(hub.config("node-front-in"), hub.config("coordinator")) == {}
    uplink.set_health(Health(camera="covered", checks={"camera": "it shows nothing; uncover the lens"}))
    wait_for(
        lambda: problems(hub.config("node-front-in")) == {"camera": "it shows nothing; uncover the lens"}
    )
    uplink.set_health(Health(camera="ok", fps=10))
    assert uplink.link.session is session


def test_the_laptop_checks_a_device_with_no_shell(site):
    laptop = site[0]
    findings = json.loads(laptop.run("check", "hub", "--json"))["hub"]
    assert {finding["subject"] for finding in findings} == {"coordinator", "front-in", "board"}
    assert "plugged in" in {finding["check"] for finding in findings}
    assert {"check": "settings", "level": "ok"}.items() < findings[-1].items()
    printed = laptop.run("check", "exit", "--wait=5", status=1)
    assert "FAILED   network        it does not answer" in printed
    assert printed.endswith("Devices that passed: 0 of 1\n  failed   exit: network\n")


@pytest.mark.parametrize(
    ("changes", "check", "said"),
    [
        ({"password": "wrong"}, "credentials", "Not authorized"),
        ({"server_name": "other.local"}, "broker", "certificate for another name"),
        ({"ca": None}, "broker", "certificate of another authority"),
        ({"url": f"mqtts://127.0.0.1:{free_port()}"}, "broker", "refuses connections"),
    ],
)
def test_a_wrong_way_to_the_broker_is_named(site, changes, check, said):
    config = site[1].config("coordinator")
    found = problems(replace(config, broker=replace(config.broker, **changes)))
    assert list(found) == [check]
    assert said in found[check]


def test_a_wrong_pack_direction_or_state_folder_is_named(site):
    config = site[2].config("node-front-out")
    assert "there is no pack" in problems(replace(config, pack="none"))["pack"]
    assert "the packs differ" in problems(replace(config, pack="cnn"))["coordinator"]
    assert (
        "expects 'out'" in problems(replace(config, node=replace(config.node, direction="in")))["coordinator"]
    )
    assert "cannot be written in" in board.disk(config.broker.ca / "state").problem


def test_a_slow_absent_or_locked_camera_is_named_without_its_password(site):
    config = site[2].config("node-front-out").node
    with MjpegCamera(Lens(fps=2), login="admin:right") as camera:
        url = camera.url.replace("//", "//admin:right@")
        opened, rate = node.try_camera(replace(config, source=url), None)
        (locked,) = node.try_camera(replace(config, source=url.replace("right", "wrong")), None)
    (absent,) = node.try_camera(replace(config, source=url), None)
    assert [each.level for each in (opened, rate, locked, absent)] == ["ok", "failed", "failed", "failed"]
    assert "add light" in rate.remedy
    assert "password" in locked.problem
    assert not any(word in repr((opened, locked, absent)) for word in (":right", ":wrong"))


@pytest.mark.parametrize(
    ("files", "levels"),
    [
        ({}, ["unknown", "unknown"]),
        ({"class/thermal/thermal_zone0/temp": 55000, "class/hwmon/hwmon1/in0_lcrit_alarm": 0}, ["ok", "ok"]),
        (
            {"class/thermal/thermal_zone0/temp": 83000, "class/hwmon/hwmon1/in0_lcrit_alarm": 1},
            ["failed"] * 2,
        ),
        (
            {
                "class/thermal/thermal_zone0/temp": 75000,
                "devices/platform/soc/soc:firmware/get_throttled": 50000,
            },
            ["warning", "warning"],
        ),
    ],
)
def test_heat_and_power(tmp_path, files, levels):
    for name, value in files.items():
        (tmp_path / "sys" / name).parent.mkdir(parents=True)
        (tmp_path / "sys" / name).write_text(f"{value}\n")
    found = list(board.heat_and_power(root=tmp_path))
    assert [finding.level for finding in found] == levels
    assert all(bool(finding.remedy) == (finding.level in ("warning", "failed")) for finding in found)


def test_a_brown_out_that_is_over_is_remembered_until_the_next_boot(tmp_path):
    def power():
        return list(board.heat_and_power([config], tmp_path))[1].level

    config, alarm = (
        Config(broker=BrokerConfig(url="mqtt://127.0.0.1"), state_dir=tmp_path),
        tmp_path / "sys/class/hwmon/hwmon1/in0_lcrit_alarm",
    )
    alarm.parent.mkdir(parents=True)
    alarm.write_text("0\n")
    (tmp_path / "brown-out-of-an-earlier-boot").touch()
    with board.watch_board(config, SimpleNamespace(certificate=None), {}, tmp_path):
        assert power() == "ok"
        alarm.write_text("1\n")
        wait_for(lambda: not (tmp_path / "brown-out-of-an-earlier-boot").exists())
        alarm.write_text("0\n")
        wait_for(lambda: power() == "warning")


def test_only_the_coordinators_clock_matters():
    now = time.time()
    assert board.clock(0, False, matters=False).level == "ok"
    assert board.clock(0, None, matters=True).level == "failed"
    assert board.clock(now, False, matters=True).level == "warning"
    assert board.clock(now, True, matters=True).level == "ok"


def test_a_service_warns_by_itself_of_a_full_disk_and_of_a_certificate_90_days_ahead(tmp_path, monkeypatch):
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("push", status=2)
    Project(laptop.path, may_create=True, now=time.time() - (5 * 365 - 89) * DAY).make()
    usage = shutil.disk_usage(tmp_path)._replace(free=10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with Board(tmp_path / "hub", laptop.card("hub"), only=["broker"]) as hub:
        config, checks = hub.config("node-front-in"), {}
        with broker.probe(config) as link:
            wait_for(lambda: link.session)
            with board.watch_board(config, link, checks):
                wait_for(lambda: checks)
    assert "the broker: the certificate ends on" in checks["certificate"]
    assert "only 10 MB are free" in checks["disk"]


def test_a_sensor_that_is_not_there_has_not_passed(tmp_path, monkeypatch):
    unknown = list(board.heat_and_power(root=tmp_path))
    monkeypatch.setattr(board, "heat_and_power", lambda _: unknown)
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("make")
    hub = Board(tmp_path / "hub", laptop.card("hub"))
    hub.power_on()
    config = hub.config("node-front-in")
    assert list(board.self_checks(config, broker.probe(config))) == ["disk"]
