"""The machine's clocks, and one that a replay sets by hand."""

import secrets
import time
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SYNCHRONISED = Path("/run/systemd/timesync/synchronized")


class Clock:
    """`monotonic` times can be compared wherever `boot` is the same. `wall` may be wrong, and may step."""

    def __init__(self) -> None:
        self.boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else secrets.token_hex(16)

    def monotonic(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        """Whether NTP has set the date since the boot."""
        return _SYNCHRONISED.exists()

    def waited(self) -> float:
        """Seconds for timing waits on the network. They pass by themselves even while files are replayed."""
        return time.monotonic()


class ManualClock(Clock):
    """The clock of files: `seconds` since `start`, which is a Unix time."""

    def __init__(self, start: float) -> None:
        self.boot = secrets.token_hex(16)
        self.start = start
        self.seconds = 0.0

    def monotonic(self) -> float:
        return self.seconds

    def wall(self) -> float:
        return self.start + self.seconds

    def synchronised(self) -> bool:
        return True
