"""The HTTP API, the metrics and the page's data, on a running coordinator."""

import csv
import io
from datetime import datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from doortally.config.services import AreaConfig, ExpectedNode
from doortally.system.clock import ManualClock
from support.broker import Subscriber, wait_for
from support.pages import NAMES, served
from support.site import deliver, passage, uplink

EVENTS = "/api/v1/areas/hall/events"


@pytest.fixture
def site(broker, tmp_path):
    """Three people have entered, and one has left."""
    areas = {"hall": AreaConfig(name=NAMES[0], capacity=2, alert_at=1), "lab": AreaConfig(name=NAMES[4])}
    with (
        served(broker, tmp_path / "state", areas=areas, nodes={"spare": ExpectedNode(area="lab")}) as service,
        Subscriber(broker.config) as service.subscriber,
        uplink(broker, name=NAMES[2]) as entry,
        uplink(broker, "out") as exit_,
    ):
        deliver(entry, *map(passage, range(3)))
        deliver(exit_, passage(1, shot=1))
        service.flush()
        yield service


def test_state_is_what_subscribers_get(site):
    published = site.subscriber.wait("doortally/areas/hall/occupancy", {"seq": 5})
    assert site.page.json("/api/v1/areas/hall") == published | {"name": NAMES[0]}
    areas = site.page.json("/api/v1/areas")["areas"]
    assert [(area["count"], area["near_full"]) for area in areas] == [(2, True), (0, False)]
    nodes = {node["id"]: node for node in site.page.json("/api/v1/nodes")["nodes"]}
    assert (nodes["front-in"]["name"], nodes["front-in"]["state"]) == (NAMES[2], "online")
    assert (nodes["spare"]["state"], nodes["spare"]["last_seen"]) == ("never_seen", None)


def test_a_subscriber_gets_what_it_missed(site):
    site.subscriber.wait("doortally/areas/hall/event", {"seq": 5})
    events = site.subscriber.json("doortally/areas/hall/event")
    epoch = events[0]["epoch"]
    whole = {"schema": 1, "epoch": epoch, "events": events, "gone": False, "more": False}
    assert site.page.json(f"{EVENTS}?epoch=&after=") == whole
    assert site.page.json(f"{EVENTS}?epoch={epoch}&after=2") == whole | {"events": events[2:]}
    assert site.page.json(f"{EVENTS}?epoch={epoch}&after=5") == whole | {"events": []}
    assert site.page.json(f"{EVENTS}?after=1&limit=2") == whole | {"events": events[1:3], "more": True}

    other = site.page.ask(f"{EVENTS}?epoch=earlier&after=3")
    assert (other.status, other.json["gone"], other.json["events"]) == (410, True, events)
    assert "a new epoch" in other.json["error"]


def test_erased_events_are_said_to_be_gone(broker):
    with served(broker, retention=1.0) as service, uplink(broker) as entry:
        deliver(entry, passage(0))
        wait_for(lambda: service.page.ask(f"{EVENTS}?after=0").status == 410)
        assert "retention" in service.page.ask(f"{EVENTS}?after=0").json["error"]
        assert service.page.json(f"{EVENTS}?after=1")["gone"] is False


def test_wrong_requests_are_explained(site):
    wrong = {
        f"{EVENTS}?after=x": (400, "after"),
        f"{EVENTS}?after=-1": (400, "after"),
        f"{EVENTS}?limit=5000": (400, "limit"),
        "/api/v1/areas/hall/visits?since=01/02/2026": (400, "2026-05-01"),
        "/api/v1/areas/hall/visits?until=9999-12-31": (400, "until"),
        "/api/v1/areas/hall/hours?format=xml": (400, "format"),
        "/api/v1/areas/hall/totals?interval=month": (400, "15m, hour, day, week"),
        "/api/v1/areas/hall/totals?by=camera": (400, "door"),
        "/api/v1/areas/hall/totals?intervall=day": (400, "did you mean 'interval'"),
        "/api/v1/areas/hall/totals?since=2026-01-01&since=2026-02-01": (400, "twice"),
        "/api/v1/areas/hall/visits?interval=day": (400, "no parameter 'interval'"),
        "/api/v1/areas?area=hall": (400, "no parameter 'area'"),
        "/api/v1/areas/x'%20OR%201/events": (404, "no such area"),
    }
    for path, (status, word) in wrong.items():
        answer = site.page.ask(path)
        assert (answer.status, word in answer.json["error"]) == (status, True), path
    assert site.page.ask(f"{EVENTS}?after={'9' * 30}&epoch=%00%ff").status in (400, 410)


