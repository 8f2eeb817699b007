"""Keeps when each area's count was doubtful, so that history can say so."""

import sqlite3
from collections.abc import Mapping


class DoubtLog:
    """`note` is cheap enough to call often. What it finds waits in `unsaved` until the disk takes it."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._since: dict[str, float] = dict(
            sql.execute("SELECT area, since FROM doubts WHERE until IS NULL")
        )
        self.unsaved: list[tuple[str, float, float | None]] = []

    def note(self, doubtful: Mapping[str, float], now: float) -> None:
        """`doubtful` holds the areas that are doubtful now, each with the time at which its cause began."""
        for area in self._since.keys() - doubtful.keys():
            self.unsaved.append((area, self._since.pop(area), now))
        for area, since in doubtful.items():
            if area not in self._since or since < self._since[area] - 1:
                self._since[area] = since
                self.unsaved.append((area, since, None))

    def write(self, sql: sqlite3.Connection) -> None:
        for area, since, until in self.unsaved:
            sql.execute("DELETE FROM doubts WHERE area = ? AND until IS NULL", (area,))
            sql.execute("INSERT INTO doubts (area, since, until) VALUES (?, ?, ?)", (area, since, until))
