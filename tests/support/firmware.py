"""What the firmware's build leaves behind."""

import os
import subprocess
import sys
from pathlib import Path

from doortally import __version__ as VERSION
from support.needs import ROOT

BUILD = Path(os.environ.get("BUILD", ROOT / "build/firmware"))
DIST = ROOT / "dist"
KERNELS = sum(path.read_text().count("\n@kernel(") for path in ROOT.glob("kernels/doortally_kernels/*.py"))
IMAGE = DIST / f"doortally-{VERSION}-arm64.img.zst"
BUNDLE = DIST / f"doortally-{VERSION}-arm64.bundle"
PACKAGE = DIST / f"doortally_{VERSION}_arm64.deb"
SITE_PACKAGES = "/usr/lib/doortally/lib/python3.13/site-packages"


def run_release(source, *arguments):
    """Python, with another release's source in place of today's."""
    environment = {"PYTHONPATH": f"{source}/edge:{source}/kernels"}
    subprocess.run([sys.executable, *arguments], env=environment, check=True)


def repack(package, folder, version, added=None):
    """The package as another release. `added` has a line to add to each of some files in it."""
    root, init = folder / "repacked", f"{SITE_PACKAGES}/doortally/__init__.py"
    subprocess.run(["dpkg-deb", "--raw-extract", package, root], check=True)
    control = root / "DEBIAN/control"
    control.write_text(control.read_text().replace(VERSION, version))
    for name, line in {init: f"__version__ = {version!r}", **(added or {})}.items():
        path = root / name.lstrip("/")
        path.write_text(f"{path.read_text()}{line}\n")
        for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
            cached.unlink()
    subprocess.run(["dpkg-deb", "-Zzstd", "-z1", "--build", root, folder / f"{version}.deb"], check=True)
    subprocess.run(["rm", "-r", root], check=True)
    return folder / f"{version}.deb"
