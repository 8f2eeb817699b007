"""At each boot, and for each update: take a new card if it is right, then run the last good one."""

import logging
import os
import re
from pathlib import Path

from doortally.config.yamlfile import MAX_BYTES, Invalid, parse_yaml, read_yaml
from doortally.coordinator.storage.backup import HISTORY
from doortally.errors import DoortallyError, UsageError
from doortally.fleet.device import admin, layout, render, trial
from doortally.fleet.device.card import FILE, HISTORY_FILE, Card, host_name
from doortally.fleet.device.system import System
from doortally.protocol.messages import Malformed
from doortally.system.files import open_untrusted, replace_file, sync_folder
from doortally.system.local_cameras import local_cameras

log = logging.getLogger(__name__)

REPORT = "doortally-report.txt"
CAMERAS_HEADING = "CAMERAS plugged in, each by the name to give as its source:"
NETWORK_HEADING = "NETWORK: "
_ERASING = ".doortally-erasing"
# Notepad adds .txt, and a second copy is numbered. What macOS keeps in ._ files does not match.
_NAMES = re.compile(r"doortally( copy)?( ?\(?\d+\)?)?(\.ya?ml|\.txt|\.rtf)+", re.IGNORECASE)


def provision(boot: Path, system: System) -> dict[str, str]:
    """Returns what was done to each service. A wrong card is reported, and is no failure."""
    stored = system.layout.card
    stored.parent.parent.mkdir(parents=True, exist_ok=True)
    stored.parent.mkdir(0o700, exist_ok=True)
    if not system.layout.services.exists():
        trial.prepare_data(system.layout)
    card, problem = None, f"There is no {FILE} here. Copy this device's file from `doortally site make`."
    if stored.exists():
        try:
            card, problem = read_yaml(stored, Card), ""
        except UsageError as error:
            problem = f"The settings on the data partition are damaged. Copy {FILE} here again.\n\n{error}"
    card = _take_update(system, card)

    if (boot / _ERASING).exists():
        _erase(boot / _ERASING)
    found = sorted(path for path in boot.glob("*") if _NAMES.fullmatch(path.name))
    if found:
        try:
            card = _take_file(found, system, card)
        except DoortallyError as error:
            keeps = "runs with its last good settings" if card else "does nothing until it has settings"
            problem = f"NOT APPLIED. The device {keeps}.\n\n{str(error).removeprefix(f'{boot}/')}\n\n"
            problem += "Mend the file or copy it again, then start the device. The file still holds secrets."
        else:
            problem = ""
            _report(boot, _summary(card, _restore_history(boot / HISTORY_FILE, system, card)))
            _erase(found[0])
    if problem:
        log.error("%s", " ".join(problem.split()))
    _complete_report(boot, system, problem)
    return system.activate(card) if card else {}


def _take_file(found: list[Path], system: System, present: Card | None) -> Card:
    if len(found) > 1:
        raise UsageError(f"There are several files: {', '.join(path.name for path in found)}. Keep one.")
    return _take(_read(found[0], MAX_BYTES + 1), found[0], system, present)


def _take_update(system: System, present: Card | None) -> Card | None:
    """The agent hands over the laptop's message as it came, and it is verified here again."""
    path = system.layout.state("agent") / layout.UPDATE
    if not os.path.lexists(path):
        return present
    try:
        if present:
            data = admin.unlock(_read(path, 2 * MAX_BYTES), admin.Ask, present.key).card
            present = _take(data, Path(FILE), system, present)
    except (DoortallyError, Malformed) as error:
        log.error("an update was refused: %s", error)
        system.give("agent", layout.REFUSAL, str(error).encode())
    finally:
        path.unlink()
    return present


