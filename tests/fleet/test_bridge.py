"""The site's broker, the bridge, and a building's own Mosquitto with TLS and a password."""

import json
import time

import pytest

from doortally.fleet.device.card import broker_password
from doortally.fleet.device.mosquitto import BRIDGE_USER
from doortally.fleet.laptop import authority
from doortally.fleet.laptop.project import Project
from doortally.subscribers.announcer import Announcer
from support.boards import Board, Building, Client, Laptop, site_file
from support.broker import wait_for
from support.site import deliver, passage

HALL = "doortally/areas/hall"


def bridged(tmp_path, **options):
    building = Building(tmp_path / "building")
    bridge = {"address": f"localhost:{building.port}", "ca": str(building.authority)}
    bridge |= {"username": "doors", "password": Building.PASSWORD} | options
    laptop = Laptop(tmp_path / "laptop", site_file(bridge=bridge, prefix="doortally"))
    laptop.run("make")
    return building, laptop, Board(tmp_path / "hub", laptop.card("hub"))


def command(name, count):
    return json.dumps({"id": name, "command": "set_count", "count": count})


def test_only_area_status_and_discovery_topics_cross_and_no_command(tmp_path):
    building, laptop, hub = bridged(tmp_path)
    discovery = "homeassistant/device/doortally-hall/config"
    with building.run(), building.client() as bms, hub, hub.client("coordinator") as inside:
        bms.wait(f"{HALL}/count", b"0")
        deliver(hub.running["node-front-in"], passage(1))
        for topic in ("homeassistant/device/x/private", f"{HALL}/private", discovery):
            assert inside.publish(topic)
        bms.wait(discovery, b"x")
        bms.wait(f"{HALL}/count", b"1")
        assert bms.heard() == {
            *(f"{HALL}/{kind}" for kind in ("count", "occupancy", "event")),
            *(f"doortally/{kind}/status" for kind in ("coordinator", "bridge", "nodes/front-in")),
            "doortally/nodes/front-in/health",
            discovery,
        }
        assert len([topic for topic, _ in bms.messages if topic == f"{HALL}/event"]) == 1

        for topic in (f"{HALL}/command", f"{HALL}/count", "doortally-link/from/front-in/report"):
            bms.publish(topic, b"forged")
        bms.publish("homeassistant/status", b"online")
        inside.wait("homeassistant/status", b"online")
        assert b"forged" not in [payload for _, payload in inside.messages]

        # Whatever the building's broker made the bridge say, the site's would refuse it.
        password = broker_password(Project(laptop.path).vault.devices["hub"].key, BRIDGE_USER)
        with Client(laptop.site["port"], laptop.folder / "ca.crt", BRIDGE_USER, password) as bridge:
            for topic in (
                f"{HALL}/command",
                "doortally-link/from/front-in/report",
                "doortally-link/to/front-in/reply",
            ):
                assert not bridge.publish(topic)


def test_commands_cross_when_asked_for_but_never_a_retained_one(tmp_path):
    building, _, hub = bridged(tmp_path, commands=True)
    with building.run(), building.client() as bms:
        bms.publish(f"{HALL}/command", command("stale", 99), retain=True)
        with hub:
            bms.wait(f"{HALL}/count", b"0")
            bms.publish(f"{HALL}/command", command("kept", 98), retain=True)
            bms.publish(f"{HALL}/command", command("live", 12))
            bms.wait(f"{HALL}/count", b"12")
            wait_for(
                lambda: any(topic.endswith("result") and b'"live"' in data for topic, data in bms.messages)
            )
            assert {data for topic, data in bms.messages if topic == f"{HALL}/count"} == {b"0", b"12"}
            assert hub.running["coordinator"].snapshot().areas["hall"].seq == 1


