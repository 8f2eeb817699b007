"""Takes off the broker what would otherwise stay retained there for ever."""

import re
from contextlib import suppress

import msgspec

from doortally.coordinator.service import Coordinator
from doortally.protocol.link import Message

# Release 0.1.0 named a failing camera with the path of its address, which may be its password.
_CAMERA_PATH = re.compile(rb'("camera":"(?:rtsps?|https?)://[^/\s"]+)/[^\s"]*')


class _Origin(msgspec.Struct):
    epoch: str


class Leftovers:
    """The broker hands over each retained message when this subscribes, so it needs no records of its own."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._link, self._topics = coordinator, coordinator.link, coordinator.topics
        self._epoch = next(iter(coordinator.snapshot().areas.values())).epoch
        self._cleaned: set[str] = set()
        self._link.subscribe(self._topics.area("+", "occupancy"), self._clear_removed_area)
        self._link.subscribe(self._topics.node("+", "health"), self._clean_health)

    def _clear_removed_area(self, message: Message) -> None:
        area = message.topic.split("/")[-2]
        if not message.retained or area in self._coordinator.settings.areas:
            return
        with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            # Another coordinator's area has another epoch, even if the area was once ours.
            if msgspec.json.decode(message.payload, type=_Origin).epoch == self._epoch:
                for kind in ("count", "dwell", "occupancy"):
                    self._link.publish(self._topics.area(area, kind), b"", retain=True)

    def _clean_health(self, message: Message) -> None:
        clean = _CAMERA_PATH.sub(rb"\1", message.payload)
        # Once only, because some brokers hang up on a client that publishes where it may not.
        if message.retained and clean != message.payload and message.topic not in self._cleaned:
            self._cleaned.add(message.topic)
            self._link.publish(message.topic, clean, retain=True)
