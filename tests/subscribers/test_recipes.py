"""The files in recipes/, run against a real coordinator."""

import json
import os
import sys
import time
import urllib.request
from itertools import dropwhile

import pytest

from support.background import running
from support.broker import Subscriber, free_port, wait_for
from support.needs import ROOT, program
from support.pages import served
from support.site import deliver, passage, uplink

RECIPES = ROOT / "recipes"
EVENT = "doortally/areas/hall/event"


def one_visit_heard_twice(broker, site):
    """Returns its events, each of which the broker has then delivered a second time."""
    with Subscriber(broker.config) as subscriber, uplink(broker) as entry, uplink(broker, "out") as exit_:
        first = passage(0)
        deliver(entry, passage(0, first.time - 42))
        deliver(exit_, passage(0, first.time, shot=1))
        site.flush()
        subscriber.wait(EVENT, {"final": True})
        events = subscriber.json(EVENT)
        for event in events:
            subscriber.publish(EVENT, event)
    return events


def test_mosquitto_sub_prints_the_count(mosquitto):
    program("mosquitto_sub")
    with (
        served(mosquitto, web=None),
        running(RECIPES / "count.sh", "-h", "127.0.0.1", "-p", mosquitto.port) as lines,
    ):
        wait_for(lambda: lines)
        with uplink(mosquitto) as entry:
            deliver(entry, passage(0))
        wait_for(lambda: len(lines) > 1)
    assert lines == ["doortally/areas/hall/count 0", "doortally/areas/hall/count 1"]


def test_the_subscribers_hear_a_site_that_has_topics_of_its_own(mosquitto):
    count, event = (f"doortally/north/areas/hall/{kind}" for kind in ("count", "event"))
    with (
        running(RECIPES / "count.sh", "-h", "127.0.0.1", "-p", mosquitto.port) as counts,
        running(sys.executable, RECIPES / "visits.py", "127.0.0.1", "--port", mosquitto.port) as visits,
        Subscriber(mosquitto.config) as site,
    ):
        wait_for(lambda: site.publish(count, b"7") or time.sleep(0.2) or counts)
        wait_for(lambda: site.publish(event, b"?") or time.sleep(0.2) or visits)
    assert (counts[0], visits[0]) == (f"{count} 7", f"not an event, on {event}")


def test_the_paho_subscriber_handles_revisions_duplicates_and_gaps(mosquitto):
    command = sys.executable, RECIPES / "visits.py", "127.0.0.1", "--port", mosquitto.port
    with (
        served(mosquitto, web=None) as site,
        running(*command) as lines,
        Subscriber(mosquitto.config) as other,
    ):
        wait_for(lambda: other.publish(EVENT, b"?") or time.sleep(0.2) or lines)
        entered, exited, revised = one_visit_heard_twice(mosquitto, site)
        for event in (
            b"[]",
            entered | {"seq": 4, "event_type": "added_later"},
            exited | {"seq": 5, "id": "second"},
            revised | {"seq": 7, "revises": "second", "visit": None, "dwell_s": None},
        ):
            other.publish(EVENT, event)
        wait_for(lambda: "(changed" in lines[-1], what=lambda: lines)
    assert list(dropwhile(lines[0].__eq__, lines)) == [
        f"hall {exited['id']}: 42 s (provisional)",
        f"hall {exited['id']}: 42 s (final)",
        f"not an event, on {EVENT}",
        "hall second: 42 s (provisional)",
        f"missed events: GET /api/v1/areas/hall/events?epoch={exited['epoch']}&after=5",
        "hall second: no entry matches (changed, final)",
    ]


def test_the_node_red_flow_is_wired_to_real_topics():
    nodes = {node["id"]: node for node in json.loads((RECIPES / "node-red.json").read_text())}
    assert {to for node in nodes.values() for wire in node.get("wires", []) for to in wire} <= set(nodes)
    channels = json.loads((ROOT / "docs/schemas/asyncapi.json").read_text())["channels"].values()
    topics = {node["topic"] for node in nodes.values() if node["type"] == "mqtt in"}
    assert topics
    assert topics <= {channel["address"].replace("{area}", "+") for channel in channels}


@pytest.mark.skipif("NODE_RED" not in os.environ, reason="run by `make test-node-red`")
def test_the_flow_in_a_real_node_red(mosquitto, tmp_path):
    flow, port = (RECIPES / "node-red.json").read_text(), free_port()
    (tmp_path / "flows.json").write_text(flow.replace('"1883"', f'"{mosquitto.port}"'))
    settings = {
        "uiHost": "127.0.0.1",
        "uiPort": port,
        "flowFile": "flows.json",
        "telemetry": {"enabled": False},
    }
    (tmp_path / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")

    def said(words):
        return sum(words in line for line in lines)

    with served(mosquitto, web=None) as site, running(os.environ["NODE_RED"], "-u", tmp_path) as lines:
        wait_for(lambda: said("hall: come in"), 240, lambda: lines)
        one_visit_heard_twice(mosquitto, site)
        for _ in range(2):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/inject/reset", b"").close()
        wait_for(lambda: [event.event_type for event in site.events].count("corrected") == 2)
        wait_for(lambda: said("hall: a visit of 42 s"), what=lambda: lines)
    assert (said("a visit of"), said("[error]")) == (1, 0)
