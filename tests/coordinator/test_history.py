"""History is filed by when people passed, and adds up in every calendar."""

import gzip
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import accumulate, pairwise
from zoneinfo import ZoneInfo

import msgspec
import pytest

from doortally.coordinator.storage import store
from doortally.coordinator.storage.history import History
from doortally.protocol.events import Command, Entered, moment
from doortally.protocol.messages import Health
from doortally.system.clock import ManualClock
from doortally.system.database import Database
from support.broker import wait_for
from support.needs import ROOT
from support.records import Records, at, column, totals
from support.site import coordinator, deliver, passage, uplink

NOON = at("2026-05-04T12:00Z")
FROM_NOON = {"since": "2026-05-04T12:00Z"}


@pytest.mark.parametrize("seed", range(12))
def test_the_order_in_which_passages_are_heard_leaves_no_mark(seed, monkeypatch):
    """Three cameras, each cut off for a while. Half of the runs leave every recount for later."""
    monkeypatch.setattr(store, "_RECOUNT_ROWS", 3000 if seed % 2 else 1)
    rng, passages = random.Random(seed), []
    for came in (NOON + rng.randrange(14_000_000) / 1000 for _ in range(80)):
        passages += [(came, 1, rng.choice("ab")), (came + rng.randrange(1, 4000), -1, "c")]
    passages.sort()
    cuts = {door: sorted(NOON + rng.uniform(0, 18_000) for _ in range(2)) for door in "abc"}

    def heard(time, _, door):
        return cuts[door][1] if cuts[door][0] < time < cuts[door][1] else time

    records, balance = Records(), 0
    for time, step, door in sorted(passages, key=lambda each: heard(*each)):
        balance += step
        if step > 0:
            records.enter(time, heard(time, step, door), door, count=max(balance, 0))
        else:
            records.leave(time, heard(time, step, door), door)
        if rng.random() < 0.3:
            records.commit()
    records.commit()
    for _ in range(2):
        records.store.finish_history()

    counts = list(
        zip((time for time, *_ in passages), accumulate(step for _, step, _ in passages), strict=True)
    )
    for row in records.totals(interval="15m", **FROM_NOON):
        start, end = at(row["start"]), at(row["end"])
        before = [count for time, count in counts if time < start][-1:]
        assert row["peak"] == max([0, *before, *(count for time, count in counts if start <= time < end)])
        assert row["entries"] == sum(start <= time < end and step > 0 for time, step, _ in passages)


@pytest.mark.usefixtures("brief_backlog_waits")
def test_visits_during_an_outage_of_the_entry_fill_their_own_hours(broker, tmp_path):
    clock, hours = ManualClock(NOON), 3
    with coordinator(broker, tmp_path, clock) as site:
        with uplink(broker, "out", clock=clock) as way_out:
            for hour in range(hours):
                clock.seconds = 3600 * hour + 2000
                deliver(way_out, *(passage(10 * hour + n, clock.seconds - 5 * (4 - n), 1) for n in range(4)))
        clock.seconds = 3600 * hours + 10
        with uplink(broker, clock=clock) as entry:
            came = [(10 * hour + n, 3600 * hour + 100 + 5 * n) for hour in range(hours) for n in range(4)]
            deliver(entry, *(passage(*each) for each in came))
        rows = totals(site.history, site.snapshot().time, **FROM_NOON)[:hours]
        curve = site.history.curve("hall", NOON, NOON + 3600, 600)
    assert [(row["entries"], row["exits"], row["peak"]) for row in rows] == [(4, 4, 4)] * hours
    assert [count for _, count in curve] == [0, 4, 3, 0]


@pytest.mark.parametrize(
    ("corrections", "peak"),
    [
        ([(10, 1_000_000), (40, 2)], 9),
        ([(10, 1_000_000), (1000, 100_000), (2000, 2)], 9),
        ([(10, 80), (40, 75)], 81),
        ([(10, 20), (40, 2)], 21),
        ([(10, 80), (7200, 2)], 81),
    ],
)
def test_a_slip_in_a_correction_leaves_no_peak(corrections, peak):
    """Eight are inside, and one more comes in after the first correction."""
    records = Records()
    for second in range(8):
        records.enter(NOON + second)
    for number, (second, count) in enumerate(corrections):
        records.correct(NOON + second, count)
        if not number:
            records.enter(NOON + 20)
        records.commit()
    assert column(records.totals(interval="day"), "peak") == [peak]
    curve = records.store.history.curve("hall", NOON, NOON + 9000, 1)
    assert (max(count for _, count in curve), curve[-1][1]) == (peak, corrections[-1][1])


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Lisbon", "2026-03-29", 23),
        ("Europe/Lisbon", "2026-10-25", 25),
        ("Asia/Kolkata", "2026-05-01", 24),
        ("Asia/Kathmandu", "2026-05-01", 24),
        ("Australia/Lord_Howe", "2026-10-04", 23),
        ("Australia/Lord_Howe", "2026-04-05", 24),
        ("America/Santiago", "2026-09-06", 23),
        ("America/Havana", "2026-11-01", 25),
    ],
)
def test_every_interval_adds_up_to_the_local_days(zone, day, hours):
    records, rng = Records(), random.Random(0)
    times = sorted(at(f"{day}T12:00Z") + rng.uniform(-17, 17) * 86400 for _ in range(600))
    for time in times:
        records.enter(time, door=rng.choice(["front", "side"]))
    days = Counter(datetime.fromtimestamp(time, ZoneInfo(zone)).date().isoformat() for time in times)
    for wanted in ({"interval": "15m"}, {}, {"interval": "day"}, {"by": "door"}, {"table": "hours"}):
        found = Counter()
        for row in records.totals(zone, **wanted):
            found[row.get("start", row.get("hour"))[:10]] += row["entries"]
        assert +found == days, wanted
    rows = records.totals(zone, since=day, until=day)
    assert len(rows) == hours
    assert all(one["end"] == other["start"] for one, other in pairwise(rows))
    assert {row["start"][14:16] for row in rows} == {"00"}
    weeks = records.totals(zone, interval="week")
    assert {datetime.fromisoformat(week["start"]).weekday() for week in weeks} == {0}
    assert sum(column(weeks, "entries")) == len(times)
    (cut,) = records.totals(zone, interval="week", since=day, until=day)
    assert (cut["start"], cut["entries"]) == (rows[0]["start"], days[day])


