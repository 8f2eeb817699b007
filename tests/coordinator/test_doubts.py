"""An area says that its count may be wrong whenever it may be, and only then."""

import datetime as dt
import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from doortally.config.services import AreaConfig, DoorConfig, ExpectedNode
from doortally.coordinator.ingest import backlogs, node_registry
from doortally.coordinator.storage import store
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.node.delivery.outbox import Outbox
from doortally.occupancy.site import ADRIFT
from doortally.protocol.messages import Health
from doortally.protocol.tracks import Verdict
from doortally.system.clock import Clock, ManualClock
from support.broker import Cable, wait_for
from support.door import DAY, HOUR, MINUTE, START, WatchedDoor, door, hall, sees, set_count
from support.site import BoardClock, coordinator, deliver, passage, reasons, uplink

SAMPLES = Path(__file__).parents[1] / "samples"


def test_a_reason_gives_the_camera_s_name_the_time_and_whether_it_is_over(broker):
    with door(broker, name="Main entrance", time_zone="Europe/Berlin") as front:
        who = "Main entrance (front-in): camera covered"
        sees(front.nodes["in"], "covered")
        assert hall(front.service).reasons == (f"{who} since 15 Jan 09:00 CET",)
        front.wait(5 * MINUTE)
        sees(front.nodes["in"])
        assert hall(front.service).reasons == (f"{who} from 15 Jan 09:00 to 09:05 CET, now over",)
        front.wait(10 * MINUTE)
        front.cover("in", 5)
        assert hall(front.service).reasons == (f"{who} at 15 Jan 09:15 CET, now over (2 times in all)",)


def test_only_a_correction_made_after_a_blind_spell_ends_its_doubt(broker, tmp_path):
    with door(broker, tmp_path) as front:
        sees(front.nodes["in"], "covered")
        set_count(front.service, 0)
        assert front.wait(DAY) == "doubtful"
        sees(front.nodes["in"])
    with coordinator(broker, tmp_path, front.clock) as service:
        assert "front-in: camera covered" in reasons(service)
        set_count(service, 3)
        assert "front-in: camera covered" not in reasons(service)


@pytest.mark.parametrize(("leads_from", "outer"), [("hall", "ok"), (None, "doubtful")])
def test_a_room_s_blind_camera_casts_doubt_on_the_hall_only_at_a_door_to_the_outside(
    broker, leads_from, outer
):
    areas = {"hall": AreaConfig(), "room": AreaConfig(within="hall")}
    with door(broker, areas=areas, doors={"front": DoorConfig(from_=leads_from, to="room")}) as front:
        front.cover("in", MINUTE)
        assert (reasons(front.service, "room"), hall(front.service).quality) == (
            ("front-in: camera covered",),
            outer,
        )


def test_the_daily_reset_ends_doubt(broker):
    with door(broker, areas={"hall": AreaConfig(daily_reset=dt.time(9))}) as front:
        front.walk("in")
        front.cover("in", MINUTE)
        assert [front.wait(50 * MINUTE), front.wait(10 * MINUTE)] == ["doubtful", "ok"]


def test_a_node_that_has_long_been_away_is_given_up_when_the_count_is_set(broker):
    with door(broker) as front:
        with uplink(broker, id="back-in", door="back", clock=front.clock) as back:
            deliver(back)
        wait_for(lambda: reasons(front.service) == ("back-in: offline",))
        front.cover("out", 10)
        front.wait(30 * DAY)
        assert reasons(front.service) == ("front-out: camera covered", "back-in: offline")
        set_count(front.service, 0)
        assert hall(front.service).quality == "ok"


def open_day(front, people=4):
    """From 08:00 to 18:00, with the qualities that it had."""
    qualities = set()
    for _ in range(people):
        front.visit(None, 5 * HOUR / people)
        qualities.add(front.wait(5 * HOUR / people))
    return qualities


@pytest.mark.parametrize(("way", "sides"), [("in", (False, True)), ("out", (True, False))])
def test_a_blind_spell_widens_the_range_on_its_side_and_no_quiet_ends_its_doubt(broker, way, sides):
    with door(broker) as front:
        set_count(front.service, 50)
        front.cover(way, HOUR)
        assert front.wait(DAY) == "doubtful"
        state = hall(front.service)
        assert (state.low < 45, state.high > 55) == sides


