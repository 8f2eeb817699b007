"""Walk tests and audits are windows over a door's passages, and take nobody out of the count."""

import random
import statistics

import pytest

from doortally.config.services import AreaConfig, DoorConfig
from doortally.coordinator.door_tests import audit
from doortally.coordinator.door_tests.walk import judge_walk
from doortally.coordinator.door_tests.window import Mark, Window
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.errors import DoortallyError
from doortally.node.door_tests import DoorTestRelay
from doortally.occupancy.inputs import Door
from doortally.protocol.door_tests import DoorReport, DoorRequest, Start, Tap
from doortally.protocol.events import moment
from doortally.protocol.tracks import Verdict
from support.broker import wait_for
from support.door import HOUR, START, door, hall, sees, set_count
from support.site import coordinator, deliver, passage, reasons, uplink


class Phone:
    """What the page of one camera does."""

    def __init__(self, node, kind):
        self._relay, self._kind, self._taps = DoorTestRelay(node.link, node.topics, node.node.id), kind, 0

    def ask(self, **request):
        answer = self._relay.ask(DoorRequest(**request))
        return answer.error or answer.reports.get(self._kind)

    def start(self, id_="one", **plan):
        return self.ask(start=Start(id=id_, kind=self._kind, **plan))

    def tap(self, button, ago_s=0.0, id_=None):
        self._taps += 1
        return self.ask(
            taps=(Tap(test=self.ask().id, id=id_ or str(self._taps), button=button, ago_s=ago_s),)
        )

    def finish(self, front):
        assert self.tap("finish").state == "finishing"
        front.wait(20)
        return self.ask()


def blank(kind, **plan):
    """A finished test's report before it is judged, and its window."""
    plan = {"walks": 1, "ways": ["in", "out"], "start": 0} | plan
    window = Window(id="a", kind=kind, door="d", joins=Door(None, "hall"), **plan)
    head = {key: getattr(window, key) for key in ("id", "kind", "door", "ways")}
    return DoorReport(**head, areas=[], state="done", started=moment(0), ended=None, interruptions=[]), window


def found(report):
    return [check.found for check in report.checks]


@pytest.mark.parametrize("first", ["in", "out"])
def test_ten_walks_pass_and_are_counted_like_any_others(broker, first):
    with door(broker) as front:
        for visitor in range(1, 6):
            front.walk("in", visitor)
            front.wait(10)
        phone = Phone(front.nodes["in"], "walk")
        phone.start()
        for shot in range(20):
            front.wait(4)
            way = "in" if shot % 2 == (first == "out") else "out"
            deliver(front.nodes[way], passage(0, front.clock.seconds, shot))
        report = phone.finish(front)
        assert (report.state, found(report)) == ("pass", [10, 10, 10 - (first == "out")])
        assert (hall(front.service).entries, hall(front.service).exits) == (15, 10)


def test_a_test_lists_its_own_door_s_tracks_on_both_of_its_pages(broker):
    areas = {"hall": AreaConfig(), "annex": AreaConfig()}
    with (
        door(broker, areas=areas) as front,
        uplink(broker, id="other", area="annex", clock=front.clock) as other,
    ):
        here, there = Phone(front.nodes["in"], "walk"), Phone(front.nodes["out"], "walk")
        front.walk("in", 9)
        front.wait(10)
        here.start(walks=1)
        # A second Start only joins the test.
        assert there.start("two", walks=5) == here.ask()
        assert (
            Phone(front.nodes["out"], "audit").start()
            == "a walk test is running at this door; finish it first"
        )
        deliver(other, passage(2, front.clock.seconds))
        front.visit(1, 10)
        front.wait(1)
        front.nodes["out"].send(TrackClosed(7, 0.0, 1.0, Verdict.STILL))
        report = there.finish(front)
        assert [(step.camera, step.verdict, step.matched) for step in report.steps] == [
            ("front-in", "passed", None),
            ("front-out", "passed", True),
            ("front-out", "still", None),
        ]
        assert (report.state, here.ask(), Phone(other, "walk").ask()) == ("pass", report, None)


