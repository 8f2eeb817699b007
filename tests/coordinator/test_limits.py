"""A malformed, oversized, too frequent or impossible message is counted and dropped, and stops nothing."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from doortally.face.template import Template
from doortally.protocol import messages
from doortally.protocol.messages import LIMITS, VERSION, Reply, Report, SentPassage
from doortally.protocol.sealing import seal
from support import fuzz
from support.broker import Subscriber, wait_for
from support.site import DIMENSIONS, coordinator, deliver, passage, template, uplink

REPORT = Report(
    run="r", serial=1, area="hall", door="side", direction="in", pack="made-up", boot="b", sent=9.0
)
PASSAGE = SentPassage("r", 1, "b", 5.0, 4.0, 0.0)
TOPIC = "doortally-link/from/odd/report"


def report(**changes):
    return messages.encode(replace(REPORT, **{"passages": (PASSAGE,)} | changes))


BAD = {
    "noise": (b"\xc1\x00\xff", "malformed"),
    "empty": (b"", "malformed"),
    "nested": (b"\x81\xa1a" * 80_000, "malformed"),
    "a huge claimed length": (b"\x81\xa8passages\xdd\xff\xff\xff\xff", "malformed"),
    "NaN": (report(passages=(replace(PASSAGE, time=math.nan),)), "malformed"),
    "infinity": (report(sent=math.inf), "malformed"),
    "too many passages": (report(passages=(PASSAGE,) * 65), "malformed"),
    "a wildcard for a door": (report(door="#"), "malformed"),
    "oversized": (bytes(LIMITS["report"].size + 1), "oversized"),
    "another version": (report(version=VERSION + 1, direction=7), "other_version"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_report_is_counted_and_dropped(broker, name):
    payload, reason = BAD[name]
    with coordinator(broker) as service, uplink(broker) as node, Subscriber(broker.config) as odd:
        assert node.wait_ready(60)
        odd.publish(TOPIC, payload)
        wait_for(lambda: service.snapshot().dropped == {reason: 1})
        deliver(node, passage(1))
        assert [event.door for event in service.events] == ["front"]


def test_a_bad_template_is_dropped_and_its_person_still_counts(broker):
    with coordinator(broker) as service, Subscriber(broker.config, "doortally-link/to/odd/reply") as odd:
        assert service.wait_ready(60)
        odd.publish(TOPIC, report(passages=()))
        key = messages.decode(wait_for(lambda: odd.messages)[0].payload, Reply).key
        templates = [
            seal(Template(np.full(DIMENSIONS, np.nan), 1, "made-up").to_bytes(), key, "odd", "template"),
            seal(Template(np.ones(DIMENSIONS), 1, "another").to_bytes(), key, "odd", "template"),
            seal(Template(np.ones(3), 1, "made-up").to_bytes(), key, "odd", "template"),
            seal(template(1).to_bytes(), key, "copied-from-another-node", "template"),
        ]
        passages = tuple(replace(PASSAGE, number=n, template=each) for n, each in enumerate(templates, 1))
        odd.publish(TOPIC, report(passages=passages))
        wait_for(lambda: len(odd.messages) == 2)
        assert service.snapshot().dropped == {"template_malformed": 2, "template_of_other_pack": 2}
        assert [visit.has_template for visit in service.visits("hall")] == [False] * 4


def test_the_warning_about_an_outlandish_pack_fits_in_a_reply(broker):
    with coordinator(broker) as service, Subscriber(broker.config, "doortally-link/to/odd/reply") as odd:
        assert service.wait_ready(60)
        odd.publish(TOPIC, report(pack="\U0001f600\x00" * 200, passages=()))
        assert "packs differ" in messages.decode(wait_for(lambda: odd.messages)[0].payload, Reply).warning


def test_a_trial_report_is_answered_and_changes_nothing(broker):
    with coordinator(broker) as service, Subscriber(broker.config, "doortally-link/to/odd/reply") as odd:
        wait_for(lambda: odd.publish(TOPIC, report(trial=True)) or odd.messages)
        assert messages.decode(odd.messages[0].payload, Reply).refusal is None
        assert (service.snapshot().nodes, service.events) == ([], [])


def test_a_flood_from_one_node_is_dropped_and_spares_the_others(broker, monkeypatch):
    monkeypatch.setitem(LIMITS, "report", messages.Limit(LIMITS["report"].size, rate=1, burst=20))
    with coordinator(broker) as service, uplink(broker) as node, Subscriber(broker.config) as odd:
        assert node.wait_ready(60)
        for _ in range(200):
            odd.client.publish(TOPIC, report(passages=()))
        wait_for(lambda: service.snapshot().dropped.get("too_fast", 0) > 100)
        deliver(node, passage(1))
        assert service.snapshot().areas["hall"].count == 1


def test_generated_messages_cause_no_crash():
    outcomes = fuzz.messages(2000, seed=0)
    assert min(outcomes["answered"], outcomes["malformed"], outcomes["events"]) > 200


def test_generated_configurations_cause_no_crash(tmp_path):
    outcomes = fuzz.configurations(2000, seed=0, folder=tmp_path)
    assert min(outcomes["loaded"], outcomes["refused"]) > 50
