"""The checks that are cheap enough to repeat while a service runs."""

import logging
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from doortally.config.services import Config
from doortally.fleet.checks.findings import Finding
from doortally.protocol import tls
from doortally.protocol.link import Link
from doortally.system.board import read_vitals
from doortally.system.clock import Clock

log = logging.getLogger(__name__)

# A Raspberry Pi slows itself down from 80 °C.
HOT_C, WARM_C = 80, 72
FULL_MB, LOW_MB = 50, 250
_EVERY_S = 60.0
# The kernel shows a brown-out for 2 s and then forgets it. So a service looks this often, and leaves a note.
_ALARM_EVERY_S, _BROWN_OUT = 1.0, "brown-out"
_SET_CLOCK = "let the board reach a time server, or fit a real-time clock"


def clock(now: float, synchronised: bool | None, *, matters: bool) -> Finding:
    """Only the coordinator's date `matters`: nodes report times since their boot."""
    shown = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now))
    if synchronised:
        return Finding("clock", "ok", f"{shown}, from a time server")
    if not matters:
        return Finding("clock", "ok", f"{shown}; a node does not need it to be right")
    if now < Path(__file__).stat().st_mtime - 86400:
        return Finding(
            "clock", "failed", f"{tls.date(now)} is before this software was installed", _SET_CLOCK
        )
    if synchronised is None:
        return Finding("clock", "unknown", f"{shown}; this machine does not say if that is right")
    return Finding(
        "clock", "warning", "no time server has set it, so events may bear wrong times", _SET_CLOCK
    )


def synchronised() -> bool | None:
    if tls.SYNCHRONISED.exists():
        return True
    with suppress(OSError, subprocess.SubprocessError):
        command = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
        # With a service's NOTIFY_SOCKET, it would report its own failures as that service's.
        environment = {"PATH": os.environ.get("PATH", os.defpath)}
        answer = subprocess.run(command, capture_output=True, timeout=10, check=True, env=environment)
        return answer.stdout.strip() == b"yes"
    # A sandbox may hide timedatectl's bus. The folder is there whenever systemd keeps the time.
    return False if tls.SYNCHRONISED.parent.exists() else None


def disk(state_dir: Path) -> Finding:
    folder = next(path for path in (state_dir, *state_dir.parents) if os.path.exists(path))  # noqa: PTH110
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        remedy = "give that folder to the service's user; if the card has turned read-only, replace it"
        return Finding("disk", "failed", f"{folder} cannot be written in", remedy)
    free = shutil.disk_usage(folder).free // 10**6
    if free < LOW_MB:
        remedy = "shorten 'retention', or use a larger card"
        return Finding("disk", "failed" if free < FULL_MB else "warning", f"only {free} MB are free", remedy)
    if damaged := next(state_dir.glob("*.damaged-*"), None):
        return Finding("disk", "warning", f"a damaged file was set aside: {damaged.name}", "replace the card")
    return Finding("disk", "ok", f"{free / 1000:.1f} GB free")


def _alarms(root: Path) -> list[Path]:
    """Debian's kernel has only this alarm of low voltage. Raspberry Pi's has the firmware's flags too."""
    return list(root.glob("sys/class/hwmon/*/in0_lcrit_alarm"))


def _is_raised(alarms: Iterable[Path]) -> bool:
    return any(path.read_text().strip() == "1" for path in alarms)


def _brown_out_note(state_dir: Path) -> Path:
    return state_dir / f"{_BROWN_OUT}-{Clock().boot}"


def heat_and_power(configs: Iterable[Config] = (), root: Path = Path("/")) -> Iterator[Finding]:
    """The services of these `configs` may have noted a brown-out."""
    vitals = read_vitals(root)
    degrees, flags = vitals.temperature_c, vitals.throttling
    if degrees is None:
        yield Finding("temperature", "unknown", "this machine has no sensor")
    elif degrees < WARM_C:
        yield Finding("temperature", "ok", f"{degrees:.0f} °C")
    else:
        detail = f"{degrees:.0f} °C, and boards slow down from {HOT_C} °C"
        remedy = "fit a heat sink or a fan, and keep the case out of the sun"
        yield Finding("temperature", "failed" if degrees >= HOT_C else "warning", detail, remedy)

    alarms = _alarms(root)
    noted = any(
        config.state_dir and os.access(_brown_out_note(config.state_dir), os.F_OK) for config in configs
    )
    remedy = "use the board's own power supply, and a short, thick cable"
    if _is_raised(alarms) or "under-voltage" in (flags or ()):
        yield Finding(
            "power", "failed", "the voltage is too low, which slows the board and ruins cards", remedy
        )
    elif noted or "under-voltage since boot" in (flags or ()):
        yield Finding("power", "warning", "the voltage has been too low since the board started", remedy)
    elif alarms or any(root.glob("sys/devices/platform/soc*/*firmware/get_throttled")):
        yield Finding("power", "ok", "no under-voltage")
    else:
        yield Finding("power", "unknown", "this machine does not report its voltage")


def certificates(config: Config, broker: str | None, now: float) -> Iterator[Finding]:
    """`broker` is the certificate that the broker showed, if it has."""
    page = next((role.web for role in (config.node, config.coordinator) if role and role.web), None)
    held: dict[str, Path | bytes | None] = {
        "the broker": broker.encode() if broker else None,
        "the page": page.cert if page else None,
        "this device": config.broker.cert,
    }
    for owner, certificate in held.items():
        if certificate and (warning := tls.expiry_warning(certificate, now)):
            yield Finding.of("certificate", f"{owner}: {warning}", "warning")
        elif certificate:
            yield Finding("certificate", "ok", f"{owner}: until {tls.date(tls.expiry(certificate))}")


def self_checks(config: Config, link: Link) -> dict[str, str]:
    """Each check's problem, or "" if it passed. One that this machine cannot make is left out."""
    now = time.time()
    findings = [*heat_and_power([config]), *certificates(config, link.certificate, now)]
    if config.state_dir:
        findings.append(disk(config.state_dir))
    if config.coordinator:
        findings.append(clock(now, synchronised(), matters=True))
    problems: dict[str, str] = {}
    for finding in findings:
        if finding.level != "unknown":
            problems[finding.check] = problems.get(finding.check) or finding.problem[:500]
    return problems


@contextmanager
def watch_board(config: Config, link: Link, checks: dict[str, str], root: Path = Path("/")) -> Iterator[None]:
    """Keeps `checks` up to date, and logs each new problem."""
    stop = threading.Event()

    def watch() -> None:
        # The first look waits a moment for the broker's certificate.
        pause = 2.0
        while not stop.wait(pause):
            pause = _EVERY_S
            with suppress(OSError, ValueError):
                found = self_checks(config, link)
                for name, problem in found.items():
                    if problem and not checks.get(name):
                        log.warning("%s: %s", name, problem)
                checks.update(found)

    def watch_power(folder: Path, alarms: list[Path]) -> None:
        with suppress(OSError):
            while not _is_raised(alarms):
                if stop.wait(_ALARM_EVERY_S):
                    return
            for old in folder.glob(f"{_BROWN_OUT}-*"):
                old.unlink()
            _brown_out_note(folder).touch()

    threading.Thread(target=watch, name="self-checks", daemon=True).start()
    if config.state_dir and (alarms := _alarms(root)):
        threading.Thread(target=watch_power, args=(config.state_dir, alarms), daemon=True).start()
    try:
        yield
    finally:
        stop.set()