def test_a_quiet_period_has_a_row_with_the_people_who_stayed():
    records = Records()
    records.enter(NOON + 10)
    records.leave(NOON + 3 * 3600)
    assert column(records.totals(**FROM_NOON), "peak") == [1, 1, 1, 1]
    assert column(records.totals(since="2026-05-04T13:00Z", until="2026-05-04T14:00Z"), "peak") == [1]
    assert len(records.totals(table="hours")) == 2
    assert records.totals(since="2020-01-01")[0]["start"] == "2026-05-04T00:00:00Z"
    assert records.totals(since="2020-01-01", until="2020-01-02") == records.totals(since="2030-01-01") == []


def test_a_passage_dated_by_a_clock_that_was_ahead_does_not_disturb_the_present():
    records = Records()
    records.enter(NOON + 90 * 86400)
    records.now = 0
    records.correct(NOON, 5)
    records.enter(NOON + 10)
    assert column(records.totals(**FROM_NOON, until="2026-05-04T13:00Z"), "peak") == [6]


@pytest.mark.usefixtures("brief_backlog_waits")
def test_rows_say_when_the_count_was_doubtful_across_a_restart(broker, tmp_path):
    clock = ManualClock(NOON)
    with uplink(broker, clock=clock) as node:
        with coordinator(broker, tmp_path, clock) as site:
            clock.seconds = 3690
            deliver(node, passage(1, 0))
            clock.seconds = 3700
            node.set_health(Health(camera="covered"))
            wait_for(lambda: site.snapshot().areas["hall"].quality == "doubtful")
        with coordinator(broker, tmp_path, clock) as site:
            clock.seconds = 7300
            node.set_health(Health(camera="ok"))
            deliver(node, passage(2, clock.seconds))
            clock.seconds = 7310
            site.command("hall", Command(id="a", command="reset"))
            assert site.snapshot().areas["hall"].quality == "ok"
            assert column(totals(site.history, NOON + 11_000, **FROM_NOON), "doubtful") == [
                *(False, True, True, None)
            ]
            assert column(totals(site.history, NOON + 11_000, interval="day", by="door"), "doubtful") == [
                True
            ]


@pytest.mark.parametrize(("seconds", "marked"), [(5, False), (300, True)])
def test_passages_that_were_held_up_mark_their_time_unless_it_was_brief(seconds, marked):
    records = Records()
    records.enter(NOON)
    records.store.note_doubts({"hall": None}, NOON)
    assert column(records.totals(**FROM_NOON), "doubtful") == [True]
    records.store.note_doubts({}, NOON + seconds)
    assert column(records.totals(**FROM_NOON), "doubtful") == [marked]


def test_hours_of_version_1_stay_whole_beside_the_events_that_are_left(tmp_path):
    """Retention has erased the first hour's events, and three of the second's five."""
    with closing(Database(tmp_path / store.FILE, store.MIGRATIONS[:1], "wal")) as old:
        hours = [(NOON, 4, 3, 4, 3, 90.0), (NOON + 3600, 5, 0, 6, 0, 0.0)]
        old.sql.executemany("INSERT INTO hours VALUES ('hall', ?, ?, ?, ?, ?, ?)", hours)
        for seq, time in ((11, NOON + 5500), (12, NOON + 7000)):
            times = {"time": moment(time), "recorded_at": moment(time)}
            event = Entered(
                id="a",
                epoch="e",
                seq=seq,
                area="hall",
                delta=1,
                count=seq - 6,
                visit="v",
                door="front",
                **times,
            )
            row = seq, time, seq, time, event.count, msgspec.json.encode(event)
            old.sql.execute("INSERT INTO events VALUES (?, ?, 'hall', ?, ?, ?, ?)", row)
    with closing(store.Store(tmp_path)) as new:
        rows = totals(new.history, NOON + 7300, **FROM_NOON)
        doors = totals(new.history, NOON + 7300, interval="day", by="door")
    assert [(r["entries"], r["exits"], r["peak"], r["mean_dwell_s"], r["doubtful"]) for r in rows] == [
        (4, 3, 4, 30, None),
        (5, 0, 6, None, None),
        (None, None, None, None, None),
    ]
    assert [(row["door"], row["entries"]) for row in doors] == [(None, 7), ("front", 2)]


def test_the_released_database_can_be_read_before_it_is_migrated(tmp_path):
    path = tmp_path / store.FILE
    path.write_bytes(gzip.decompress((ROOT / "tests/samples/1/coordinator.db.gz").read_bytes()))
    with closing(History(path)) as history:
        (row,) = totals(history, 0, table="hours")
    assert (row["entries"], row["exits"], row["peak"]) == (3, 1, 3)
    with closing(sqlite3.connect(path)) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (1,)