@pytest.mark.parametrize(("hours_later", "quality"), [(8, "ok"), (14, "doubtful")])
def test_a_hiccup_is_forgotten_unless_people_usually_pass_at_that_time(broker, hours_later, quality):
    with door(broker) as front:
        open_day(front)
        front.wait(hours_later * HOUR - 15)
        front.cover("in", 30)
        assert hall(front.service).quality == quality


@pytest.mark.parametrize(("night", "reset"), [("dark", None), ("dark", dt.time(3)), ("offline", dt.time(3))])
def test_lights_or_cameras_that_are_off_at_night_leave_the_days_ok(broker, night, reset):
    with door(broker, areas={"hall": AreaConfig(daily_reset=reset)}) as front:
        for _ in range(3):
            assert open_day(front) == {"ok"}
            for camera, hours in ((night, 13.9), ("ok", 0.1)):
                for node in front.nodes.values():
                    sees(node, camera)
                assert front.wait(hours * HOUR) == ("doubtful" if camera == "offline" else "ok")


@pytest.mark.parametrize("sign", ["people are inside", "the door's other camera counts someone"])
def test_a_dark_camera_is_blind_while_its_area_is_in_use(broker, sign):
    with door(broker) as front:
        set_count(front.service, 9 if "inside" in sign else 0)
        sees(front.nodes["in"], "dark")
        front.wait(MINUTE)
        if "other" in sign:
            assert hall(front.service).quality == "ok"
            front.walk("out")
        front.wait(10 * MINUTE)
        sees(front.nodes["in"])
        assert reasons(front.service) == ("front-in: camera dark",)


@pytest.mark.parametrize("views", [None, "same", "side_by_side"])
def test_two_cameras_one_way_are_doubted_until_the_door_says_how_they_see(broker, views):
    with door(broker, doors={"front": DoorConfig(to="hall", views=views)}) as front:
        assert hall(front.service).quality == "ok"
        with uplink(broker, "both", clock=front.clock) as second:
            sees(second)
            set_count(front.service, 0)
            assert ["'views: same'" in reason for reason in hall(front.service).reasons] == [True] * (
                not views
            )


@pytest.mark.parametrize("nodes_restart", [False, True])
def test_a_coordinator_on_a_blank_card_learns_from_its_nodes_that_it_has_lost_the_count(
    broker, tmp_path, nodes_restart
):
    clock = ManualClock(START)
    with uplink(broker, state_dir=tmp_path / "node", clock=clock) as node:
        with coordinator(broker, tmp_path / "card", clock) as service:
            deliver(node, *(passage(time=0) for _ in range(25)))
            assert (hall(service).count, hall(service).quality) == (25, "ok")
        if not nodes_restart:
            with coordinator(broker, tmp_path / "blank", clock):
                sees(node)
    with (
        coordinator(broker, tmp_path / "blank", clock) as service,
        uplink(broker, state_dir=tmp_path / "node", clock=clock) as entry,
        uplink(broker, "out", clock=clock) as way_out,
    ):
        sees(entry)
        assert hall(service).reasons == ("coordinator: state lost at 15 Jan 08:00 UTC, now over",)
        front = WatchedDoor(service, clock, {"in": entry, "out": way_out})
        # A courier's visit does not show that the 25 have left, and nor does a quiet night.
        front.visit(1, MINUTE)
        assert (front.wait(DAY), hall(service).count, hall(service).high >= 25) == ("doubtful", 0, True)


@pytest.mark.parametrize("known", ["its count was set", "it has run for days"])
def test_a_node_from_another_site_casts_no_doubt_on_a_coordinator_that_knows_its_count(
    broker, tmp_path, known
):
    with closing(Outbox(tmp_path)) as box:
        box.remember(bytes(range(32)), "another")
    with door(broker) as front:
        set_count(front.service, 4) if "set" in known else front.wait(2 * DAY)
        with uplink(broker, id="side-in", door="side", state_dir=tmp_path, clock=front.clock) as node:
            deliver(node)
            assert hall(front.service).quality == "ok"


