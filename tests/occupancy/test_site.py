"""Running a site: doors, commands, schedules, blind cameras, restarts."""

import json
from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import msgspec
import pytest

from doortally.config.services import AreaConfig
from doortally.errors import DoortallyError, UsageError
from doortally.occupancy import area
from doortally.occupancy.inputs import Door, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.events import Command, Event
from support.hall import PACK, START, Hall, kinds

DAY = 86400


def test_events_have_the_contracts_fields():
    hall = Hall(max_dwell=100)
    hall.enter(1), hall.enter(2), hall.leave(1), hall.wait(200), hall.command("reset")
    common = {"schema", "id", "epoch", "seq", "event_type", "area", "time", "recorded_at", "delta", "count"}
    match = {"visit", "entered_at", "dwell_s", "confidence", "final", "door"}
    added = {
        "entered": {"visit", "door"},
        "exited": match,
        "revised": match | {"revises"},
        "expired": {"visit", "reason"},
        "corrected": {"reason"},
    }
    assert {event.event_type for event in hall.events} == set(added)
    for event in hall.events:
        payload = json.loads(msgspec.json.encode(event))
        assert set(payload) == common | added[event.event_type] | {"time_uncertain", "low", "high"}
        assert payload["time"].endswith("Z")
        assert msgspec.json.decode(msgspec.json.encode(event), type=Event) == event


def test_a_door_between_two_areas_moves_people():
    doors = {"lab": Door("hall", "lab"), "fire": Door(None, "lab")}
    hall = Hall(SiteSettings({"hall": AreaConfig(capacity=2)}, doors))
    visit = hall.enter(1)[0].visit
    hall.enter(2, door="side")
    assert hall.site.occupancy("hall").full
    exited, entered = hall.enter(1, at=50, door="lab", area=None)
    assert (exited.area, exited.visit, entered.area) == ("hall", visit, "lab")
    assert entered.visit != visit
    assert hall.enter(1, at=50.2, door="lab", camera="second") == []
    assert not hall.site.occupancy("hall").full
    assert hall.leave(1, door="fire", area=None)[0].visit == entered.visit
    assert (hall.count("hall"), hall.count("lab")) == (1, 0)


def test_with_only_an_entry_camera_the_count_holds_until_the_maximum_dwell():
    hall = Hall(max_dwell=12 * 3600)
    for person in range(150):
        hall.enter(person)
    assert hall.wait(11 * 3600, step=300) == []
    assert kinds(hall.wait(2 * 3600, step=60)) == [("expired", -1)] * 150
    assert hall.events[-1].reason == "max_dwell"
    assert hall.events[-1].time.timestamp() == START + 750 + 12 * 3600
    assert hall.templates() == []


def test_a_short_maximum_dwell_expires_each_visit_once():
    hall = Hall(max_dwell=5)
    for person in range(60):
        hall.enter(person, at=person + 1)
        hall.wait(0.9)
    hall.wait(10, step=1)
    assert sorted(kinds(hall.events)) == [("entered", 1)] * 60 + [("expired", -1)] * 60


def test_a_full_gallery_gives_up_its_oldest_visit_and_keeps_the_count(monkeypatch):
    monkeypatch.setattr(area, "MAX_VISITS", 5)
    hall = Hall()
    for person in range(6):
        hall.enter(person)
    first, expired = hall.events[0], hall.events[-2]
    assert (expired.visit, hall.count()) == (first.visit, 6)


def test_reset_ends_every_visit():
    hall = Hall()
    for person in range(3):
        hall.enter(person)
    hall.leave(0)
    events = hall.command("reset")
    assert kinds(events) == [("revised", 0), ("corrected", -2), ("expired", 0), ("expired", 0)]
    assert (events[1].reason, hall.templates(), hall.site.visits("hall")) == ("reset", [], [])
    assert {event.reason for event in events[2:]} == {"reset"}


@pytest.mark.parametrize("count", [3, 6, 12])
@pytest.mark.parametrize("faces", [True, False])
def test_a_set_count_holds_and_later_passages_move_it(count, faces):
    hall = Hall()
    for person in range(6):
        hall.enter(person)
    assert kinds(hall.command("set_count", count)) == [("corrected", count - 6)]
    hall.restart()
    assert hall.wait(600, step=20) == []
    for left in range(count):
        hall.leave(left if faces else None)
        hall.wait(40, step=10)
        assert hall.count() == count - left - 1
    hall.enter(50)
    hall.wait(60), hall.flush()
    assert hall.count() == 1


def test_people_added_by_a_command_are_forgotten_after_the_maximum_dwell():
    hall = Hall(max_dwell=100)
    hall.command("set_count", 12)
    assert hall.wait(90, step=10) == []
    assert kinds(hall.wait(60, step=10)) == [("corrected", -12)]


def test_bad_commands_are_refused_even_after_a_restart():
    hall = Hall()
    hall.command("set_count", 4)
    hall.restart()
    for where, command in [
        ("hall", Command(id="c0", command="reset")),
        ("hall", Command(id="new", command="set_count")),
    ]:
        result, events = hall.site.command(where, command, START)
        assert (result.ok, result.id, events) == (False, command.id, [])
    assert hall.count() == 4


