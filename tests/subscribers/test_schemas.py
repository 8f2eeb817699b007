"""The published descriptions are current, and real traffic fits them."""

import json
import re

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from doortally.config.services import AreaConfig
from doortally.protocol.messages import Health
from doortally.subscribers.asyncapi import files
from doortally.system.clock import ManualClock
from support.broker import Subscriber, wait_for
from support.needs import ROOT
from support.pages import NAMES, served
from support.site import deliver, passage, uplink

FOLDER = ROOT / "docs" / "schemas"


def read(name):
    return json.loads((FOLDER / name).read_text())


def test_the_files_are_what_the_types_give():
    kept = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert kept == {str(name): text for name, text in files().items()}, "run: doortally schemas docs/schemas"


@pytest.fixture
def traffic(broker):
    """Every message of a day on which everything happens once."""
    clock, command = ManualClock(1_800_000_000), "doortally/areas/hall/command"
    with Subscriber(broker.config) as subscriber:
        with (
            served(broker, clock=clock, web=None, areas={"hall": AreaConfig(max_dwell=600)}) as site,
            uplink(broker, clock=clock, name=NAMES[0]) as entry,
            uplink(broker, "out", clock=clock) as exit_,
        ):
            deliver(entry, passage(0, 0), passage(1, 0))
            clock.seconds = 60
            deliver(exit_, passage(0, 50, shot=1), passage(7, 60))
            entry.set_health(Health(camera="covered", numbers={"age_s": 0.1}, checks={"disk": "full"}))
            deliver(entry)
            clock.seconds = 1000
            site.tick()
            subscriber.publish(command, {"id": "1", "command": "set_count", "count": 3})
            subscriber.publish(command, {"id": "1", "command": "reset"})
            subscriber.wait(f"{command}/result", {"ok": False})
            subscriber.wait("doortally/areas/hall/dwell", {"visits": 1})
            subscriber.wait("doortally/areas/hall/totals", {"entries": 2})
        subscriber.wait("doortally/coordinator/status", b"offline")
        with served(broker, web=None, id="east"):
            wait_for(lambda: subscriber.payloads("doortally/coordinator/east/status"))
    return subscriber.messages


def test_real_traffic_fits_asyncapi_and_the_schemas(traffic):
    document, used, kinds = read("asyncapi.json"), set(), set()
    for message in traffic:
        ((name, channel),) = [
            (name, channel)
            for name, channel in document["channels"].items()
            if re.fullmatch(re.sub("{.*}", "[^/]+", channel["address"]), message.topic)
        ]
        described, payload = channel["messages"][name], message.payload.decode()
        if described["contentType"] == "application/json":
            payload = json.loads(payload)
            schema = read(f"{name}.schema.json")
            Draft202012Validator.check_schema(schema)
            Draft202012Validator(schema).validate(payload)
            kinds.add(payload.get("event_type"))
        Draft7Validator(described["payload"] | {"components": document["components"]}).validate(payload)
        assert message.qos == document["operations"][name]["bindings"]["mqtt"]["qos"]
        used.add(name)
    assert used == set(document["channels"])
    assert kinds == {None, "entered", "exited", "revised", "expired", "corrected"}

    event = next(json.loads(m.payload) for m in traffic if m.topic.endswith("/event"))
    validator = Draft202012Validator(read("event.schema.json"))
    assert validator.is_valid(event | {"added_later": 1})
    assert not validator.is_valid(event | {"seq": "1"})
    assert not validator.is_valid({key: value for key, value in event.items() if key != "visit"})
