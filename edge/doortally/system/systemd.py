"""Tells systemd that a service is ready and still making progress. Outside systemd it does nothing."""

import contextlib
import os
import socket
import time


def notify(message: str) -> None:
    """Sends one sd_notify message, such as `READY=1` or `STATUS=...`."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


class Watchdog:
    """Call `progress` from the loop that does the work, never from a timer: silence gets a restart."""

    def __init__(self) -> None:
        self._interval = min(int(os.environ.get("WATCHDOG_USEC", 4_000_000)) / 4e6, 1.0)
        self._due = 0.0

    def progress(self) -> None:
        """Cheap enough for every frame."""
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._interval
            notify("WATCHDOG=1")
