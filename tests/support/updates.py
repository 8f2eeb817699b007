"""Bundles, and boards on loopback that take them.

The laptop, the agent, provisioning and RAUC's verifying are real. The board stands in for the boot loader,
dpkg and systemd, and a release is only a number and a word that says how it behaves.
"""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import msgspec

from doortally.errors import DoortallyError
from doortally.fleet.checks.findings import Finding
from doortally.fleet.device import trial, update
from doortally.fleet.device.layout import ORDER, Layout
from doortally.fleet.device.system import System
from support.boards import Board
from support.needs import ROOT, program


def make_bundle(path, version, architecture="arm64", **files):
    program("rauc")
    payloads = (f"{route}={file}" for route, file in files.items())
    subprocess.run(
        [ROOT / "deploy/bundle.sh", version, path, *payloads],
        env=os.environ | {"ARCH": architecture},
        check=True,
    )
    return path


def small_bundle(folder, version, behaviour="works", architecture="arm64"):
    """It also `never-starts`, or `migrates` the data and then fails its check."""
    file = folder / f"{version}-{behaviour}-{architecture}"
    file.write_bytes(f"{version} {behaviour} ".encode() + os.urandom(500_000))
    return make_bundle(folder / f"{file.name}.bundle", version, architecture, image=file, package=file)


class UpdatingBoard(Board, System):
    """`commands` collects what it was told to run, and `during_trial` is called before each verdict."""

    def __init__(self, folder, *cards, route="image", release="1.0.0", **options):
        Board.__init__(self, folder, *cards, **options)
        System.__init__(self, Layout(self.layout.root, release))
        self.commands, self.findings, self.during_trial = [], [], lambda: None
        self._behaviour, self._installed = "works", None
        if route == "image":
            (self.layout.root / "boot").mkdir(parents=True, exist_ok=True)
            (self.layout.root / "boot/doortally-slot").touch()

    def run(self, *command):
        self.commands.append(" ".join(map(str, command[:3])))
        if command[0] == "nmcli":
            raise DoortallyError("no NetworkManager")
        if command[:2] == ("rauc", "install"):
            folder = command[2].parent
            super().run("rauc", f"--conf={folder}/rauc.conf", "extract", command[2], folder / "slot")
            self._installed = (folder / "slot/root.img").read_bytes()
        elif command[-1] == "unpack-doortally.service":
            self._installed = (self.layout.updates / trial.PENDING_PACKAGE).read_bytes()
            (self.layout.updates / trial.PENDING_PACKAGE).unlink()
        elif command[0] == "rauc" and command[1] != "status":
            return super().run(*command)
        return ""

    def check(self):
        broken = [Finding("pack", "failed", "it is missing")] * (self._behaviour == "migrates")
        return msgspec.json.encode(self.findings + broken)

    def watch_once(self):
        super().watch_once()
        if (self.layout.state("agent") / ORDER).exists():
            update.install(self)
        if self._installed:
            old, (version, behaviour, _) = self.layout.release, self._installed.split(b" ", 2)
            self._installed = None
            if behaviour != b"never-starts":
                self.restart(version.decode(), behaviour.decode())
                self.during_trial()
                if update.judge(self):
                    return self._act(self.provision())
            self.restart(old, "works")
        return None

    def restart(self, release, behaviour="works"):
        self.stop_services()
        if self._behaviour == "migrates":
            for path in self.layout.updates.parent.glob("*/*.db"):
                with closing(sqlite3.connect(path)) as sql:
                    sql.execute("PRAGMA user_version = 99")
        self.layout, self._behaviour = Layout(self.layout.root, release), behaviour
        shutil.rmtree(self.layout.root / "run")
        self._act(self.provision())
