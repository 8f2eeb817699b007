"""From a site file to cards, on the laptop."""

import re
import stat
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from doortally.cli import app
from doortally.config.values import DAY
from doortally.config.yamlfile import parse_yaml, read_yaml
from doortally.config.yamlwriter import to_yaml
from doortally.errors import UsageError
from doortally.fleet.device.card import Card, Network
from doortally.fleet.laptop import sitefile
from doortally.fleet.laptop.project import Project
from doortally.protocol.tls import expiry
from support.boards import Laptop, site_file
from support.needs import ROOT

CAMERA = {"door": "front", "direction": "out", "source": "/dev/video0"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_example_makes_cards_and_says_what_to_flash(tmp_path, caplog):
    path = tmp_path / "new" / "site.yaml"
    assert CliRunner().invoke(app, ["site", "init", str(path)]).exit_code == 0
    assert "is still the example's" in str(CliRunner().invoke(app, ["site", "make", str(path)]).exception)
    assert not (path.parent / "cards").exists()
    path.write_text(path.read_text().replace("put the password here", "a real password"))
    printed = CliRunner().invoke(app, ["site", "make", str(path)]).stdout
    assert re.findall(r"flash +(the doortally image|Raspberry Pi OS)", printed) == [
        "the doortally image",
        "Raspberry Pi OS",
    ]
    assert "https://library-hub.local:8443" in printed
    assert not caplog.messages
    assert not any(file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for file in contents(path.parent))


def test_running_again_changes_nothing_and_an_edit_changes_only_its_cards(tmp_path):
    laptop = Laptop(tmp_path)
    laptop.run("make")
    before = contents(tmp_path)
    assert "changed" not in laptop.run("make")
    assert contents(tmp_path) == before
    laptop.site["areas"]["hall"]["capacity"] = 50
    laptop.run("make")
    changed = {path for path, data in contents(tmp_path).items() if data != before[path]}
    assert changed == {laptop.path, laptop.card("hub"), tmp_path / "secrets.json"}


def test_a_device_left_out_by_mistake_gets_its_card_back_unless_revoked(tmp_path, caplog):
    laptop = Laptop(tmp_path)
    laptop.run("make")
    card, device = laptop.card("exit").read_bytes(), laptop.site["devices"].pop("exit")
    laptop.run("make")
    assert not laptop.card("exit").parent.exists()
    assert "door 'front' has no camera with direction 'out'" in caplog.text
    assert "'exit' has left the site file" in caplog.text
    laptop.site["devices"]["exit"] = device
    laptop.run("make")
    assert laptop.card("exit").read_bytes() == card


def test_lost_damaged_or_foreign_secrets_are_never_replaced_in_silence(tmp_path):
    laptop = Laptop(tmp_path)
    laptop.run("make")
    card, secrets = laptop.card("hub").read_bytes(), tmp_path / "secrets.json"
    laptop.site["site"] = "other"
    assert "those of 'lib'" in laptop.run("make", status=2)
    secrets.write_bytes(secrets.read_bytes()[:-9])
    assert "is damaged" in laptop.run("make", status=2)
    secrets.write_text('{"format": 2}')
    assert "later release" in laptop.run("make", status=2)
    secrets.unlink()
    assert "lock out every device" in laptop.run("make", status=2)
    assert laptop.card("hub").read_bytes() == card


def test_certificates_have_their_stated_lives_and_renew_in_the_last_90_days(tmp_path):
    laptop = Laptop(tmp_path)
    laptop.site["devices"]["exit"]["page"] = True
    laptop.run("make")
    start = Project(laptop.path).now

    def after(days):
        project = Project(laptop.path, now=start + days * DAY)
        changed, cards = project.make(), project.cards
        pems = cards["exit"].page.cert, cards["hub"].coordinator.broker.cert, cards["hub"].authority
        return changed, [round((expiry(pem.encode()) - start) / DAY) for pem in pems]

    assert after(729) == ([], [820, 1825, 7300])
    assert after(731) == (["exit"], [731 + 820, 1825, 7300])
    assert after(1736) == (["hub", "exit"], [1736 + 820, 1736 + 1825, 7300])
    assert after(7000)[1] == [7300, 7300, 7300]
    assert after(7211)[1] == [7211 + 820, 7211 + 1825, 7211 + 7300]


def devices(**more):
    return {"devices": site_file()["devices"] | more}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"site": "a/b+#"}, "site: 'a/b+#' cannot be an id"),
        (devices(spare={"coordinator": True}), "exactly one with 'coordinator: true'"),
        (devices(spare={}), "devices.spare.cameras: is missing"),
        (devices(spare={"cameras": {"front-out": CAMERA}}), "has a camera 'front-out', as 'exit' does"),
        (devices(exit_={"cameras": {"b": CAMERA}}), "has the address lib-exit.local, as 'exit' does"),
        (devices(spare={"cameras": {"a": CAMERA, "b": CAMERA}}), "cameras.a.source: is another camera's too"),
        (devices(spare={"cameras": {"a": CAMERA | {"door": "frnt"}}}), "did you mean 'front'?"),
        (devices(spare={"cameras": {"a": CAMERA | {"source": "usb"}}}), "use picamera:0, /dev/video0"),
        (devices(spare={"address": "10.0.0.256", "cameras": {"a": CAMERA}}), "no IP address or host name"),
        (devices(**{"x" * 62: {"cameras": {"a": CAMERA}}}), "too long a host name"),
        ({"doors": {"front": {"to": "hal"}}}, "did you mean 'hall'?"),
        ({"areas": {"hall": {"daily_reset": "03:00"}}}, "time_zone: is missing"),
        ({"wifi": {"ssid": "a", "password": "hunter2", "country": "PT"}}, "8 to 63 ASCII characters"),
        ({"wifi": {"ssid": "a", "password": "hunter2hunter2"}}, "wifi.country: is missing"),
        ({"pack": "lpb"}, "there is no pack 'lpb'"),
        ({"prefix": "homeassistant/doors"}, "overlaps home_assistant_prefix"),
        ({"home_assistant_prefix": "doortally-link"}, "overlaps home_assistant_prefix"),
        ({"bridge": {"address": "b", "username": "u", "password": "hunter2\ntopic # both"}}, "one line"),
        ({"bridge": {"address": "b", "ca": "site.yaml"}}, "cannot be read as a certificate"),
    ],
)
def test_a_wrong_site_file_is_explained_and_writes_nothing(tmp_path, changes, said):
    message = Laptop(tmp_path, site_file(**changes)).run("make", status=2)
    assert said in message
    assert "hunter2" not in message
    assert "\n" not in message
    assert [path.name for path in tmp_path.iterdir()] == ["site.yaml"]


