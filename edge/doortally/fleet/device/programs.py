"""Runs other programs, and doortally's own heavy jobs.

Those run apart, so that their memory comes back and a camera's driver cannot hang whoever asked.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from doortally.errors import DoortallyError
from doortally.fleet.device.layout import Layout

MAX_JOB_S = 600


def run_program(*command: str | Path, timeout: float, may_find: bool = False, **options: Any) -> bytes:
    """What it prints. A program that `may_find` things fails only if it prints nothing."""
    try:
        done = subprocess.run(command, capture_output=True, timeout=timeout, check=False, **options)
    except (OSError, subprocess.SubprocessError) as error:
        raise DoortallyError(f"{command[0]}: {getattr(error, 'strerror', 'it took too long')}") from None
    if done.returncode and not (may_find and done.stdout):
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [f"status {done.returncode}"]
        raise DoortallyError(lines[-1].removeprefix("doortally: "))
    return bytes(done.stdout)


def run_doortally(*arguments: str, **options: Any) -> bytes:
    return run_program(sys.executable, "-m", "doortally", *arguments, timeout=MAX_JOB_S, **options)


def run_check(layout: Layout, **options: Any) -> bytes:
    """The findings, as JSON."""
    configs = (f"--config={path}" for path in layout.configs())
    return run_doortally("check", "--json", *configs, may_find=True, **options)
