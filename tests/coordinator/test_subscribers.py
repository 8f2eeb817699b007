"""The subscriber topics, as a plain MQTT client sees them."""

import json
import time

import pytest

from doortally.config.services import AreaConfig, DoorConfig, ExpectedNode
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.errors import UsageError
from doortally.node.delivery import uplink as uplink_module
from doortally.protocol.tracks import Verdict
from support.broker import Subscriber, wait_for
from support.site import MadeUpPack, coordinator, deliver, outfit, passage, uplink

HALL = "doortally/areas/hall"


@pytest.mark.parametrize("kind", ["mosquitto", "embedded"])
def test_the_count_goes_up_and_down(kind, request):
    server = request.getfixturevalue(kind)
    with (
        Subscriber(server.config) as seen,
        coordinator(server, areas={"hall": AreaConfig(capacity=2)}),
        uplink(server, "in") as entry,
        uplink(server, "out") as way_out,
    ):
        seen.wait(f"{HALL}/count", b"0")
        deliver(entry, passage(1), passage(2))
        seen.wait(f"{HALL}/occupancy", {"count": 2, "entries": 2, "full": True, "quality": "ok", "seq": 2})
        deliver(way_out, passage(2, shot=1))
        seen.wait(f"{HALL}/occupancy", {"count": 1, "exits": 1, "full": False})
        seen.wait(f"{HALL}/count", b"1")
        first, second, left = seen.json(f"{HALL}/event")[:3]
        assert [e["event_type"] for e in (first, second, left)] == ["entered", "entered", "exited"]
        assert left["visit"] == second["visit"]
        assert {message.qos for message in seen.messages} == {1}
        with Subscriber(server.config) as late:
            late.wait(f"{HALL}/count", b"1")
            late.wait("doortally/coordinator/status", b"online")
            late.wait("doortally/nodes/front-in/status", b"online")
            late.wait("doortally/nodes/front-in/health", {"schema": 1, "camera": "starting"})
            assert not late.payloads(f"{HALL}/event")
    with Subscriber(server.config) as after:
        after.wait("doortally/coordinator/status", b"offline")
        after.wait("doortally/nodes/front-out/status", b"offline")


def test_commands_are_obeyed_once_even_across_a_restart(broker, tmp_path):
    order = {"id": "a1", "command": "set_count", "count": 12}
    with Subscriber(broker.config) as seen:
        with coordinator(broker, tmp_path / "state"):
            seen.wait(f"{HALL}/count", b"0")
            seen.publish(f"{HALL}/command", order)
            seen.wait(f"{HALL}/command/result", {"id": "a1", "ok": True, "count": 12})
            seen.publish(f"{HALL}/command", {"id": "a2", "command": "set_count", "count": 3})
            seen.wait(f"{HALL}/count", b"3")
        seen.wait("doortally/coordinator/status", b"offline")
        with coordinator(broker, tmp_path / "state") as service:
            seen.wait("doortally/coordinator/status", b"online")
            seen.publish(f"{HALL}/command", order)
            seen.wait(f"{HALL}/command/result", {"id": "a1", "ok": False})
            assert service.snapshot().areas["hall"].count == 3


def test_a_retained_command_is_refused_whenever_it_was_published(mosquitto):
    with Subscriber(mosquitto.config) as seen:
        seen.publish(f"{HALL}/command", {"id": "old", "command": "set_count", "count": 5}, retain=True)
        with coordinator(mosquitto) as service:
            assert "retain" in seen.wait(f"{HALL}/command/result", {"id": "old", "ok": False})["error"]
            seen.publish(f"{HALL}/command", {"id": "live", "command": "set_count", "count": 5}, retain=True)
            seen.wait(f"{HALL}/command/result", {"id": "live", "ok": False})
            assert service.events == []


