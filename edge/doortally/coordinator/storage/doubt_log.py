"""Keeps when each area's count was doubtful, so that history can say so."""

import sqlite3
from collections.abc import Mapping

# Passages that were only held up, and for fewer seconds than this, leave no mark once they have arrived.
BRIEF_S = 60.0
# Nor does any doubt that is shorter than this, such as the one between two recordings.
_INSTANT_S = 1.0


class DoubtLog:
    """`note` is cheap enough to call often. What it finds waits in `unsaved` until the disk takes it."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        query = "SELECT area, since FROM doubts WHERE until IS NULL"
        self._since: dict[str, float] = dict(sql.execute(query))
        self._missed = set(self._since)
        # What takes the place of an area's open row: its start and end, or nothing.
        self.unsaved: list[tuple[str, tuple[float, float | None] | None]] = []

    def note(self, doubtful: Mapping[str, float | None], now: float) -> None:
        """`doubtful` has the areas that are so now, each with the time since when people may be missing."""
        for area in self._since.keys() - doubtful.keys():
            since = self._since.pop(area)
            least = _INSTANT_S if area in self._missed else BRIEF_S
            self.unsaved.append((area, (since, now) if now - since >= least else None))
            self._missed.discard(area)
        for area, missed_since in doubtful.items():
            since = now if missed_since is None else missed_since
            if missed_since is not None:
                self._missed.add(area)
            if area not in self._since or since < self._since[area] - 1:
                self._since[area] = since
                self.unsaved.append((area, (since, None)))

    def write(self, sql: sqlite3.Connection) -> None:
        for area, span in self.unsaved:
            sql.execute("DELETE FROM doubts WHERE area = ? AND until IS NULL", (area,))
            if span:
                sql.execute("INSERT INTO doubts (area, since, until) VALUES (?, ?, ?)", (area, *span))
