"""How a long-running command sets up its own process, and its threads."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT
_PRESENT_AND_FUTURE_PAGES_WHEN_USED = 7


def keep_out_of_swap() -> None:
    """Pins each page as it is first used, so that no picture or vector is written to a swap file.

    It acts only with no limit on locked memory, as in the units: under a limit, allocations would fail.
    Raspberry Pi OS turns off the memory controller, so systemd's MemorySwapMax= cannot do this there.
    """
    if sys.platform == "linux":
        import ctypes
        import resource

        unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
        if unlimited and ctypes.CDLL(None).mlockall(_PRESENT_AND_FUTURE_PAGES_WHEN_USED):
            log.warning("memory cannot be locked, so pictures may reach swap; turn swap off")


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C and SIGTERM set. A second signal ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


@contextmanager
def in_background(
    name: str, work: Callable[[], object], stop: Callable[[], object], patience: float | None = None
) -> Iterator[threading.Thread]:
    """Runs `work` on a thread. When the block ends, this calls `stop` and waits `patience` seconds for it."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        stop()
        thread.join(patience)


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