def _take(data: bytes, path: Path, system: System, present: Card | None) -> Card:
    if re.search(rb"(?m)^devices:", data):
        raise UsageError(
            f"{path}: is the site file; copy this device's own, from the folder 'cards' beside it"
        )
    card = parse_yaml(data, Card, path)
    if card.checksum != card.sum_up():
        raise UsageError(f"{path}: an id, key or certificate was changed; edit the site file, and copy anew")
    if present and card.key == present.key and card.issued < present.issued:
        raise UsageError(f"{path}: is older than the settings in use; copy the latest from the laptop")
    try:
        render.services(card, system.layout)
    except Invalid as error:
        raise UsageError(f"{path}: {error}") from None
    if card.coordinator:
        system.account("mosquitto")
    try:
        for camera in card.cameras.keys() & card.drawings.keys():
            if not (system.layout.state(f"node-{camera}") / layout.DRAWING).exists():
                system.give(f"node-{camera}", layout.DRAWING, card.drawings[camera].encode())
        replace_file(system.layout.card, data)
    except OSError as error:
        raise DoortallyError(f"{path}: cannot be stored ({error.strerror}); try another SD card") from None
    return card


def _restore_history(path: Path, system: System, card: Card) -> str:
    """Returns a sentence for the report. The coordinator opens the file itself, with no privileges."""
    if not path.exists():
        return ""
    if not card.coordinator or any(system.layout.state("coordinator").glob("*.db")):
        return f"{path.name} was not used: it is for a coordinator's newly flashed card. Delete it."
    try:
        system.give("coordinator", HISTORY, path.read_bytes())
    except OSError as error:
        return f"{path.name} was not used ({error.strerror}). Flash the card again."
    _erase(path)
    return "History and calibration come from the backup. The count starts from zero."


def _summary(card: Card, history: str) -> str:
    host = f"{host_name(card.site, card.device)}.local"
    lines = [f"APPLIED. This is {host}. {FILE} held secrets, so it has been moved off this partition.", ""]
    if card.coordinator:
        lines.append(f"Coordinator, with the broker on port {card.broker.port}")
    lines += [f"Camera {name}: door {c.door}, direction {c.direction}" for name, c in card.cameras.items()]
    lines += [
        f"Page of {name or 'the site'}: https://{host}:{port}" for name, port in card.page_ports().items()
    ]
    lines.append(f"Wi-Fi: {card.wifi.ssid if card.wifi else 'none, so plug in a network cable'}")
    return "\n".join([*lines, history]).strip()


def _read(path: Path, limit: int) -> bytes:
    try:
        with open_untrusted(path) as file:
            return file.read(limit) or b""
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); copy it again") from None


def _complete_report(boot: Path, system: System, problem: str) -> None:
    """The report tells of the settings, the cameras and the network. A part with no news stays as it is."""
    try:
        text = (boot / REPORT).read_text("utf-8-sig", "replace")
    except OSError:
        text = ""
    text, _, network = f"\n\n{text}".partition(f"\n\n{NETWORK_HEADING}")
    if system.layout.network_report.exists():
        network = system.layout.network_report.read_text("utf-8")
    cameras = "\n".join(map(str, local_cameras(system.layout.root))) or "No USB or ribbon camera was found."
    parts = (
        problem or text.partition(f"\n\n{CAMERAS_HEADING}")[0],
        f"{CAMERAS_HEADING}\n{cameras}",
        network and NETWORK_HEADING + network,
    )
    _report(boot, "\n\n".join(part.strip() for part in parts).strip())


def _report(boot: Path, text: str) -> None:
    """For Notepad. It is written only when it changes, since FAT survives power cuts badly."""
    path, data = boot / REPORT, (text + "\n").replace("\n", "\r\n").encode("utf-8-sig")
    try:
        if not path.exists() or path.read_bytes() != data:
            replace_file(path, data, 0o644)
    except OSError as error:
        log.error("%s cannot be written (%s)", path, error.strerror)


def _erase(path: Path) -> None:
    """Deleting alone would leave the secrets to any undelete tool."""
    try:
        with path.open("r+b") as file:
            # Renamed first: after a power cut, a file of zeros would be reported as a wrong one.
            erased = path.replace(path.with_name(_ERASING))
            file.write(bytes(erased.stat().st_size))
            file.flush()
            os.fsync(file.fileno())
        erased.unlink()
        sync_folder(path.parent)
    except OSError as error:
        log.error("%s holds secrets and cannot be erased (%s); delete it", path, error.strerror)
