"""The machine's clocks, and one that a replay sets by hand."""

import secrets
import sys
import time
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SYNCHRONISED = Path("/run/systemd/timesync/synchronized")
# A shorter difference between two clocks is only the time between their readings.
_SLEEP_S = 2.0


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

    def slept(self) -> float:
        """For how long the machine has been suspended in all. Only Linux says."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() if sys.platform == "linux" else 0.0


class SleepWatch:
    """A PC that is suspended sees nobody, and its monotonic time shows no gap afterwards."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._slept = clock, clock.slept()

    def has_slept(self) -> bool:
        """Since the last call."""
        before, self._slept = self._slept, self._clock.slept()
        return self._slept > before + _SLEEP_S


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
