"""What the laptop does to a running site. Each job prints how it goes, and says if all went well."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from doortally.errors import DoortallyError
from doortally.fleet.checks.findings import Finding, lines, passed
from doortally.fleet.device.admin import State
from doortally.fleet.laptop.backup import write_backup
from doortally.fleet.laptop.project import Project
from doortally.fleet.laptop.remote import Remote

log = logging.getLogger(__name__)

MAX_CLOCK_ERROR_S = 120


def push(project: Project, remote: Remote, devices: list[str]) -> bool:
    """Every card is sent before any is confirmed, and the coordinator's last.

    A card may move its device to another network or authority, where it meets the broker only once that has
    moved too. Meanwhile its passages wait in its outbox.
    """
    hub = project.site.hub
    results = dict(remote.each([name for name in devices if name != hub], remote.send_card))
    results |= remote.each([name for name in devices if name == hub], remote.send_card)
    sent = [name for name in devices if results[name] is True]
    results |= {name: error for name, error in remote.each(sent, remote.confirm_card) if error}
    for name in devices:
        result = results[name]
        print(f"{name}:", "updated" if result is True else f"FAILED: it {result}" if result else "up to date")
    return not any(isinstance(result, DoortallyError) for result in results.values())


def revoke(project: Project, name: str, dial: Callable[[], Remote]) -> None:
    hub, authority = project.site.hub, project.vault.authority
    device = project.revoke(name)
    project.make()
    if device in project.cards:
        print(f"For the board that replaces it: doortally site reissue {project.path} {device}")
    if device:
        print("Its card held the passwords of the Wi-Fi and of its cameras: change those.")
    elif name in project.site.subscribers:
        print(f"Its new login is in {project.folder / 'subscribers' / name}.")
    if project.vault.authority != authority:
        print("It held the broker's key, so the site has a new authority. Once a coordinator runs, a push")
        print("makes the nodes refuse the old broker. Give subscribers and browsers the new ca.crt.")
    if device == hub:
        return
    try:
        with dial() as remote:
            remote.send_card(hub)
            remote.confirm_card(hub)
    except DoortallyError as error:
        raise DoortallyError(
            f"'{name}' is NOT locked out yet ({hub}: {error}); mend that, then run `doortally site push`"
        ) from None
    print(f"'{name}' is locked out.")


def check(project: Project, remote: Remote, devices: list[str], as_json: bool) -> bool:
    results = {
        device: [Finding.of("network", f"it {result}")] if isinstance(result, DoortallyError) else result
        for device, result in remote.each(devices, lambda device: _check(project, remote, device))
    }
    if as_json:
        print(msgspec.json.encode(results).decode())
    else:
        for device, findings in results.items():
            print(f"== {device}", *lines(findings), "", sep="\n")
        print(*_summary(results), sep="\n")
    return all(map(passed, results.values()))


def _summary(results: dict[str, list[Finding]]) -> Iterator[str]:
    yield f"Devices that passed: {sum(map(passed, results.values()))} of {len(results)}"
    for level in ("failed", "warning"):
        for device, findings in results.items():
            if checks := dict.fromkeys(finding.check for finding in findings if finding.level == level):
                yield f"  {level:8} {device}: {', '.join(checks)}"


def _check(project: Project, remote: Remote, device: str) -> list[Finding]:
    state = remote.state(device)
    ahead = state.time - time.time()
    try:
        findings = msgspec.json.decode(remote.ask(device, "check"), type=list[Finding])
    except msgspec.DecodeError:
        raise DoortallyError(f"runs release {state.release}; use the same on this laptop") from None
    if device == project.site.hub and abs(ahead) > MAX_CLOCK_ERROR_S:
        detail = f"{abs(ahead) / 60:.0f} minutes {'ahead of' if ahead > 0 else 'behind'} this laptop"
        findings = [finding for finding in findings if finding.check != "clock"]
        findings.append(Finding("clock", "failed", detail, "give the site a 'time_server' that it reaches"))
    findings.append(_release(state))
    if state.issued == project.cards[device].issued:
        return [*findings, Finding("settings", "ok", "up to date")]
    return [
        *findings,
        Finding("settings", "warning", "differ from this folder's", "run `doortally site push`"),
    ]


def _release(state: State) -> Finding:
    detail = f"{state.release}, from the {state.route}"
    if state.updating:
        return Finding("release", "warning", f"{detail}; an update is {state.updating}", "check again soon")
    if state.outcome and state.outcome.problem:
        detail += f"; the last update failed: {state.outcome.problem}"
        return Finding("release", "warning", detail, "mend the cause, and run `doortally site update` again")
    return Finding("release", "ok", detail)


def back_up(project: Project, remote: Remote, path: Path) -> bool:
    """Whatever can be had is saved. A silent node keeps the drawings of the last backup that reached it."""
    history, well = None, True
    cameras = {name: device.cameras for name, device in project.site.devices.items() if device.cameras}
    try:
        with remote:
            for device, result in remote.each(list(cameras), remote.drawings):
                if isinstance(result, DoortallyError):
                    well = False
                    log.warning("the backup lacks the latest lines and zones of %s: it %s", device, result)
                else:
                    project.vault.drawings |= {
                        name: result[name] for name in cameras[device] if name in result
                    }
            history = remote.ask(project.site.hub, "history")
            # The agent keeps its latest result in memory.
            remote.state(project.site.hub)
    except DoortallyError as error:
        well = False
        log.warning("the backup lacks the history and the calibration: %s", error)
    project.make()
    write_backup(path, project, history)
    return well
