"""Prints a Raspberry Pi Imager manifest: `manifest.py VERSION IMAGE COMPRESSED_IMAGE [FOLDER_URL]`.

With no URL, the manifest names the compressed image where it lies.
"""

import datetime
import hashlib
import json
import sys
from pathlib import Path

# Imager gives the Zero 2 W the Pi 3's tag. Debian 13's kernel cannot drive the Pi 5's USB or Ethernet.
_BOARDS = {"Raspberry Pi 4": "pi4-64bit", "Raspberry Pi 3": "pi3-64bit", "Raspberry Pi Zero 2 W": "pi3-64bit"}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def manifest(version: str, image: Path, compressed: Path, folder_url: str) -> dict[str, object]:
    folder_url = folder_url.rstrip("/") or compressed.resolve().parent.as_uri()
    devices = [
        {"name": name, "description": "64-bit", "tags": [tag], "matching_type": "exclusive"}
        for name, tag in _BOARDS.items()
    ]
    system = {
        "name": f"doortally {version}",
        "description": "Counts who is inside. After writing, copy the device's doortally.yaml to the card.",
        "icon": "",
        "url": f"{folder_url}/{compressed.name}",
        "release_date": datetime.date.today().isoformat(),
        "extract_size": image.stat().st_size,
        "extract_sha256": _sha256(image),
        "image_download_size": compressed.stat().st_size,
        "image_download_sha256": _sha256(compressed),
        "devices": sorted(set(_BOARDS.values())),
        # doortally.yaml holds every setting, so Imager must not offer its own.
        "init_format": "none",
    }
    return {"imager": {"devices": devices}, "os_list": [system]}


if __name__ == "__main__":
    version, image, compressed, *url = sys.argv[1:]
    print(json.dumps(manifest(version, Path(image), Path(compressed), "".join(url)), indent=2))