def test_a_wrong_command_is_answered_with_an_example(broker):
    wrong = [b"reset", b"\xff", b"[" * 4000, json.dumps({"id": "x", "command": "set_count", "count": -1})]
    with Subscriber(broker.config) as seen, coordinator(broker) as service:
        seen.wait(f"{HALL}/count", b"0")
        for payload in wrong:
            seen.publish(f"{HALL}/command", payload)
        assert '"command": "set_count"' in seen.wait(f"{HALL}/command/result", {"id": "x"})["error"]
        assert [result["ok"] for result in seen.json(f"{HALL}/command/result")] == [False] * 4
        assert service.events == []


def test_a_node_of_another_pack_counts_and_matches_by_clothes_and_both_ends_say_so(broker, caplog):
    other, now = MadeUpPack("another"), time.monotonic()
    with coordinator(broker, pack=other) as service, uplink(broker, "both") as node:
        deliver(node, *(passage(n, now - 60 + 10 * n, direction="in", clothes=outfit(n)) for n in range(2)))
        state = service.snapshot()
        assert (state.nodes[0].state, state.areas["hall"].count) == ("online", 2)
        assert state.dropped == {"template_of_other_pack": 2}
        assert "the node has 'made-up', the coordinator 'another'" in state.nodes[0].health.checks["pack"]
        # The face is the first entrant's, and is dropped. The clothes are the second's.
        deliver(node, passage(0, shot=1, direction="out", clothes=outfit(1, 1)))
        service.flush()
        (match,) = wait_for(lambda: [event for event in service.events if getattr(event, "final", False)])
        assert match.visit == service.events[1].visit
    told = sorted(record.name for record in caplog.records if "packs differ" in record.getMessage())
    assert told == ["doortally.coordinator.ingest.node_registry", "doortally.node.delivery.uplink"]


@pytest.mark.parametrize(
    ("claim", "problem"),
    [
        ({"area": "hal"}, "no area 'hal', only hall"),
        ({"area": None}, "no door 'front'"),
        ({"id": "pinned"}, "node.direction: the coordinator expects 'out'"),
    ],
)
def test_a_node_in_the_wrong_place_is_told_why(broker, monkeypatch, claim, problem):
    monkeypatch.setattr(uplink_module, "ELSEWHERE_S", 0)
    expected = {"pinned": ExpectedNode(direction="out")}
    with coordinator(broker, nodes=expected), uplink(broker, **claim) as node:  # noqa: SIM117
        with pytest.raises(UsageError, match=problem):
            node.wait_ready(60)


def test_a_door_between_areas_moves_a_person(broker):
    areas = {"hall": AreaConfig(), "lab": AreaConfig()}
    with (
        coordinator(broker, areas=areas, doors={"lab": DoorConfig(from_="hall", to="lab")}) as service,
        uplink(broker) as front,
        uplink(broker, id="lab-in", area=None, door="lab") as inner,
    ):
        deliver(front, passage(1))
        deliver(inner, passage(1, shot=1))
        assert {name: area.count for name, area in service.snapshot().areas.items()} == {"hall": 0, "lab": 1}


def test_two_coordinators_share_the_areas_of_one_broker(broker):
    with (
        coordinator(broker, id="a") as first,
        coordinator(broker, id="b", areas={"lab": AreaConfig()}) as second,
        uplink(broker) as hall,
        uplink(broker, id="lab-in", area="lab") as lab,
    ):
        deliver(hall, passage(1))
        deliver(lab, passage(2), passage(3))
        assert (first.snapshot().areas["hall"].count, second.snapshot().areas["lab"].count) == (1, 2)
        assert ([node.id for node in first.snapshot().nodes], first.snapshot().dropped) == (["front-in"], {})


def test_track_events_reach_the_coordinator_and_no_subscriber(broker):
    with Subscriber(broker.config) as seen, coordinator(broker) as service, uplink(broker) as node:
        assert node.wait_ready(60)
        node.send(TrackOpened(1, 0.0))
        node.send(TrackClosed(1, 0.0, 1.0, Verdict.STILL))
        wait_for(lambda: service.snapshot().nodes[0].tracks == {"opened": 1, "still": 1})
        assert service.events == []
        assert not [message.topic for message in seen.messages if "track" in message.topic]
