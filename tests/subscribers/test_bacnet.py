"""The BACnet/IP device, read by a client that shares no code with our library."""

import asyncio
import socket

import pytest
from rusty_bacnet import (
    BACnetClient,
    BacnetProtocolError,
    ObjectIdentifier,
    ObjectType,
    PropertyIdentifier,
    PropertyValue,
)

from doortally.config.services import AreaConfig, load_config
from doortally.errors import UsageError
from doortally.subscribers import bacnet
from support.boards import Board, Laptop, site_file
from support.broker import free_port, wait_for
from support.door import set_count
from support.pages import served

DEVICE = ObjectIdentifier(ObjectType.DEVICE, 4711)
VALUE = PropertyIdentifier.PRESENT_VALUE


def settings(tmp_path, address):
    laptop = Laptop(tmp_path, site_file(bacnet={"address": address, "device_id": 4711}))
    laptop.run("make")
    hub = Board(tmp_path / "hub", laptop.card("hub"))
    hub.power_on()
    return hub.config("coordinator").coordinator.bacnet


def client():
    return BACnetClient(interface="127.0.0.1", port=0, broadcast_address="127.0.0.1")


async def points(bms, address):
    listed = await bms.read_property(address, DEVICE, PropertyIdentifier.OBJECT_LIST)
    name = PropertyIdentifier.OBJECT_NAME
    return {(await bms.read_property(address, each, name)).value: each for each in listed.value}


def test_a_controller_finds_reads_and_follows_the_count_but_cannot_write(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(bacnet, "MAX_SUBSCRIPTIONS", 2)
    address = f"127.0.0.1:{free_port()}"
    config, hall = settings(tmp_path, address), AreaConfig(name="Salão", capacity=5)

    async def control(site):
        async with client() as bms:
            found = await points(bms, address)
            await bms.who_is_directed(address)
            count, full = found["hall.count"], found["hall.full"]
            assert (await bms.read_property(address, count, PropertyIdentifier.DESCRIPTION)).value == "Salão"
            notifications = await bms.cov_notifications()

            async def told():
                each = await asyncio.wait_for(anext(notifications), 60)
                (value,) = (part["value"].value for part in each.values if part["property_id"] == VALUE)
                return each.monitored_object_identifier, value

            await bms.subscribe_cov(address, 1, count, confirmed=True, lifetime=600)
            await bms.subscribe_cov(address, 2, full, confirmed=False, lifetime=600)
            assert {await told(), await told()} == {(count, 0), (full, 0)}
            set_count(site, 5)
            assert {await told(), await told()} == {(count, 5), (full, 1)}
            set_count(site, 6)
            assert await told() == (count, 6)

            for refused in (
                bms.subscribe_cov(address, 3, count, confirmed=False, lifetime=600),
                bms.write_property(address, count, VALUE, PropertyValue.real(99)),
                bms.write_property(
                    address, count, PropertyIdentifier.OUT_OF_SERVICE, PropertyValue.boolean(True)
                ),
                bms.write_property_multiple(
                    address, [(count, [(VALUE, PropertyValue.real(99), None, None)])]
                ),
            ):
                with pytest.raises(BacnetProtocolError):
                    await refused
            state = site.snapshot().areas["hall"]
            names = (f"hall.{point}" for point in ("count", "low", "high", "full", "doubtful"))
            values = [(await bms.read_property(address, found[name], VALUE)).value for name in names]
            assert values == [6, state.low, state.high, 1, 0]
            assert [each.object_identifier for each in await bms.discovered_devices()] == [DEVICE]
            return found

    async def browse():
        async with client() as bms:
            return await points(bms, address)

    with served(broker, areas={"hall": hall}, bacnet=config, web=None) as site:
        first = asyncio.run(control(site))
    campus = {f"room-{number}": AreaConfig() for number in range(40)} | {"hall": hall}
    with served(broker, areas=campus, bacnet=config, web=None):
        later = asyncio.run(browse())
    assert len(later) == 1 + 41 * 5
    assert first.items() <= later.items()


def test_a_port_in_use_shows_on_the_page_and_stops_no_count(broker, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        with served(broker, bacnet=settings(tmp_path, f"127.0.0.1:{other.getsockname()[1]}")) as site:
            wait_for(lambda: any("bacnet" in each for each in site.page.json("/page/state")["problems"]))
            set_count(site, 1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("address: hub.local, device_id: 1", "not an IPv4 address"),
        ("address: '127.0.0.1:x', device_id: 1", "not an IPv4 address"),
        ("address: 127.0.0.1, device_id: 4194303", "out of range"),
        ("address: 127.0.0.1", "device_id: is missing"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, keys, words):
    path = tmp_path / "a.yaml"
    path.write_text(
        f"broker: mqtt://localhost\nstate_dir: s\ncoordinator: {{areas: [a], bacnet: {{{keys}}}}}"
    )
    with pytest.raises(UsageError, match=words):
        load_config(path)
