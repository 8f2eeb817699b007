"""Takes off the broker what would otherwise stay retained there for ever."""

from contextlib import suppress

import msgspec

from doortally.coordinator.service import Coordinator
from doortally.protocol.link import Message


class _Origin(msgspec.Struct):
    epoch: str


class Leftovers:
    """The broker hands over each retained message when this subscribes, so it needs no records of its own."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._link, self._topics = coordinator, coordinator.link, coordinator.topics
        self._epoch = next(iter(coordinator.snapshot().areas.values())).epoch
        self._link.subscribe(self._topics.area("+", "occupancy"), self._clear_removed_area)

    def _clear_removed_area(self, message: Message) -> None:
        area = message.topic.split("/")[-2]
        if not message.retained or area in self._coordinator.settings.areas:
            return
        with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            # Another coordinator's area has another epoch, even if the area was once ours.
            if msgspec.json.decode(message.payload, type=_Origin).epoch == self._epoch:
                for kind in ("count", "dwell", "occupancy"):
                    self._link.publish(self._topics.area(area, kind), b"", retain=True)