@pytest.mark.parametrize(
    ("case", "away", "doubt"),
    [
        ("idle", 20, False),
        ("idle, and the coordinator restarts too", 20, False),
        ("idle, with a reboot", 90, False),
        ("idle", 600, True),
        ("busy", 20, True),
        ("a crash", 5, True),
    ],
)
def test_a_planned_restart_at_an_idle_door_leaves_no_doubt(broker, tmp_path, case, away, doubt):
    hub = board = ManualClock(START)
    service = coordinator(broker, tmp_path / "hub", hub).__enter__()
    with uplink(broker, state_dir=tmp_path / "node", clock=board) as node:
        sees(node)
        deliver(node, *(passage(time=0) for _ in range(10)))
        hub.seconds = 30 if case == "busy" else HOUR
        if "too" in case:
            service.__exit__()
            service = None
    if "crash" in case:
        (tmp_path / "node" / "last-stop").unlink()
    hub.seconds += away
    service = service or coordinator(broker, tmp_path / "hub", hub).__enter__()
    board = ManualClock(0) if "reboot" in case else board
    try:
        with uplink(broker, state_dir=tmp_path / "node", clock=board) as node:
            deliver(node)
            sees(node)
            wait_for(lambda: "front-in: offline" not in reasons(service))
            assert reasons(service) == (("front-in: restarted",) if doubt else ())
    finally:
        service.__exit__()


@pytest.mark.parametrize(("left", "why"), [(True, ()), (False, ("front-in: restarted",))])
def test_a_crash_with_someone_in_view_casts_doubt_however_quiet_the_door(broker, left, why):
    """A node is most likely to run out of memory just when somebody passes."""
    clock = ManualClock(START)
    with coordinator(broker, clock=clock) as service:
        clock.seconds = DAY
        with uplink(broker, clock=clock) as node:
            sees(node)
            node.send(TrackOpened(1, DAY))
            if left:
                node.send(TrackClosed(1, DAY, DAY, Verdict.TOO_BRIEF))
            wait_for(lambda: sum(service.snapshot().nodes[0].tracks.values()) == 1 + left)
            node._tell()
            deliver(node)
        clock.seconds += 5
        with uplink(broker, clock=clock) as node:
            sees(node)
            wait_for(lambda: "front-in: offline" not in reasons(service))
            assert reasons(service) == why


@pytest.mark.parametrize(("in_view", "why"), [(False, ()), (True, ("front-in: camera stalled",))])
def test_a_brief_stall_with_someone_in_view_casts_doubt_however_quiet_the_door(broker, in_view, why):
    """Weak Wi-Fi fails just when somebody passes, since motion takes more bits."""
    with door(broker) as front:
        front.wait(DAY)
        node = front.nodes["in"]
        node.send(TrackOpened(1, DAY))
        wait_for(lambda: front.service.snapshot().nodes[0].tracks)
        node.send(TrackClosed(1, DAY, DAY, Verdict.DID_NOT_CROSS))
        if not in_view:
            front.wait(MINUTE)
        sees(node, "stalled")
        front.wait(5)
        sees(node)
        assert reasons(front.service) == why


@pytest.mark.parametrize(("ntp", "why"), [(True, ()), (False, ("front-in: restarted",))])
def test_a_power_cut_of_the_whole_site_casts_doubt_unless_it_is_known_to_be_brief(broker, tmp_path, ntp, why):
    hub, board = BoardClock("first"), BoardClock("a")
    with coordinator(broker, tmp_path, hub):
        hub.skip(DAY)
        with uplink(broker, clock=board) as node:
            sees(node)
    # Both boards boot with the date at which they lost power.
    hub = BoardClock("second", wrong=DAY)
    hub.ntp = ntp
    with coordinator(broker, tmp_path, hub) as service, uplink(broker, clock=BoardClock("b")) as node:
        sees(node)
        assert reasons(service) == why


def test_a_coordinator_that_is_put_back_to_an_older_copy_notices_the_missing_passages(broker, tmp_path):
    with uplink(broker) as node:
        for folder, count in (("card", 1), ("card", 2), ("copy", 2)):
            with coordinator(broker, tmp_path / folder) as service:
                deliver(node, passage())
                why = ("front-in: passages lost",) if folder == "copy" else ()
                assert (hall(service).count, reasons(service)) == (count, why)
            if count == 1:
                shutil.copytree(tmp_path / "card", tmp_path / "copy")


@pytest.mark.parametrize("why", ["coordinator: suspended", "front-in: camera interrupted"])
def test_a_machine_that_was_suspended_casts_doubt(broker, why):
    hub, board = BoardClock("hub"), BoardClock("board")
    with coordinator(broker, clock=hub) as service, uplink(broker, clock=board) as node:
        sees(node)
        (hub if "coordinator" in why else board).slept = lambda: Clock().slept() + HOUR
        wait_for(lambda: reasons(service) == (why,))


