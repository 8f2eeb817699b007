"""The site's broker, the bridge, and a building's own Mosquitto with TLS and a password."""

import json
import time

import pytest

from doortally.fleet.device.card import broker_password
from doortally.fleet.device.mosquitto import BRIDGE_USER, password_hash
from doortally.fleet.laptop import authority
from doortally.fleet.laptop.project import Project
from doortally.subscribers.announcer import Announcer
from support.boards import Board, Client, Laptop, mosquitto, site_file
from support.broker import free_port, wait_for
from support.site import deliver, passage

HALL = "doortally/areas/hall"
PASSWORD = "a b#c"


class Building:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.port, self.authority = folder, free_port(), folder / "ca.crt"
        issuer = authority.new_authority("building", time.time())
        identity = authority.issue(issuer, ["localhost", "127.0.0.1"], 0, time.time() + 9999)
        self.authority.write_text(issuer.cert)
        (folder / "server.pem").write_text(identity.cert + identity.key)
        (folder / "passwords").write_text(f"doors:{password_hash(PASSWORD)}\nbms:{password_hash('bms')}\n")
        (folder / "mosquitto.conf").write_text(
            f"password_file passwords\nlistener {self.port}\ncertfile server.pem\nkeyfile server.pem\n"
        )

    def run(self):
        return mosquitto(self.folder / "mosquitto.conf", self.folder)

    def client(self):
        return Client(self.port, self.authority, "bms", "bms")


def bridged(tmp_path, **options):
    building = Building(tmp_path / "building")
    bridge = {"address": f"localhost:{building.port}", "ca": str(building.authority)}
    bridge |= {"username": "doors", "password": PASSWORD} | options
    laptop = Laptop(tmp_path / "laptop", site_file(bridge=bridge))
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
