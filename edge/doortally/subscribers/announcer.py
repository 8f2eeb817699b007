"""Keeps two kinds of retained message up to date: Home Assistant's discovery, and each area's dwell."""

import re
from contextlib import suppress

import msgspec

from doortally.coordinator.service import Coordinator, Snapshot
from doortally.errors import DoortallyError
from doortally.protocol.events import Event, Exited, Revised
from doortally.protocol.link import Message, Session
from doortally.subscribers import dwell
from doortally.subscribers.discovery import Devices
from doortally.system.files import read_json, replace_file

# The discovery topics that hold a device of ours, so that one which the configuration loses can be removed.
FILE = "discovery.json"
# Old visits drop out of the dwell even if nobody leaves.
_DWELL_EVERY_S = 3600


class _Stored(msgspec.Struct):
    version: int
    topics: list[str]


class Announcer:
    """It publishes from the coordinator's thread, so a state that it resends never overtakes a newer one."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._settings = coordinator, coordinator.settings
        self._devices = Devices(coordinator.topics, self._settings.id, self._settings.bridged)
        self._path = coordinator.config.state_dir and coordinator.config.state_dir / FILE
        stored = read_json(self._path, _Stored) or _Stored(1, [])
        self._ours = {topic for topic in stored.topics if re.fullmatch(r"[\w./-]+/config", topic)}
        self._session: Session | None = None
        self._names: dict[tuple[str, str], str | None] | None = None
        self._sent: dict[str, bytes] = {}
        self._stale = set(self._settings.areas)
        self._dwell_at = 0.0
        self._born = False
        if self._settings.home_assistant:
            coordinator.link.subscribe(f"{self._settings.home_assistant_prefix}/status", self._on_status)
        coordinator.on_event(self._on_event)
        coordinator.on_progress(self._announce)

    def _on_status(self, message: Message) -> None:
        self._born |= message.payload == b"online"

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Exited | Revised):
            self._stale.add(event.area)

    def _announce(self) -> None:
        if (session := self._coordinator.link.session) is None:
            return
        snapshot, born = self._coordinator.snapshot(), self._born
        if born or session is not self._session:
            self._session, self._born, self._names, self._dwell_at = session, False, None, 0.0
            self._sent.clear()
        self._discovery(session, snapshot)
        self._dwell(session, snapshot.time)
        if born:
            topics = self._coordinator.topics
            session.publish(topics.coordinator(self._settings.id), "online", retain=True)
            for area, state in snapshot.areas.items():
                session.publish(topics.area(area, "occupancy"), msgspec.json.encode(state), retain=True)
                session.publish(topics.area(area, "count"), str(state.count), retain=True)

    def _retain(self, session: Session, topic: str, content: object) -> None:
        if (payload := msgspec.json.encode(content)) != self._sent.get(topic):
            self._sent[topic] = payload
            session.publish(topic, payload, retain=True)

    def _dwell(self, session: Session, now: float) -> None:
        if abs(now - self._dwell_at) > _DWELL_EVERY_S:
            self._dwell_at, self._stale = now, set(self._settings.areas)
        while self._stale:
            area = self._stale.pop()
            with suppress(DoortallyError):
                latest = dwell.latest(self._coordinator.history, area, now)
                self._retain(session, self._coordinator.topics.area(area, "dwell"), latest)

    def _discovery(self, session: Session, snapshot: Snapshot) -> None:
        names = {("area", area): config.name for area, config in self._settings.areas.items()}
        # A node that has only ever been refused may be another coordinator's.
        names |= {("node", node.id): node.name for node in snapshot.nodes if node.last_seen is not None}
        names |= {
            ("node", id_): node.name or names.get(("node", id_)) for id_, node in self._settings.nodes.items()
        }
        if names == self._names:
            return
        self._names, wanted = names, set()
        for (kind, id_), name in names.items() if self._settings.home_assistant else ():
            device, config = (self._devices.area if kind == "area" else self._devices.node)(id_, name)
            wanted.add(topic := f"{self._settings.home_assistant_prefix}/device/{device}/config")
            self._retain(session, topic, config)
        for topic in self._ours - wanted:
            self._sent.pop(topic, None)
            session.publish(topic, b"", retain=True)
        if wanted != self._ours:
            self._ours = wanted
            if self._path:
                # The coordinator reports a full disk itself.
                with suppress(OSError):
                    replace_file(self._path, msgspec.json.encode(_Stored(1, sorted(wanted))))
