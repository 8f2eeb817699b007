"""Visits and totals as CSV or JSON, in pieces, so that a year takes no more memory than a day."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import chain, starmap
from typing import Any, Literal, Self

import msgspec
from msgspec import Raw, Struct

from doortally.config.services import CoordinatorConfig
from doortally.coordinator.storage.history import History
from doortally.subscribers.spans import Span, parse_span
from doortally.subscribers.totals import Calendar, Interval

Table = Literal["visits", "hours", "totals"]
# `excel` is CSV with the byte-order mark without which Excel misreads accents.
Format = Literal["csv", "excel", "json"]

_Piece = list[tuple[object, ...]]
_Text = Callable[[str | None], object]


class Selection(Struct, frozen=True, kw_only=True):
    """Which rows are wanted, and in what format."""

    since: str | None = None
    until: str | None = None
    format: Format = "json"


class TotalsSelection(Selection, frozen=True, kw_only=True):
    interval: Interval = "hour"
    by: Literal["door"] | None = None


# The columns of each table, which docs/history.md explains.
_AREA, _PERIOD = ("area", "area_name"), ("start", "end")
_FIGURES = "entries", "exits", "peak", "visits", "mean_dwell_s", "doubtful"
_VISIT = (
    "visit",
    "entered_at",
    "exited_at",
    "dwell_s",
    "entry_door",
    "exit_door",
    "ended",
    "confidence",
    "final",
)
_HOURS, _TOTALS = (*_AREA, "hour", *_FIGURES), (*_AREA, *_PERIOD, *_FIGURES)
_DOORS = *_AREA, *_PERIOD, "door", "door_name", "entries", "exits", "doubtful"


@dataclass(frozen=True, slots=True)
class Exporter:
    """`names` and `door_names` hold display names by id, and `now` is a Unix time."""

    history: History
    now: float
    zone: tzinfo
    names: Mapping[str, str | None] = field(default_factory=dict)
    door_names: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, history: History, settings: CoordinatorConfig, now: float) -> Self:
        areas = {area: each.name for area, each in settings.areas.items()}
        doors = {door: each.name for door, each in settings.doors.items()}
        return cls(history, now, settings.zone, areas, doors)

    def export(
        self, table: Table, areas: Sequence[str], wanted: Selection, site: str | None = None
    ) -> Iterator[bytes]:
        """`site` fills a first column. Raises `ValueError`, before any piece is made, for a wrong span."""
        span = parse_span(wanted.since, wanted.until, self.zone)
        text = _text(wanted.format)
        columns: tuple[str, ...]
        if table == "visits":
            columns, rows = (*_AREA, *_VISIT), [self._visits(area, span, text) for area in areas]
        else:
            totals = wanted if isinstance(wanted, TotalsSelection) else TotalsSelection()
            columns, make = (_DOORS, self._doors) if totals.by else (_TOTALS, self._totals)
            if table == "hours":
                columns, make, span = _HOURS, self._hours, self._whole_hours(span)
            rows = [
                make(area, Calendar(self.history, area, totals.interval, span, self.zone, self.now), text)
                for area in areas
            ]
        pieces: Iterable[_Piece] = chain.from_iterable(rows)
        if site is not None:
            columns, pieces = ("site", *columns), ([(text(site), *row) for row in piece] for piece in pieces)
        return _encode(pieces, columns, wanted.format)

    def _whole_hours(self, span: Span) -> Span:
        """Of the hours that start in a span."""

        def next_hour(edge: float) -> float:
            try:
                offset = self.zone.utcoffset(datetime.fromtimestamp(edge, self.zone))
            except (OverflowError, ValueError):
                return edge
            return edge + -(edge + (offset.total_seconds() if offset else 0)) % 3600

        return next_hour(span[0]), next_hour(span[1])

    def _visits(self, area: str, span: Span, text: _Text) -> Iterator[_Piece]:
        id_, name, zone, at = text(area), text(self.names.get(area)), self.zone, datetime.fromtimestamp
        for page in self.history.visit_pages(area, *span):
            yield [
                (
                    id_, name, visit, at(came, zone), None if dwell is None else at(came + dwell, zone),
                    dwell, text(door), text(exit_door), ended, confidence, final == 1,
                )
                for _, visit, came, door, ended, exit_door, dwell, confidence, final in page
            ]  # fmt: skip

    def _hours(self, area: str, calendar: Calendar, text: _Text) -> Iterator[_Piece]:
        head = text(area), text(self.names.get(area))
        for periods in calendar.periods():
            yield [(*head, self._local(hour.start), *hour.figures()) for hour in periods if hour.changed]

    def _totals(self, area: str, calendar: Calendar, text: _Text) -> Iterator[_Piece]:
        head = text(area), text(self.names.get(area))
        for periods in calendar.periods():
            yield [
                (*head, self._local(each.start), self._local(each.end), *each.figures()) for each in periods
            ]

    def _doors(self, area: str, calendar: Calendar, text: _Text) -> Iterator[_Piece]:
        id_, name = text(area), text(self.names.get(area))
        for edges, doubts, passages in calendar.by_door():
            # Each time is encoded once, rather than for every door.
            times = [Raw(msgspec.json.encode(self._local(edge))) for edge in edges]
            doors = [
                (text(door or None), text(self.door_names.get(door)), passages[door]) for door in passages
            ]
            yield [
                (id_, name, times[n], times[n + 1], door, door_name, *counts[n], doubtful)
                for n, doubtful in enumerate(doubts)
                for door, door_name, counts in doors
            ]

    def _local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)


def join_sites(totals: Mapping[str, bytes], wanted: TotalsSelection) -> Iterator[bytes]:
    """Makes one table of each site's totals, which are given as JSON."""
    columns, text = _DOORS if wanted.by else _TOTALS, _text(wanted.format)

    def piece(site: str) -> _Piece:
        rows = msgspec.json.decode(totals[site], type=list[dict[str, Any]])
        cells = ((site, *(row[column] for column in columns)) for row in rows)
        return [tuple(text(cell) if isinstance(cell, str) else cell for cell in row) for row in cells]

    return _encode(map(piece, totals), ("site", *columns), wanted.format)


