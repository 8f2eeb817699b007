"""An area's totals for each quarter of an hour, hour, day or week of the site's own calendar.

The page, the HTTP API and `doortally export` all take their figures from here, so they agree.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta, tzinfo
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

from doortally.config.values import DAY
from doortally.coordinator.storage.curve import QUARTER
from doortally.coordinator.storage.history import Doubt, History
from doortally.subscribers.spans import Span

Interval = Literal["15m", "hour", "day", "week"]
# Entries and exits, unless no camera was counting.
_Passages = tuple[int, int] | tuple[None, None]

MAX_PERIODS = 500_000
_SECONDS: dict[Interval, float] = {"15m": QUARTER, "hour": 3600, "day": DAY, "week": 7 * DAY}
# So many days are read at once, so that years take no more memory than weeks.
_DAYS_AT_ONCE = 14


class Period(NamedTuple):
    """`peak` includes the people who were inside when it began. `dwell_s` is the total of its `visits`.

    `doubtful` is None for a time of which no record says. `changed` says whether anything happened in it.
    Unless it was `watched`, no camera was counting in it, and its figures mean nothing.
    """

    start: int
    end: int
    entries: int
    exits: int
    peak: int
    visits: int
    dwell_s: float
    doubtful: bool | None
    changed: bool
    watched: bool = False

    def figures(self) -> tuple[Any, ...]:
        """Entries, exits, peak, visits, mean dwell and doubt, as subscribers are given them."""
        if not self.watched:
            return None, None, None, None, None, self.doubtful or None
        mean = round(self.dwell_s / self.visits, 1) if self.visits else None
        return self.entries, self.exits, self.peak, self.visits, mean, self.doubtful


class Calendar:
    """The periods of one area in a span. The first and the last are cut to the span, at a quarter of an hour.

    They begin no earlier than the day, or week, of the area's first record, and end with the present one.
    Raises `ValueError` if there would be too many.
    """

    def __init__(
        self, history: History, area: str, interval: Interval, span: Span, zone: tzinfo, now: float
    ) -> None:
        self._history, self._area, self._interval, self._zone = history, area, interval, zone
        first, last = history.extent(area) or (now, now)
        self._latest = max(now, last)
        self._since, self._until = (
            edge if math.isinf(edge) else math.ceil(edge / QUARTER) * QUARTER for edge in span
        )
        self._first = max(first, min(self._since, self._latest))
        if (min(self._until, self._latest) - self._first) / _SECONDS[interval] > MAX_PERIODS:
            raise ValueError(f"since: that is over {MAX_PERIODS:,} periods; ask for a shorter time")

    def periods(self) -> Iterator[list[Period]]:
        """Every period, some weeks at a time."""
        count = None
        for edges in self._edges():
            quarters = self._history.quarters(self._area, edges[0], edges[-1])
            count = self._history.count_at(self._area, edges[0]) if count is None else count
            cuts = [bisect_left(quarters.start, edge) for edge in edges]
            peaks = []
            for start, end in pairwise(cuts):
                peaks.append(max((count, *quarters.peak[start:end])))
                closings = reversed(quarters.closing[start:end])
                count = next((closing for closing in closings if closing is not None), count)
            entries, exits, visits, dwell = (
                _sums(column, cuts)
                for column in (quarters.entries, quarters.exits, quarters.visits, quarters.dwell_s)
            )
            changed = [start < end for start, end in pairwise(cuts)]
            watched = self._watched(None, edges, zip(entries, exits, strict=True))
            columns = entries, exits, peaks, visits, dwell, self._doubtful(edges), changed, watched
            yield list(map(Period, edges, edges[1:], *columns))

    def by_door(self) -> Iterator[tuple[list[int], list[bool | None], dict[str, list[_Passages]]]]:
        """Some weeks at a time: the periods' edges, their doubts, and each door's entries and exits."""
        doors = self._history.doors(self._area, self._since, self._until)
        for edges in self._edges():
            passages: dict[str, list[_Passages]] = {}
            for door in doors:
                counts = self._history.passages(self._area, door, edges)
                periods = zip(counts, self._watched(door, edges, counts), strict=True)
                passages[door] = [each if watched else (None, None) for each, watched in periods]
            yield edges, self._doubtful(edges), passages

    def _watched(
        self, door: str | None, edges: list[int], passages: Iterable[tuple[float, float]]
    ) -> list[bool]:
        watched = list(map(any, passages))
        for span in self._history.watched(self._area, door, edges[0], edges[-1]):
            for period in _touched(edges, *span):
                watched[period] = True
        return watched

    def _doubtful(self, edges: list[int]) -> list[bool | None]:
        return _mark(self._history.doubts(self._area, edges[0], edges[-1]), edges)

    def _edges(self) -> Iterator[list[int]]:
        day = datetime.fromtimestamp(self._first, self._zone).date()
        days = 7 if self._interval == "week" else 1
        day -= timedelta(day.weekday() % days)
        while True:
            midnights = [
                int(datetime.combine(day + timedelta(ahead), time(), self._zone).timestamp())
                for ahead in range(0, _DAYS_AT_ONCE + 1, days)
            ]
            edges = [edge for pair in pairwise(midnights) for edge in self._starts(*pair)] + midnights[-1:]
            edges = sorted({int(min(max(edge, self._since), self._until)) for edge in edges})
            edges = edges[: bisect_left(edges, math.floor(self._latest) + 1) + 1]
            if len(edges) > 1:
                yield edges
            if midnights[-1] >= self._until or midnights[-1] > self._latest:
                return
            day += timedelta(_DAYS_AT_ONCE)

    def _starts(self, midnight: int, end: int) -> Sequence[int]:
        if self._interval in ("day", "week"):
            return [midnight]
        if self._interval == "15m" or end - midnight == DAY:
            return range(midnight, end, int(_SECONDS[self._interval]))
        # The clocks change on this day, and not everywhere by a whole hour.
        quarters = range(midnight, end, QUARTER)
        return [start for start in quarters if datetime.fromtimestamp(start, self._zone).minute == 0]


def _sums(column: Sequence[float], cuts: list[int]) -> list[float]:
    running = [0, *accumulate(column)]
    return [running[end] - running[start] for start, end in pairwise(cuts)]


def _touched(edges: list[int], since: float, until: float) -> range:
    return range(
        bisect_left(edges, math.floor(since) + 1) - 1, min(bisect_left(edges, until), len(edges) - 1)
    )


def _mark(doubts: list[Doubt], edges: list[int]) -> list[bool | None]:
    marks: list[bool | None] = [False] * (len(edges) - 1)
    for since, until, known in sorted(doubts, key=lambda doubt: doubt.known):
        for period in _touched(edges, since, until):
            marks[period] = True if known else None
    return marks
