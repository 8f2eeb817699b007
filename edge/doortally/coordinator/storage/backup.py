"""What of a coordinator's state may leave it, and how that seeds a new one.

The copy is built up from a list of what is wanted, never cut down from the whole, so no template or key can
ride along in a free page or in a table that a later release adds. It is a gzip stream of JSON lines, so a
year of history takes a board no more memory than a day: a `_Heading`, then one `_Rows` after another.
"""

import gzip
import logging
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

from doortally.coordinator.storage import store
from doortally.coordinator.storage.migrations import MIGRATIONS
from doortally.errors import DoortallyError
from doortally.system.database import PAGE_BYTES
from doortally.system.files import sync_folder

log = logging.getLogger(__name__)

# A backup that waits in the state folder under this name seeds a new coordinator.
HISTORY = "history.bin"
_ROWS = 1000
_MAX_LINE_BYTES = 64 * 1024 * 1024
_KEPT = {
    # Version 1 has `hours`, and later ones have the next three or four.
    "hours": "true",
    "quarters": "true",
    "door_quarters": "true",
    "doubts": "true",
    "watched": "true",
    # An open visit could never end in the new epoch.
    "visits": "ended IS NOT NULL",
    # The calibration and the area's statistics are histograms of scores and times.
    "site": "key = 'site' OR key LIKE 'learnt/%' OR key LIKE 'cameras/%'",
    # Stored visits carry times of the coordinator's own timeline, so they cannot be dated without it.
    "service": "key = 'timeline'",
}


class _Heading(msgspec.Struct):
    """`schema` is the version of the database that the rows come from."""

    format: Literal[1]
    schema: int


class _Rows(msgspec.Struct):
    """Of a table of `rows`, or of one of `records` by key."""

    table: Literal["hours", "quarters", "door_quarters", "doubts", "watched", "visits", "site", "service"]
    rows: list[list[int | float | str | None]] = []
    records: dict[str, bytes] = {}


def export_history(state_dir: Path, out: BinaryIO) -> None:
    """The coordinator may be running."""
    source = state_dir / store.FILE
    try:
        with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as sql:
            sql.execute("BEGIN")
            heading = _Heading(1, sql.execute("PRAGMA user_version").fetchone()[0])
            with gzip.GzipFile(fileobj=out, mode="wb", compresslevel=1) as packed:
                packed.write(msgspec.json.encode(heading) + b"\n")
                present = {name for (name,) in sql.execute("SELECT name FROM sqlite_master")}
                for table in filter(present.__contains__, _KEPT):
                    found = sql.execute(f"SELECT * FROM {table} WHERE {_KEPT[table]}")
                    while rows := found.fetchmany(_ROWS):
                        part = {"records": dict(rows)} if table in ("site", "service") else {"rows": rows}
                        packed.write(msgspec.json.encode({"table": table, **part}) + b"\n")
    except sqlite3.Error as error:
        raise DoortallyError(f"{source} cannot be read ({error}); start the coordinator once") from None


def restore_history(state_dir: Path) -> None:
    """If a backup waits in a state folder that has no database, it becomes one, in a new epoch."""
    waiting, target = state_dir / HISTORY, state_dir / store.FILE
    if not waiting.exists() or target.exists():
        return
    draft = waiting.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        with gzip.open(waiting) as packed, closing(sqlite3.connect(draft)) as sql, sql:
            _fill(sql, packed)
    except (DoortallyError, sqlite3.Error, OSError, EOFError, zlib.error, ValueError, OverflowError) as error:
        draft.unlink()
        aside = waiting.replace(waiting.with_suffix(".damaged-1"))
        log.error("the backup cannot be used (%s) and is kept as %s; starting with no history", error, aside)
    else:
        draft.replace(target)
        sync_folder(state_dir)
        waiting.unlink()
        log.info("history and calibration were restored from a backup")


def _fill(sql: sqlite3.Connection, packed: gzip.GzipFile) -> None:
    # These bring the numerical libraries, which an export beside a running coordinator has no room for.
    from doortally.occupancy import records
    from doortally.occupancy.ledger import new_id

    version = msgspec.json.decode(packed.readline(_MAX_LINE_BYTES), type=_Heading).schema
    if not 1 <= version <= len(MIGRATIONS):
        raise DoortallyError("it is from a later release")
    sql.executescript(
        f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = OFF; PRAGMA user_version = {version};"
        + ";".join(MIGRATIONS[:version])
    )
    while line := packed.readline(_MAX_LINE_BYTES):
        part = msgspec.json.decode(line, type=_Rows)
        if head := part.records.get("site"):
            # Subscribers may have seen events that the backup has not, so the old numbering cannot go on.
            renewed = msgspec.structs.replace(records.decode("site", head, records.Head), epoch=new_id())
            part.records["site"] = msgspec.msgpack.encode(renewed)
        rows: list[Any] = part.rows or list(part.records.items())
        if rows:
            sql.executemany(f"INSERT INTO {part.table} VALUES ({','.join('?' * len(rows[0]))})", rows)
    # No match can be revised any more.
    sql.execute("UPDATE visits SET final = 1 WHERE NOT final")
    if version > 1:
        # The new epoch counts from 0, so the last count must not be carried into the time that follows.
        latest = "SELECT area, max(start) FROM quarters GROUP BY area"
        sql.execute(f"UPDATE quarters SET closing = 0 WHERE (area, start) IN ({latest})")