def _text(format_: Format) -> _Text:
    return (lambda text: text) if format_ == "json" else _cell


def _encode(pieces: Iterable[_Piece], columns: tuple[str, ...], format_: Format) -> Iterator[bytes]:
    pieces = filter(None, pieces)
    return _json(pieces, columns) if format_ == "json" else _csv(pieces, columns, format_ == "excel")


def _json(pieces: Iterable[_Piece], columns: tuple[str, ...]) -> Iterator[bytes]:
    kind = msgspec.defstruct("Row", columns, gc=False)
    yield b"["
    for number, piece in enumerate(pieces):
        yield (b"," if number else b"") + msgspec.json.encode(list(starmap(kind, piece)))[1:-1]
    yield b"]\n"


# A list of rows in JSON is nearly CSV, and msgspec writes it several times faster than `csv` would. While it
# is turned into CSV, the punctuation in people's text is hidden as bytes that UTF-8 never uses.
_PUNCTUATION, _HIDDEN = b'",', b"\xfe\xff"
_HIDE, _REVEAL = bytes.maketrans(_PUNCTUATION, _HIDDEN), bytes.maketrans(_HIDDEN, _PUNCTUATION)
_AS_CSV = ((b",null", b","), (b",true]", b",True]"), (b",false]", b",False]"), (b"],[", b"\r\n"))


def _csv(pieces: Iterable[_Piece], columns: tuple[str, ...], marked: bool) -> Iterator[bytes]:
    yield (",".join(columns) + "\r\n").encode("utf-8-sig" if marked else "utf-8")
    for piece in pieces:
        text = msgspec.json.encode(piece)
        for json, csv in _AS_CSV:
            text = text.replace(json, csv)
        yield text[2:-2].translate(_REVEAL, b'"') + b"\r\n"


@lru_cache(1024)
def _cell(text: str | None) -> Raw:
    """A spreadsheet takes a cell that starts like a formula for one, unless an apostrophe leads."""
    text = text or ""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    if not set(text).isdisjoint('",\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return Raw(b'"%b"' % text.encode().translate(_HIDE))
