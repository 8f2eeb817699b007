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


def start(package, program="import doortally_kernels.small"):
    """With no home to write in."""
    environment = {"PYTHONPATH": str(package.parent), "HOME": os.devnull}
    command = [sys.executable, "-B", "-c", program]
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


CALLERS = """
from doortally_kernels.jit import kernel

@kernel("f8(f8)")
def half(x):
    return x / 2

@kernel("f8(i8[::1])")
def half_of_first(numbers):
    return half(numbers[0])

@kernel("i8(i8)")
def unused(n):
    return n
"""
DEFERRED = """
import logging, sys
import numpy as np
from doortally_kernels import jit

logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message).9s")
jit.defer_kernels()
from doortally_kernels.callers import *
"""


def test_a_deferred_kernel_compiles_when_called_and_keeps_its_signature(package):
    (package / "callers.py").write_text(CALLERS)
    program = f"""{DEFERRED}
try:
    half_of_first(np.ones(1))
except TypeError:
    print("refused")
print(half_of_first(np.array([3])), half(5), unused.signatures)
jit.prepare_kernels()
print(*unused.signatures)
"""
    results = ["refused", "1.5 2.5 []", "(int64,)"]
    assert start(package, program).splitlines() == ["Compiling", *results]
    assert start(package, program).splitlines() == results


def test_another_core_compiles_the_other_modules(package):
    for name in ("callers", "others"):
        (package / f"{name}.py").write_text(CALLERS)
    program = f"""{DEFERRED}
from doortally_kernels import others
jit.numba.config.NUMBA_DEFAULT_NUM_THREADS = 2
print(half(3), others.half(5), len(half.stats.cache_hits), len(others.half.stats.cache_hits))
"""
    assert start(package, program).splitlines() == ["Compiling", "1.5 2.5 0 1"]
