"""What of a coordinator's state may leave it, and how that seeds a new one.

The copy is built up from a list of what is wanted, never cut down from the whole, so no template or key can
ride along in a free page or in a table that a later release adds.
"""

import logging
import secrets
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec

from doortally.coordinator import records, store
from doortally.device.layout import HISTORY
from doortally.errors import DoortallyError
from doortally.files import replace_file

log = logging.getLogger(__name__)

MAX_BYTES = 2**30
_KEPT = {
    "hours": "true",
    # An open visit could never end in the new epoch, and a pending match never be revised.
    "visits": "ended IS NOT NULL",
    # The calibration and the habits are histograms of scores and times.
    "site": "key = 'site' OR key LIKE 'learnt/%' OR key LIKE 'cameras/%'",
    # The ages of stored visits are on it.
    "service": "key = 'timeline'",
}


def export_history(state_dir: Path) -> bytes:
    """A compressed database. The coordinator may be running."""
    source = state_dir / store.FILE
    try:
        with closing(sqlite3.connect("file::memory:", uri=True, isolation_level=None)) as sql:
            sql.execute("ATTACH ? AS live", (f"{source.absolute().as_uri()}?mode=ro",))
            (version,) = sql.execute("PRAGMA live.user_version").fetchone()
            sql.executescript(
                f"{';'.join(store.MIGRATIONS[:version])}; PRAGMA user_version = {version}; BEGIN"
            )
            for table, wanted in _KEPT.items():
                sql.execute(f"INSERT INTO main.{table} SELECT * FROM live.{table} WHERE {wanted}")
            sql.executescript("UPDATE main.visits SET final = 1 WHERE NOT final; DETACH live")
            return zlib.compress(sql.serialize(), 1)
    except sqlite3.Error as error:
        raise DoortallyError(f"{source} cannot be read ({error}); start the coordinator once") from None


def restore_history(state_dir: Path) -> None:
    """If a backup waits in a state folder that has no database, it becomes one, in a new epoch."""
    waiting, target = state_dir / HISTORY, state_dir / store.FILE
    if not waiting.exists() or target.exists():
        return
    try:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as sql:
            unpacker = zlib.decompressobj()
            sql.deserialize(unpacker.decompress(waiting.read_bytes(), MAX_BYTES) or b"\0")
            if not unpacker.eof:
                raise DoortallyError("it is cut short")
            # Subscribers may have seen events that the backup has not, so the old numbering cannot go on.
            for (value,) in sql.execute("SELECT value FROM site WHERE key = 'site'").fetchall():
                head = records.decode("site", value, records.Head)
                head.epoch = secrets.token_hex(8)
                sql.execute("UPDATE site SET value = ? WHERE key = 'site'", (msgspec.msgpack.encode(head),))
            replace_file(target, sql.serialize())
    except (DoortallyError, sqlite3.Error, zlib.error) as error:
        aside = waiting.replace(waiting.with_suffix(".damaged-1"))
        log.error("the backup is damaged (%s) and is kept as %s; starting with no history", error, aside)
    else:
        waiting.unlink()
        log.info("history and calibration were restored from a backup")
