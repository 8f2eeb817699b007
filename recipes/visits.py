"""Prints how long each visit lasted, and again if that changes. Needs only `pip install paho-mqtt`.

python visits.py hub.local --port 8883 --ca ca.crt --username NAME     (the password is in MQTT_PASSWORD)
"""

import argparse
import json
import os
import sys

from paho.mqtt import subscribe

last_seq = {}  # by area and epoch
pending = {}  # the dwell of each exit that may still be revised, by the id of its `exited` event


def on_event(event):
    # Delivery is at least once and in order, so a seq that does not rise is a duplicate.
    stream, seq = (event["area"], event["epoch"]), event["seq"]
    last = last_seq.get(stream, seq - 1)
    if seq <= last:
        return
    if seq > last + 1:
        print(
            "missed events: GET /api/v1/areas/{}/events?epoch={}&after={}".format(*stream, last),
            file=sys.stderr,
        )
    last_seq[stream] = seq

    # Other event types, known or not, are ignored.
    if event["event_type"] in ("exited", "revised"):
        # A revision is no second exit: it replaces what was said of the first.
        exit_id, dwell = event.get("revises", event["id"]), event["dwell_s"]
        changed = pending.pop(exit_id, dwell) != dwell
        if not event["final"]:
            pending[exit_id] = dwell
        unknown = "length unknown" if event["visit"] else "no entry matches"
        lasted = unknown if dwell is None else f"{dwell:.0f} s"
        state = ("changed, " if changed else "") + ("final" if event["final"] else "provisional")
        print(f"{event['area']} {exit_id}: {lasted} ({state})", flush=True)


def on_message(client, userdata, message):
    try:
        on_event(json.loads(message.payload))
    except (ValueError, KeyError, TypeError):
        print(f"not an event, on {message.topic}", file=sys.stderr)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("host")
parser.add_argument("--port", type=int, default=1883)
parser.add_argument("--ca")
parser.add_argument("--username")
options = parser.parse_args()

login = options.username and {"username": options.username, "password": os.environ.get("MQTT_PASSWORD")}
connection = {"hostname": options.host, "port": options.port, "tls": options.ca and {"ca_certs": options.ca}}
# The second topic is that of a site with a bridge.
topics = ["doortally/areas/+/event", "doortally/+/areas/+/event"]
subscribe.callback(on_message, topics, qos=1, auth=login, **connection)
