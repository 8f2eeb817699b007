"""What the site file gives a building's manager: logins, signs, webhooks, and exports on the laptop."""

import csv
import json
import re
import subprocess
import sys

import yaml

from doortally.config.manager import WebhookConfig
from doortally.system.passwords import verify_password
from doortally.web.sign_links import sign_key
from support.boards import Board, Laptop, site_file
from support.needs import ROOT
from support.site import deliver, passage


def test_the_printed_login_and_sign_link_are_those_of_the_coordinator(tmp_path):
    hall = {"capacity": 40, "alert_at": 35, "sign": {"come_in": "Entre: à vontade", "link_number": 2}}
    hook = {"url": "https://example.org/a?b=c#d", "on": ["full"], "format": "teams"}
    laptop = Laptop(tmp_path / "site", site_file(areas={"hall": hall}, webhooks=[hook]))
    laptop.site["devices"]["hub"]["page"] = True
    printed = laptop.run("make")
    hub = Board(tmp_path / "hub", laptop.card("hub"))
    hub.power_on()
    settings = hub.config("coordinator").coordinator
    area = settings.areas["hall"]
    assert verify_password(re.search(r"viewer, (\S+)", printed)[1], settings.web.viewer_hash)
    assert hub.config("node-front-in").node.web.viewer_hash is None
    assert f":8443/sign/hall?key={sign_key(settings.web.password_hash, 'hall', area.sign)}\n" in printed
    assert (area.alert_at, area.sign.come_in) == (35, "Entre: à vontade")
    assert settings.webhooks == (WebhookConfig(url=hook["url"], on=("full",), format="teams"),)
    assert hook["url"] not in printed + hub.report


def test_only_an_area_with_a_sign_has_its_link_printed(tmp_path):
    laptop = Laptop(tmp_path, site_file(areas={"hall": {"capacity": 9}, "porch": {"sign": {}}}))
    laptop.site["devices"]["hub"]["page"] = True
    assert re.findall(r"/sign/(\w+)", laptop.run("make")) == ["porch"]


def test_the_laptop_exports_what_the_coordinator_would(tmp_path, monkeypatch):
    # The exit camera never reports. Were it missed between the two exports, only one would be doubtful.
    monkeypatch.setattr("doortally.coordinator.ingest.node_registry.SILENT_S", 3600)
    laptop = Laptop(tmp_path / "site", site_file(time_zone="Asia/Kolkata"))
    laptop.run("make")

    def export(*arguments, file=laptop.path):
        command = [sys.executable, "-m", "doortally", "export", *arguments, "--config", file]
        return subprocess.run(command, capture_output=True, text=True)

    with Board(tmp_path / "hub", laptop.card("hub")) as hub:
        deliver(hub.running["node-front-in"], *map(passage, range(3)))
        assert {node.area for node in hub.running["coordinator"].snapshot().nodes} == {"hall"}
        options = "totals", "--interval=week", "--by=door", "--area=hall", "--format=json"
        rows = export(*options).stdout
        wrong = export("--since=yesterday")
        assert rows == export(*options, file=hub.layout.services / "coordinator/config.yaml").stdout
    assert sum(row["entries"] for row in json.loads(rows) if row["door"] == "front") == 3
    assert json.loads(rows)[0]["start"].endswith("T00:00:00+05:30")
    assert (wrong.returncode > 0, wrong.stdout, "'yesterday' is not a time" in wrong.stderr) == (
        True,
        "",
        True,
    )


def test_the_worked_chain_gives_one_table_or_none(tmp_path):
    command = re.search(r"doortally export .*north.*", (ROOT / "docs/example-site.md").read_text())[0]
    north = Laptop(tmp_path / "north", site_file(name='=Café, "N"', time_zone="Asia/Kolkata"))
    south = Laptop(tmp_path / "south", site_file(site="south"))
    north.run("make")
    south.run("make")

    def export(*more):
        words = [sys.executable, "-m", *command.split(), *more]
        return subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)

    with Board(tmp_path / "a", north.card("hub")) as first:
        deliver(first.running["node-front-in"], *map(passage, range(3)))
        with Board(tmp_path / "b", south.card("hub")) as second:
            deliver(second.running["node-front-in"], passage(0))
            rows = [row for row in csv.DictReader(export().stdout.splitlines()) if int(row["entries"] or 0)]
        cut = export("--wait=10")
    assert [(row["site"], row["area_name"], row["entries"], row["start"][10:]) for row in rows] == [
        ('\'=Café, "N"', "", "3", "T00:00:00+05:30"),
        ("south", "", "1", "T00:00:00Z"),
    ]
    assert (cut.returncode > 0, cut.stdout, "south/site.yaml" in cut.stderr) == (True, "", True)


def test_the_worked_site_makes_its_cards_with_no_warning(tmp_path, caplog):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/example-site.md").read_text(), re.DOTALL)[1]
    printed = Laptop(tmp_path, yaml.load(text, yaml.BaseLoader)).run("make")
    assert re.findall(r"/sign/(\w+)", printed) == ["library"]
    assert caplog.messages == []
