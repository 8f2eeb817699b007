"""Puts a card's files in place, and tells the operating system."""

import logging
import os
import pwd
import shutil
import socket
from pathlib import Path

from doortally.errors import DoortallyError
from doortally.fleet.device import render, trial
from doortally.fleet.device.card import Card, host_name
from doortally.fleet.device.layout import Layout, unit
from doortally.fleet.device.programs import run_check, run_program
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

_MOSQUITTO = ("broker", "bridge")


class System:
    """Below any root but `/`, `activate` writes files as the present user and changes nothing else."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._live = layout.root == Path("/")

    def account(self, name: str) -> tuple[int, int]:
        if not self._live:
            return os.getuid(), os.getgid()
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise DoortallyError(f"there is no user {name}; install the package that makes it") from None
        return entry.pw_uid, entry.pw_gid

    def state(self, service: str) -> Path:
        """The folder that a service may write in."""
        folder = self.layout.state(service)
        folder.mkdir(0o700, exist_ok=True)
        # Only if need be: on a card that has turned read-only, the agent must still start and say so.
        if folder.stat().st_uid != (owner := self.account("doortally"))[0]:
            os.chown(folder, *owner, follow_symlinks=False)
        return folder

    def give(self, service: str, name: str, data: bytes) -> None:
        replace_file(self.state(service) / name, data, owner=self.account("doortally"))

    def activate(self, card: Card) -> dict[str, str]:
        """Returns `restart` or `stop` for each service that needs it: at boot, all that are wanted."""
        wanted, actions = render.services(card, self.layout, bool(trial.on_trial(self.layout))), {}
        self.layout.services.mkdir(parents=True, exist_ok=True)
        for folder in sorted(self.layout.services.iterdir()):
            if folder.name not in wanted and folder.is_dir():
                shutil.rmtree(folder)
                actions[folder.name] = "stop"
        for service, files in wanted.items():
            if service not in _MOSQUITTO:
                self.state(service)
            user, group = self.account("mosquitto" if service in _MOSQUITTO else "doortally")
            folder = self.layout.services / service
            folder.mkdir(0o750, exist_ok=True)
            os.chown(folder, -1, group)
            # A service cannot change its own settings. Mosquitto, though, wants to own its password file.
            owner = user if service in _MOSQUITTO else -1, group
            # A page takes up a renewed certificate by itself, and a restart would blind its camera.
            if _update(folder, "*", files, 0o640, owner) - {"page.crt", "page.key"}:
                actions[service] = "restart"

        self._join_network(card)
        for service, action in actions.items():
            self._tell("systemctl", "--no-block", action, unit(service))
        return actions

    def run(self, *command: str | Path) -> str:
        """What a program prints. Writing a slot to a slow card takes longest."""
        return run_program(*command, timeout=3600).decode(errors="replace")

    def check(self) -> bytes:
        """The findings of `doortally check`, with no more rights than the services have."""
        user, group = self.account("doortally")
        rights = {"user": user, "group": group, "extra_groups": ["video"]} if self._live else {}
        return run_check(self.layout, **rights)

    def _join_network(self, card: Card) -> None:
        if _update(self.layout.networks, "doortally-*", render.networks(card), 0o600):
            if card.wifi:
                self._tell("iw", "reg", "set", card.wifi.country)
            self._refresh("NetworkManager")
        if _update(self.layout.time_servers, "doortally-*", render.time_servers(card), 0o644):
            self._refresh("systemd-timesyncd")
        name = host_name(card.site, card.device)
        if self._live and socket.gethostname() != name:
            socket.sethostname(name)
            self._refresh("avahi-daemon")

    def _refresh(self, daemon: str) -> None:
        """At boot it has yet to start, and this does nothing."""
        self._tell("systemctl", "--no-block", "try-restart", f"{daemon}.service")

    def _tell(self, *command: str) -> None:
        """A failure is logged, and stops nothing: a board with no radio must still count."""
        if self._live:
            try:
                run_program(*command, timeout=60)
            except DoortallyError as error:
                log.warning("%s failed: %s", " ".join(command), error)


def _update(
    folder: Path, pattern: str, files: render.Files, mode: int, owner: tuple[int, int] | None = None
) -> set[str]:
    """Makes what matches `pattern` in the folder be these files. Returns the names that changed."""
    folder.mkdir(parents=True, exist_ok=True)
    present = {path.name: path.read_bytes() for path in folder.glob(pattern)}
    wanted = {name: text.encode() for name, text in files.items()}
    for name in present.keys() - wanted.keys():
        (folder / name).unlink()
    for name, data in wanted.items() - present.items():
        replace_file(folder / name, data, mode, owner)
    return {name for name, _ in present.items() ^ wanted.items()}