def test_history_comes_as_json_or_csv(site):
    visits = site.page.json("/api/v1/areas/hall/visits?since=2020-01-01T00:00+02:00")
    assert [visit["ended"] for visit in visits] == [None, "exit", None]
    text = site.page.ask("/api/v1/areas/hall/hours?format=csv").body.decode()
    hours = list(csv.DictReader(io.StringIO(text)))
    assert (sum(int(hour["entries"]) for hour in hours), hours[0]["area_name"]) == (3, NAMES[0])


def test_one_table_holds_every_areas_totals(site):
    each = [site.page.json(f"/api/v1/areas/{area}/totals?interval=week") for area in ("hall", "lab")]
    assert sum(row["entries"] for row in each[0]) == 3
    whole = site.page.json("/api/v1/totals?interval=week")
    assert whole == [{"site": ""} | row for rows in each for row in rows]
    text = site.page.ask("/api/v1/totals?by=door&format=csv").body.decode()
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["site"], row["area_name"], row["door"]) == ("", NAMES[0], "front")


def test_metrics_follow_the_count_and_keep_names_as_text(site):
    families = text_string_to_metric_families(site.page.ask("/metrics").body.decode())
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    expected = {"people": 2, "capacity": 2, "full": 1, "doubtful": 0, "entries_total": 3, "exits_total": 1}
    assert {name: samples[f"doortally_area_{name}", "hall"] for name in expected} == expected
    assert ("doortally_area_capacity", "lab") not in samples
    assert (
        samples["doortally_area_info", "hall", NAMES[0]]
        == samples["doortally_area_info", "lab", NAMES[4]]
        == 1
    )
    assert (samples["doortally_node_up", "front-in"], samples["doortally_node_up", "spare"]) == (1, 0)


def test_today_begins_at_local_midnight_even_off_the_hour(broker):
    clock = ManualClock(datetime.fromisoformat("2026-05-01T23:40+05:30").timestamp())
    with (
        served(broker, clock=clock, time_zone="Asia/Kolkata") as service,
        uplink(broker, clock=clock) as entry,
    ):
        for person, minutes in enumerate([5, 10, 30, 40, 70]):
            clock.seconds = 60.0 * minutes
            deliver(entry, passage(person, clock.seconds))
        today = service.page.json("/page/areas/hall")
    assert today["midnight"] == clock.start + 20 * 60
    assert today["totals"] == {"entries": 3, "exits": 0, "peak": 5}
    assert [count for _, count in today["curve"]] == [2, 3, 4, 5]


def test_pictures_are_off_unless_switched_on(site):
    assert site.page.ask("/page/stills/front-in").status == 404
    visits = site.page.json("/page/areas/hall")["visits"]
    assert [visit["thumbnail"] for visit in visits] == [False, False]
    assert site.page.ask(f"/page/thumbnails/{visits[0]['visit']}").status == 404


def test_a_sign_is_out_of_touch_while_the_coordinator_has_no_broker(mosquitto):
    with served(mosquitto) as service:
        assert service.page.json("/sign/hall/state")["in_touch"]
        mosquitto.stop()
        wait_for(lambda: not service.page.json("/sign/hall/state")["in_touch"])