@pytest.mark.parametrize("count", [0, 5])
def test_passages_older_than_a_correction_enter_history_only(count):
    hall = Hall()
    hall.enter(1, at=10)
    hall.wait(100)
    hall.command("set_count", count)
    late = hall.enter(2, at=20) + hall.enter(3, at=30) + hall.leave(2, at=40) + hall.leave(1, at=50)
    assert kinds(late) == [("entered", 0), ("entered", 0), ("exited", 0), ("exited", 0)]
    assert late[2].visit == late[0].visit
    hall.wait(600, step=20)
    occupancy = hall.site.occupancy("hall")
    assert (occupancy.count, occupancy.entries, occupancy.exits) == (count, 3, 2)


@pytest.mark.parametrize(
    ("first_day", "expected"),
    [
        ("2027-03-27", ["03-27 01:30", "03-28 01:30", "03-29 00:30"]),  # 02:30 is skipped
        ("2027-10-30", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),  # 02:30 comes twice
    ],
)
def test_the_daily_reset_comes_once_a_day_across_daylight_saving(first_day, expected):
    hall = Hall(
        SiteSettings({"hall": AreaConfig(daily_reset=time(2, 30))}, timezone=ZoneInfo("Europe/Berlin"))
    )
    hall.now = datetime.fromisoformat(first_day).replace(tzinfo=UTC).timestamp() - START - 3600
    for _ in range(3):
        hall.wait(DAY, step=600)
        hall.restart()
    assert [(e.reason, f"{e.time:%m-%d %H:%M}") for e in hall.events] == [("schedule", at) for at in expected]


def test_a_reset_that_fell_while_the_coordinator_was_down_happens_at_start():
    hall = Hall(daily_reset=time(9))  # START is 08:00
    hall.enter(1)
    hall.now += 7200
    hall.restart()
    assert kinds(hall.enter(2)) == [("corrected", -1), ("expired", 0), ("entered", 1)]


def test_a_stepped_clock_keeps_dwell_and_resets_nobody_who_came_after_the_reset():
    hall = Hall(daily_reset=time(3))
    hall.enter(1), hall.enter(2)
    hall.site.skew = 400 * DAY
    assert kinds(hall.wait(1)) == [("corrected", 0)]
    (exited,) = hall.leave(1)
    assert (exited.dwell_s, exited.time.timestamp()) == (11, START + 16 + 400 * DAY)
    hall.site.skew = 399 * DAY
    hall.wait(1)
    hall.site.skew = 0
    hall.wait(1)
    assert hall.count() == 1
    assert [e.reason for e in hall.wait(DAY, step=3600) if e.event_type == "corrected"] == ["schedule"]


def test_a_restart_keeps_visits_pending_exits_and_the_epoch():
    hall = Hall()
    visits = [hall.enter(person)[0].visit for person in range(6)]
    (pending,) = hall.leave(0)
    before = hall.site.occupancy("hall")
    hall.restart()
    assert hall.site.occupancy("hall") == before
    assert hall.leave(4)[0].visit == visits[4]
    hall.wait(60)
    assert (hall.matches()[pending.id].visit, hall.matches()[pending.id].final) == (visits[0], True)
    assert Hall().site.epoch != before.epoch


def test_another_pack_keeps_the_count_and_the_visits_but_no_template():
    hall = Hall()
    for person in range(60):
        hall.enter(person)
    for person in range(55):
        hall.leave(person), hall.wait(5)
    hall.restart(SimpleNamespace(fingerprint="newer", bayes=type(PACK.bayes)(PACK.bayes.between[:40])))
    assert hall.templates() == []
    assert [visit.has_template for visit in hall.site.visits("hall")] == [False] * 5
    hall.wait(60, step=10)
    assert hall.count() == 5
    assert hall.leave(57)[0].visit is not None
    assert hall.count() == 4


def test_a_passage_writes_little_and_an_idle_site_nothing():
    hall = Hall()
    for person in range(300):
        hall.enter(person)
    for second in range(100):
        hall.site.tick(START + hall.now + 20 * second)
        assert hall.site.changes().records == {}
    hall.now += 2000
    hall.site.passage(
        replace(hall.last, id="x", time=START + hall.now, template=hall.face(999)), START + hall.now
    )
    records = hall.site.changes().records
    assert len(records) == 4
    assert sum(map(len, records.values())) < 600 + len(hall.face(0).to_bytes())


def test_state_of_format_1_still_opens():
    saved = msgspec.json.decode(Path(__file__).with_name("state-1.json").read_bytes(), type=dict[str, bytes])
    hall = Hall()
    hall.store, hall.now = saved, 1000
    hall.restart()
    assert hall.count() == 3
    assert hall.leave(49)[0].entered_at.timestamp() == START + 250
    hall.restart()
    hall.wait(600, step=60)
    assert hall.count() == 2


def test_damaged_or_newer_state_is_refused_clearly():
    hall = Hall()
    hall.enter(1)
    for key in hall.store:
        with pytest.raises(DoortallyError):
            Site(hall.settings, PACK, START, hall.store | {key: b"\xc1 rubbish"})
    with pytest.raises(UsageError, match="upgrade"):
        Site(hall.settings, PACK, START, {"site": msgspec.msgpack.encode([99, "epoch", "drawn"])})
