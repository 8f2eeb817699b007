"""Order and dwell on boards whose clocks are wrong, step, and start again at each boot."""

import datetime as dt
import random
import time

import pytest

from doortally.config.services import AreaConfig
from doortally.coordinator.ingest.timeline import STEP_LASTS_S, Anchors, Timeline
from doortally.protocol.messages import Health, Report
from doortally.system.clock import ManualClock
from support.broker import wait_for
from support.door import HOUR, START, door, hall, sees
from support.records import column, totals
from support.site import BoardClock, coordinator, deliver, passage, reasons, stored_visits, uplink

pytestmark = pytest.mark.usefixtures("brief_backlog_waits")

DAY = 86400
YEAR = 365 * DAY


def of_type(service, kind):
    return [event for event in service.events if event.event_type == kind]


@pytest.mark.parametrize("step", [-YEAR, -1800, 1800, YEAR])
def test_dwell_survives_a_step_of_every_clock(broker, step):
    hub, board = BoardClock("hub"), BoardClock("board", uptime=5000, wrong=-50 * YEAR)
    with (
        coordinator(broker, clock=hub) as service,
        uplink(broker, "in", clock=board) as entry,
        uplink(broker, "out", clock=board) as way_out,
    ):
        deliver(entry, passage(1, began := board.monotonic() - 600))
        hub.wrong += step
        board.wrong -= step
        service.tick()
        hub.skip(STEP_LASTS_S), board.skip(STEP_LASTS_S)
        deliver(way_out, passage(1, began + 600, shot=1))
        entered, exited = service.events[:2]
        assert exited.visit == entered.visit
        assert exited.dwell_s == pytest.approx(600, abs=2)
        assert not exited.time_uncertain
        # Published times are those of the coordinator's clock, once its step has lasted.
        assert (exited.time - entered.time).total_seconds() == pytest.approx(600 + step, abs=2)
        assert (exited.time - exited.entered_at).total_seconds() == pytest.approx(exited.dwell_s, abs=0.01)
        assert len(service.history.replay("hall", None, 0).events) == len(service.events)


@pytest.mark.parametrize("step", [10 * YEAR - 9 * HOUR, DAY, -DAY])
def test_a_date_that_is_wrong_for_minutes_changes_neither_the_daily_reset_nor_the_totals(broker, step):
    with door(broker, areas={"hall": AreaConfig(daily_reset=dt.time(3))}) as front:
        for wrong in (0, step, step, 0):
            front.clock.start = START + wrong
            front.wait(120), front.walk("in")
        assert (front.wait(18 * HOUR), hall(front.service).count) == ("ok", 4)
        assert (front.wait(HOUR), hall(front.service).count) == ("ok", 0)
        days = totals(front.service.history, START + DAY, interval="day")
    assert column(days, "entries") == [4, 0]


def test_the_first_date_from_ntp_is_believed_at_once():
    clock = BoardClock("hub", wrong=-YEAR)
    timeline = Timeline(clock)
    for wrong in (0, YEAR):
        clock.wrong, clock.ntp = wrong, True
        timeline.follow_wall()
        assert timeline.wall() == pytest.approx(time.time(), abs=2)


def test_time_in_which_no_camera_counted_has_no_totals(broker):
    """The site is installed at 08:00. Its cameras are blind from 10:00 until noon."""
    with door(broker) as front:
        front.walk("in")
        for hours, camera in ((1.9, "stalled"), (2.1, "ok"), (1.5, "ok")):
            front.wait(hours * HOUR)
            for node in front.nodes.values():
                sees(node, camera)
        for wanted in ({}, {"by": "door"}):
            rows = totals(front.service.history, START + 5.5 * HOUR, **wanted)
            assert column(rows, "entries") == [None] * 8 + [1, 0, None, None, 0, 0]


@pytest.mark.parametrize("wrong", [-50 * YEAR, 2 * YEAR, 50 * YEAR])
def test_a_coordinator_that_boots_with_a_wrong_date_learns_its_downtime_from_a_node(broker, tmp_path, wrong):
    board = BoardClock("board")
    with uplink(broker, "in", clock=board) as entry:
        with coordinator(broker, tmp_path, BoardClock("first")):
            deliver(entry, passage(1, began := board.monotonic()))
        board.skip(3600)
        with coordinator(broker, tmp_path, BoardClock("second", wrong=wrong)) as service:
            service.tick()
            deliver(entry, passage(2, board.monotonic()))
            with uplink(broker, "out", clock=board) as way_out:
                deliver(way_out, passage(1, began + 3600, shot=1))
            assert len(service.history.replay("hall", None, 0).events) == 1 + len(service.events)
    assert of_type(service, "exited")[0].dwell_s == pytest.approx(3600, abs=2)


