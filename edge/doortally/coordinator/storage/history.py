"""The read-only queries of pages and exports.

Times are Unix seconds. Every query is a short transaction, because an open one keeps erased templates in the
write-ahead log.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from doortally.coordinator.storage.curve import count_at
from doortally.coordinator.storage.migrations import MIGRATIONS
from doortally.errors import DoortallyError

# The service's record of the site's time zone, for an export that has no configuration to read it from.
TIME_ZONE = "time_zone"
_PAGE = 2000


class Quarters(NamedTuple):
    """Columns, oldest first, of the quarters of an hour in which something happened. See schema/2.sql."""

    start: tuple[int, ...] = ()
    entries: tuple[int, ...] = ()
    exits: tuple[int, ...] = ()
    peak: tuple[int, ...] = ()
    closing: tuple[int | None, ...] = ()
    visits: tuple[int, ...] = ()
    dwell_s: tuple[float, ...] = ()


class Doubt(NamedTuple):
    """A time in which the count was doubtful or, unless `known`, of which no record says whether it was."""

    since: float
    until: float
    known: bool


class EventPage(NamedTuple):
    """Events as JSON. `gone` says that some of those asked for no longer exist; `more`, to ask again."""

    epoch: str
    events: list[bytes]
    gone: bool
    more: bool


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

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._sql is None:
                    assert self._path is not None
                    self._sql = _open(self._path)
                yield self._sql
            except sqlite3.Error as error:
                raise DoortallyError(
                    f"{self._path}: history cannot be read ({error}); check state_dir"
                ) from None

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._reading() as sql:
            return sql.execute(query, values).fetchall()

    def areas(self) -> list[str]:
        """Those that have any history."""
        return [area for (area,) in self._rows("SELECT DISTINCT area FROM quarters ORDER BY area")]

    def time_zone(self) -> str:
        """That of the coordinator when it last ran."""
        found = self._rows("SELECT CAST(value AS TEXT) FROM service WHERE key = ?", TIME_ZONE)
        return str(found[0][0]) if found else "UTC"

    def replay(self, area: str, epoch: str | None, after: int, limit: int = 1000) -> EventPage:
        """The events that follow `after`. For another epoch, those of the present one from its start."""
        present = b"".join(value for (value,) in self._rows("SELECT value FROM service WHERE key = 'epoch'"))
        stale = epoch is not None and epoch != present.decode()
        after = 0 if stale else min(max(after, 0), 2**62)
        query = "SELECT payload FROM events WHERE area = ? AND seq > ? ORDER BY seq LIMIT ?"
        events = [payload for (payload,) in self._rows(query, area, after, limit + 1)]
        erased = self._rows("SELECT 1 FROM erased WHERE area = ? AND seq > ?", area, after)
        return EventPage(present.decode(), events[:limit], stale or bool(erased), len(events) > limit)

    def happenings(self, area: str, until: float, limit: int) -> list[bytes]:
        """The last passages and other changes of the count, then their revisions; as JSON, newest first."""
        latest = """SELECT seq, payload FROM changes JOIN events ON id = event
            WHERE changes.area = ?1 AND time < ?2 AND (step OR sets NOT NULL)
            ORDER BY time DESC, event DESC LIMIT ?3"""
        revisions = f"""WITH latest AS ({latest}) SELECT seq, payload FROM events
            WHERE area = ?1 AND seq > (SELECT min(seq) FROM latest)
            AND json_extract(CAST(payload AS TEXT), '$.revises')
                IN (SELECT json_extract(CAST(payload AS TEXT), '$.id') FROM latest) ORDER BY seq DESC"""
        return [row[1] for query in (latest, revisions) for row in self._rows(query, area, until, limit)]

    def count_at(self, area: str, time: float) -> int:
        with self._reading() as sql:
            return count_at(sql, area, time)

    def curve(self, area: str, since: float, until: float, step: float = 60) -> list[tuple[float, int]]:
        """The count at `since`, then the highest and the last of each `step` seconds in which it changed."""
        query = (
            "SELECT time, count FROM changes WHERE area = ? AND time >= ? AND time < ? ORDER BY time, event"
        )
        points = [(since, self.count_at(area, since))]
        for _, group in groupby(self._rows(query, area, since, until), lambda row: (row[0] - since) // step):
            changes = list(group)
            points += dict.fromkeys((max(changes, key=itemgetter(1)), changes[-1]))
        return points

    def first_after(self, area: str, since: float) -> float | None:
        """When the count first changed since then."""
        query = "SELECT min(time) FROM changes WHERE area = ? AND time >= ?"
        first: float | None = self._rows(query, area, since)[0][0]
        return first

    def extent(self, area: str) -> tuple[float, float] | None:
        """When the first and the last record of an area begin, if it has any."""
        ends = self._rows(
            """SELECT min(start) FROM quarters WHERE area = ?1
            UNION ALL SELECT max(start) FROM quarters WHERE area = ?1
            UNION ALL SELECT min(since) FROM doubts WHERE area = ?1""",
            area,
        )
        times = [time for (time,) in ends if time is not None]
        return (min(times), max(times)) if times else None

    def quarters(self, area: str, since: float, until: float) -> Quarters:
        """Those that start in that span."""
        query = """SELECT start, entries, exits, coalesce(peak, 0), closing, visits, dwell_s FROM quarters
            WHERE area = ? AND start >= ? AND start < ? ORDER BY start"""
        return Quarters(*zip(*self._rows(query, area, since, until), strict=True))

    def passages(self, area: str, door: str, edges: Sequence[int]) -> list[tuple[int, int]]:
        """The entries and exits by one door, between each of these times and the next."""
        period = "FROM door_quarters WHERE area = ?1 AND door = ?2 AND start >= key AND start < value"
        query = f"""SELECT (SELECT coalesce(sum(entries), 0) {period}),
                (SELECT coalesce(sum(exits), 0) {period})
            FROM (SELECT CAST(key AS INTEGER) AS key, value FROM json_each(?3))"""
        return self._rows(query, area, door, json.dumps(dict(pairwise(edges))))

    def doors(self, area: str, since: float, until: float) -> list[str]:
        """Those that someone passed in that span. It hops from door to door, rather than read every row."""
        query = """WITH RECURSIVE known(name) AS (
                SELECT min(door) FROM door_quarters WHERE area = ?1 UNION ALL
                SELECT (SELECT min(door) FROM door_quarters WHERE area = ?1 AND door > name)
                FROM known WHERE name NOT NULL)
            SELECT name FROM known WHERE EXISTS (
                SELECT 1 FROM door_quarters WHERE area = ?1 AND door = name AND start >= ?2 AND start < ?3)"""
        return [door for (door,) in self._rows(query, area, since, until)]

    def doubts(self, area: str, since: float, until: float) -> list[Doubt]:
        """Those that touch that span, cut to it, by when they began. They may overlap."""
        query = """SELECT max(since, ?2), min(coalesce(until, ?3), ?3), known FROM doubts
            WHERE area = ?1 AND since < ?3 AND coalesce(until, ?3) >= ?2 ORDER BY since"""
        return [Doubt(*row) for row in self._rows(query, area, since, until)]

    def watched(self, area: str, door: str | None, since: float, until: float) -> list[tuple[int, int]]:
        """When a camera was counting at this door, or at any, cut to that span. They may overlap."""
        query = """SELECT max(since, ?3), min(until, ?4) FROM watched
            WHERE area = ?1 AND door = coalesce(?2, door) AND since < ?4 AND until > ?3"""
        return self._rows(query, area, door, since, until)

    def dwells(self, area: str, since: float, limit: int = 10_000) -> list[float]:
        """The dwell of the latest matched visits that began after `since`."""
        query = """SELECT dwell_s FROM visits WHERE area = ? AND entered_at >= ? AND dwell_s IS NOT NULL
            ORDER BY entered_at DESC LIMIT ?"""
        return [dwell for (dwell,) in self._rows(query, area, since, limit)]

    def visit_pages(self, area: str, since: float, until: float) -> Iterator[list[Any]]:
        """The visits that began in that span, oldest first and a page at a time."""
        query = f"""SELECT id, visit, entered_at, entry_door, ended, exit_door, dwell_s, confidence, final
            FROM visits WHERE area = ? AND (entered_at, id) > (?, ?) AND entered_at < ?
            ORDER BY entered_at, id LIMIT {_PAGE}"""
        last = 0
        while rows := self._rows(query, area, since, last, until):
            yield rows
            last, since = rows[-1][0], rows[-1][2]


def _open(path: Path) -> sqlite3.Connection:
    """A file that no coordinator of this release has opened yet is left alone, and a copy is migrated."""
    sql = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    (version,) = sql.execute("PRAGMA user_version").fetchone()
    if version >= len(MIGRATIONS):
        return sql
    with closing(sql):
        # SQLite keeps a database with no name in a temporary file that only this process can see.
        copy = sqlite3.connect("", check_same_thread=False)
        sql.backup(copy)
    copy.executescript(";".join(MIGRATIONS[version:]))
    return copy
