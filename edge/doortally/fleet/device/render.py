"""Turns a card into the files of each service, and of each Wi-Fi network."""

import uuid
from pathlib import Path

from msgspec.structs import asdict, replace

from doortally.config.services import BrokerConfig, Config, NodeConfig, WebConfig
from doortally.config.values import Address
from doortally.config.yamlwriter import to_yaml
from doortally.fleet.device import mosquitto
from doortally.fleet.device.card import Bridge, Card, Network, broker_password, page_password_hash
from doortally.fleet.device.layout import CONFIG, AgentConfig, Layout

Files = dict[str, str]


def services(card: Card, layout: Layout, on_trial: bool = False) -> dict[str, Files]:
    """The services that the card asks for, in the order to start them."""
    ports, trust = card.page_ports(), {"ca.crt": card.authority}
    page_files = {"page.crt": card.page.cert, "page.key": card.page.key} if card.page else {}
    login = page_password_hash(card.key, "page") if card.page else None

    def page(camera: str | None) -> WebConfig | None:
        if not card.page:
            return None
        return WebConfig(
            listen=Address("0.0.0.0", ports[camera]),
            cert=Path("page.crt"),
            key=Path("page.key"),
            password_hash=login,
            reader_hash=None if camera else page_password_hash(card.key, "reader"),
            viewer_hash=None if camera else page_password_hash(card.key, "viewer"),
        )

    def config(service: str, user: str) -> Config:
        state = layout.state(service)
        return Config(broker=_broker(card, user), state_dir=state, prefix=card.prefix, pack=card.pack)

    def files(config: Config) -> Files:
        return {CONFIG: to_yaml(config).decode(), **trust, **page_files}

    result = {}
    if hub := card.coordinator:
        result["broker"] = mosquitto.broker_files(card, hub, layout.services / "broker", on_trial)
        settings, building_ca = replace(hub.settings, web=page(None)), {}
        if bridge := hub.bridge:
            result["bridge"] = mosquitto.bridge_files(card, hub, bridge, layout.services / "bridge")
            settings = replace(settings, bridged=True, totals_broker=_building(bridge))
            building_ca = {"building.crt": bridge.authority} if bridge.authority else {}
        own = replace(config("coordinator", "coordinator"), coordinator=settings)
        result["coordinator"] = files(own) | building_ca
    for name, camera in card.cameras.items():
        node = NodeConfig(id=name, web=page(name), **asdict(camera))
        result[f"node-{name}"] = files(replace(config(f"node-{name}", f"node.{name}"), node=node))
    agent = AgentConfig(
        root=layout.root,
        release=layout.release,
        device=card.device,
        issued=card.issued,
        broker=_broker(card, f"device.{card.device}"),
        key=card.key,
    )
    return result | {"agent": {CONFIG: to_yaml(agent).decode(), **trust}}


def _broker(card: Card, user: str) -> BrokerConfig:
    address = Address("127.0.0.1", card.broker.port) if card.coordinator else card.broker
    return BrokerConfig(
        url=f"mqtts://{address}",
        ca=Path("ca.crt"),
        server_name=card.broker_name,
        username=user,
        password=broker_password(card.key, user),
        protocol="5",
    )


def _building(bridge: Bridge) -> BrokerConfig:
    """The coordinator sends its totals there itself, since only so does it learn which of them arrived."""
    return BrokerConfig(
        url=f"{'mqtts' if bridge.tls else 'mqtt'}://{bridge.address}",
        tls=bridge.tls,
        ca=Path("building.crt") if bridge.tls and bridge.authority else None,
        username=bridge.username,
        password=bridge.password,
    )


def networks(card: Card) -> Files:
    """NetworkManager's key files."""
    known = (card.wifi, *card.wifi.others) if card.wifi else ()
    return {f"doortally-{rank}.nmconnection": _key_file(network, rank) for rank, network in enumerate(known)}


def time_servers(card: Card) -> Files:
    return {"doortally-server.conf": f"[Time]\nNTP={card.time_server}\n"} if card.time_server else {}


def _key_file(network: Network, rank: int) -> str:
    # As bytes, a name needs no escaping.
    ssid = "".join(f"{byte};" for byte in network.ssid.encode())
    text = f"""\
[connection]
id=doortally-{rank}
uuid={uuid.uuid5(uuid.NAMESPACE_OID, f"doortally {rank}")}
type=wifi
autoconnect-priority={-rank}
# For ever: nobody is there to ask for another try.
autoconnect-retries=0
auth-retries=0

[wifi]
ssid={ssid}
hidden={str(network.hidden).lower()}
# Off: a dozing radio misses the questions that find a device by name.
powersave=2
"""
    if network.password:
        password = network.password.replace("\\", "\\\\").replace(" ", "\\s")
        text += f"\n[wifi-security]\nkey-mgmt=wpa-psk\npsk={password}\n"
    return text
