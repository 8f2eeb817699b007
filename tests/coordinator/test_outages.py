"""What goes wrong in the field, between a node and a subscriber, on a real Mosquitto."""

import shutil
import time

import pytest

from doortally.coordinator.ingest import backlogs, node_registry
from doortally.protocol import link, messages
from doortally.protocol.events import Command
from support.broker import Cable, Subscriber, wait_for
from support.site import coordinator, deliver, passage, uplink

HALL = "doortally/areas/hall"


def hall(service):
    return service.snapshot().areas["hall"]


@pytest.mark.parametrize("wiped", [False, True])
def test_commands_status_and_retained_topics_return_after_a_broker_restart(mosquitto, wiped):
    with coordinator(mosquitto) as service, uplink(mosquitto) as node:
        deliver(node, passage(1))
        mosquitto.wipe() if wiped else mosquitto.stop()
        node.send(passage(2))
        mosquitto.start()
        deliver(node)
        with Subscriber(mosquitto.config) as seen:
            seen.wait(f"{HALL}/occupancy", {"count": 2, "quality": "ok"})
            seen.wait(f"{HALL}/count", b"2")
            seen.wait("doortally/coordinator/status", b"online")
            seen.wait("doortally/nodes/front-in/status", b"online")
            seen.wait("doortally/nodes/front-in/health", {"node": "front-in"})
            seen.publish(f"{HALL}/command", {"id": "a", "command": "reset"})
            seen.wait(f"{HALL}/count", b"0")
        assert hall(service).entries == 2


def test_the_link_outlives_a_failing_handler_and_a_failing_client(mosquitto, monkeypatch):
    got = []
    connection = link.Link(mosquitto.config, "test", "status")
    connection.subscribe("in", lambda message: 1 / 0)
    connection.subscribe("in", got.append)
    with connection, Subscriber(mosquitto.config, "status") as seen:
        seen.wait("status", b"online")
        first = connection.session
        monkeypatch.setattr(first._client, "loop_misc", lambda: 1 / 0)
        wait_for(lambda: connection.session not in (first, None))
        wait_for(lambda: seen.payloads("status").count(b"online") == 2)
        seen.publish("in", b"\xff")
        wait_for(lambda: got)
        assert connection.alive


def test_a_broker_that_knows_only_3_1_1_is_found_out(embedded, monkeypatch):
    monkeypatch.setattr(link, "ANSWER_S", 1.0)
    config = type(embedded.config)(url=embedded.config.url, username="a", password=embedded.config.password)
    with link.Link(config, "test") as connection:
        assert wait_for(lambda: connection.session)


@pytest.mark.usefixtures("brief_backlog_waits")
def test_an_outage_of_10_000_passages_drains_in_order(mosquitto):
    """Ten times what Mosquitto would queue, each of them sent while the broker is up and accepting."""
    start = time.monotonic() - 10_000
    with uplink(mosquitto) as node:
        wait_for(lambda: node.link.session)
        for second in range(10_000):
            node.send(passage(time=start + second))
        assert len(node.outbox) == 10_000
        with coordinator(mosquitto) as service:
            deliver(node)
    times = [event.time.timestamp() for event in service.events if event.event_type == "entered"]
    assert [round(at - times[0]) for at in times] == list(range(10_000))


@pytest.mark.usefixtures("brief_backlog_waits")
def test_backlogs_end_in_the_right_count_whichever_arrives_first(mosquitto):
    start = time.monotonic() - 600
    with coordinator(mosquitto) as service:
        with uplink(mosquitto, "out") as node:
            deliver(node, *(passage(person, start + 300 + 10 * person, shot=1) for person in range(4)))
        with uplink(mosquitto, "in") as node:
            deliver(node, *(passage(person, start + 10 * person) for person in range(5)))
        service.flush()
        assert hall(service).count == 1


