"""Publishes each quarter of an hour's totals when it ends, and again if they change.

Nothing is queued. The history is compared with what a broker has acknowledged, and the difference is sent.
So an outage, a restart and a camera's backlog are all mended in the same way.
"""

import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime

import msgspec

from doortally.config.values import DAY
from doortally.coordinator.service import Coordinator
from doortally.coordinator.storage.curve import quarter_of
from doortally.errors import DoortallyError
from doortally.protocol.events import SCHEMA, Event, Occupancy, moment
from doortally.protocol.link import Link, Session, acknowledged
from doortally.subscribers.totals import Calendar
from doortally.system.database import Database

# The comparison begins this long before the last quarter that was sent, or earlier for a late passage.
LOOK_BACK_S = 14 * DAY
# At most this many messages go out in a step, so that catching up crowds out no subscriber's events.
STEP_S, STEP_MESSAGES = 0.5, 200
# A backlog is compared once it has paused for this long, by when the history has counted it again.
SETTLE_S = 3.0
# Losing this table only has the last two weeks sent again.
_SENT = "CREATE TABLE sent (topic, start, digest, PRIMARY KEY (topic, start)) WITHOUT ROWID"


class Quarter(msgspec.Struct):
    """A quarter of an hour's totals. They replace any earlier ones with the same `area` and `start`.

    The figures are null if no camera was counting.
    """

    area: str
    start: datetime
    end: datetime
    time_zone: str
    entries: int | None
    exits: int | None
    peak: int | None
    visits: int | None
    mean_dwell_s: float | None
    doubtful: bool | None
    schema: int = SCHEMA


class QuarterFeed:
    """Keeps the broker at the end of `link` up to date, until `stop`. `name` is that of its file."""

    def __init__(self, coordinator: Coordinator, link: Link, name: str, stop: threading.Event) -> None:
        self._coordinator, self._link, self._stop = coordinator, link, stop
        self._path = coordinator.config.state_dir and coordinator.config.state_dir / f"{name}.db"
        # For each area with late events: when the earliest happened, and when the last arrived.
        self._late: dict[str, tuple[float, float]] = {}
        self._tried: dict[str, object] = {}
        self._lock = threading.Lock()
        coordinator.on_event(self._on_event)

    def _on_event(self, event: Event) -> None:
        if (happened := event.time.timestamp()) < quarter_of(event.recorded_at.timestamp()):
            with self._lock:
                earliest, _ = self._late.get(event.area, (happened, 0))
                self._late[event.area] = min(earliest, happened), time.monotonic()

    def run(self) -> None:
        with closing(Database(self._path, [_SENT], "truncate")) as database:
            while not self._stop.wait(STEP_S):
                snapshot = self._coordinator.snapshot()
                for state in snapshot.areas.values():
                    # The coordinator reports a failing disk itself, and the link a broker's refusal.
                    with suppress(sqlite3.OperationalError, DoortallyError, ConnectionError):
                        self._review(database, state, quarter_of(snapshot.time))

    def _review(self, database: Database, state: Occupancy, now: int) -> None:
        """Compares an area only if something has happened that changes its past, or lets it be sent."""
        area, session = state.area, self._link.session
        since, arrived = late = self._late.get(area, (now, 0))
        watched = self._coordinator.history.watched(area, None, now - LOOK_BACK_S, now)
        occasion = now, session, late, state.reasons, watched
        if session and self._tried.get(area) != occasion and time.monotonic() - arrived > SETTLE_S:
            self._tried[area] = occasion
            self._catch_up(database, session, area, since, now)
            with self._lock:
                if self._late.get(area) is late:
                    del self._late[area]

    def _catch_up(self, database: Database, session: Session, area: str, since: float, now: int) -> None:
        topic = self._coordinator.topics.area(area, "totals")
        # Another broker has none of what this one was sent.
        key = f"{self._link.broker.address}/{topic}"
        sent = dict(database.sql.execute("SELECT start, digest FROM sent WHERE topic = ?", (key,)))
        unsure = (start for start, digest in sent.items() if digest is None)
        since = min(since, min(max(sent, default=now), now) - LOOK_BACK_S, *unsure)
        # A wrong date must not ask for decades.
        since = quarter_of(max(since, now - 366 * DAY))
        news = [each for each in self._quarters(area, since, now) if sent.get(each[0]) != zlib.crc32(each[1])]
        for first in range(0, len(news), STEP_MESSAGES):
            step, note = dict(news[first : first + STEP_MESSAGES]), "REPLACE INTO sent VALUES (?, ?, ?)"
            with database.transaction() as sql:
                sql.execute("DELETE FROM sent WHERE topic = ? AND start < ?", (key, since))
                # If the link is cut now, the broker may have the old figures or the new.
                sql.executemany(note, ((key, start, None) for start in step))
            self._deliver(session, topic, list(step.values()))
            with database.transaction() as sql:
                sql.executemany(note, ((key, start, zlib.crc32(step[start])) for start in step))

    def _quarters(self, area: str, since: int, now: int) -> Iterator[tuple[int, bytes]]:
        history, zone = self._coordinator.history, self._coordinator.settings.zone
        if history.extent(area) is None:
            return
        for periods in Calendar(history, area, "15m", (since, now), zone, now).periods():
            for each in periods:
                quarter = Quarter(area, moment(each.start), moment(each.end), zone.key, *each.figures())
                yield each.start, msgspec.json.encode(quarter)

    def _deliver(self, session: Session, topic: str, payloads: list[bytes]) -> None:
        refusals = self._link.refusals
        messages = [session.publish(topic, payload) for payload in payloads]
        while not all(map(acknowledged, messages)):
            if self._stop.wait(STEP_S * len(payloads) / STEP_MESSAGES) or self._link.session is not session:
                raise ConnectionAbortedError
        if self._link.refusals != refusals:
            raise ConnectionRefusedError
