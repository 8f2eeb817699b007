"""What no longer belongs on the broker is taken off it."""

from doortally.config.services import AreaConfig
from support.broker import Subscriber
from support.pages import served

ANNEX = [f"doortally/areas/annex/{kind}" for kind in ("count", "dwell", "occupancy")]
BOTH = {"hall": AreaConfig(), "annex": AreaConfig()}


def test_a_removed_areas_topics_are_cleared_and_another_coordinators_are_not(broker, tmp_path):
    with Subscriber(broker.config) as subscriber:
        with served(broker, tmp_path, web=None, home_assistant=False, areas=BOTH):
            subscriber.wait(ANNEX[1], {"visits": 0})
            theirs = subscriber.wait(ANNEX[2], {"count": 0}) | {"area": "a", "epoch": "0" * 16}
        subscriber.publish("doortally/areas/a/occupancy", theirs, retain=True)
        subscriber.publish("doortally/areas/b/occupancy", b"\xff", retain=True)
        with served(broker, tmp_path, web=None, home_assistant=False):
            for topic in ANNEX:
                subscriber.wait(topic, b"")
    with Subscriber(broker.config) as late:
        late.wait("doortally/areas/a/occupancy", theirs)
        late.wait("doortally/areas/hall/count", b"0")
        assert not [message for message in late.messages if message.topic in ANNEX]
