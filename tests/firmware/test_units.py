"""systemd's own verdict on the units."""

import re
import shutil
import subprocess

import pytest
import yaml

from doortally.fleet.device.layout import unit
from support.needs import ROOT, program

LONG_RUNNING = [unit(service) for service in ("agent", "bridge", "broker", "coordinator", "node-front")]


@pytest.fixture
def units(tmp_path):
    """Every unit that a device may have. Their programs are not installed here, so `true` stands in."""
    shutil.copytree(ROOT / "systemd", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "deploy/image/root/etc/systemd/system", tmp_path, dirs_exist_ok=True)
    for file in yaml.safe_load((ROOT / "deploy/raspberry-pi-os/user-data").read_text())["write_files"]:
        (tmp_path / file["path"].rpartition("/")[2]).write_text(file["content"])
    for path in tmp_path.glob("*.service"):
        path.write_text(re.sub(r"(?m)^ExecStart=/usr/\S+", "ExecStart=/bin/true", path.read_text()))
    (tmp_path / "doortally-node@front.service").symlink_to("doortally-node@.service")
    return tmp_path


def analyze(*arguments):
    result = subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def verify(folder):
    paths = [path for path in folder.iterdir() if path.is_file() and "@." not in path.name]
    return analyze("verify", "--recursive-errors=no", *paths)


def test_every_unit_is_clean(units):
    assert verify(units) == (0, "")


def test_a_misspelt_key_in_the_shared_settings_would_be_caught(units):
    with (units / "doortally-.service.d/common.conf").open("a") as file:
        file.write("ProtectHomes=yes\n")
    assert "ProtectHomes" in verify(units)[1]


@pytest.mark.parametrize("name", LONG_RUNNING)
def test_exposure_is_at_most_2_5(units, name):
    status, report = analyze("security", "--offline=true", "--threshold=25", units / name)
    assert status == 0, report
    print(report.splitlines()[-1])


def test_no_long_running_unit_escapes_the_gate():
    names = {path.name.replace("@", "@front") for path in ROOT.glob("systemd/doortally-*.service")}
    assert names == {*LONG_RUNNING, "doortally-provision.service"}
