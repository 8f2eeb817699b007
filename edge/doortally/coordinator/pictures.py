"""Thumbnails of open visits and the latest picture of each watched camera. In memory only, and opt-in."""

from collections.abc import Iterable
from time import monotonic

from doortally.protocol.events import Event, Exited, Expired, Revised
from doortally.system.bounded import remember

MAX_THUMBNAILS = 2000
# A camera streams for this long after someone last asked for its picture.
WATCH_S = 10.0


class Pictures:
    """The coordinator's thread writes, and any thread may read."""

    def __init__(self, streams: bool) -> None:
        self._streams = streams
        self._thumbnails: dict[str, bytes] = {}
        self._watched: dict[str, float] = {}
        self._latest: dict[str, bytes] = {}

    def thumbnail(self, visit: str) -> bytes | None:
        return self._thumbnails.get(visit)

    def watch(self, node: str) -> bytes | None:
        """The node's latest picture. Asking is what makes it send them, within a heartbeat."""
        if self._streams:
            self._watched[node] = monotonic() + WATCH_S
        return self._latest.get(node)

    def watched(self, node: str) -> bool:
        return monotonic() < self._watched.get(node, 0)

    def show(self, node: str, picture: bytes) -> None:
        self._latest[node] = picture

    def keep(self, visit: str, thumbnail: bytes) -> None:
        remember(self._thumbnails, visit, thumbnail, MAX_THUMBNAILS)

    def forget(self, events: Iterable[Event]) -> None:
        """Drops the thumbnails of the visits that these events end, and the pictures that nobody watches."""
        for node in [node for node in self._watched.copy() if not self.watched(node)]:
            del self._watched[node]
            self._latest.pop(node, None)
        for event in events if self._thumbnails else ():
            if isinstance(event, Exited | Revised | Expired) and event.visit:
                self._thumbnails.pop(event.visit, None)
