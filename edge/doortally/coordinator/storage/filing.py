"""How events become history: visits, and totals by the quarter of an hour and by door."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from doortally.coordinator.storage.curve import QUARTER, file_change, quarter_of
from doortally.protocol.events import Entered, Event, Exited, Expired, Revised

_NO_EXIT = "exit_event = NULL, exit_door = NULL, dwell_s = NULL, confidence = NULL"


def file_events(sql: sqlite3.Connection, events: Iterable[tuple[int, Event]], now: float) -> None:
    """Call it inside the transaction that stores these events, with the number of each."""
    # Entries, exits, visits and dwell by area and quarter; entries and exits by area, door and quarter.
    quarters: dict[tuple[str, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0.0])
    doors: dict[tuple[str, str, int], list[int]] = defaultdict(lambda: [0, 0])
    for number, event in events:
        file_change(sql, number, event)
        _file_visit(sql, event, now)
        quarter = quarter_of(event.time.timestamp())
        if isinstance(event, Entered | Exited):
            way = isinstance(event, Exited)
            quarters[event.area, quarter][way] += 1
            doors[event.area, event.door, quarter][way] += 1
        if isinstance(event, Exited | Revised) and event.final and event.dwell_s is not None:
            quarters[event.area, quarter][2] += 1
            quarters[event.area, quarter][3] += event.dwell_s
    added = "ON CONFLICT DO UPDATE SET entries = entries + excluded.entries, exits = exits + excluded.exits"
    sql.executemany(
        f"""INSERT INTO quarters (area, start, entries, exits, visits, dwell_s) VALUES (?, ?, ?, ?, ?, ?)
        {added}, visits = visits + excluded.visits, dwell_s = dwell_s + excluded.dwell_s""",
        ((*key, *values) for key, values in quarters.items()),
    )
    sql.executemany(
        f"INSERT INTO door_quarters VALUES (?, ?, ?, ?, ?) {added}",
        ((*key, *values) for key, values in doors.items()),
    )


def file_watch(sql: sqlite3.Connection, area: str, door: str, first: int, last: int) -> None:
    """A camera was counting from the `first` quarter of an hour through the `last`."""
    span = (area, door, first, last + QUARTER)
    touching = "FROM watched WHERE area = ?1 AND door = ?2 AND until >= ?3 AND since <= ?4"
    since, until = zip(span[2:], *sql.execute(f"SELECT since, until {touching}", span), strict=True)
    sql.execute(f"DELETE {touching}", span)
    sql.execute("INSERT INTO watched VALUES (?, ?, ?, ?)", (area, door, min(since), max(until)))


def _file_visit(sql: sqlite3.Connection, event: Event, now: float) -> None:
    if isinstance(event, Entered):
        sql.execute(
            "INSERT INTO visits (stored, area, visit, entered_at, entry_door) VALUES (?, ?, ?, ?, ?)",
            (now, event.area, event.visit, event.time.timestamp(), event.door),
        )
    elif isinstance(event, Exited | Revised):
        _match(sql, event)
    elif isinstance(event, Expired):
        sql.execute(
            f"UPDATE visits SET {_NO_EXIT}, ended = ?, final = 1 WHERE visit = ? AND NOT final",
            (event.reason, event.visit),
        )


def _match(sql: sqlite3.Connection, event: Exited | Revised) -> None:
    exit_event = event.id
    if isinstance(event, Revised):
        exit_event = event.revises
        sql.execute(
            f"UPDATE visits SET {_NO_EXIT}, ended = NULL WHERE exit_event = ? AND NOT final", (exit_event,)
        )
    sql.execute(
        """UPDATE visits SET ended = 'exit', exit_event = ?, exit_door = ?, dwell_s = ?, confidence = ?,
        final = ? WHERE visit = ? AND NOT final""",
        (exit_event, event.door, event.dwell_s, event.confidence, event.final, event.visit),
    )
