"""The coordinator's one writer: state, events and history, committed together."""

import logging
import os
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from doortally.coordinator.storage import curve, history
from doortally.coordinator.storage.doubt_log import DoubtLog
from doortally.coordinator.storage.filing import file_events, file_watch
from doortally.coordinator.storage.migrations import MIGRATIONS
from doortally.protocol.events import Event
from doortally.protocol.messages import MAX_BATCH
from doortally.system.database import Database, shield, unshield
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

FILE = "coordinator.db"
KEYRING = "keyring"
# Rows that one call of `prune` erases, so that it never holds up a passage for long.
_PRUNE_ROWS = 1000
# A commit recounts this many changes at most. A longer backlog is recounted once, when it has all arrived.
_RECOUNT_ROWS = 3000
_NONCE = 12


@dataclass(slots=True)
class Batch:
    """What one commit writes. None erases a record."""

    site: dict[str, bytes | None] = field(default_factory=dict)
    service: dict[str, bytes | None] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    # An area and a door, and the first and last quarter of an hour in which a camera was counting there.
    watched: list[tuple[str, str, int, int]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.site or self.service or self.events or self.watched)


def _is_secret(key: str) -> bool:
    return key == KEYRING or key.startswith("template/")


class Store:
    """With no folder, it lives in memory.

    Secrets are encrypted under a key in a file of its own. That does not hide them from whoever has the card.
    It means that a copy of the database, a backup or a damaged file set aside, holds no face.
    """

    def __init__(self, folder: Path | None) -> None:
        self.database = Database(folder and folder / FILE, MIGRATIONS, "wal")
        self._folder = folder
        self._lock = threading.RLock()
        try:
            self._begin()
        except BaseException:
            self.database.close()
            raise
        self.history = history.History(folder / FILE) if folder else history.History(self._sql, self._lock)

    def _begin(self) -> None:
        self._sql = self.database.sql
        # Only a checkpoint ever waits, for a reader, and it can try again later.
        self._sql.execute("PRAGMA busy_timeout = 50")
        key, path = b"", self._folder and self._folder / "coordinator.key"
        if path and path.exists() and self._sql.execute("SELECT 1 FROM secrets").fetchone():
            key = path.read_bytes()
        if len(key) != 32:
            key = os.urandom(32)
            if path:
                replace_file(path, key)
        self._cipher = ChaCha20Poly1305(key)
        self.last_event: int = self._sql.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0]
        self._doubts = DoubtLog(self._sql)
        self._recount_waits, self._caught_up_at = True, self.last_event
        # A crash may have left erased rows in the log.
        self.needs_scrub = True

    def set_aside(self, reason: str) -> None:
        """For records that SQLite finds sound and their readers do not."""
        self.database.set_aside(reason)
        self._begin()

    def load(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """The site's records and the service's. Secrets that no longer open are erased."""
        site, service = (dict(self._sql.execute(f"SELECT * FROM {name}")) for name in ("site", "service"))
        unreadable = []
        for key, value in self._sql.execute("SELECT * FROM secrets").fetchall():
            try:
                value = unshield(value)
                secret = self._cipher.decrypt(value[:_NONCE], value[_NONCE:], key.encode())
                (service if key == KEYRING else site)[key] = secret
            except (InvalidTag, ValueError):
                unreadable.append((key,))
        if unreadable:
            log.error("coordinator.key does not open %d templates and keys; the count stays", len(unreadable))
            with self.database.transaction() as sql:
                sql.executemany("DELETE FROM secrets WHERE key = ?", unreadable)
        return site, service

    def commit(self, batch: Batch, now: float) -> None:
        """Writes all of the batch, or raises `sqlite3.Error` and writes none of it."""
        with self._lock, self.database.transaction() as sql:
            self._write(sql, "site", batch.site)
            self._write(sql, "service", batch.service)
            sql.executemany(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    (number, now, e.area, e.seq, e.recorded_at.timestamp(), e.count, msgspec.json.encode(e))
                    for number, e in enumerate(batch.events, self.last_event + 1)
                ),
            )
            for watch in batch.watched:
                file_watch(sql, *watch)
            if batch.events:
                file_events(sql, enumerate(batch.events, self.last_event + 1), now)
                self._recount_waits = curve.recount(sql, _RECOUNT_ROWS)
        self.last_event += len(batch.events)

    def finish_history(self) -> None:
        """Call it every second or so. It does a long recount once the backlog has stopped pouring in."""
        arrived, self._caught_up_at = self.last_event - self._caught_up_at, self.last_event
        if self._recount_waits and arrived < MAX_BATCH:
            with self._lock, self.database.transaction() as sql:
                curve.recount(sql)
            self._recount_waits = False

    def note_doubts(self, doubtful: Mapping[str, float | None], now: float) -> None:
        """See `DoubtLog.note`. If the disk refuses, the next call tries again."""
        self._doubts.note(doubtful, now)
        if self._doubts.unsaved:
            with self._lock, self.database.transaction() as sql:
                self._doubts.write(sql)
            self._doubts.unsaved.clear()

    def _write(self, sql: sqlite3.Connection, table: str, records: Mapping[str, bytes | None]) -> None:
        for key, value in records.items():
            target = table
            if _is_secret(key):
                target = "secrets"
                self.needs_scrub |= value is None or key == KEYRING
                if value is not None:
                    nonce = os.urandom(_NONCE)
                    value = shield(nonce + self._cipher.encrypt(nonce, value, key.encode()))
            if value is None:
                sql.execute(f"DELETE FROM {target} WHERE key = ?", (key,))
            else:
                sql.execute(
                    f"INSERT INTO {target} VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                    (key, value),
                )

    def scrub(self) -> None:
        """Empties the write-ahead log, which until then holds the pages that erased secrets were on."""
        with self._lock:
            busy, _, _ = self._sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        self.needs_scrub = bool(busy)

    def events_after(self, number: int, limit: int) -> Sequence[tuple[int, str, bytes]]:
        """The number, area and JSON of each next event."""
        with self._lock:
            query = "SELECT id, area, payload FROM events WHERE id > ? ORDER BY id LIMIT ?"
            return self._sql.execute(query, (number, limit)).fetchall()

    def prune(self, before: float) -> bool:
        """Erases some of the events and visits that were stored before that time. Says if it found any."""
        with self._lock:
            events, visits = (self._last_before(table, before) for table in ("events", "visits"))
            if not events and not visits:
                return False
            with self.database.transaction() as sql:
                query = "SELECT area, max(seq), max(recorded_at) FROM events NOT INDEXED WHERE id <= ?"
                erased = sql.execute(f"{query} GROUP BY area", (events,)).fetchall()
                sql.executemany("REPLACE INTO erased VALUES (?, ?, ?)", erased)
                sql.executemany(
                    "DELETE FROM changes WHERE area = ? AND time <= ? + 2 AND event <= ?",
                    ((area, until, events) for area, _, until in erased),
                )
                sql.execute("DELETE FROM events WHERE id <= ?", (events,))
                sql.execute("DELETE FROM visits WHERE id <= ?", (visits,))
        self.needs_scrub = True
        return True

    def _last_before(self, table: str, before: float) -> int:
        oldest = f"SELECT id, stored FROM {table} ORDER BY id LIMIT {_PRUNE_ROWS}"
        query = f"SELECT coalesce(max(id), 0) FROM ({oldest}) WHERE stored < ?"
        return int(self._sql.execute(query, (before,)).fetchone()[0])

    def close(self) -> None:
        self.history.close()
        with self._lock:
            self.database.close()