@pytest.mark.parametrize("within", [None, "hall"])
def test_an_inner_door_is_tested_like_an_outer_one(broker, within):
    areas, doors = (
        {"hall": AreaConfig(), "room": AreaConfig(within=within)},
        {"front": DoorConfig(from_="hall", to="room")},
    )
    with door(broker, areas=areas, doors=doors) as front:
        phone = Phone(front.nodes["in"], "walk")
        phone.start(walks=1)
        front.visit(1, 10)
        assert found(phone.finish(front)) == [1, 1, 1]


def test_a_walker_who_is_passing_at_finish_gets_one_verdict(broker):
    with door(broker) as front:
        phone, way_out = Phone(front.nodes["out"], "walk"), front.nodes["out"]
        phone.start(walks=1)
        front.walk("in", 1)
        front.wait(10)
        walker = passage(1, front.clock.seconds + 0.5, shot=1)
        way_out.send(TrackOpened(walker.track, walker.since))
        phone.tap("finish")
        front.wait(8)
        assert phone.ask().state == "finishing"
        deliver(way_out, walker)
        phone.ask()
        front.wait(1)
        report = phone.ask()
        front.visit(2, 10)
        assert (report.state, phone.ask()) == ("pass", report)


@pytest.mark.parametrize(
    ("fault", "state"), [(None, "fail"), ("covered", "interrupted"), ("dies", "interrupted")]
)
def test_a_dead_camera_interrupts_a_walk_test(broker, fault, state):
    with door(broker) as front:
        phone = Phone(front.nodes["in"], "walk")
        phone.start(walks=1)
        front.walk("in", 1)
        if fault == "covered":
            front.cover("out", 60)
            # Ending the doubt does not undo the interruption.
            set_count(front.service, 0)
        elif fault:
            front.nodes.pop("out").__exit__(None)
            wait_for(lambda: reasons(front.service))
        report = phone.finish(front)
    why = {
        "covered": ["front-out: camera covered from 15 Jan 08:00 to 08:01 UTC, now over"],
        "dies": ["front-out: offline since 15 Jan 08:00 UTC"],
    }
    assert (report.state, report.interruptions) == (state, why.get(fault, []))


def test_an_audit_sets_taps_beside_passages(broker):
    with door(broker) as front:
        phone = Phone(front.nodes["in"], "audit")
        phone.start()
        for person in range(20):
            front.wait(20)
            if person != 4:
                front.walk("in")
            front.clock.seconds += 1.5
            phone.tap("in")
        front.wait(20)
        front.walk("out")
        # A slip is taken back, and a request that is sent twice counts once.
        front.wait(20)
        phone.tap("in", id_="slip"), phone.tap("undo", id_="slip"), phone.tap("in", id_="slip")
        assert [(way.tapped, way.counted) for way in phone.ask().agreements] == [(20, None), (0, None)]
        report = phone.finish(front)
        assert hall(front.service).entries == 19
    way_in, way_out = report.agreements
    assert (report.state, way_in.tapped, way_in.counted, way_in.accuracy) == ("done", 20, 19, 0.95)
    assert way_in.interval == pytest.approx((0.764, 0.991), abs=0.001)
    assert (way_out.tapped, way_out.counted, way_out.accuracy) == (0, 1, 0)
    assert [(each.time.timestamp() - START, each.way, each.missed) for each in report.disagreements] == [
        (107.5, "in", True),
        (450, "out", False),
    ]


def test_an_audit_survives_an_outage_and_leaves_out_the_time_a_camera_was_blind(broker, tmp_path):
    with door(broker, tmp_path) as front:
        phone = Phone(front.nodes["in"], "audit")
        phone.start()
        front.walk("in"), phone.tap("in")
        front.wait(60)
        sees(front.nodes["in"], "covered")
        front.wait(60)
        phone.tap("in")
        sees(front.nodes["in"])
        front.service.__exit__()
        front.clock.seconds += 60
        front.nodes["in"].send(passage(time=front.clock.seconds))
        front.clock.seconds += 60
        with coordinator(broker, tmp_path, front.clock) as front.service:
            front.wait(0)
            assert phone.tap("in", ago_s=60).state == "running"
            report = phone.finish(front)
        with coordinator(broker, tmp_path, front.clock) as service:
            assert service.wait_ready(60)
            front.nodes["in"]._tell(), deliver(front.nodes["in"])
            assert phone.ask() == report
            # Another phone has been without signal all this while.
            assert phone.tap("out", ago_s=70).agreements[1].tapped == 1
    assert (report.state, report.left_out, report.disagreements) == ("interrupted", 1, [])
    assert (report.agreements[0].tapped, report.agreements[0].accuracy) == (2, 1)
    assert report.interruptions == [
        "front-in: camera covered from 15 Jan 08:01 to 08:02 UTC, now over",
        "coordinator: restarted at 15 Jan 08:04 UTC, now over",
    ]


