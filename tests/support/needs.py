"""What a test needs from the machine. Without it the test skips, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    """The path of an installed program."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{ROOT}/build/tools/bin")
    return path or missing(f"{name} is not installed")


def data_folder():
    folder = Path(os.environ.get("DOORTALLY_DATA", ROOT.parent / "shared" / "data"))
    return folder.resolve() if folder.is_dir() else missing(f"no test data in {folder}: set DOORTALLY_DATA")
