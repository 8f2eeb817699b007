"""What Linux says about the board: its name, clock, temperature and throttling."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from doortally.system.process import usable_cores

_ROOT = Path("/")
_CPUFREQ = "sys/devices/system/cpu/cpu[0-9]*/cpufreq"
# The Raspberry Pi firmware's flags. Sixteen bits higher, each means "at some time since boot".
_PI_FLAGS = ("under-voltage", "clock capped", "throttled", "soft temperature limit")


class Vitals(Struct, frozen=True, kw_only=True):
    """Each is null where the board does not say. `throttling` is empty if there is none."""

    clock_mhz: float | None = None
    temperature_c: float | None = None
    throttling: list[str] | None = None


class Board(Struct, frozen=True, kw_only=True):
    model: str
    architecture: str
    cores: int
    memory_mb: int
    max_clock_mhz: float | None
    system: str
    python: str


def board_model(root: Path = _ROOT) -> str:
    cpu = _field(root / "proc/cpuinfo", "model name")
    return read_text(root / "proc/device-tree/model").strip("\0\n") or cpu or "unknown"


def describe_board(root: Path = _ROOT) -> Board:
    return Board(
        model=board_model(root),
        architecture=platform.machine(),
        cores=usable_cores(),
        memory_mb=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        max_clock_mhz=_highest(root, f"{_CPUFREQ}/cpuinfo_max_freq"),
        system=f"{platform.system()} {platform.release()}",
        python=platform.python_version(),
    )


def read_vitals(root: Path = _ROOT) -> Vitals:
    stated = _field(root / "proc/cpuinfo", "cpu MHz")
    return Vitals(
        clock_mhz=_highest(root, f"{_CPUFREQ}/scaling_cur_freq")
        or (round(float(stated)) if stated else None),
        temperature_c=_highest(root, "sys/class/thermal/thermal_zone*/temp"),
        throttling=_throttling(root),
    )


def peak_memory_mb() -> float:
    """This process's highest resident size. `getrusage` would count that of the parent before `exec` too."""
    return round(int(_field(Path("/proc/self/status"), "VmHWM").removesuffix("kB") or 0) / 1024, 1)


def _throttling(root: Path) -> list[str] | None:
    flags = "".join(map(read_text, root.glob("sys/devices/platform/soc*/*firmware/get_throttled")))
    if not flags and (program := shutil.which("vcgencmd")):
        with suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.run([program, "get_throttled"], capture_output=True, text=True, timeout=5)
            flags = answer.stdout.partition("throttled=")[2]
    if flags:
        bits = int(flags, 16)
        return [
            name if bits >> bit & 1 else f"{name} since boot"
            for bit, name in enumerate(_PI_FLAGS)
            if bits >> bit & 0x10001
        ]
    # Other boards slow their clock through the kernel's cooling devices.
    devices = root.glob("sys/class/thermal/cooling_device*")
    states = [read_text(at / "cur_state").strip() for at in devices if "cpufreq" in read_text(at / "type")]
    if not states:
        return None
    return ["throttled"] if any(state not in ("", "0") for state in states) else []


def _highest(root: Path, pattern: str) -> float | None:
    """Of files that hold thousandths."""
    values = [int(text) for path in root.glob(pattern) if (text := read_text(path).strip()).isdigit()]
    return round(max(values) / 1000, 1) if values else None


def _field(path: Path, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.+)$", read_text(path), re.MULTILINE)
    return found[1] if found else ""


def read_text(path: Path) -> str:
    """What a file of the kernel's holds, or "" if this machine has no such file."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
