"""Visits and hourly totals: how events become them, and the read-only queries of pages and exports.

Times are Unix seconds. Every query is a short transaction, because an open one keeps erased templates in the
write-ahead log.
"""

import math
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from doortally.errors import DoortallyError
from doortally.protocol.events import Entered, Event, Exited, Expired, Revised

HOUR = 3600
_PAGE = 2000


class Visit(NamedTuple):
    """`ended` is None while open; then `exit`, or the reason of its `expired` event."""

    area: str
    visit: str
    entered_at: float
    entry_door: str
    ended: str | None
    exit_door: str | None
    dwell_s: float | None
    confidence: float | None
    final: int


class Hour(NamedTuple):
    """`visits` is how many were matched to an exit in this hour, and `dwell_s` their total dwell."""

    area: str
    hour: int
    entries: int
    exits: int
    peak: int
    visits: int
    dwell_s: float


class Totals(NamedTuple):
    entries: int
    exits: int
    peak: int


class EventPage(NamedTuple):
    """Events as JSON. `gone` says that some of those asked for no longer exist; `more`, to ask again."""

    epoch: str
    events: list[bytes]
    gone: bool
    more: bool


def record(sql: sqlite3.Connection, events: Sequence[Event], now: float) -> None:
    """Brings visits and hours up to date, inside the transaction that stores the events."""
    # Entries, exits, peak, visits and dwell, by area and hour.
    hours: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0, 0.0])

    def totals(area: str, time: float) -> list[float]:
        return hours[area, int(time // HOUR) * HOUR]

    for event in events:
        time = event.time.timestamp()
        current = totals(event.area, event.recorded_at.timestamp())
        current[2] = max(current[2], event.count, event.count - event.delta)
        if isinstance(event, Entered):
            totals(event.area, time)[0] += 1
            sql.execute(
                "INSERT INTO visits (stored, area, visit, entered_at, entry_door) VALUES (?, ?, ?, ?, ?)",
                (now, event.area, event.visit, time, event.door),
            )
        elif isinstance(event, Exited | Revised):
            if isinstance(event, Exited):
                totals(event.area, time)[1] += 1
            _match(sql, event)
            if event.final and event.entered_at and event.dwell_s is not None:
                ended = totals(event.area, event.entered_at.timestamp() + event.dwell_s)
                ended[3] += 1
                ended[4] += event.dwell_s
        elif isinstance(event, Expired):
            sql.execute(
                f"UPDATE visits SET {_NO_EXIT}, ended = ?, final = 1 WHERE visit = ? AND NOT final",
                (event.reason, event.visit),
            )
    sql.executemany(
        """INSERT INTO hours VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        entries = entries + excluded.entries, exits = exits + excluded.exits, peak = max(peak, excluded.peak),
        visits = visits + excluded.visits, dwell_s = dwell_s + excluded.dwell_s""",
        ((*key, *values) for key, values in hours.items()),
    )


_NO_EXIT = "exit_event = NULL, exit_door = NULL, dwell_s = NULL, confidence = NULL"


def _match(sql: sqlite3.Connection, event: Exited | Revised) -> None:
    exit_event = event.id
    if isinstance(event, Revised):
        exit_event = event.revises
        sql.execute(
            f"UPDATE visits SET {_NO_EXIT}, ended = NULL WHERE exit_event = ? AND NOT final", (exit_event,)
        )
    sql.execute(
        """UPDATE visits SET ended = 'exit', exit_event = ?, exit_door = ?, dwell_s = ?, confidence = ?,
        final = ? WHERE visit = ? AND NOT final""",
        (exit_event, event.door, event.dwell_s, event.confidence, event.final, event.visit),
    )


class History:
    """Reads a coordinator's database, whether or not the coordinator runs. Threads may share one."""

    def __init__(self, source: Path | sqlite3.Connection, lock: AbstractContextManager[Any] | None = None):
        self._path = source if isinstance(source, Path) else None
        self._sql = None if isinstance(source, Path) else source
        self._lock = lock or threading.Lock()

    def close(self) -> None:
        with self._lock:
            if self._path and self._sql:
                self._sql.close()
                self._sql = None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                if self._sql is None:
                    assert self._path is not None
                    address = f"{self._path.absolute().as_uri()}?mode=ro"
                    self._sql = sqlite3.connect(address, uri=True, check_same_thread=False)
                return self._sql.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise DoortallyError(
                    f"{self._path}: history cannot be read ({error}); check state_dir"
                ) from None

    def areas(self) -> list[str]:
        """Those that have any history."""
        return [area for (area,) in self._rows("SELECT DISTINCT area FROM hours ORDER BY area")]

    def replay(self, area: str, epoch: str | None, after: int, limit: int = 1000) -> EventPage:
        """The events that follow `after`. For another epoch, those of the present one from its start."""
        present = b"".join(value for (value,) in self._rows("SELECT value FROM service WHERE key = 'epoch'"))
        stale = epoch is not None and epoch != present.decode()
        after = 0 if stale else min(max(after, 0), 2**62)
        query = "SELECT payload FROM events WHERE area = ? AND seq > ? ORDER BY seq LIMIT ?"
        events = [payload for (payload,) in self._rows(query, area, after, limit + 1)]
        erased = self._rows("SELECT 1 FROM erased WHERE area = ? AND seq > ?", area, after)
        return EventPage(present.decode(), events[:limit], stale or bool(erased), len(events) > limit)

    def recent(self, area: str, limit: int = 50) -> list[bytes]:
        """The latest events as JSON, newest first."""
        query = "SELECT payload FROM events WHERE area = ? ORDER BY seq DESC LIMIT ?"
        return [payload for (payload,) in self._rows(query, area, limit)]

    def curve(self, area: str, since: float, until: float, step: float = 60) -> list[tuple[float, int]]:
        """The count at `since`, then the last count of each `step` seconds in which there was an event."""
        before = "SELECT count FROM events WHERE area = ? AND recorded_at < ?"
        start = self._rows(f"{before} ORDER BY recorded_at DESC, seq DESC LIMIT 1", area, since)
        points = self._rows(
            """SELECT recorded_at, count, max(seq) FROM events
            WHERE area = ?1 AND recorded_at BETWEEN ?2 AND ?3
            GROUP BY CAST((recorded_at - ?2) / ?4 AS INTEGER) ORDER BY 1""",
            *(area, since, until, step),
        )
        return [(since, start[0][0] if start else 0), *((time, count) for time, count, _ in points)]

    def first_after(self, area: str, since: float) -> float | None:
        """When the first event since then was recorded."""
        query = "SELECT min(recorded_at) FROM events WHERE area = ? AND recorded_at >= ?"
        first: float | None = self._rows(query, area, since)[0][0]
        return first

    def totals(self, area: str, since: float) -> Totals:
        """From `since` until now. Where midnight is not on the hour, events make up the part of an hour."""
        whole = math.ceil(since / HOUR) * HOUR
        parts = self._rows(
            """SELECT sum(entries), sum(exits), max(peak) FROM hours WHERE area = ?1 AND hour >= ?3
            UNION ALL SELECT sum(kind = 'entered'), sum(kind = 'exited'), max(count) FROM (
                SELECT json_extract(CAST(payload AS TEXT), '$.event_type') AS kind, count FROM events
                WHERE area = ?1 AND recorded_at >= ?2 AND recorded_at < ?3)""",
            *(area, since, whole),
        )
        entries, exits, peaks = ([value or 0 for value in column] for column in zip(*parts, strict=True))
        return Totals(sum(entries), sum(exits), max(peaks))

    def dwells(self, area: str, since: float, limit: int = 10_000) -> list[float]:
        """The dwell of the latest matched visits that began after `since`."""
        query = """SELECT dwell_s FROM visits WHERE area = ? AND entered_at >= ? AND dwell_s IS NOT NULL
            ORDER BY entered_at DESC LIMIT ?"""
        return [dwell for (dwell,) in self._rows(query, area, since, limit)]

    def hours(self, area: str, since: float = -math.inf, until: float = math.inf) -> list[Hour]:
        """The hours that start in that span. One with no event has no row."""
        query = "SELECT * FROM hours WHERE area = ? AND hour >= ? AND hour < ? ORDER BY hour"
        return [Hour(*row) for row in self._rows(query, area, since, until)]

    def visits(self, area: str, since: float = -math.inf, until: float = math.inf) -> Iterator[Visit]:
        """The visits that began in that span, oldest first, read a page at a time."""
        query = f"""SELECT id, {", ".join(Visit._fields)} FROM visits
            WHERE area = ? AND (entered_at, id) > (?, ?) AND entered_at < ?
            ORDER BY entered_at, id LIMIT {_PAGE}"""
        last = 0
        while rows := self._rows(query, area, since, last, until):
            yield from (Visit(*row[1:]) for row in rows)
            last, since = rows[-1][0], rows[-1][3]
