"""What the firmware's build leaves behind."""

import os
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
