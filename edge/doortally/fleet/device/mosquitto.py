"""Mosquitto's files: the site's broker, who may do what on it, and the bridge to a building's broker."""

import base64
import hashlib
from pathlib import Path

from doortally.fleet.device.admin import admin_topic
from doortally.fleet.device.card import Bridge, Card, Hub, Login, broker_password, host_name
from doortally.protocol.messages import Topics
from doortally.subscribers.discovery import bridge_topic

BRIDGE_USER = "bridge"
# Above a node's largest report, and a card with its envelope.
MAX_PACKET_BYTES = 270_000
# Passwords here are 128 random bits, so more rounds than Mosquitto's own would add nothing.
_ROUNDS = 101

_LIMITS = f"""\
# Nothing reaches the disk: a broker's database would keep what passed through it.
persistence false
allow_anonymous false
log_dest stderr
max_packet_size {MAX_PACKET_BYTES}
max_queued_bytes 4000000
persistent_client_expiration 1d
set_tcp_nodelay true
sys_interval 0
"""


def password_hash(password: str) -> str:
    """As `mosquitto_passwd` writes it. The salt comes from the password, so that a card is repeatable."""
    salt = hashlib.sha256(f"salt {password}".encode()).digest()[:12]
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def _rights(user: str, login: Login, topics: Topics, discovery: str) -> dict[str, list[str]]:
    """What a login may read and write. Topics are exact, so that nobody can fill the broker with new ones."""
    name, everything = user.partition(".")[2], f"{topics.prefix}/#"
    match login.access:
        case "node":
            own = [topics.node(name, kind) for kind in ("status", "health")]
            sent = [topics.from_node(name, kind) for kind in ("report", "track", "picture", "test")]
            read, write = [topics.to_node(name, "+"), *own], [*sent, *own]
        case "coordinator":
            read = [topics.from_node("+", "+"), everything, f"{discovery}/#"]
            write = [topics.to_node("+", "+"), topics.area("+", "#"), topics.coordinator(), f"{discovery}/#"]
        case "device":
            read, write = [admin_topic(name, "ask")], [admin_topic(name, "answer")]
        case "installer":
            read, write = [admin_topic("+", "answer")], [admin_topic("+", "ask")]
        case "counts":
            read, write = [topics.area("+", "count"), topics.area("+", "occupancy"), topics.coordinator()], []
        case "events":
            # Home Assistant announces its restarts, so that discovery is sent again.
            read, write = [everything, f"{discovery}/#"], [f"{discovery}/status"]
    if user == BRIDGE_USER:
        write.append(bridge_topic(topics))
    if login.commands:
        read, write = [*read, topics.area("+", "command/result")], [*write, topics.area("+", "command")]
    return {"read": read, "write": write}


def broker_files(card: Card, hub: Hub, folder: Path, on_trial: bool) -> dict[str, str]:
    topics, acl = Topics(card.prefix), []
    for user, login in hub.logins.items():
        rights = _rights(user, login, topics, hub.settings.home_assistant_prefix)
        # What a release on trial stores may be undone, so it is given no passages, and tells nobody.
        if on_trial and login.access == "coordinator":
            rights["read"].remove(topics.from_node("+", "+"))
        elif on_trial and login.access in ("counts", "events"):
            rights = {}
        acl += [f"user {user}", *(f"topic {how} {topic}" for how in rights for topic in rights[how]), ""]
    return {
        "acl": "\n".join(acl),
        "passwords": "".join(f"{user}:{login.hash}\n" for user, login in hub.logins.items()),
        "broker.crt": hub.broker.cert,
        "broker.key": hub.broker.key,
        "mosquitto.conf": f"""{_LIMITS}
password_file {folder / "passwords"}
acl_file {folder / "acl"}

listener {card.broker.port}
certfile {folder / "broker.crt"}
keyfile {folder / "broker.key"}
max_connections 900
""",
    }


def bridge_files(card: Card, hub: Hub, bridge: Bridge, folder: Path) -> dict[str, str]:
    """A second Mosquitto, which logs in to both brokers.

    Mosquitto applies no ACL to its own bridges. Inside the site's broker, one would let the building's broker
    forge passages and keys. Here it has a subscriber's rights and no more.
    """
    topics, discovery = Topics(card.prefix), hub.settings.home_assistant_prefix
    outward = [topics.area("+", kind) for kind in ("count", "occupancy", "event", "dwell")]
    outward += [topics.coordinator(), topics.node("+", "status"), topics.node("+", "health")]
    inward = []
    if hub.settings.home_assistant:
        outward.append(f"{discovery}/device/+/config")
        inward.append(f"{discovery}/status")
    if bridge.commands:
        outward.append(topics.area("+", "command/result"))
        inward.append(topics.area("+", "command"))
    password = broker_password(card.key, BRIDGE_USER)
    notification = f"notification_topic {bridge_topic(topics)}"

    def connection(name: str, sent: list[str], received: list[str], *settings: str | None) -> str:
        lines = [f"connection {name}", *filter(None, settings), "cleansession true", "restart_timeout 1 10"]
        lines += [f"topic {topic} out 1" for topic in sent] + [f"topic {topic} in 1" for topic in received]
        return "\n".join(lines) + "\n"

    site = connection(
        "site",
        inward,
        outward,
        f"address localhost:{card.broker.port}",
        f"bridge_cafile {folder / 'site.crt'}",
        f"remote_username {BRIDGE_USER}",
        f"remote_password {password}",
        f"remote_clientid bridge-{hashlib.sha256(password.encode()).hexdigest()[:16]}",
        # A Home Assistant on the site's own broker looks for this too.
        notification,
    )
    trust = f"bridge_cafile {folder / 'building.crt'}" if bridge.authority else "bridge_capath /etc/ssl/certs"
    building = connection(
        "building",
        outward,
        inward,
        f"address {bridge.address.host}:{bridge.address.port}",
        trust if bridge.tls else None,
        bridge.username and f"remote_username {bridge.username}",
        bridge.password and f"remote_password {bridge.password}",
        f"remote_clientid {host_name(card.site, card.device)}",
        notification,
    )
    # With no listener at all, Mosquitto would open port 1883.
    files = {
        "site.crt": card.authority,
        "mosquitto.conf": f"{_LIMITS}listener 0 unused\n\n{site}\n{building}",
    }
    return files | ({"building.crt": bridge.authority} if bridge.authority else {})