def visits_kept(service):
    service._prune_due = service._chores_due = 0
    wait_for(lambda: service._prune_due)
    with service._lock:
        return len(stored_visits(service.history))


@pytest.mark.parametrize("ahead", [3 * DAY, 90 * DAY + 7 * 3600])
def test_a_node_that_stayed_up_disproves_a_date_that_is_ahead(broker, tmp_path, ahead):
    in_an_hour = (dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)).time()
    settings = {"areas": {"hall": AreaConfig(max_dwell=3600, daily_reset=in_an_hour)}, "retention": DAY}
    board, hub = BoardClock("board"), BoardClock("second", wrong=ahead)
    with uplink(broker, clock=board) as entry:
        with coordinator(broker, tmp_path, BoardClock("first"), **settings):
            deliver(entry, *(passage(person, board.monotonic()) for person in range(3)))
        with coordinator(broker, tmp_path, hub, **settings) as service:
            for person in (3, 4):
                service.tick()
                deliver(entry, passage(person, board.monotonic()))
                service.tick()
                assert visits_kept(service) == person + 1
                hub.wrong = 0
    assert [(event.event_type, event.count) for event in service.events] == [("entered", 4), ("entered", 5)]
    assert [event.time.timestamp() for event in service.events] == pytest.approx([time.time()] * 2, abs=60)


def test_a_node_that_stayed_up_confirms_a_long_downtime(broker, tmp_path):
    board = BoardClock("board")
    with uplink(broker, clock=board) as entry:
        with coordinator(broker, tmp_path, BoardClock("first")):
            deliver(entry, passage(1, board.monotonic()))
        board.skip(40 * DAY)
        with coordinator(broker, tmp_path, BoardClock("second", wrong=40 * DAY)) as service:
            deliver(entry, passage(2, board.monotonic()))
            assert visits_kept(service) == 1


def test_with_no_witness_a_wild_date_is_given_a_minute_to_be_corrected(broker, tmp_path):
    with coordinator(broker, tmp_path, BoardClock("first")), uplink(broker, clock=BoardClock("a")) as entry:
        deliver(entry, passage(1, 100))
    hub, board = BoardClock("second", wrong=90 * DAY), BoardClock("b")
    with coordinator(broker, tmp_path, hub):
        pass
    with coordinator(broker, tmp_path, hub) as service, uplink(broker, clock=board) as entry:
        entry.send(passage(2, board.monotonic()))
        wait_for(lambda: not service._dispatcher._witnesses)
        service.tick()
        assert "coordinator: checking its date" in reasons(service)
        hub.wrong = 0
        deliver(entry)
        assert [(event.event_type, event.count) for event in service.events] == [("entered", 2)]


@pytest.mark.parametrize("right", [False, True])
def test_no_history_is_erased_for_a_date_until_ntp_confirms_it(broker, tmp_path, right):
    with coordinator(broker, tmp_path, BoardClock("first")), uplink(broker, clock=BoardClock("a")) as entry:
        deliver(entry, passage(1, 100))
    hub = BoardClock("second", wrong=90 * DAY)
    with coordinator(broker, tmp_path, hub) as service:
        hub.skip(DAY)
        service.tick()
        assert visits_kept(service) == 1
        hub.ntp, hub.wrong = True, hub.wrong if right else DAY
        service.tick()
    with coordinator(broker, tmp_path, hub) as service:
        assert visits_kept(service) == (0 if right else 1)
        hub.skip(30 * DAY)
        assert visits_kept(service) == 0


@pytest.mark.parametrize("ntp", [False, True])
def test_a_site_that_was_shut_down_needs_ntp_to_know_that_it_was_brief(broker, tmp_path, ntp):
    for boot in ("evening", "morning"):
        clock = BoardClock(boot)
        clock.ntp = ntp
        with (
            coordinator(broker, tmp_path / "hub", clock) as service,
            uplink(broker, state_dir=tmp_path / "node", clock=clock) as node,
        ):
            node.set_health(Health(camera="ok"))
            deliver(node)
            doubts = reasons(service)
    assert ("front-in: restarted" in doubts) != ntp