@pytest.mark.parametrize("unheard", ["nothing", "a blind spell", "lost passages", "unsaved passages"])
@pytest.mark.usefixtures("brief_backlog_waits")
def test_a_planned_restart_hides_no_fault_that_the_coordinator_has_not_heard_of(mosquitto, tmp_path, unheard):
    """A network switch fails, and somebody restarts the node before the switch is mended."""
    clock = ManualClock(START)
    with Cable(mosquitto.port) as cable, coordinator(mosquitto, clock=clock) as service:
        with uplink(cable, state_dir=tmp_path / "node", clock=clock) as node:
            sees(node)
            cable.mend()
            cable.cut()
            wait_for(lambda: not node.link.session)
            if unheard == "a blind spell":
                node.set_health(Health(camera="offline"))
            elif unheard == "lost passages":
                node.outbox._max_passages = 0
                node.send(passage(time=0))
            elif unheard == "unsaved passages":
                node.outbox._database.sql.execute("PRAGMA query_only = ON")
                node.send(passage(time=0))
            clock.seconds = 2 * HOUR
        clock.seconds += 5
        with uplink(mosquitto, state_dir=tmp_path / "node", clock=clock) as node:
            sees(node)
            assert reasons(service) == (() if unheard == "nothing" else ("front-in: restarted",))


def test_a_file_that_has_ended_is_not_missed(broker):
    with coordinator(broker) as service:
        with uplink(broker) as node:
            sees(node, "ended")
        wait_for(lambda: service.snapshot().nodes[0].state == "ended")
        assert hall(service).quality == "ok"
        with uplink(broker) as node:
            deliver(node)
            assert hall(service).quality == "ok"


def test_a_node_that_was_only_cut_off_is_doubted_until_its_backlog_is_counted(mosquitto):
    with Cable(mosquitto.port) as cable, coordinator(mosquitto) as service, uplink(cable) as node:
        deliver(node)
        cable.mend()
        cable.cut()
        wait_for(lambda: reasons(service) == ("front-in: offline",))
        meanwhile = []
        service.on_event(lambda _: meanwhile.append((hall(service).count, reasons(service))))
        for _ in range(150):
            node.send(passage())
        cable.mend()
        deliver(node)
        assert {why for count, why in meanwhile if count < 150} == {("front-in: catching up",)}
        assert (hall(service).count, hall(service).quality) == (150, "ok")


@pytest.mark.parametrize(("away", "quality"), [(0, "ok"), (HOUR, "doubtful")])
def test_a_coordinator_that_was_long_away_doubts_its_count_until_it_hears_its_nodes(
    broker, tmp_path, monkeypatch, away, quality
):
    monkeypatch.setattr("doortally.coordinator.ingest.dispatcher.SILENT_S", MINUTE)
    clock = BoardClock("site")
    with uplink(broker, clock=clock) as node:
        with coordinator(broker, tmp_path, clock):
            deliver(node)
            clock.skip(HOUR)
        clock.skip(away)
        node.send(passage(time=clock.monotonic()))
        service = coordinator(broker, tmp_path, clock)
        service._commit()
        assert (hall(service).count, hall(service).quality) == (0, quality)
        with service:
            deliver(node)
            assert (hall(service).count, hall(service).quality) == (1, "ok")


def test_a_quick_restart_of_the_coordinator_does_not_forget_that_a_node_is_away(broker, tmp_path):
    def quality_at_start():
        """Before it has heard anything. A broker that restarted too has forgotten the node's last will."""
        service = coordinator(broker, tmp_path)
        service._commit()
        quality = hall(service).quality
        with service:
            return quality

    with coordinator(broker, tmp_path) as service:
        with uplink(broker) as node:
            sees(node)
        wait_for(lambda: reasons(service) == ("front-in: offline",))
    assert quality_at_start() == "doubtful"
    with uplink(broker) as node:
        with coordinator(broker, tmp_path) as service:
            sees(node)
            set_count(service, 0)
        assert quality_at_start() == "ok"


def test_a_blind_spell_that_nobody_heard_of_is_not_called_lost_passages(broker):
    with uplink(broker) as node:
        node.outbox._complain("templates", "the outbox is full, so it gives up templates")
        node.set_health(Health(camera="stalled"))
        node.set_health(Health(camera="ok", fps=float("nan")))
        with coordinator(broker) as service:
            deliver(node)
            assert reasons(service) == ("front-in: camera interrupted",)


