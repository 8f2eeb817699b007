"""Makes face templates beside the frame thread, which on a slow board would miss a second for each."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Self

from doortally.counting.pipeline import Report
from doortally.counting.reports import TrackClosed
from doortally.face.pack import Pack

# Each waiting passage holds up to 2 MB of shots. With more reports than this waiting, faces are left out
# until the thread has caught up, because the count matters more than the match.
_MOST_WAITING = 32


class Sender:
    """Sends reports in order, each once its template is made. It sends the last ones before it exits."""

    def __init__(self, pack: Pack, send: Callable[[Report, bytes | None], None]) -> None:
        self._pack, self._send = pack, send
        self._thread = ThreadPoolExecutor(1, "templates")
        self._waiting: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._forget_sent()

    def send(self, report: Report, thumbnail: bytes | None) -> None:
        if isinstance(report, TrackClosed) and sum(not job.done() for job in self._waiting) >= _MOST_WAITING:
            report = replace(report, shots=None)
        self._waiting.append(self._thread.submit(self._finish, report, thumbnail))
        self._forget_sent()

    def _forget_sent(self) -> None:
        """Raises whatever went wrong on the other thread."""
        while self._waiting and self._waiting[0].done():
            self._waiting.popleft().result()

    def _finish(self, report: Report, thumbnail: bytes | None) -> None:
        try:
            if isinstance(report, TrackClosed) and report.shots:
                report = replace(report, template=self._pack.fuse(report.shots), shots=None)
        finally:
            self._send(report, thumbnail)
