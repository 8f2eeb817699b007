"""The agent's part in an update: it gathers the bundle, which only root may then verify and install."""

import shutil
from pathlib import Path

from doortally.errors import DoortallyError
from doortally.fleet.device.admin import Part
from doortally.fleet.device.layout import Layout

# For the count's own writes, and the copy of its database.
_SPARE_BYTES = 250 * 10**6


def upload_path(layout: Layout, name: str) -> Path:
    return layout.state("agent") / f"bundle-{name}"


def receive(layout: Layout, part: Part) -> int:
    """Returns how many bytes are here, which is where the laptop goes on. They outlast a power cut."""
    path = upload_path(layout, part.name)
    if not path.exists():
        for other in path.parent.glob(upload_path(layout, "*").name):
            other.unlink()
        # Root verifies a copy of its own, and unpacks a package from that.
        needed, free = 2 * part.size + _SPARE_BYTES, shutil.disk_usage(path.parent).free
        if free < needed:
            raise DoortallyError(
                f"an update needs {needed // 10**6} MB, and {free // 10**6} MB are free; use a larger card"
            )
    with path.open("ab") as file:
        if file.tell() == part.offset:
            file.write(part.data[: max(part.size - part.offset, 0)])
        return file.tell()