@pytest.mark.parametrize("second_is_late", [False, True])
def test_backlogs_are_merged_in_order_of_time(mosquitto, monkeypatch, second_is_late):
    monkeypatch.setattr(backlogs, "WAIT_S", 60)
    monkeypatch.setattr(node_registry, "NEWCOMERS_S", 0)
    start = time.monotonic() - 3000
    with (
        coordinator(mosquitto) as service,
        Cable(mosquitto.port) as first,
        Cable(mosquitto.port) as second,
        uplink(first, "out") as way_out,
        uplink(second, "in") as entry,
    ):
        for node, cable in ((way_out, first), (entry, second)):
            deliver(node)
            cable.mend()
            cable.cut()
        wait_for(lambda: len(hall(service).reasons) == 2)
        for person in range(200):
            entry.send(passage(time=start + 10 * person))
            if person < 190:
                way_out.send(passage(time=start + 10 * person + 105))
        first.mend()
        if second_is_late:
            wait_for(lambda: service._dispatcher._backlogs._held)
        second.mend()
        deliver(way_out)
        deliver(entry)
    passed = [event for event in service.events if event.event_type in ("entered", "exited")]
    assert [event.time for event in passed] == sorted(event.time for event in passed)
    assert (len(passed), passed[-1].count) == (390, 10)


def test_a_backlog_does_not_wait_for_ever_for_a_dead_node(broker, monkeypatch):
    monkeypatch.setattr(backlogs, "WAIT_S", 0.5)
    with coordinator(broker) as service:
        with uplink(broker, "out") as dead:
            deliver(dead)
        with uplink(broker, "in") as node:
            deliver(node, *(passage(time=time.monotonic() - 1000 + n) for n in range(200)))
        assert hall(service).entries == 200


def test_a_lost_confirmation_counts_nobody_twice(mosquitto, tmp_path):
    with Cable(mosquitto.port) as cable, uplink(cable, state_dir=tmp_path / "node") as node:
        with coordinator(mosquitto, tmp_path / "state") as service:
            assert node.wait_ready(60)
            service.on_event(lambda _: cable.cut())
            node.send(passage())
            wait_for(lambda: service.events)
        assert len(node.outbox) == 1
        with coordinator(mosquitto, tmp_path / "state") as service:
            cable.mend()
            deliver(node)
            assert (hall(service).entries, service.snapshot().duplicates) == (1, 1)


def test_a_reflashed_or_restored_node_is_no_replay(broker, tmp_path):
    card, image = tmp_path / "card", tmp_path / "image"
    with coordinator(broker) as service:
        for restore in (lambda: None, lambda: shutil.copytree(card, image), lambda: shutil.rmtree(card)):
            restore()
            with uplink(broker, state_dir=card) as node:
                deliver(node, passage(), passage())
        with uplink(broker, state_dir=image) as node:
            deliver(node, passage())
        assert hall(service).entries == 7


def test_events_committed_while_the_broker_was_away_are_published_after_a_restart(mosquitto, tmp_path):
    with Subscriber(mosquitto.config) as seen, Cable(mosquitto.port) as cable:
        cable.cut()
        with coordinator(cable, tmp_path / "state") as before:
            for count in (4, 5, 6):
                before.command("hall", Command(id=str(count), command="set_count", count=count))
        with coordinator(mosquitto, tmp_path / "state"):
            seen.wait(f"{HALL}/count", b"6")
        assert [event["id"] for event in seen.json(f"{HALL}/event")] == [event.id for event in before.events]
        with coordinator(mosquitto, tmp_path / "state"):
            wait_for(lambda: len(seen.payloads(f"{HALL}/count")) == 2)
        assert len(seen.payloads(f"{HALL}/event")) == 3


def test_a_node_waits_for_a_reply_to_its_own_report(broker):
    with Subscriber(broker.config, "doortally-link/#") as seen, uplink(broker) as node:
        node.send(passage())
        wait_for(lambda: seen.payloads("doortally-link/from/front-in/report"))
        stale = messages.Reply(run="an-earlier-run", serial=1, key=bytes(range(32)))
        for payload in (messages.encode(stale), b"", b"\xc1"):
            seen.publish("doortally-link/to/front-in/reply", payload)
        assert not node.drain(0.3)
        assert (len(node.outbox), node.outbox.public_key, node.alive) == (1, None, True)
