"""Where the kernels' machine code is kept, on a copy of the package with one small kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from support.needs import ROOT

KERNEL = """
from doortally_kernels.jit import kernel

@kernel("i8(i8)")
def double(n):
    return 2 * n

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "doortally_kernels"
    shutil.copytree(ROOT / "kernels/doortally_kernels", folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "small.py").write_text(KERNEL)
    return folder


def start(package):
    """With no home to write in."""
    environment = {"PYTHONPATH": str(package.parent), "HOME": os.devnull}
    command = [sys.executable, "-B", "-c", "import doortally_kernels.small"]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_a_kernel_runs_where_nothing_can_be_written(package):
    # Root may write in any folder, but not in a file.
    (package / "__pycache__").touch()
    assert start(package) == "42 compiled"


def test_precompiled_code_serves_until_shared_code_changes(package):
    (package / "precompiled").mkdir()
    assert [start(package), start(package)] == ["42 compiled", "42 loaded"]
    assert not (package / "__pycache__").exists()
    with (package / "lanes.py").open("a") as file:
        file.write("# changed\n")
    assert start(package) == "42 compiled"


def test_the_compiler_works_again_after_its_memory_was_given_back(package):
    second = '\n@kernel("i8(i8)")\ndef triple(n):\n    return 3 * n\n\nprint(triple(double(7)))\n'
    (package / "small.py").write_text(KERNEL + second)
    assert start(package).splitlines() == ["42 compiled", "42"]
