"""The AsyncAPI document and the JSON Schemas of what subscribers read and write, made from the types."""

import json
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from doortally.config.values import ID_PATTERN
from doortally.protocol.events import Command, CommandResult, Event, Occupancy
from doortally.protocol.messages import NodeHealth, Topics
from doortally.subscribers.dwell import Dwell
from doortally.subscribers.quarters import Quarter

Json = dict[str, Any]


class Channel(NamedTuple):
    """`payload` is a type that travels as JSON, or the schema of plain text."""

    address: str
    payload: Any
    retained: bool
    summary: str


_STATUS = {"type": "string", "enum": ["online", "offline"]}


def channels(prefix: str = "doortally") -> dict[str, Channel]:
    topics = Topics(prefix)
    area = partial(topics.area, "{area}")
    return {
        "occupancy": Channel(area("occupancy"), Occupancy, True, "An area's present state."),
        "count": Channel(area("count"), {"type": "string", "pattern": "^[0-9]+$"}, True, "The bare count."),
        "event": Channel(area("event"), Event, False, "Every change, at least once and in order of seq."),
        "dwell": Channel(area("dwell"), Dwell, True, "How long people stay."),
        "totals": Channel(area("totals"), Quarter, False, "Sent when a quarter ends, and if it changes."),
        "command": Channel(area("command"), Command, False, "Corrects the count. Never retain it."),
        "command-result": Channel(area("command/result"), CommandResult, False, "The answer to a command."),
        "coordinator-status": Channel(topics.coordinator(), _STATUS, True, "Offline by last will."),
        "named-coordinator-status": Channel(
            topics.coordinator("{coordinator}"), _STATUS, True, "The same, for a coordinator that has an id."
        ),
        "node-status": Channel(topics.node("{node}", "status"), _STATUS, True, "Offline by last will."),
        "node-health": Channel(topics.node("{node}", "health"), NodeHealth, True, "A camera and its outbox."),
    }


def _schemas(types: list[Any], reference: str) -> tuple[list[Json], Json]:
    roots, parts = msgspec.json.schema_components(types, ref_template=reference + "{name}")
    for name, part in parts.items():
        # What the product publishes has every field, whether or not its type has a default.
        if name != Command.__name__:
            part["required"] = list(part["properties"])
    # `discriminator` is OpenAPI's, and means something else in AsyncAPI. Patterns are JavaScript's.
    roots = tuple({key: value for key, value in root.items() if key != "discriminator"} for root in roots)
    return list(roots), json.loads(json.dumps(parts).replace(r"\\A", "^").replace(r"\\Z", "$"))


def document(prefix: str = "doortally") -> Json:
    """From the product's side: it sends everything but commands."""
    every = channels(prefix)
    typed = {
        name: channel.payload for name, channel in every.items() if not isinstance(channel.payload, dict)
    }
    roots, parts = _schemas(list(typed.values()), "#/components/schemas/")
    payloads = dict(zip(typed, roots, strict=True))
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "doortally",
            "version": version("doortally"),
            "description": "Who is inside, over MQTT. Ignore fields and event types that you do not know.",
        },
        "channels": {
            name: {
                "address": channel.address,
                "parameters": {
                    key: {"description": f"The {key}'s id: {ID_PATTERN}"}
                    for key in ("area", "node", "coordinator")
                    if f"{{{key}}}" in channel.address
                },
                "messages": {
                    name: {
                        "contentType": "application/json" if name in payloads else "text/plain",
                        "payload": payloads.get(name, channel.payload),
                    }
                },
            }
            for name, channel in every.items()
        },
        "operations": {
            name: {
                "action": "receive" if channel.payload is Command else "send",
                "summary": channel.summary,
                "channel": {"$ref": f"#/channels/{name}"},
                "bindings": {"mqtt": {"qos": 1, "retain": channel.retained}},
            }
            for name, channel in every.items()
        },
        "components": {"schemas": parts},
    }


def files(prefix: str = "doortally") -> dict[str, str]:
    """The document, and a JSON Schema that stands alone for each channel that carries JSON."""
    named = {"asyncapi.json": document(prefix)}
    for name, channel in channels(prefix).items():
        if not isinstance(channel.payload, dict):
            (root,), parts = _schemas([channel.payload], "#/$defs/")
            head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"doortally {name}"}
            named[f"{name}.schema.json"] = head | root | {"$defs": parts}
    return {name: json.dumps(content, indent=2) + "\n" for name, content in named.items()}