def test_a_forgotten_audit_ends_at_its_last_tap(broker):
    with door(broker) as front:
        phone = Phone(front.nodes["in"], "audit")
        phone.start()
        front.wait(60)
        front.walk("in"), phone.tap("in")
        for _ in range(4):
            front.wait(HOUR / 2)
            front.walk("in")
        report = phone.ask()
        assert (report.state, report.ended, report.agreements[0].accuracy) == ("done", moment(START + 60), 1)
        # It was not forgotten after all: the phone had no signal.
        assert phone.tap("in", ago_s=1.5 * HOUR).agreements[0].agreed == 2


def test_a_tap_keeps_the_earliest_time_that_any_copy_of_it_gives(broker):
    with door(broker) as front:
        phone = Phone(front.nodes["in"], "audit")
        phone.start()
        front.wait(10)
        front.walk("in")
        front.wait(30)
        for ago_s in (0, 30, 10):
            phone.tap("in", ago_s, id_="held-up")
        phone.tap("finish", id_="end"), phone.tap("finish", 20, id_="end"), phone.tap("finish", 25)
        front.wait(20)
        report = phone.ask()
    assert (report.agreements[0].accuracy, report.ended) == (1, moment(START + 20))


@pytest.mark.parametrize("kind", ["walk", "audit"])
def test_only_a_finished_test_replaces_the_last_report(broker, tmp_path, monkeypatch, kind):
    with door(broker, tmp_path) as front:
        phone = Phone(front.nodes["in"], kind)
        phone.start(walks=1)
        front.visit(1, 10)
        good = phone.finish(front)

        phone.start("cancelled")
        assert [report.id for report in front.service.door_reports()] == ["one", "cancelled"]
        assert phone.tap("cancel") == good

        phone.start("abandoned")
        front.visit(2, 10)
        front.wait(HOUR), front.wait(20)
        assert phone.ask() == good

        with monkeypatch.context() as patch, front.service._lock:
            patch.setattr("doortally.node.door_tests.ANSWER_S", 0.1)
            with pytest.raises(DoortallyError, match="does not answer"):
                phone.start("held-up")
        assert phone.ask() == good

        phone.start("next")
        latest = phone.finish(front)
        assert (latest.id, front.service.door_reports()) == ("next", [latest])
    with coordinator(broker, tmp_path) as service:
        stored = [key for key in service._store.load()[1] if key.startswith(("mark/", "test/"))]
    assert {key.split("/")[1] for key in stored} == {"next"}


def test_a_one_way_camera_that_counts_the_walker_s_way_out_as_in_is_reversed(broker):
    with door(broker) as front:
        phone, entry = Phone(front.nodes["in"], "walk"), front.nodes["in"]
        phone.start(walks=1, first="in")
        entry.send(TrackClosed(1, 0.0, 0.0, Verdict.OTHER_WAY))
        phone.ask()
        front.wait(10)
        front.walk("in"), front.walk("out")
        report = phone.finish(front)
    assert (report.state, found(report), report.reversed) == ("fail", [1, 1], ["front-in"])


@pytest.mark.parametrize(
    ("first", "seen", "backwards"),
    [
        ("in", "in out " * 20, []),
        ("out", "out in " * 20, []),
        ("in", "out in " * 20, ["front"]),
        ("out", "in out " * 20, ["front"]),
        ("in", "out " + "in out " * 19, []),
        ("in", "in out " * 19 + "in", []),
    ],
    ids=["from outside", "from inside", "reversed", "reversed from inside", "first missed", "last missed"],
)
def test_a_walk_test_fails_if_it_both_began_and_ended_the_wrong_way(first, seen, backwards):
    marks = [Mark(time=n, verdict="passed", way=way, camera="front") for n, way in enumerate(seen.split())]
    report = judge_walk(*blank("walk", walks=20, first=first), marks)
    assert (report.state, report.reversed) == ("fail" if backwards else "pass", backwards)


