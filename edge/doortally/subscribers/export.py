"""Visits and hourly totals as CSV or JSON, in pieces, so that a year takes no more memory than a day."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import chain, islice, starmap
from typing import Literal

import msgspec
from msgspec import Struct

from doortally.coordinator.storage.history import History

Table = Literal["visits", "hours"]
# `excel` is CSV with the byte-order mark without which Excel misreads accents.
Format = Literal["csv", "excel", "json"]

Span = tuple[float, float]

_Row = tuple[object, ...]
_Text = Callable[[str | None], str | None]
_PIECE = 2000


class VisitRow(Struct, gc=False):
    """`ended` is null while the visit is open. Until `final`, its exit may be revised."""

    area: str
    area_name: str | None
    visit: str
    entered_at: datetime
    exited_at: datetime | None
    dwell_s: float | None
    entry_door: str
    exit_door: str | None
    ended: str | None
    confidence: float | None
    final: bool


class HourRow(Struct, gc=False):
    """`visits` were matched to an exit in this hour, and `mean_dwell_s` is theirs."""

    area: str
    area_name: str | None
    hour: datetime
    entries: int
    exits: int
    peak: int
    visits: int
    mean_dwell_s: float | None


def parse_span(since: str | None, until: str | None, zone: tzinfo) -> Span:
    """Unix times. A time with no offset is in `zone`, and a bare date as `until` includes that day."""
    start = _parse_time("since", since, zone) if since else -math.inf
    end = _parse_time("until", until, zone) if until else math.inf
    if start > end:
        raise ValueError("since: is later than until; swap them")
    return start, end


def _parse_time(key: str, text: str, zone: tzinfo) -> float:
    # In a web address, the + of an offset arrives as a space.
    written = re.sub(r"(T[\d:.]+) (?=\d)", r"\1+", text.strip().upper())
    try:
        time = datetime.fromisoformat(written)
        if key == "until" and len(written) <= len(date.min.isoformat()):
            time += timedelta(days=1)
        return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{key}: {text[:40]!r} is not a time; write it as 2026-05-01 or 2026-05-01T09:00:00Z"
        ) from None


def export(
    history: History,
    table: Table,
    names: Mapping[str, str | None],
    span: Span,
    format_: Format,
    zone: tzinfo = UTC,
) -> Iterator[bytes]:
    """The rows of the areas in `names`, which gives each one's display name. Times are written in `zone`."""
    kind, make = (VisitRow, _visits) if table == "visits" else (HourRow, _hours)
    text: _Text = (lambda text: text) if format_ == "json" else _as_text
    rows = chain.from_iterable(
        make(history, area, (text(area), text(name)), span, zone, text) for area, name in names.items()
    )
    pieces = iter(lambda: list(islice(rows, _PIECE)), [])
    return _json(pieces, kind) if format_ == "json" else _csv(pieces, kind, marked=format_ == "excel")


def _visits(
    history: History, area: str, start: _Row, span: Span, zone: tzinfo, text: _Text
) -> Iterator[_Row]:
    for _, visit, entered, door, ended, exit_door, dwell, confidence, final in history.visits(area, *span):
        came = datetime.fromtimestamp(entered, zone)
        went = None if dwell is None else datetime.fromtimestamp(entered + dwell, zone)
        yield (*start, visit, came, went, dwell, text(door), text(exit_door), ended, confidence, bool(final))


def _hours(history: History, area: str, start: _Row, span: Span, zone: tzinfo, _: _Text) -> Iterator[_Row]:
    for row in history.hours(area, *span):
        mean = round(row.dwell_s / row.visits, 1) if row.visits else None
        yield (
            *start,
            datetime.fromtimestamp(row.hour, zone),
            row.entries,
            row.exits,
            row.peak,
            row.visits,
            mean,
        )


def _json(pieces: Iterable[list[_Row]], kind: type[Struct]) -> Iterator[bytes]:
    yield b"["
    for number, piece in enumerate(pieces):
        yield (b"," if number else b"") + msgspec.json.encode(list(starmap(kind, piece)))[1:-1]
    yield b"]\n"


def _csv(pieces: Iterable[list[_Row]], kind: type[Struct], *, marked: bool) -> Iterator[bytes]:
    yield (",".join(kind.__struct_fields__) + "\r\n").encode("utf-8-sig" if marked else "utf-8")
    for piece in pieces:
        text = io.StringIO()
        # msgspec writes times as the JSON has them, and several times faster than `isoformat`.
        csv.writer(text).writerows(msgspec.to_builtins(piece))
        yield text.getvalue().encode()


@lru_cache(1024)
def _as_text(text: str | None) -> str | None:
    """A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe leads."""
    return f"'{text}" if text and text.lstrip().startswith(("=", "+", "-", "@")) else text
