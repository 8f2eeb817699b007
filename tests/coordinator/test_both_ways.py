"""Cameras that count both ways, beside each other and beside nodes of the release before."""

from dataclasses import replace

import numpy as np
import pytest

from doortally.config.services import DoorConfig
from doortally.protocol import messages
from doortally.protocol.link import Link
from doortally.system.clock import ManualClock
from support.broker import wait_for
from support.site import PACK, coordinator, deliver, passage, uplink


def kinds(service):
    return [event.event_type for event in service.events if event.event_type in ("entered", "exited")]


def test_one_camera_opens_and_ends_a_visit(broker):
    with coordinator(broker) as service, uplink(broker, "both") as node:
        deliver(node, passage(1, direction="in"), passage(1, shot=1, direction="out"))
        assert kinds(service) == ["entered", "exited"]
        assert service.events[1].visit == service.events[0].visit


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lag", [0, 3])
def test_two_cameras_on_one_door_give_one_event_a_passage(broker, seed, lag):
    """Each camera sees the faces that go one way, and backs the other way. Some people come in groups.

    With no floor line, each counts people as they pass it, so one is `lag` seconds later than the other.
    """
    random, clock = np.random.default_rng(seed), ManualClock(1_800_000_000)
    times = np.cumsum(random.choice([0.4, 1.0, 4.0, 30.0], 40)) + 5
    ways = ["in"] * 10 + list(random.permutation(["in"] * 10 + ["out"] * 10)) + ["out"] * 10
    seen = [
        (
            time + lag * ((way == "in") == camera) + random.uniform(-0.8, 0.8),
            camera,
            person if (way == "in") == camera else None,
            str(way),
        )
        for person, (time, way) in enumerate(zip(times, ways, strict=True))
        for camera in (0, 1)
    ]
    with (
        coordinator(broker, clock=clock, doors={"front": DoorConfig(to="hall", views="same")}) as service,
        uplink(broker, "both", clock=clock, id="outer") as outer,
        uplink(broker, "both", clock=clock, id="inner") as inner,
    ):
        for time, camera, person, way in sorted(seen):
            clock.seconds = float(time)
            deliver((outer, inner)[camera], passage(person, time, direction=way))
        assert (kinds(service).count("entered"), kinds(service).count("exited")) == (20, 20)


@pytest.mark.parametrize(("places", "people"), [((0.98, 0.02), 1), ((0.5, 0.4), 2)])
def test_cameras_side_by_side_say_where_on_their_lines_people_crossed(broker, places, people):
    with coordinator(broker, doors={"front": DoorConfig(to="hall", views="side_by_side")}) as service:
        with uplink(broker, id="left") as left, uplink(broker, id="right") as right:
            track = passage(direction="in")
            for node, along in zip((left, right), places, strict=True):
                deliver(node, replace(track, along=along))
        assert kinds(service) == ["entered"] * people


def test_a_node_of_version_2_is_heard(broker):
    """The fields are those that release 0.2.0 sends."""
    report = {
        **{"version": 2, "run": "r", "serial": 1, "name": None, "area": "hall", "door": "front"},
        **{"direction": "in", "pack": PACK.fingerprint, "boot": "b", "sent": 10.0, "echo": None},
        **{"blind_spells": 0, "trial": False, "watching_since": 1.0, "epoch": None, "losses": 0},
        "last_stop": {"run": "q", "boot": "b", "time": 0.0, "passages_per_s": 0.1, "approaching": False},
        "passages": [["r", 1, "b", 9.0, 8.0, 0.0, False, None, None, "in", None]],
    }
    with coordinator(broker) as service, Link(broker.config, "old", "doortally/nodes/old/status") as link:
        wait_for(lambda: link.session and service.wait_ready(0))
        link.publish(service.topics.from_node("old", "report"), messages.encode(report))
        assert wait_for(lambda: kinds(service)) == ["entered"]
        notice = {"version": 2, "track": 1, "verdict": "did_not_leave"}
        link.publish(service.topics.from_node("old", "track"), messages.encode(notice))
        wait_for(lambda: service.snapshot().nodes[0].tracks == {"passed": 1, "did_not_leave": 1})
