"""Publishes what has been committed: every event at least once and in order, then each area's state."""

from collections import deque
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace
from paho.mqtt.client import MQTTMessageInfo

from doortally.coordinator.storage.store import Store
from doortally.protocol.events import Occupancy, moment
from doortally.protocol.link import Session, acknowledged
from doortally.protocol.messages import Topics

# Events on their way to the broker. The rest of a backlog waits on disk.
WINDOW = 500


class AreaStates:
    """`current` is each area's committed state, with the doubts of the moment laid over it."""

    def __init__(self, committed: dict[str, Occupancy]) -> None:
        self._committed, self.current = committed, dict(committed)

    def commit(self, states: Iterable[Occupancy]) -> None:
        self._committed.update({state.area: state for state in states})

    def update(self, doubts: Mapping[str, tuple[str, ...]], now: float) -> None:
        """Adds the doubts that hold only for now to the committed states."""
        for area, state in self._committed.items():
            reasons = (*state.reasons, *doubts.get(area, ()))
            if reasons != self.current[area].reasons:
                state = self._committed[area] = replace(state, time=moment(now))
            if reasons != state.reasons:
                state = replace(state, quality="doubtful", reasons=reasons)
            self.current[area] = state


class Publisher:
    """`published` is the number of the last event that the broker has acknowledged."""

    def __init__(self, store: Store, topics: Topics, published: int) -> None:
        self.published = self._sent = published
        self._store, self._topics = store, topics
        self._session: Session | None = None
        self._waiting: deque[tuple[int, MQTTMessageInfo]] = deque()
        self._retained: dict[str, Occupancy] = {}

    @property
    def busy(self) -> bool:
        return self._session is not None and self.published < self._store.last_event

    def pump(self, session: Session | None, occupancy: Mapping[str, Occupancy]) -> None:
        while self._waiting and acknowledged(self._waiting[0][1]):
            self.published = self._waiting.popleft()[0]
        if session is not self._session:
            self._session, self._sent = session, self.published
            self._waiting.clear()
            self._retained.clear()
        if session is None:
            return
        if self._sent < self._store.last_event and len(self._waiting) < WINDOW:
            rows = self._store.events_after(self._sent, WINDOW - len(self._waiting))
            for number, area, payload in rows:
                self._waiting.append((number, session.publish(self._topics.area(area, "event"), payload)))
            self._sent = rows[-1][0] if rows else self._store.last_event
            if not self._waiting:
                self.published = self._sent
        if self._sent < self._store.last_event:
            return
        for area, state in occupancy.items():
            if state is not (before := self._retained.get(area)) and state != before:
                session.publish(self._topics.area(area, "occupancy"), msgspec.json.encode(state), retain=True)
                if before is None or before.count != state.count:
                    session.publish(self._topics.area(area, "count"), str(state.count), retain=True)
            self._retained[area] = state
