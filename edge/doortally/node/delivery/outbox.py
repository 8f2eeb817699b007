"""Where a node keeps each passage until the coordinator confirms it."""

import logging
import shutil
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from doortally.protocol.messages import MAX_BATCH, Backlog, Malformed, SentPassage, decode, encode
from doortally.system.database import Database, is_refusal, shield, unshield
from doortally.system.files import replace_file

log = logging.getLogger(__name__)

MAX_TEMPLATES = 20_000
MAX_PASSAGES = 500_000
# While the disk takes no writes.
MAX_UNSAVED = 10_000
# The size of a spare file that is deleted when the disk fills, because even erasing rows needs room.
RESERVE_BYTES = 256 * 1024

MIGRATIONS = (
    """
    CREATE TABLE passages (id INTEGER PRIMARY KEY, passage BLOB NOT NULL);
    -- Sealed, and apart from their passages so that they can be given up first.
    CREATE TABLE templates (id INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
    CREATE TABLE settings (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID
    """,
    # This column follows `sealed`, so the padding of `shield` covers both. With no face, `sealed` is only
    # that padding.
    "ALTER TABLE templates ADD COLUMN clothes BLOB",
)


class Outbox:
    """A bounded queue on disk. Threads may share it.

    When it is full, the oldest templates go first, and the oldest passages only after them. While the disk
    refuses writes, passages wait in memory and are sent from there. Each change is saved at once, unless the
    outbox is `saving_behind`.
    """

    def __init__(
        self, folder: Path | None, max_templates: int = MAX_TEMPLATES, max_passages: int = MAX_PASSAGES
    ) -> None:
        # A rollback journal is empty between transactions. A write-ahead log would keep erased rows.
        self._database = Database(folder and folder / "outbox.db", MIGRATIONS, "truncate")
        self._max_templates, self._max_passages = max_templates, max_passages
        # `_lock` guards the queue in memory, and is never held during a write. `_disk` is taken first.
        self._lock, self._disk = threading.Lock(), threading.Lock()
        self._changed: threading.Event | None = None
        self._reserve = folder and folder / "outbox.reserve"
        # Whether the disk has filled, so that no new template is stored.
        self._lean = not self._has_room()
        sql = self._database.sql
        first, last = sql.execute("SELECT min(id), max(id) FROM passages").fetchone()
        # Ids have no gaps. Those up to `_done` are confirmed or lost; those up to `_erased` are off the disk.
        self._done = self._erased = (first or 1) - 1
        self._last: int = last or 0
        self._unsaved: deque[tuple[int, SentPassage]] = deque()
        self._templates: int = sql.execute("SELECT count(*) FROM templates").fetchone()[0]
        self._saved_settings: dict[str, bytes] = {
            key: value
            for key in ("public_key", "epoch")
            for (value,) in sql.execute("SELECT CAST(value AS BLOB) FROM settings WHERE key = ?", (key,))
            if value is not None
        }
        self._settings = dict(self._saved_settings)
        self._given_up = self._lost = 0
        self._problems: dict[str, str] = {}

    def __len__(self) -> int:
        return self._last - self._done

    def put(self, passage: SentPassage) -> None:
        with self._lock:
            if len(self._unsaved) >= MAX_UNSAVED:
                self._lose(1)
                return
            self._last += 1
            self._unsaved.append((self._last, passage))
            if len(self) > self._max_passages:
                self._lose(1)
                self._forget(self._done + 1)
        self._keep_up()

    def oldest(self) -> list[tuple[int, SentPassage]]:
        """The next passages to send, each with the id that `confirm` takes."""
        with self._lock:
            if len(self._unsaved) == len(self):
                return list(islice(self._unsaved, MAX_BATCH))
        with self._disk, self._lock:
            while rows := self._read():
                batch = []
                for number, data, face, clothes in rows:
                    try:
                        passage = replace(
                            decode(data, SentPassage), template=unshield(face or b"") or None, clothes=clothes
                        )
                        batch.append((number, decode(encode(passage), SentPassage)))
                    except (Malformed, TypeError):
                        break
                if batch:
                    return batch
                self._lose(1, "a passage in the outbox was unreadable; check the card")
                self._forget(rows[0][0])
            self._forget(self._unsaved[0][0] - 1 if self._unsaved else self._last)
            return list(islice(self._unsaved, MAX_BATCH))

    def confirm(self, through: int) -> None:
        """Erases the passages up to this id."""
        with self._lock:
            self._forget(through)
        self._keep_up()

    def remember(self, public_key: bytes, epoch: str | None = None) -> None:
        """Keeps the coordinator's key and epoch. This also tries again whatever the disk refused before.

        With the key, a node that restarts in an outage can still seal. By the epoch, a coordinator learns
        that it has lost its state.
        """
        with self._lock:
            self._settings.update(public_key=public_key, epoch=(epoch or "").encode())
        self._keep_up()

    def save(self) -> None:
        """Returns once every change so far is on the disk, or has been refused by it."""
        with self._disk:
            if not len(self) and self._erased != self._done and self._has_room():
                self._lean = False
                self._problems.pop("templates", None)
            self._save()

    @contextmanager
    def saving_behind(self) -> Iterator[None]:
        """Meanwhile a thread does the saving, so that a slow card holds up neither frames nor reports."""
        changed = self._changed = threading.Event()

        def work() -> None:
            while self._changed and changed.wait():
                changed.clear()
                self.save()

        thread = threading.Thread(target=work, name="outbox", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._changed = None
            changed.set()
            thread.join()
            self.save()

    @property
    def public_key(self) -> bytes | None:
        key = self._settings.get("public_key", b"")
        return key if len(key) == 32 else None

    @property
    def epoch(self) -> str | None:
        epoch = self._settings.get("epoch", b"")
        # Damage here must not get every report refused.
        return epoch[:64].decode() if epoch.isalnum() else None

    @property
    def losses(self) -> int:
        """How often passages were lost, or may have been."""
        return self._lost + bool(self._database.damage)

    def backlog(self) -> Backlog:
        problems = [self._database.damage, *self._problems.copy().values()]
        return Backlog(
            waiting=max(len(self), 0),
            templates_given_up=self._given_up,
            passages_lost=self._lost,
            problems=tuple(filter(None, problems)),
        )

    def close(self) -> None:
        with self._disk:
            self._save()
            self._lost += len(self._unsaved)
            self._database.close()

    def _keep_up(self) -> None:
        if changed := self._changed:
            changed.set()
        else:
            self.save()

    def _forget(self, through: int) -> None:
        self._done = max(self._done, through)
        while self._unsaved and self._unsaved[0][0] <= self._done:
            self._unsaved.popleft()

    def _read(self) -> list[tuple[int, bytes, bytes | None, bytes | None]]:
        query = (
            "SELECT id, passage, sealed, clothes FROM passages LEFT JOIN templates USING (id) WHERE id > ?"
        )
        try:
            return self._database.sql.execute(
                f"{query} ORDER BY id LIMIT {MAX_BATCH}", (self._done,)
            ).fetchall()
        except sqlite3.Error as error:
            if is_refusal(error):
                raise
            self._start_again(error)
            return []

    def _has_room(self) -> bool:
        """Sets the reserve aside again, if there is plenty."""
        try:
            if self._reserve and not self._reserve.exists():
                if shutil.disk_usage(self._reserve.parent).free < 4 * RESERVE_BYTES:
                    return False
                replace_file(self._reserve, bytes(RESERVE_BYTES))
        except OSError:
            return False
        return True

    def _save(self) -> None:
        if not self._unsaved and self._erased == self._done and self._saved_settings == self._settings:
            return
        try:
            try:
                self._write(self._max_templates)
            except sqlite3.Error as error:
                if not is_refusal(error):
                    with self._lock:
                        self._start_again(error)
                else:
                    self._lean = True
                    if self._reserve:
                        self._reserve.unlink(missing_ok=True)
                # In a file that cannot grow, one erased template leaves pages for many passages.
                self._write(max(self._templates - 1, 0) if self._lean else self._max_templates)
        except (OSError, sqlite3.Error) as error:
            self._complain("disk", f"the outbox cannot be written ({error}), so passages wait in memory")
        else:
            self._problems.pop("disk", None)

    def _write(self, max_templates: int) -> None:
        with self._lock:
            unsaved, done, settings = list(self._unsaved), self._done, dict(self._settings)
        new = [
            (number, shield(passage.template or b""), passage.clothes)
            for number, passage in unsaved
            if passage.template or passage.clothes
        ]
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM passages WHERE id <= ?", (done,))
            kept = self._templates - sql.execute("DELETE FROM templates WHERE id <= ?", (done,)).rowcount
            if not self._lean:
                kept += sql.executemany("INSERT INTO templates VALUES (?, ?, ?)", new).rowcount
            surplus = max(kept - max_templates, 0)
            sql.execute(
                "DELETE FROM templates WHERE id IN (SELECT id FROM templates ORDER BY id LIMIT ?)", (surplus,)
            )
            sql.executemany(
                "INSERT INTO passages VALUES (?, ?)",
                (
                    (number, encode(replace(passage, template=None, clothes=None)))
                    for number, passage in unsaved
                ),
            )
            if settings != self._saved_settings:
                sql.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())
        with self._lock:
            while unsaved and self._unsaved and self._unsaved[0][0] <= unsaved[-1][0]:
                self._unsaved.popleft()
        self._erased, self._saved_settings, self._templates = done, settings, kept - surplus
        if given_up := surplus + (len(new) if self._lean else 0):
            self._given_up += given_up
            self._complain("templates", "the outbox is full, so it gives up templates; passages still count")

    def _start_again(self, error: sqlite3.Error) -> None:
        self._database.set_aside(str(error))
        on_disk = len(self) - len(self._unsaved)
        self._lost += on_disk
        self._done += on_disk
        self._templates, self._saved_settings = 0, {}

    def _lose(self, count: int, why: str = "the outbox overflowed, and passages were lost") -> None:
        self._lost += count
        self._complain("lost", why)

    def _complain(self, subject: str, problem: str) -> None:
        if subject not in self._problems:
            log.error("%s", problem)
        self._problems[subject] = problem
