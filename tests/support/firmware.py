"""What the firmware's build leaves behind."""

import os
import re
from pathlib import Path

from support.needs import ROOT

BUILD = Path(os.environ.get("BUILD", ROOT / "build/firmware"))
DIST = ROOT / "dist"
VERSION = re.search(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
KERNELS = sum(path.read_text().count("\n@kernel(") for path in ROOT.glob("kernels/doortally_kernels/*.py"))
IMAGE = DIST / f"doortally-{VERSION}-arm64.img.zst"
