"""A growing list that is stored in small records, so that adding to it rewrites only the last one."""

from collections.abc import Mapping
from typing import Any

from doortally.occupancy.records import Journal, decode

_PAGE = 32


class Pages:
    """Each entry is a tuple that begins with a time. The records' keys begin with `prefix`."""

    def __init__(self, prefix: str, journal: Journal) -> None:
        self._prefix, self._journal = prefix, journal
        # The latest time on each stored page, and the entries of the page that is filling.
        self._ends: dict[int, float] = {}
        self._page: list[Any] = []

    def read(self, saved: Mapping[str, bytes], kind: Any) -> list[Any]:
        """`kind` is the type of a page."""
        pages = {
            int(key.removeprefix(self._prefix)): decode(key, value, kind)
            for key, value in saved.items()
            if key.startswith(self._prefix)
        }
        self._ends = {number: max(pages[number])[0] for number in sorted(pages)}
        return [entry for number in self._ends for entry in pages[number]]

    def append(self, *entry: Any) -> None:
        number = next(reversed(self._ends), 0)
        if len(self._page) in (0, _PAGE):
            number, self._page = number + 1, []
        self._page.append(entry)
        self._ends[number] = max(self._page)[0]
        self._journal.records[f"{self._prefix}{number}"] = self._page

    def erase_until(self, time: float) -> None:
        """Erases the pages that hold nothing later."""
        for number in [number for number, end in self._ends.items() if end <= time]:
            del self._ends[number]
            self._journal.records[f"{self._prefix}{number}"] = None
            self._page = []
