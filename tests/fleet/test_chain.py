"""The worked chain of docs/example-site.md: three sites, head office's Mosquitto, and PostgreSQL."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import psycopg
import pytest
import yaml

from doortally.app.coordinator import attach
from doortally.coordinator.service import Coordinator
from doortally.node.delivery.uplink import Uplink
from doortally.subscribers import quarters
from doortally.system.clock import ManualClock
from support.background import running
from support.boards import Board, Building, Laptop, site_file
from support.broker import Cable, free_port, wait_for
from support.commands import doortally
from support.door import DAY, HOUR, sees
from support.needs import ROOT, missing
from support.site import PACK, deliver, passage

CHAIN = (ROOT / "docs/example-site.md").read_text().partition("## 7. A chain")[2]
BRIDGE, MOSQUITTO, COMMANDS, _ = re.findall(r"```\w+\n(.*?)```", CHAIN, re.DOTALL)
ZONES = {"north": "Europe/Lisbon", "south": "Asia/Kathmandu", "east": "America/New_York"}
FIGURES = "entries", "exits", "peak", "visits", "mean_dwell_s", "doubtful"
STEP = 6 * HOUR


@pytest.fixture
def postgresql(monkeypatch):
    """Yields a function that cuts every connection to it."""
    server = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    server, user = server or missing("PostgreSQL is not installed"), None if os.getuid() else "postgres"
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.getuid())
        for name, value in {"HOST": folder, "PORT": free_port(), "USER": "postgres"}.items():
            monkeypatch.setenv(f"PG{name}", str(value))

        def control(*words):
            subprocess.run([server, "-sD", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        control("init", "-o", "--no-sync --auth=trust --username=postgres")
        control("start", "-l", "log", "-o", f"-F -h '' -k {folder}")
        yield lambda: control("restart", "-l", "log")
        control("stop", "-m", "immediate")


class Shop:
    """Its link to head office can be cut, and its coordinator restarted. The test moves its clock."""

    def __init__(self, stack, folder, name, office, start):
        self.cable, self.clock = stack.enter_context(Cable(office.port)), ManualClock(start)
        bridge = yaml.safe_load(BRIDGE)["bridge"] | {"username": name, "password": Building.PASSWORD}
        bridge["address"] = f"localhost:{self.cable.config.address.port}"
        site = site_file(site=name, time_zone=ZONES[name], bridge=bridge)
        site["devices"] = {"hub": site["devices"]["hub"]}
        site["devices"]["hub"]["cameras"]["front-in"]["direction"] = "both"
        laptop = Laptop(folder / name, site)
        laptop.run("make")
        board = Board(folder / name / "hub", laptop.card("hub"), only=["broker", "bridge", "agent"])
        self.board, self._service = stack.enter_context(board), stack.enter_context(ExitStack())
        self.restart()
        self.camera = stack.enter_context(Uplink(board.config("node-front-in"), PACK.fingerprint, self.clock))
        sees(self.camera)

    def restart(self):
        self._service.close()
        coordinator = Coordinator(self.board.config("coordinator"), PACK, self.clock)
        self._service.enter_context(attach(self._service.enter_context(coordinator)))

    def trade(self, rng):
        """Some passages arrive up to three days late, as from a camera's backlog."""
        self.clock.seconds += STEP
        for person in (rng.randrange(10**6) for _ in range(3)):
            came = self.clock.seconds - rng.uniform(600, min(rng.choice([STEP, 3 * DAY]), self.clock.seconds))
            self.camera.send(passage(person, came, direction="in"))
            self.camera.send(passage(person, came + rng.uniform(60, 590), 1, "out"))
        deliver(self.camera)


@contextmanager
def recipe(office):
    command = (
        COMMANDS.splitlines()[1].replace("mqtt.example.org", "localhost").replace("8883", str(office.port))
    )
    with running(sys.executable, *command.split()[1:]) as lines:
        wait_for(lambda: "as doortally-postgresql" in (office.folder / "log").read_text(), what=lambda: lines)
        yield


def test_after_a_week_of_cuts_head_office_has_each_sites_own_totals(tmp_path, monkeypatch, postgresql):
    monkeypatch.setattr(quarters, "STEP_S", 0.05)
    monkeypatch.setattr(quarters, "SETTLE_S", 0.05)
    monkeypatch.setattr("doortally.protocol.link.MAX_RETRY_S", 0.2)
    monkeypatch.setenv("MQTT_PASSWORD", "o")
    monkeypatch.chdir(tmp_path)
    office, rng, start = Building(tmp_path / "office", MOSQUITTO), random.Random(1), time.time() - 8 * DAY
    shutil.copy(office.authority, "office.crt")
    Path("recipes").symlink_to(ROOT / "recipes")
    create, _, compare = map(shlex.split, COMMANDS.splitlines())
    subprocess.run(create, check=True)

    with ExitStack() as stack:
        broker, keeper = (stack.enter_context(ExitStack()) for _ in range(2))
        broker.enter_context(office.run())
        keeper.enter_context(recipe(office))
        shops = {name: Shop(stack, tmp_path, name, office, start) for name in ZONES}
        shops["east"].cable.cut()
        for step in range(7 * DAY // STEP):
            for name, shop in shops.items():
                shop.trade(rng)
                if name != "east":
                    rng.choice([shop.cable.cut, shop.cable.mend])()
                if rng.random() < 0.1:
                    shop.restart()
            if step == 8:
                postgresql()
            elif step == 14:
                broker.close()
                broker.enter_context(office.run())
            elif step == 20:
                keeper.close()
                keeper.enter_context(recipe(office))

        def kept():
            with psycopg.connect() as database:
                rows = database.execute(f"SELECT site, start, {', '.join(FIGURES)} FROM totals")
                return {(site, at.timestamp()): figures for site, at, *figures in rows}

        assert not any(figures[0] for (site, _), figures in kept().items() if site == "east")
        for shop in shops.values():
            shop.clock.seconds += HOUR
            sees(shop.camera)
            shop.cable.mend()
        until = datetime.fromtimestamp((start + 7 * DAY + HOUR) // 900 * 900).astimezone().isoformat()
        sites = [f"--site={name}/site.yaml" for name in shops]

        def differences():
            """Both sides are read afresh, since a camera's next heartbeat still fills in the last hour."""
            done = doortally(
                "export", "totals", *sites, "--interval=15m", "--format=json", f"--until={until}"
            )
            exported = {
                (row["site"], datetime.fromisoformat(row["start"]).timestamp()): [row[key] for key in FIGURES]
                for row in json.loads(done.stdout)
            }
            assert len(exported) >= 3 * 7 * 96
            found = kept()
            return [
                (key, found.get(key), exported.get(key))
                for key in found | exported
                if found.get(key) != exported.get(key)
            ]

        wait_for(lambda: not differences() or time.sleep(0.3), what=lambda: differences()[:5])
    table = subprocess.check_output(compare, text=True)
    assert re.findall(r"(?m)^ (?:north|south|east) +\| hall +\| +(\d+)", table) == 3 * ["84"]