@pytest.mark.parametrize("line", ["ssid: Cafe #1", "ssid: &co guests", "password: abcdefgh #1\n  ssid: a"])
def test_a_wifi_name_or_password_is_never_cut_in_silence(tmp_path, line):
    path = tmp_path / "site.yaml"
    path.write_text(f"wifi:\n  {line}\n  country: PT\n{yaml.safe_dump(site_file())}")
    with pytest.raises(UsageError, match=r"site.yaml:2: \w+: YAML would drop part of it"):
        Project(path, may_create=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form",
    [
        "wifi:\n  password: {}\n  ssid: é\n  country: PT",
        "wifi:\n  {{ssid: é, country: PT, password: {}\n  }}",
        "wifi: {{ssid: a, country: PT, others: [\n  {{ssid: é, password: {}\n  }}]}}",
        "bridge:\n  password: {}\n  username: a\n  address: example.org",
    ],
)
def test_a_swallowed_password_never_means_that_there_is_none(tmp_path, form, encoding):
    path = tmp_path / "site.yaml"
    causes = {
        "!Secret123": "with !",
        "#Secret123": "# starts",
        "&Secret123": "with &",
        "": "empty",
        "~": "empty",
    }
    for password, cause in causes.items():
        path.write_text(f"{form.format(password)}\n{yaml.safe_dump(site_file())}", encoding)
        with pytest.raises(UsageError, match=f"site.yaml:2: password: .*{cause}") as error:
            Project(path, may_create=True)
        assert "Secret123" not in str(error.value)
    path.write_text(f"{form.format(repr('!Secret123'))} # ok\n{yaml.safe_dump(site_file())}", encoding)
    assert "!Secret123" in repr(Project(path, may_create=True).site)


def test_the_largest_site_fits_its_coordinators_card(tmp_path):
    boards = {f"board-{n}": {"cameras": {f"camera-{n}": CAMERA}} for n in range(sitefile.MAX_DEVICES)}
    boards["board-0"]["coordinator"] = True
    subscribers = {f"subscriber-{n}": {} for n in range(sitefile.MAX_SUBSCRIBERS)}
    laptop = Laptop(tmp_path, site_file(devices=boards, subscribers=subscribers))
    laptop.run("make")
    assert len(read_yaml(laptop.card("board-0"), Card).coordinator.logins) == 602
    boards["one-more"] = {"cameras": {"last": CAMERA}}
    assert "up to 250" in laptop.run("make", status=2)


def test_a_device_has_as_many_cameras_as_bench_says_that_it_holds(tmp_path, caplog):
    cameras = {f"camera-{n}": CAMERA | {"source": f"rtsp://192.0.2.{n}/a"} for n in range(12)}
    hub = {"coordinator": True, "cameras": cameras}
    laptop = Laptop(tmp_path, site_file(devices={"hub": hub}))
    assert ":8455 (camera-11)" in laptop.run("make")
    hub["holds"] = 12
    laptop.run("make")
    assert caplog.text.count("run `doortally bench` on it") == 1
    hub["holds"] = 11
    assert "has over the 11 that it holds" in laptop.run("make", status=2)


def test_every_setting_reaches_the_card_as_it_was_meant(tmp_path):
    hall = {"name": 'Café "A" <b>', "max_dwell": "1h30m", "daily_reset": "03:30"}
    camera = CAMERA | {"name": "=1+1", "size": "800x600", "fps": 12.5, "rotate": 180, "streams": True}
    camera |= {"line": [[0, 0.5], [1, 0.5]], "ignore": [[[0, 0], [0.1, 0], [0, 1e-7]]]}
    hub = {
        "coordinator": True,
        "address": "fd00::1",
        "cameras": {"007": camera, "no": camera | {"source": "/a"}},
    }
    changes = {"areas": {"hall": hall, "null": {}}, "time_zone": "europe/lisbon", "retention": "10d"}
    laptop = Laptop(tmp_path, site_file(devices={"hub": hub}, **changes))
    laptop.run("make")
    project = Project(laptop.path)
    project.make()
    card = read_yaml(laptop.card("hub"), Card)
    assert card == project.cards["hub"]
    assert card.coordinator.settings.areas["hall"].max_dwell == 5400
    assert card.coordinator.settings.streams
    assert not card.coordinator.settings.thumbnails


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8))
def test_any_text_survives_a_card(ssid):
    assert parse_yaml(to_yaml(Network(ssid=ssid)), Network, ROOT).ssid == ssid


def test_the_laptop_needs_nothing_that_only_unix_has_and_the_agent_nothing_heavy():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pwd", "fcntl"]))
import doortally.fleet.laptop.jobs, doortally.fleet.laptop.overview, doortally.fleet.device.agent
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
