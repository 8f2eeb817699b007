"""A walk test is matched apart from the real count."""

import time

from doortally.counting.reports import TrackClosed, Verdict
from support.broker import wait_for
from support.site import coordinator, deliver, passage, uplink


def test_a_walk_test_takes_its_door_s_passages_and_no_others(broker):
    with (
        coordinator(broker) as service,
        uplink(broker, "in") as entry,
        uplink(broker, "out") as way_out,
        uplink(broker, id="back-in", door="back") as back,
    ):
        deliver(way_out)
        entry.start_walk()
        deliver(entry, passage(1, time.monotonic() - 20))
        deliver(way_out, passage(1, shot=1))
        way_out.send(TrackClosed(7, 0.0, 1.0, Verdict.NO_APPROACH))
        deliver(back, passage(2))
        wait_for(lambda: len(entry.walk.steps) == 3)
        assert [(step.node, step.verdict, step.matched) for step in entry.walk.steps] == [
            ("front-in", "passed", None),
            ("front-out", "passed", True),
            ("front-out", "no_approach", None),
        ]
        assert [event.door for event in service.events] == ["back"]
        entry.stop_walk()
        deliver(entry)
        deliver(entry, passage(3))
        assert service.snapshot().areas["hall"].count == 2


def test_a_test_passage_never_counts_however_late_it_arrives(broker):
    with uplink(broker) as node:
        node.start_walk()
        node.send(passage(1))
        node.stop_walk()
        with coordinator(broker) as service:
            deliver(node)
            assert service.events == []
