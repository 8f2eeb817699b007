"""The topic of each quarter of an hour's totals."""

import pytest

from doortally.protocol.events import moment
from doortally.subscribers import quarters
from doortally.system.clock import ManualClock
from support.broker import Mosquitto, Subscriber, wait_for
from support.door import DAY, START, sees
from support.pages import served
from support.site import deliver, passage, uplink

TOTALS = "doortally/areas/hall/totals"


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(quarters, "STEP_S", 0.02)
    monkeypatch.setattr(quarters, "SETTLE_S", 0.05)


def heard(subscriber, seconds):
    """The entries that each message gave for the quarter that began then."""
    start = moment(START + seconds).isoformat().replace("+00:00", "Z")
    return [each["entries"] for each in subscriber.json(TOTALS) if each["start"] == start]


def test_a_quarter_is_sent_when_it_ends_and_again_only_if_it_changes(mosquitto, tmp_path):
    clock = ManualClock(START)
    with Subscriber(mosquitto.config, TOTALS) as subscriber, uplink(mosquitto, clock=clock) as camera:
        with served(mosquitto, tmp_path, clock=clock, web=None):
            sees(camera)
            clock.seconds = 899
            deliver(camera, passage(0, 10), passage(1, 890))
            clock.seconds = 900
            wait_for(lambda: heard(subscriber, 0) == [2])
            deliver(camera, passage(2, 895))
            wait_for(lambda: heard(subscriber, 0) == [2, 3])
            clock.seconds = 1800
            wait_for(lambda: heard(subscriber, 900))
        with served(mosquitto, tmp_path, clock=clock, web=None):
            clock.seconds = 2700
            wait_for(lambda: heard(subscriber, 1800))
        assert (heard(subscriber, -900), heard(subscriber, 0)) == ([None], [2, 3])
        assert not any(message.retain for message in subscriber.messages)


def test_a_backlog_of_three_weeks_changes_its_quarter(mosquitto):
    clock = ManualClock(START)
    with (
        Subscriber(mosquitto.config, TOTALS) as subscriber,
        served(mosquitto, clock=clock, web=None),
        uplink(mosquitto, clock=clock) as camera,
    ):
        deliver(camera, passage(0, 0))
        clock.seconds = 900
        wait_for(lambda: heard(subscriber, 0))
        clock.seconds = 21 * DAY
        wait_for(lambda: heard(subscriber, 21 * DAY - 900))
        deliver(camera, passage(1, 10))
        wait_for(lambda: heard(subscriber, 0) == [1, 2])


def test_what_a_second_broker_refused_is_sent_once_it_allows(mosquitto, tmp_path, caplog):
    clock, acl = ManualClock(START), tmp_path / "acl"
    acl.write_text("topic read #\n")
    with (
        Mosquitto(tmp_path / "office", f"allow_anonymous true\nacl_file {acl}") as office,
        Subscriber(office.config, TOTALS) as subscriber,
        served(mosquitto, clock=clock, totals_broker=office.config) as site,
        uplink(mosquitto, clock=clock) as camera,
    ):
        deliver(camera, passage(0, 0))
        clock.seconds = 900
        wait_for(lambda: any("refused" in each for each in site.page.json("/page/state")["problems"]))
        acl.write_text("topic #\n")
        office.process.send_signal(1)
        wait_for(lambda: "Reloading" in (office.folder / "mosquitto.log").read_text())
        clock.seconds = 1800
        wait_for(lambda: heard(subscriber, 0) == [1])
