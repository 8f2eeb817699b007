"""Where things are on a device."""

import platform
from pathlib import Path

from msgspec import Struct

from doortally import __version__
from doortally.config.services import BrokerConfig
from doortally.fleet.device.admin import Route
from doortally.fleet.device.card import FILE, Key

CONFIG = "config.yaml"
# In the agent's state: a card on its way to root, and root's reason for refusing it.
UPDATE = "update.bin"
REFUSAL = "refusal.txt"
# There too: an order to install a bundle, on its way to root.
ORDER = "install.bin"
# In a node's state and in the coordinator's.
DRAWING = "doorway.json"
# By Debian's name for it.
ARCHITECTURE = "amd64" if platform.machine() == "x86_64" else "arm64"


class Layout:
    """A service is `agent`, `broker`, `bridge`, `coordinator` or `node-<camera>`.

    The card is the only setting that a device stores. The rest is written to memory at each boot, so a change
    is one atomic write, and a new release never meets an old one's files.
    """

    def __init__(self, root: Path = Path("/"), release: str = __version__) -> None:
        self.root, self.release = root, release
        self.card = self.state("device") / FILE
        # Root's, which the agent may read.
        self.updates = self.state("update")
        self.services = root / "run/doortally"
        self.network_report = self.services / "network.txt"
        self.networks = root / "run/NetworkManager/system-connections"
        self.time_servers = root / "run/systemd/timesyncd.conf.d"

    @property
    def route(self) -> Route:
        return "image" if (self.root / "boot/doortally-slot").exists() else "package"

    def state(self, service: str) -> Path:
        return self.root / "var/lib/doortally" / service

    def configs(self) -> list[Path]:
        """Those of the coordinator and the nodes."""
        folders = (*self.services.glob("coordinator"), *sorted(self.services.glob("node-*")))
        return [folder / CONFIG for folder in folders]


def unit(service: str) -> str:
    return f"doortally-{service.replace('node-', 'node@', 1)}.service"


class AgentConfig(Struct, frozen=True, kw_only=True):
    root: Path
    release: str
    device: str
    issued: int
    broker: BrokerConfig
    key: Key
