"""An area's count through time, filed by when people passed rather than by when the coordinator heard of it.

An event's `count` is right for its moment only if everything before it had been heard, and nothing after it.
So a passage that comes late has the changes after it counted again, one by one, up to the present, which has
the published count. A correction that turns out to be a slip is taken out in the same way.
"""

import sqlite3
from typing import NamedTuple

from doortally.protocol.events import Corrected, Entered, Event, Exited

QUARTER = 900
# A correction by over `SLIP_PEOPLE` was a typing error if another takes most of it back within `SLIP_S`.
SLIP_PEOPLE, SLIP_S = 25, 3600
_BY_HAND = ("set_count", "reset")


class _Change(NamedTuple):
    time: float
    event: int
    step: int
    sets: int | None
    result: int


def quarter_of(time: float) -> int:
    return int(time // QUARTER) * QUARTER


def file_change(sql: sqlite3.Connection, number: int, event: Event) -> None:
    """Files the event that is stored under `number`. What follows a late one waits for `recount`."""
    area, time, step, sets = event.area, event.time.timestamp(), event.delta, None
    if isinstance(event, Entered | Exited):
        step = 1 if isinstance(event, Entered) else -1
    elif isinstance(event, Corrected) and event.reason in (*_BY_HAND, "schedule"):
        sets = event.count if event.reason == "set_count" else 0
    elif not step:
        return
    # What lies further ahead was dated by a wrong clock.
    latest = _before(sql, area, event.recorded_at.timestamp() + 1)
    if latest and sets is None and not isinstance(event, Entered | Exited):
        # The coordinator concluded this from all that it had heard, so it is never late.
        time = max(time, latest.time)
    change = _Change(time, number, step, sets, event.count)
    if latest and time < latest.time:
        # A late event's `count` is the present one. It goes into the latest row, or into a new row if the
        # latest is from an earlier quarter of an hour.
        now = event.recorded_at.timestamp()
        present = _Change(now, number, 0, None, 0) if quarter_of(now) > latest.time else latest
        # Without the changes that retention has erased, a recount would be wrong.
        if not sql.execute("SELECT 1 FROM erased WHERE area = ? AND until > ?", (area, time)).fetchone():
            _write(sql, area, change)
            _order_recount(sql, area, time, present)
        change = present._replace(result=event.count)
    elif isinstance(event, Corrected) and event.reason in _BY_HAND:
        change = _withdraw_slips(sql, area, change)
    _write(sql, area, change)
    sql.execute(
        """INSERT INTO quarters (area, start, peak, closing) VALUES (?1, ?2, ?3, ?3)
        ON CONFLICT DO UPDATE SET peak = max(coalesce(peak, 0), ?3), closing = ?3""",
        (area, quarter_of(change.time), event.count),
    )


def recount(sql: sqlite3.Connection, most: int = -1) -> bool:
    """Does the recounts that wait, unless they cover over `most` changes. Says whether any still waits."""
    waits = False
    for area, since, *end in sql.execute("SELECT * FROM recounts").fetchall():
        start, after = quarter_of(since), quarter_of(end[0]) + QUARTER
        within = "FROM changes WHERE area = ? AND time >= ? AND time < ?"
        changes = sql.execute(
            f"SELECT time, event, step, sets, count {within} AND (time, event) < (?, ?) LIMIT ?",
            (area, since, after, *end, most),
        ).fetchall()
        if len(changes) == most:
            waits = True
            continue
        count, altered = count_at(sql, area, since), []
        for time, event, step, sets, filed in sorted(changes):
            count = max(count + step, 0) if sets is None else sets
            if count != filed:
                altered.append((count, area, time, event))
        sql.executemany("UPDATE changes SET count = ? WHERE area = ? AND time = ? AND event = ?", altered)
        for quarter in range(start, after, QUARTER):
            span = (area, quarter, quarter + QUARTER)
            if last := sql.execute(f"SELECT count {within} ORDER BY time DESC, event DESC", span).fetchone():
                sql.execute(
                    f"""INSERT INTO quarters (area, start, peak, closing) SELECT ?, ?, max(count), ? {within}
                    ON CONFLICT DO UPDATE SET peak = excluded.peak, closing = excluded.closing""",
                    (area, quarter, last[0], *span),
                )
        sql.execute("DELETE FROM recounts WHERE area = ?", (area,))
    return waits


def count_at(sql: sqlite3.Connection, area: str, time: float) -> int:
    """The count just before that time."""
    if change := _before(sql, area, time):
        return change.result
    query = (
        "SELECT closing FROM quarters WHERE area = ? AND start < ? AND closing NOT NULL ORDER BY start DESC"
    )
    found = sql.execute(f"{query} LIMIT 1", (area, quarter_of(time))).fetchone()
    return int(found[0]) if found else 0


def _before(sql: sqlite3.Connection, area: str, time: float) -> _Change | None:
    query = "SELECT time, event, step, sets, count FROM changes WHERE area = ? AND time < ?"
    found = sql.execute(f"{query} ORDER BY time DESC, event DESC LIMIT 1", (area, time)).fetchone()
    return _Change(*found) if found else None


def _write(sql: sqlite3.Connection, area: str, change: _Change) -> None:
    sql.execute("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", (area, *change))


def _order_recount(sql: sqlite3.Connection, area: str, since: float, until: _Change) -> None:
    sql.execute(
        """INSERT INTO recounts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
        SET since = min(since, excluded.since), until = excluded.until, event = excluded.event""",
        (area, since, until.time, until.event),
    )


def _withdraw_slips(sql: sqlite3.Connection, area: str, correction: _Change) -> _Change:
    """Returns the correction with the step that it would have made had there been no slip."""
    query = """SELECT time, event, step, sets, count FROM changes
        WHERE area = ? AND time BETWEEN ? AND ? AND sets NOT NULL ORDER BY time DESC, event DESC"""
    for row in sql.execute(query, (area, correction.time - SLIP_S, correction.time)).fetchall():
        slip = _Change(*row)
        if abs(slip.step) <= SLIP_PEOPLE or -correction.step / slip.step <= 0.5:
            break
        correction = correction._replace(step=correction.step + slip.step)
        _write(sql, area, slip._replace(step=0, sets=None))
        _order_recount(sql, area, slip.time, correction)
    return correction