def test_after_a_power_cut_of_the_whole_site_ntp_gives_the_downtime(broker, tmp_path):
    with coordinator(broker, tmp_path, BoardClock("first")), uplink(broker, clock=BoardClock("a")) as entry:
        deliver(entry, passage(1, 100))
    hub, board = BoardClock("second"), BoardClock("b")
    with coordinator(broker, tmp_path, hub) as service, uplink(broker, "out", clock=board) as way_out:
        deliver(way_out)
        hub.wrong = 3600
        deliver(way_out, passage(1, board.monotonic(), shot=1))
    (exited,) = of_type(service, "exited")
    assert exited.dwell_s == pytest.approx(3600, abs=30)
    assert exited.time.timestamp() == pytest.approx(hub.wall(), abs=30)


def test_an_exit_that_waited_out_a_long_outage_still_finds_its_visit(broker, tmp_path):
    clock = BoardClock("one")
    with uplink(broker, "out", clock=clock) as way_out:
        with coordinator(broker, tmp_path, clock), uplink(broker, clock=clock) as entry:
            deliver(entry, passage(1, began := clock.monotonic()))
            deliver(way_out)
        clock.skip(86400)
        way_out.send(passage(1, began + 600, shot=1))
        with coordinator(broker, tmp_path, clock) as service:
            deliver(way_out)
    assert (service.events[0].event_type, service.events[0].dwell_s) == ("exited", pytest.approx(600, abs=2))


@pytest.mark.parametrize("wrong", [0, -50 * YEAR, YEAR])
def test_passages_of_a_boot_that_nobody_heard_keep_their_order_and_say_so(broker, tmp_path, wrong):
    unheard = BoardClock("unheard", uptime=900, wrong=wrong - 300)
    with uplink(broker, "in", tmp_path, unheard) as node:
        for second in (100, 160, 400):
            node.send(passage(time=second))
    later = BoardClock("later", uptime=50, wrong=wrong)
    with coordinator(broker) as service, uplink(broker, "in", tmp_path, later) as node:
        deliver(node, passage(time=40))
    events = of_type(service, "entered")
    times = [event.time.timestamp() for event in events]
    assert [event.time_uncertain for event in events] == [True, True, True, False]
    assert [round(at - times[0]) for at in times[:3]] == [0, 60, 300]
    assert time.time() - 1300 < times[0] < times[2] < times[3]
    assert events[-1].count == 4


def test_a_boot_that_was_heard_once_stays_anchored(broker, tmp_path):
    first = BoardClock("first", wrong=YEAR)
    with uplink(broker, "in", tmp_path / "node", first) as node:
        with coordinator(broker, tmp_path / "state"):
            deliver(node)
        node.send(passage(time=first.monotonic()))
        truth = time.time()
    with (
        coordinator(broker, tmp_path / "state") as service,
        uplink(broker, "in", tmp_path / "node", BoardClock("second", uptime=0)) as node,
    ):
        deliver(node)
    assert not service.events[0].time_uncertain
    assert service.events[0].time.timestamp() == pytest.approx(truth, abs=2)


def test_an_anchor_follows_drift_and_ignores_delay():
    """A day of reports from a crystal 100 ppm fast or slow, over a link that now and then stalls a minute."""
    rng = random.Random(1)
    for drift in (1.0001, 0.9999):
        clock, anchors = ManualClock(1e9), Anchors()
        timeline = Timeline(clock)
        for second in range(10, 86400, 30):
            delay = 60 if second > 10 and rng.random() < 0.05 else rng.uniform(0, 0.02)
            echo = 1e9 + second - rng.uniform(0, 0.02)
            place = {"area": "hall", "door": "front", "direction": "in", "pack": ""}
            report = Report(run="r", serial=1, boot="b", sent=second * drift, echo=echo, **place)
            anchors.observe(report, second + delay, timeline)
            assert anchors.known["b"] + report.sent == pytest.approx(1e9 + second, abs=0.05)


def test_files_give_their_own_times_exactly(broker):
    clock = ManualClock(1_800_000_000)
    with coordinator(broker, clock=clock) as service, uplink(broker, clock=clock) as node:
        for second in (1.25, 7.5, 5000.125):
            clock.seconds = second + 1
            deliver(node, passage(time=second))
    assert [event.time.timestamp() - clock.start for event in service.events] == [1.25, 7.5, 5000.125]
