"""Root's part in an update. RAUC verifies a bundle and writes a slot; dpkg installs a package."""

import json
import logging
import os
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from doortally.config.yamlfile import MAX_BYTES, read_yaml
from doortally.errors import DoortallyError
from doortally.fleet.checks.findings import Finding
from doortally.fleet.device import admin, layout, network, trial
from doortally.fleet.device.admin import Order, Outcome
from doortally.fleet.device.card import Card
from doortally.fleet.device.system import System
from doortally.fleet.device.trial import Trial
from doortally.fleet.device.uploads import upload_path
from doortally.protocol.messages import Malformed
from doortally.system.files import open_untrusted, sync_folder

log = logging.getLogger(__name__)

# A release on trial is checked this often, to give the network and the cameras time to come up.
TRIES, PAUSE_S = 10, 20.0
# No release causes the first three. A coordinator that is yet to be updated may refuse a newer node.
_NOT_JUDGED = ("temperature", "power", "clock", "coordinator")
_CHECK_ITSELF = "doortally check"
# Only a certificate for signing code will do: each board holds one for its page, from the same authority.
_VERIFIER = """\
[system]
compatible=any
bootloader=noop
bundle-formats=verity

[keyring]
path={authority}
check-purpose=codesign
"""


def install(system: System) -> None:
    """Carries out the order that the agent has left. Whatever happens, the laptop can learn the outcome."""
    place = system.layout
    waiting = place.state("agent") / layout.ORDER
    try:
        card = read_yaml(place.card, Card)
        with open_untrusted(waiting) as file:
            order = admin.unlock(file.read(MAX_BYTES), admin.Ask, card.key).order
        if order is None or trial.read_trial(place):
            raise Malformed("it is empty, or another update is under way")
    except (DoortallyError, Malformed, OSError) as error:
        log.error("an order to update was refused: %s", error)
        waiting.unlink(missing_ok=True)
        return

    place.updates.mkdir(0o755, exist_ok=True)
    for left in place.updates.glob("tmp*"):
        shutil.rmtree(left)
    upload, release = upload_path(place, order.name), None
    try:
        with tempfile.TemporaryDirectory(dir=place.updates) as scratch:
            bundle = ReceivedBundle(system, Path(scratch), upload, order, card.authority)
            release = bundle.verify()
            excused = sorted(_failures(system, card).keys() - {f"board/{_CHECK_ITSELF}"})
            cut = "it lost its power while it installed; run the update again"
            attempt = Trial(id=order.id, release=release, excused=excused, problem=cut)
            trial.write_trial(place, attempt)
            # If the installing itself brings the board down, the next start must not try again.
            waiting.unlink()
            sync_folder(waiting.parent)
            bundle.write_slot() if place.route == "image" else bundle.stage_package(release)
        trial.write_trial(place, replace(attempt, problem="the new release did not start"))
        start = ("reboot",) if place.route == "image" else ("start", "unpack-doortally.service")
        system.run("systemctl", "--no-block", *start)
    except (DoortallyError, OSError) as error:
        log.error("the update failed: %s", error)
        trial.conclude(place, Outcome(id=order.id, release=release, problem=str(error)))
    finally:
        waiting.unlink(missing_ok=True)
    upload.unlink(missing_ok=True)


class ReceivedBundle:
    """Root's own copy of an upload, with the signature on its end, where RAUC looks for it."""

    def __init__(self, system: System, folder: Path, upload: Path, order: Order, authority: str) -> None:
        self._system, self._folder, self._order = system, folder, order
        self._path = folder / "update.raucb"
        with open_untrusted(upload) as body, self._path.open("wb") as whole:
            shutil.copyfileobj(body, whole, 1 << 20)
            whole.write(order.signature + len(order.signature).to_bytes(8, "big"))
        (folder / "ca.crt").write_text(authority)
        (folder / "rauc.conf").write_text(_VERIFIER.format(authority=folder / "ca.crt"))

    def verify(self) -> str:
        """Returns the release in it."""
        place = self._system.layout
        if not shutil.which("rauc"):
            raise DoortallyError("it cannot verify a bundle; run `apt install rauc squashfs-tools` on it")
        try:
            manifest = json.loads(self._rauc("info", "--output-format=json", self._path))
        except DoortallyError as error:
            raise DoortallyError(f"the bundle is not signed by this site, or is damaged ({error})") from None
        release = str(manifest["version"])
        if manifest["compatible"] != (wanted := admin.compatible(place.route, layout.ARCHITECTURE)):
            raise DoortallyError(f"the bundle is for {manifest['compatible']}, and this needs {wanted}")
        if release == place.release:
            raise DoortallyError(f"it runs {release} already")
        if admin.is_older(release, place.release) and not self._order.older:
            raise DoortallyError(f"the bundle's {release} is older than its {place.release}")
        return release

    def write_slot(self) -> None:
        """RAUC checks each block as it reads it, and makes the slot bootable only once all is written."""
        self._system.run("rauc", "install", self._path)

    def stage_package(self, release: str) -> None:
        """From the moment that the package is pending, a power cut only delays its installation."""
        place, inside = self._system.layout, self._folder / "inside"
        try:
            self._rauc("extract", self._path, inside)
        except DoortallyError as error:
            raise DoortallyError(f"the bundle is damaged ({error})") from None
        package = (inside / "doortally.deb").replace(trial.package_path(place, release))
        if (present := trial.package_path(place, place.release)).exists():
            os.link(present, place.updates / trial.PREVIOUS_PACKAGE)
        os.sync()
        os.link(package, place.updates / trial.PENDING_PACKAGE)

    def _rauc(self, *arguments: str | Path) -> str:
        return self._system.run("rauc", f"--conf={self._folder / 'rauc.conf'}", *arguments)


def judge(system: System) -> bool:
    """Keeps the release on trial if it passes what the old one passed. False asks for a roll-back."""
    place = system.layout
    attempt = trial.on_trial(place)
    if attempt is None:
        return True
    card, problem = read_yaml(place.card, Card), None
    for tries_left in reversed(range(TRIES)):
        failures = [text for name, text in _failures(system, card).items() if name not in attempt.excused]
        problem = f"the new release failed its checks ({failures[0]})" if failures else None
        if not problem or not tries_left:
            break
        log.warning("%s; trying again", problem)
        time.sleep(PAUSE_S)

    if problem and (place.route == "image" or (place.updates / trial.PREVIOUS_PACKAGE).exists()):
        trial.write_trial(place, replace(attempt, problem=problem))
        return False
    if place.route == "image":
        system.run("rauc", "status", "mark-good")
    trial.conclude(place, Outcome(id=attempt.id, release=attempt.release, problem=problem))
    system.run("systemctl", "--no-block", "restart", "doortally-provision.service")
    return True


def _failures(system: System, card: Card) -> dict[str, str]:
    """What `doortally check` finds, and whether the laptop could still reach this device to mend it."""
    try:
        findings = msgspec.json.decode(system.check(), type=list[Finding])
    except (DoortallyError, msgspec.DecodeError) as error:
        findings = [Finding.of(_CHECK_ITSELF, error)]
    findings.append(network.connection(system, card))
    try:
        system.run("systemctl", "is-active", layout.unit("agent"))
    except DoortallyError:
        findings.append(Finding("agent", "failed", "not running"))
    return {
        f"{finding.subject}/{finding.check}": f"{finding.subject}, {finding.check}: {finding.detail}"
        for finding in findings
        if finding.check not in _NOT_JUDGED
        and (finding.level == "failed" or (finding.check == "service" and finding.level != "ok"))
    }
