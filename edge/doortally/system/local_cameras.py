"""The cameras that are plugged into this machine, each by a name that survives a reboot."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from doortally.system.board import read_text

_ASK_PICAMERA2 = (
    "import json, picamera2; "
    "print(json.dumps([[each['Id'], each['Model']] for each in picamera2.Picamera2.global_camera_info()]))"
)
_PATIENCE_S = 30


class LocalCamera(NamedTuple):
    """`source` is what a node's key of that name takes."""

    source: str
    model: str

    def __str__(self) -> str:
        return f"{self.source}  ({self.model})"


def local_cameras(root: Path = Path("/")) -> list[LocalCamera]:
    """No camera is opened, so those in use are listed too."""
    return [*_ribbon_cameras(), *_usb_cameras(root)]


def _ribbon_cameras() -> list[LocalCamera]:
    if find_spec("picamera2") is None:
        return []
    # In a process of its own, so that a faulty driver cannot stop a board from taking its settings.
    try:
        command = [sys.executable, "-c", _ASK_PICAMERA2]
        found = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=_PATIENCE_S))
    except (subprocess.SubprocessError, ValueError):
        return []
    # Picamera2 numbers USB cameras too.
    return [
        LocalCamera(f"picamera:{number}", model)
        for number, (place, model) in enumerate(found)
        if "/usb" not in place
    ]


def _usb_cameras(root: Path) -> Iterator[LocalCamera]:
    """A name by id follows its camera to any socket, but twins with no serial number would share one."""
    system = root / "sys/class/video4linux"
    # A USB camera's second node carries no pictures, and a board's codecs are on no USB device.
    identities = {
        node.name: tuple(_text(node / "device/.." / key) for key in ("idVendor", "idProduct", "serial"))
        for node in sorted(system.glob("video*"))
        if _text(node / "index") == "0" and _text(node / "device/../idVendor")
    }
    alike = Counter(identities.values())
    for node, identity in identities.items():
        kinds = ("by-id", "by-path") if alike[identity] == 1 else ("by-path",)
        links = (link for kind in kinds for link in sorted((root / "dev/v4l" / kind).glob("*")))
        name = next((link for link in links if link.resolve().name == node), root / "dev" / node)
        yield LocalCamera(f"/{name.relative_to(root)}", _text(system / node / "name"))


def _text(path: Path) -> str:
    return "".join(filter(str.isprintable, read_text(path))).strip()