@pytest.mark.parametrize(
    ("walks", "ways", "entered", "left", "matched", "state"),
    [
        (10, ["in", "out"], 10, 10, 8, "pass"),
        (10, ["in", "out"], 10, 10, 7, "fail"),
        (10, ["in", "out"], 9, 10, 9, "fail"),
        (10, ["in", "out"], 10, 11, 10, "fail"),
        (20, ["in", "out"], 19, 21, 16, "pass"),
        (10, ["in", "out"], 10, 10, None, "pass"),
        (10, ["in"], 10, 0, 0, "pass"),
        (1, ["in", "out"], 0, 0, 0, "fail"),
    ],
)
def test_what_passes_a_walk_test(walks, ways, entered, left, matched, state):
    """`matched` is None where the cameras make no templates."""
    passed = {"time": 1, "verdict": "passed", "has_template": matched is not None}
    marks = [Mark(**passed, way="in", visit="own")] * entered + [
        Mark(**passed, way="out", is_exit=True, visit="own" if n < (matched or 0) else "a stranger's")
        for n in range(left)
    ]
    report, window = blank("walk", walks=walks, ways=ways)
    assert judge_walk(report, window, [*marks, Mark(time=1, verdict="still")]).state == state


def test_a_miss_does_not_cancel_a_false_count_a_minute_later_in_a_steady_stream():
    taps = [2.0 * person for person in range(60)]
    pairs = audit.pair_up(taps, sorted([*taps[:10], *taps[11:], taps[40] + 1]))
    assert set(range(60)) - set(pairs) == {10}


@pytest.mark.parametrize("gap", [30, 4])
@pytest.mark.parametrize("lag", [-2, 0, 3])
def test_the_accuracy_found_is_the_true_one_whatever_the_lag_of_the_taps(gap, lag):
    """2,000 people, `gap` seconds apart on average. The camera misses 5% and invents 2%."""
    rng, now, taps, passages, counted = random.Random(gap + lag), 0.0, [], [], 0
    for _ in range(2000):
        now += 0.5 + rng.expovariate(1 / (gap - 0.5))
        taps.append(now + lag + rng.gauss(0, 0.5))
        if rng.random() > 0.05:
            passages.append(now)
            counted += 1
    passages += [rng.uniform(0, now) for _ in range(40)]
    agreed = len(audit.pair_up(sorted(taps), sorted(passages)))
    # A miss and a false count that fall within seconds of each other cancel, here as in the count.
    assert counted <= agreed <= counted + 12


@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("gap", [0.5, 2, 5, 30])
@pytest.mark.parametrize("wrong", [0.02, 0.1])
def test_the_interval_holds_the_true_accuracy_at_any_rate_of_traffic(wrong, gap, groups):
    """20 audits of 400 people. The camera misses a share of them, and counts as many falsely."""
    held, widths = 0, []
    for seed in range(20):
        rng, now, marks, both, false = random.Random(seed), 10.0, [], 0, 0
        for _ in range(400):
            pause = rng.expovariate(1 / gap)
            now += pause if not groups else 3 * pause if rng.random() < 0.3 else rng.random()
            marks.append(Mark(time=now + rng.gauss(0.7, 0.5), verdict="tapped", way="in"))
            counted, extra = rng.random() > wrong, rng.random() < wrong
            times = [now] * counted + [now + rng.uniform(-2, 2)] * extra
            marks += [Mark(time=time, verdict="passed", way="in") for time in times]
            both, false = both + counted, false + extra
        way_in = audit.judge_audit(*blank("audit"), marks, 0).agreements[0]
        low, high = way_in.interval
        assert low <= way_in.accuracy <= high
        held += low <= both / (400 + false) <= high
        widths.append(high - low)
    assert held >= 18
    if gap >= 5:
        assert statistics.median(widths) < (0.07 if wrong == 0.02 else 0.3)


def test_a_short_rush_that_was_tapped_punctually_has_an_interval_that_says_something():
    marks = [Mark(time=n, verdict="passed", way="in") for n in range(40)]
    marks += [Mark(time=n + 1 + n % 3 / 10, verdict="tapped", way="in") for n in range(40)]
    low, high = audit.judge_audit(*blank("audit"), marks, 0).agreements[0].interval
    assert 0.7 < low < 0.92
    assert high == pytest.approx(1)