def test_a_building_that_comes_back_empty_gets_the_count_and_learns_of_a_dead_bridge(tmp_path):
    building, _, hub = bridged(tmp_path)
    with hub:
        deliver(hub.running["node-front-in"], passage(1))
        with building.run(), building.client() as bms:
            bms.wait(f"{HALL}/count", b"1")
        with building.run(), building.client() as bms:
            bms.wait(f"{HALL}/count", b"1")
            bms.wait("doortally/bridge/status", b"1")
            hub.running["bridge"].kill()
            bms.wait("doortally/bridge/status", b"0")


def test_home_assistant_on_either_broker_shows_the_count_only_while_the_board_lives(tmp_path):
    def available(client):
        latest = dict(client.messages)
        configs = [json.loads(data) for topic, data in latest.items() if topic.endswith("_area_hall/config")]
        return configs and all(
            latest.get(entry["topic"], b"").decode() == entry.get("payload_available", "online")
            for entry in configs[0]["availability"]
        )

    building, laptop, hub = bridged(tmp_path)
    with building.run(), building.client() as bms, hub, laptop.subscriber("dash") as direct:
        Announcer(hub.running["coordinator"])
        hub.running["coordinator"].link.reconnect()
        wait_for(lambda: available(bms) and available(direct))
        # To the building, that is how a power cut looks.
        hub.running["bridge"].kill()
        wait_for(lambda: not available(bms))


def test_new_sites_on_one_broker_get_topics_of_their_own(tmp_path):
    building, hubs = Building(tmp_path / "building"), []
    bridge = {"address": f"localhost:{building.port}", "ca": str(building.authority)}
    bridge |= {"username": "doors", "password": Building.PASSWORD}
    for name in ("north", "south"):
        laptop = Laptop(tmp_path / name, site_file(site=name, bridge=bridge))
        assert f"topics under doortally/{name}/" in laptop.run("make")
        hubs.append(Board(tmp_path / name / "hub", laptop.card("hub")))
    with building.run(), building.client() as bms, hubs[0]:
        with hubs[1]:
            for name, hub in zip(("north", "south"), hubs, strict=True):
                Announcer(hub.running["coordinator"])
                topic = f"homeassistant/device/doortally_{name}_area_hall/config"
                config = wait_for(lambda topic=topic: dict(bms.messages).get(topic))
                assert all(f"/{name}/" in each["topic"] for each in json.loads(config)["availability"])
        bms.wait("doortally/south/bridge/status", b"0")
        latest = dict(bms.messages)
        assert [latest[f"doortally/north/{part}/status"] for part in ("bridge", "coordinator")] == [
            b"1",
            b"online",
        ]


def test_a_site_keeps_its_topics_when_a_bridge_comes_or_goes(tmp_path, caplog):
    bridge = {"address": "localhost"}
    for name, first, then, prefix in (("a", None, bridge, "doortally"), ("b", bridge, None, "doortally/lib")):
        laptop = Laptop(tmp_path / name, site_file(bridge=first))
        laptop.run("make")
        laptop.site["bridge"] = then
        assert f"topics under {prefix}/\n" in laptop.run("make")
    assert caplog.text.count("add 'prefix: doortally/lib'") == 1


@pytest.mark.parametrize("wrong", ["authority", "name"])
def test_the_bridge_gives_its_password_to_no_impostor(tmp_path, wrong):
    building, _, hub = bridged(tmp_path)
    if wrong == "name":
        issuer = authority.new_authority("building", time.time())
        building.authority.write_text(issuer.cert)
        Project(tmp_path / "laptop/site.yaml").make()
        hub = Board(tmp_path / "hub", tmp_path / "laptop/cards/hub/doortally.yaml")
        identity = authority.issue(issuer, ["elsewhere.example"], 0, time.time() + 9999)
    else:
        identity = authority.issue(
            authority.new_authority("x", time.time()), ["localhost"], 0, time.time() + 9999
        )
    (building.folder / "server.pem").write_text(identity.cert + identity.key)
    with building.run(), hub:
        wait_for(lambda: "OpenSSL Error" in (building.folder / "log").read_text())
        assert "doors" not in (building.folder / "log").read_text()
