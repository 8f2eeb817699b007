"""Walk tests and audits are windows over a door's passages, and take nobody out of the count."""

import random

import pytest

from doortally.config.services import AreaConfig, DoorConfig
from doortally.coordinator.door_tests import audit
from doortally.coordinator.door_tests.walk import judge_walk
from doortally.coordinator.door_tests.window import Mark, Window
from doortally.counting.reports import TrackClosed, TrackOpened, Verdict
from doortally.node.door_tests import DoorTestRelay
from doortally.occupancy.inputs import Door
from doortally.protocol.door_tests import DoorReport, DoorRequest, Start, Tap
from doortally.protocol.events import moment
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
            assert not [key for key in service._store.load()[1] if key.startswith("mark/")]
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
    window = Window(id="a", kind="walk", door="d", joins=Door(None, "hall"), walks=walks, ways=ways, start=0)
    passed = {"time": 1, "verdict": "passed", "has_template": matched is not None}
    marks = [Mark(**passed, way="in", visit="own")] * entered + [
        Mark(**passed, way="out", is_exit=True, visit="own" if n < (matched or 0) else "a stranger's")
        for n in range(left)
    ]
    report = DoorReport(
        id="a",
        kind="walk",
        door="d",
        areas=[],
        state="done",
        started=moment(0),
        ended=None,
        ways=ways,
        interruptions=[],
    )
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
