"""SQLite files that survive power cuts and forget what is erased: locked, checked, versioned and migrated."""

import itertools
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from doortally.errors import DoortallyError, UsageError
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

# Small pages keep down the bytes that one passage writes.
PAGE_BYTES = 1024
_REFUSALS = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "BUSY", "LOCKED", "NOMEM", "PROTOCOL")
}


def shield(secret: bytes) -> bytes:
    """Pads a value so that SQLite keeps all of it in overflow pages.

    `secure_delete` zeroes a deleted row, but not the copies that rebalancing left in the unused middle of
    other pages. Overflow pages are never copied, and are zeroed whole.
    """
    return bytes(PAGE_BYTES) + secret


def unshield(value: bytes) -> bytes:
    return value[PAGE_BYTES:]


def is_refusal(error: sqlite3.Error) -> bool:
    """Whether the disk is full, failing or busy. Any other error means that the file itself is damaged."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _REFUSALS


class Database:
    """One file, or memory if `path` is None. `migrations[n]` is the SQL that takes version n to n + 1.

    `damage` says so if the file was damaged, and has been set aside.
    """

    def __init__(self, path: Path | None, migrations: Sequence[str], journal: Literal["wal", "truncate"]):
        self.path, self._migrations, self._journal = path, migrations, journal
        self.damage: str | None = None
        self._held = ExitStack()
        if path is None:
            self.sql = self._new()
            return
        try:
            with ExitStack() as claim:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                lock = FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)
                claim.enter_context(lock)
                try:
                    self.sql = self._open(path)
                except _Damaged as error:
                    self._put_aside(path, str(error))
                    self.sql = self._open(path)
                self._held = claim.pop_all()
        except Timeout:
            problem = "is in use by another process; stop that, or give each its own folder"
            raise UsageError(f"state_dir: {path} {problem}") from None
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise DoortallyError(
                f"state_dir: {path} cannot be opened ({reason}); check the folder's owner and free space"
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything inside is on the disk when this ends, or none of it is."""
        self.sql.execute("BEGIN IMMEDIATE")
        try:
            yield self.sql
            self.sql.execute("COMMIT")
        finally:
            if self.sql.in_transaction:
                self.sql.execute("ROLLBACK")

    def set_aside(self, reason: str) -> None:
        """Starts again with an empty file, for damage that shows only in use."""
        self.sql.close()
        if self.path:
            self._put_aside(self.path, reason)
        self.sql = self._open(self.path) if self.path else self._new()

    def condemn(self, error: sqlite3.Error) -> None:
        """Has the next start set the file aside, if this is damage. The check at the start can miss some."""
        if self.path and getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
            with suppress(OSError):
                self.path.with_suffix(".condemned").touch(0o600)

    def close(self) -> None:
        self.sql.close()
        self._held.close()

    def _new(self, version: int | None = None) -> sqlite3.Connection:
        sql = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        sql.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA secure_delete = ON")
        self._migrate(sql, 0, version)
        return sql

    def _open(self, path: Path) -> sqlite3.Connection:
        if not path.exists():
            path.with_suffix(".condemned").unlink(missing_ok=True)
            # It appears complete or not at all, so a file with no version is damaged, never just new.
            with closing(self._new()) as empty:
                replace_file(path, empty.serialize())
        elif path.stat().st_size == 0:
            raise _Damaged("it is empty")
        elif path.with_suffix(".condemned").exists():
            raise _Damaged("it failed in use")
        sql = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            version = self._check(sql, path)
            sql.executescript(
                f"PRAGMA journal_mode = {self._journal}; PRAGMA synchronous = FULL;"
                "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
            )
            self._migrate(sql, version)
        except BaseException:
            sql.close()
            raise
        return sql

    def _check(self, sql: sqlite3.Connection, path: Path) -> int:
        try:
            (version,) = sql.execute("PRAGMA user_version").fetchone()
            verdict = sql.execute("PRAGMA quick_check(1)").fetchone()[0]
            columns = _columns(sql)
        except UnicodeDecodeError:
            raise _Damaged("its schema is unreadable") from None
        except sqlite3.Error as error:
            if not is_refusal(error):
                raise _Damaged(str(error)) from None
            raise
        if verdict != "ok" or version < 1:
            raise _Damaged("it fails SQLite's check" if version > 0 else "it has no version")
        if version > len(self._migrations):
            raise DoortallyError(
                f"state_dir: {path} has format {version}, from a later release; "
                "install that release again, or move the file away"
            )
        with closing(self._new(version)) as expected:
            if not _columns(expected) <= columns:
                raise _Damaged("its tables are not those of its version")
        return int(version)

    def _migrate(self, sql: sqlite3.Connection, version: int, until: int | None = None) -> None:
        for number, script in enumerate(self._migrations[version:until], version + 1):
            sql.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")

    def _put_aside(self, path: Path, reason: str) -> None:
        names = (path.with_name(f"{path.name}.damaged-{number}") for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        for suffix in ("-wal", "-shm", "-journal", ""):
            if (part := Path(f"{path}{suffix}")).exists():
                part.rename(f"{aside}{suffix}")
        self.damage = f"{path.name} was damaged ({reason[:100]}) and is kept as {aside.name}; check the card"
        log.error("%s: %s", path.parent, self.damage)


def _columns(sql: sqlite3.Connection) -> set[tuple[object, ...]]:
    tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    query = f"SELECT t.name, c.name, c.type, c.pk FROM ({tables}) t, pragma_table_info(t.name) c"
    return set(sql.execute(query))


class _Damaged(Exception):
    pass
