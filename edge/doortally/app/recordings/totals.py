"""Passages as totals by period, in CSV and in a chart."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import pairwise
from pathlib import Path

import numpy as np

from doortally.app.recordings.counter import Tally

_QUARTER = 900


@dataclass(slots=True)
class Period:
    start: datetime
    end: datetime
    entries: int = 0
    exits: int = 0
    filmed_s: float = 0.0


def local(time: float, zone: tzinfo | None) -> datetime:
    """With no zone, in this machine's."""
    return datetime.fromtimestamp(time, zone) if zone else datetime.fromtimestamp(time).astimezone()


def periods(tally: Tally, interval: str, zone: tzinfo | None) -> list[Period]:
    """Whole periods of the local calendar, from the first that was filmed to the last."""
    if not tally.filmed:
        return []

    def is_edge(time: int) -> bool:
        if interval == "day":
            return local(time, zone).date() != local(time - 1, zone).date()
        return interval == "15m" or local(time, zone).minute == 0

    # Lengths are rounded, so footage may seem to run a moment into the next period.
    first, last = tally.filmed[0][0], max(tally.filmed[-1][1] - 0.5, tally.filmed[0][0])
    edges = [math.floor(first / _QUARTER) * _QUARTER]
    while not is_edge(edges[0]):
        edges[0] -= _QUARTER
    time = edges[0]
    while edges[-1] <= last:
        if is_edge(time := time + _QUARTER):
            edges.append(time)
    rows = [Period(local(start, zone), local(end, zone)) for start, end in pairwise(edges)]

    def row_at(time: float) -> int:
        return min(max(bisect_right(edges, time) - 1, 0), len(rows) - 1)

    for passed, direction in tally.passages:
        rows[row_at(passed)].entries += direction == "in"
        rows[row_at(passed)].exits += direction == "out"
    for start, end in tally.filmed:
        for row in range(row_at(start), row_at(end) + 1):
            rows[row].filmed_s += max(min(end, edges[row + 1]) - max(start, edges[row]), 0)
    return rows


def totals_csv(rows: Sequence[Period]) -> Iterator[str]:
    """A period that was not filmed has no counts, which is not the same as counts of zero."""
    yield "start,end,entries,exits,filmed_s\n"
    for row in rows:
        filmed = round(row.filmed_s)
        counts = f"{row.entries},{row.exits}" if filmed or row.entries or row.exits else ","
        yield f"{row.start.isoformat()},{row.end.isoformat()},{counts},{filmed}\n"


def passages_csv(tally: Tally, zone: tzinfo | None) -> Iterator[str]:
    yield "time,direction\n"
    for time, direction in tally.passages:
        yield f"{local(round(time, 3), zone).isoformat(timespec='milliseconds')},{direction}\n"


def plot(rows: Sequence[Period], path: Path) -> None:
    """Entries point up and exits down. Time that was not filmed is grey."""
    from matplotlib import rcParams, ticker
    from matplotlib.figure import Figure

    rcParams["date.converter"] = "concise"
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplots()
    times = rows[0].start, *(row.end for row in rows)
    edges = np.array([time.replace(tzinfo=None) for time in times], "datetime64[s]")
    unfilmed = [1 - row.filmed_s / (row.end - row.start).total_seconds() for row in rows]
    axes.stairs(
        unfilmed, edges, fill=True, color="0.9", label="not filmed", transform=axes.get_xaxis_transform()
    )
    axes.stairs([row.entries for row in rows], edges, fill=True, label="entries")
    axes.stairs([-row.exits for row in rows], edges, fill=True, label="exits")
    axes.yaxis.set(major_locator=ticker.MaxNLocator(integer=True), major_formatter=lambda y, _: f"{abs(y):g}")
    axes.set(ylabel="people")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)