@pytest.mark.parametrize(
    ("limit", "why"), [("_max_templates", ()), ("_max_passages", ("front-in: passages lost",))]
)
def test_a_full_outbox_casts_doubt_only_if_it_loses_passages(broker, limit, why):
    with uplink(broker) as node:
        node.outbox.remember(bytes(range(32)))
        setattr(node.outbox, limit, 2)
        for person in range(5):
            node.send(passage(person))
        assert node.outbox.backlog().problems
        with coordinator(broker) as service:
            deliver(node)
            assert reasons(service) == why


@pytest.mark.parametrize(
    ("new", "replaced"),
    [({}, True), ({"direction": "both"}, True), ({"direction": "out"}, False), ({"area": "annex"}, False)],
)
def test_a_dead_node_is_replaced_only_by_one_that_counts_its_way_through_its_door(broker, new, replaced):
    with coordinator(broker, areas={"hall": AreaConfig(), "annex": AreaConfig()}) as service:
        with uplink(broker, id="old") as node:
            deliver(node)
        wait_for(lambda: reasons(service) == ("old: offline",))
        with uplink(broker, id="new", **new) as node:
            deliver(node)
            set_count(service, 0)
            assert reasons(service) == (() if replaced else ("old: offline",))


def test_an_expected_node_that_never_reports_makes_its_area_doubtful(broker, monkeypatch):
    monkeypatch.setattr(node_registry, "SILENT_S", 0)
    with coordinator(broker, nodes={"back-in": ExpectedNode(area="hall")}) as service:
        wait_for(lambda: hall(service).reasons == ("back-in: never seen",))


def test_the_doubts_that_version_0_1_0_stored_are_kept(broker, tmp_path):
    shutil.copytree(SAMPLES / "1", tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    with closing(sqlite3.connect(tmp_path / store.FILE)) as sql, sql:
        tally = msgspec.msgpack.decode(
            sql.execute("SELECT value FROM site WHERE key = 'area/hall'").fetchone()[0]
        )
        tally[-1] = {"front-in": "camera covered"}
        sql.execute("UPDATE site SET value = ? WHERE key = 'area/hall'", (msgspec.msgpack.encode(tally),))
    for expected in (("front-in: camera covered",), ()):
        with coordinator(broker, tmp_path, ManualClock(START + 1000)) as service:
            assert tuple(why for why in reasons(service) if "catching up" not in why) == expected
            set_count(service, 2)


@pytest.mark.parametrize("first", ["in", "out"])
def test_after_hours_of_a_full_disk_the_backlogs_are_counted_in_order_of_time(
    mosquitto, tmp_path, monkeypatch, first
):
    monkeypatch.setattr(backlogs, "WAIT_S", 60)
    monkeypatch.setattr(node_registry, "NEWCOMERS_S", 0)
    clock = BoardClock("site")
    with (
        coordinator(mosquitto, tmp_path, clock) as service,
        Cable(mosquitto.port) as cable,
        uplink(mosquitto if first == "in" else cable, "in", clock=clock) as entry,
        uplink(mosquitto if first == "out" else cable, "out", clock=clock) as way_out,
    ):
        deliver(entry), deliver(way_out)
        with service._lock:
            service._store._sql.execute("PRAGMA query_only = ON")
        entry.send(passage(time=(start := clock.monotonic())))
        wait_for(lambda: reasons(service) == ("coordinator: disk full",))
        cable.cut()
        # For seven hours, someone comes every 75 s and stays 50 minutes.
        clock.skip(7 * HOUR)
        for second in range(0, 7 * HOUR, 75):
            entry.send(passage(time=start + second + 1))
            if second + 3010 < 7 * HOUR:
                way_out.send(passage(time=start + second + 3010))
        with service._lock:
            service._store._sql.execute("PRAGMA query_only = OFF")
        wait_for(lambda: service._dispatcher._backlogs._held or len(service.events) > 100)
        assert hall(service).quality == "doubtful"
        cable.mend()
        deliver(entry), deliver(way_out)
        service.tick()
        assert (hall(service).count, set(reasons(service)) - {ADRIFT}) == (41, set())
    passed = [event for event in service.events if event.event_type in ("entered", "exited")]
    assert [event.time for event in passed] == sorted(event.time for event in passed)
    assert max(event.count for event in service.events) == 42
