"""Home Assistant's device discovery: one device for each area, and one for each node.

Names go only where Home Assistant takes plain text. Templates and topics are made of ids alone.
"""

import re
from importlib.metadata import version
from typing import Any, get_args

from doortally.protocol.events import MAX_COUNT, Event
from doortally.protocol.messages import CameraState, Topics

Entity = dict[str, Any]

# The coordinator obeys each id once, so each press needs its own.
_COMMAND_ID = '"id": "home-assistant {{ now().isoformat() }}"'


def bridge_topic(topics: Topics) -> str:
    """Where the bridge says 1, and its last will says 0."""
    return f"{topics.prefix}/bridge/status"


class Devices:
    """Each method gives a device's id, which is part of its topic, and its configuration."""

    def __init__(self, topics: Topics, coordinator: str | None, bridged: bool = False) -> None:
        self._topics, self._status = topics, topics.coordinator(coordinator)
        # When a whole board dies, only the bridge's last will reaches the building's broker.
        bridge = {"topic": bridge_topic(topics), "payload_available": "1", "payload_not_available": "0"}
        self._bridge = [bridge] if bridged else []
        self._prefix = re.sub(r"[^\w-]", "_", topics.prefix)
        self._origin = {"name": "doortally", "sw_version": version("doortally")}

    def area(self, area: str, name: str | None) -> tuple[str, Entity]:
        occupancy, command = self._topics.area(area, "occupancy"), self._topics.area(area, "command")
        people = {"unit_of_measurement": "people", "suggested_display_precision": 0}
        total = people | {"state_class": "total_increasing"}
        entities = {
            "count": _sensor("Count", occupancy, "count", icon="mdi:account-group", state_class="measurement")
            | people
            | _attributes(occupancy, "capacity"),
            "low": _sensor("At least", occupancy, "low", state_class="measurement", **people),
            "high": _sensor("At most", occupancy, "high", state_class="measurement", **people),
            "occupied": _flag("Occupied", occupancy, "value_json.count > 0", device_class="occupancy"),
            "full": _flag("Full", occupancy, "value_json.full", icon="mdi:account-cancel"),
            "near_full": _flag("Nearly full", occupancy, "value_json.near_full", icon="mdi:account-alert"),
            "entries": _sensor("Entries", occupancy, "entries", icon="mdi:login", **total),
            "exits": _sensor("Exits", occupancy, "exits", icon="mdi:logout", **total),
            "dwell": _sensor("Median dwell", self._topics.area(area, "dwell"), "median_s")
            | {"device_class": "duration", "state_class": "measurement", "unit_of_measurement": "s"},
            "doubtful": _flag(
                "Doubtful count", occupancy, "value_json.quality != 'ok'", device_class="problem"
            )
            | _attributes(occupancy, "reasons"),
            "event": {
                "platform": "event",
                "name": "Event",
                "state_topic": self._topics.area(area, "event"),
                "event_types": [kind.__struct_config__.tag for kind in get_args(Event)],
            },
            "reset": {
                "platform": "button",
                "name": "Reset count",
                "icon": "mdi:restore",
                "entity_category": "config",
                "command_topic": command,
                "command_template": "{" + _COMMAND_ID + ', "command": "reset"}',
            },
            "set_count": _sensor("Set count", occupancy, "count")
            | {
                "platform": "number",
                "entity_category": "config",
                "mode": "box",
                "min": 0,
                "max": MAX_COUNT,
                "command_topic": command,
                "command_template": "{"
                + _COMMAND_ID
                + ', "command": "set_count", "count": {{ value | int }} }',
            },
        }
        return self._device("area", area, name, entities, self._status)

    def node(self, node: str, name: str | None) -> tuple[str, Entity]:
        status, health = self._topics.node(node, "status"), self._topics.node(node, "health")
        faulty = (
            "value_json.camera not in ('starting', 'ok', 'dark', 'ended') or value_json.outbox.problems"
            " or value_json.checks.values() | select | list"
        )
        entities = {
            "online": {
                "platform": "binary_sensor",
                "name": "Online",
                "device_class": "connectivity",
                "state_topic": status,
                "payload_on": "online",
                "payload_off": "offline",
                # It has to be available to say that the node is not.
                "availability": [{"topic": self._status}, *self._bridge],
            },
            "problem": _flag("Problem", health, faulty, device_class="problem")
            | _attributes(health, "checks", "outbox"),
            "camera": _sensor("Camera", health, "camera", device_class="enum", options=get_args(CameraState)),
            "fps": _sensor("Frame rate", health, "fps", unit_of_measurement="fps", state_class="measurement"),
            "waiting": _sensor("Waiting passages", health, "outbox.waiting", state_class="measurement"),
        }
        for entity in entities.values():
            entity["entity_category"] = "diagnostic"
        return self._device("node", node, name, entities, status)

    def _device(
        self, kind: str, id_: str, name: str | None, entities: dict[str, Entity], status: str
    ) -> tuple[str, Entity]:
        device = f"{self._prefix}_{kind}_{id_}"
        for key, entity in entities.items():
            # No id holds a colon, so the count of `a_set` is not the set_count of `a`.
            entity["unique_id"] = f"{device}:{key}"
            slug = "_".join(re.findall("[a-z0-9]+", f"{self._prefix} {id_} {key}".lower()))
            entity["default_entity_id"] = f"{entity['platform']}.{slug}"
        return device, {
            "device": {
                "identifiers": [device],
                "name": name or id_,
                "manufacturer": "doortally",
                "model": kind.capitalize(),
            },
            "origin": self._origin,
            "availability": [{"topic": status}, *self._bridge],
            "availability_mode": "all",
            "qos": 1,
            "components": entities,
        }


def _sensor(name: str, topic: str, field: str, **more: object) -> Entity:
    template = "{{ value_json." + field + " }}"
    return {"platform": "sensor", "name": name, "state_topic": topic, "value_template": template, **more}


def _flag(name: str, topic: str, condition: str, **more: object) -> Entity:
    template = "{{ 'ON' if " + condition + " else 'OFF' }}"
    return {
        "platform": "binary_sensor",
        "name": name,
        "state_topic": topic,
        "value_template": template,
        **more,
    }


def _attributes(topic: str, *fields: str) -> Entity:
    pairs = ", ".join(f"'{field}': value_json.{field}" for field in fields)
    return {"json_attributes_topic": topic, "json_attributes_template": "{{ {" + pairs + "} | tojson }}"}
