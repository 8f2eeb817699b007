"""Discovery on a real broker. `make test-home-assistant` puts a real Home Assistant behind it."""

import json
import re

from doortally.config.services import AreaConfig, ExpectedNode
from support.broker import Subscriber, wait_for
from support.pages import NAMES, served
from support.site import deliver, passage, uplink

HALL, ENTRY = (f"homeassistant/device/doortally_{id_}/config" for id_ in ("area_hall", "node_front-in"))


def devices(subscriber, number):
    """The latest configuration on each discovery topic, once there are `number`."""

    def latest():
        found = {m.topic: m.payload for m in subscriber.messages[:] if m.topic.endswith("/config")}
        return {topic: json.loads(payload) for topic, payload in found.items() if payload}

    wait_for(lambda: len(latest()) == number, what=lambda: list(latest()))
    return latest()


def test_a_late_subscriber_finds_every_entity_and_its_state(broker):
    with served(broker, web=None), uplink(broker) as entry, uplink(broker, "out") as exit_:
        deliver(entry, passage(0))
        deliver(exit_, passage(0, shot=1))
        with Subscriber(broker.config, "#") as early:
            devices(early, 3)
            assert early.wait("doortally/areas/hall/dwell", {"visits": 1})["median_s"] >= 0
        with Subscriber(broker.config, "#") as late:
            found = devices(late, 3)
            wanted = {
                "count",
                "occupied",
                "full",
                "near_full",
                "entries",
                "exits",
                "dwell",
                "event",
                "reset",
                "doubtful",
            }
            assert wanted <= set(found[HALL]["components"])
            assert {"online", "problem", "camera"} <= set(found[ENTRY]["components"])
            for entity in (entity for device in found.values() for entity in device["components"].values()):
                if entity["platform"] not in ("event", "button"):
                    (state, *_) = wait_for(lambda entity=entity: late.payloads(entity["state_topic"]))
                    for field in re.findall(r"value_json\.(\w+)", json.dumps(entity)):
                        assert field in json.loads(state)


def test_names_stay_text_and_ids_stay_apart(broker):
    ids = ["a", "a_set", "a-b", "a_b", "_"]
    areas = {id_: AreaConfig(name=name) for id_, name in zip(ids, NAMES, strict=True)}
    nodes = {"a": ExpectedNode(name=NAMES[0])}
    with served(broker, web=None, areas=areas, nodes=nodes), Subscriber(broker.config, "#") as subscriber:
        found = devices(subscriber, 6)
    assert sorted(device["device"].pop("name") for device in found.values()) == sorted([*NAMES, NAMES[0]])
    assert not [name for name in NAMES if json.dumps(name)[1:-1] in json.dumps(found)]
    assert all(re.fullmatch("homeassistant/device/[a-z0-9_-]+/config", topic) for topic in found)
    unique = [entity["unique_id"] for device in found.values() for entity in device["components"].values()]
    assert len(set(unique)) == len(unique)


def test_config_and_then_state_are_resent_when_home_assistant_starts(broker):
    with served(broker, web=None), Subscriber(broker.config, "#") as subscriber:
        subscriber.wait("doortally/areas/hall/dwell", {"visits": 0})
        before = len(subscriber.messages)
        subscriber.publish("homeassistant/status", "online")

        def topics():
            return [message.topic for message in subscriber.messages[before:]]

        wait_for(lambda: "doortally/areas/hall/count" in topics())
        assert topics().index(HALL) < topics().index("doortally/areas/hall/occupancy")


def test_a_wiped_broker_gets_everything_again(mosquitto):
    with served(mosquitto, web=None):
        with Subscriber(mosquitto.config, "#") as subscriber:
            devices(subscriber, 1)
        mosquitto.wipe()
        mosquitto.start()
        with Subscriber(mosquitto.config, "#") as subscriber:
            assert list(devices(subscriber, 1)) == [HALL]
            subscriber.wait("doortally/areas/hall/dwell", {"visits": 0})


def test_what_the_configuration_loses_is_removed(broker, tmp_path):
    with Subscriber(broker.config, "#") as subscriber:
        with served(broker, tmp_path / "state", web=None, areas={"hall": AreaConfig(), "lab": AreaConfig()}):
            devices(subscriber, 2)
        with served(broker, tmp_path / "state", web=None):
            assert list(devices(subscriber, 1)) == [HALL]
        with served(broker, tmp_path / "state", web=None, home_assistant=False):
            devices(subscriber, 0)
