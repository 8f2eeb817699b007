"""A site's backup: one zip file of the site file, its secrets with the drawings, and the history."""

import io
import logging
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

from doortally.config.yamlfile import parse_yaml
from doortally.errors import UsageError
from doortally.fleet.device.card import HISTORY_FILE
from doortally.fleet.laptop import vault
from doortally.fleet.laptop.bundle import open_archive
from doortally.fleet.laptop.project import Project
from doortally.fleet.laptop.sitefile import SiteFile
from doortally.fleet.laptop.vault import Vault
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

SITE_FILE = "site.yaml"
_BUILDING_CA = "bridge.crt"
MAX_BYTES = 2**29 + 2**24


class Backup(NamedTuple):
    """The format's version is that of the secrets in it."""

    site_file: bytes
    vault: Vault
    history: bytes | None
    building_ca: bytes | None
    made: float


def write_backup(path: Path, project: Project, history: bytes | None) -> None:
    bridge = project.site.bridge
    members = {
        SITE_FILE: project.path.read_bytes(),
        vault.FILE: project.vault.to_bytes(),
        HISTORY_FILE: history,
        _BUILDING_CA: bridge.ca.read_bytes() if bridge and bridge.ca else None,
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)
    replace_file(path, packed.getvalue())


def read_backup(path: Path) -> Backup:
    with open_archive(path, MAX_BYTES, "no backup; give a file from `doortally site backup`") as archive:
        history, building_ca = (
            archive.read(name) if name in archive.namelist() else None
            for name in (HISTORY_FILE, _BUILDING_CA)
        )
        secrets = Vault.parse(archive.read(vault.FILE), path)
        made = time.mktime((*archive.getinfo(SITE_FILE).date_time, 0, 0, -1))
        return Backup(archive.read(SITE_FILE), secrets, history, building_ca, made)


def backup_name(site: str, when: float) -> str:
    return f"{site}-{time.strftime('%Y-%m-%d-%H%M%S', time.localtime(when))}.zip"


def latest_backup(folder: Path, site: str) -> Path | None:
    return max(folder.glob(f"{site}-[0-9]*.zip"), default=None)


def restore(archive: Path, folder: Path) -> Path:
    """Makes the site's folder again, with the backup in it, where `reissue` looks. Returns the site file."""
    backup, path = read_backup(archive), folder / SITE_FILE
    files = {path: backup.site_file, folder / vault.FILE: backup.vault.to_bytes()}
    files[folder / backup_name(backup.vault.site, backup.made)] = archive.read_bytes()
    bridge = parse_yaml(backup.site_file, SiteFile, path).bridge
    # A backup writes nowhere else. A certificate that was kept elsewhere is asked for by `make`.
    if bridge and bridge.ca and backup.building_ca and bridge.ca.resolve().is_relative_to(folder.resolve()):
        files[bridge.ca] = backup.building_ca
    for name, data in files.items():
        if name.exists() and name.read_bytes() != data:
            raise UsageError(f"{name}: is in the way, and may be newer; restore into an empty folder")
    for name, data in files.items():
        name.parent.mkdir(parents=True, exist_ok=True)
        replace_file(name, data)
    return path


def reissue(project: Project, devices: list[str], archive: Path | None) -> list[Path]:
    """The files for new SD cards. The secrets are the folder's, so no backup brings back a revoked one."""
    history = None
    if archive:
        backup = read_backup(archive)
        if backup.vault.installer != project.vault.installer:
            raise UsageError(f"{archive}: is of another site, '{backup.vault.site}'; give one of this site")
        project.vault.drawings |= backup.vault.drawings
        history = backup.history
        log.info("using %s", archive)
    project.make()
    paths = [project.card_path(device) for device in devices]
    if project.site.hub in devices and history:
        paths.append(project.card_path(project.site.hub).with_name(HISTORY_FILE))
        replace_file(paths[-1], history)
    elif project.site.hub in devices:
        log.warning("no history or calibration comes back; name a backup that has them with --backup")
    log.info("copy each device's files to the boot partition of its newly flashed card")
    return paths
