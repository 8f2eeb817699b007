"""Visits and hourly totals as CSV or JSON, in pieces, so that a year takes no more memory than a day."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import islice
from typing import Literal

import msgspec
from msgspec import Struct

from doortally.coordinator.history import History

Table = Literal["visits", "hours"]
# `excel` is CSV with the byte-order mark without which Excel misreads accents.
Format = Literal["csv", "excel", "json"]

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


def parse_span(since: str | None, until: str | None, zone: tzinfo) -> tuple[float, float]:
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
    span: tuple[float, float],
    format_: Format,
    zone: tzinfo = UTC,
) -> Iterator[bytes]:
    """The rows of the areas in `names`, which gives each one's display name. Times are written in `zone`."""
    if format_ != "json":
        names = {area: _as_text(name) for area, name in names.items()}
    make = _visits if table == "visits" else _hours
    rows = (row for area, name in names.items() for row in make(history, area, name, span, zone))
    pieces = iter(lambda: list(islice(rows, _PIECE)), [])
    if format_ == "json":
        return _json(pieces)
    return _csv(pieces, (VisitRow if table == "visits" else HourRow).__struct_fields__, format_ == "excel")


def _visits(
    history: History, area: str, name: str | None, span: tuple[float, float], zone: tzinfo
) -> Iterator[Struct]:
    for _, visit, entered, door, ended, exit_door, dwell, confidence, final in history.visits(area, *span):
        start = datetime.fromtimestamp(entered, zone)
        end = None if dwell is None else datetime.fromtimestamp(entered + dwell, zone)
        yield VisitRow(area, name, visit, start, end, dwell, door, exit_door, ended, confidence, bool(final))


def _hours(
    history: History, area: str, name: str | None, span: tuple[float, float], zone: tzinfo
) -> Iterator[Struct]:
    for _, hour, entries, exits, peak, visits, dwell in history.hours(area, *span):
        mean = round(dwell / visits, 1) if visits else None
        yield HourRow(area, name, datetime.fromtimestamp(hour, zone), entries, exits, peak, visits, mean)


def _json(pieces: Iterable[list[Struct]]) -> Iterator[bytes]:
    yield b"["
    for number, piece in enumerate(pieces):
        yield (b"," if number else b"") + msgspec.json.encode(piece)[1:-1]
    yield b"]\n"


def _csv(pieces: Iterable[list[Struct]], header: tuple[str, ...], marked: bool) -> Iterator[bytes]:
    yield (",".join(header) + "\r\n").encode("utf-8-sig" if marked else "utf-8")
    ids = [column for column in header if column in ("area", "visit", "entry_door", "exit_door")]
    for piece in pieces:
        rows, text = msgspec.to_builtins(piece), io.StringIO()
        for row in rows:
            for column in ids:
                row[column] = _as_text(row[column])
        csv.writer(text).writerows(map(dict.values, rows))
        yield text.getvalue().encode()


def _as_text(text: str | None) -> str | None:
    """A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe leads."""
    return f"'{text}" if text and text.lstrip().startswith(("=", "+", "-", "@")) else text
