"""Keeps every site's totals in the table of postgresql.sql. Needs `pip install paho-mqtt 'psycopg[binary]'`.

python postgresql.py mqtt.example.org --port 8883 --ca ca.crt --username NAME

The broker's password is in MQTT_PASSWORD, and the database is named by PGHOST, PGDATABASE and so on.
It exits if it loses the database, so let systemd restart it. Meanwhile the broker keeps the messages.
"""

import argparse
import os
import sys

import psycopg
from paho.mqtt import subscribe


def on_message(client, userdata, message):
    # paho acknowledges the message only once this has returned.
    try:
        database.execute("CALL keep(%s, %s)", (message.topic.split("/")[1], message.payload.decode()))
    except (psycopg.DataError, psycopg.IntegrityError, UnicodeError):
        print(f"not a quarter's totals, on {message.topic}", file=sys.stderr)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("host")
parser.add_argument("--port", type=int, default=1883)
parser.add_argument("--ca")
parser.add_argument("--username")
options = parser.parse_args()

database = psycopg.connect(autocommit=True)
login = options.username and {"username": options.username, "password": os.environ.get("MQTT_PASSWORD")}
connection = {"hostname": options.host, "port": options.port, "tls": options.ca and {"ca_certs": options.ca}}
session = {"client_id": "doortally-postgresql", "clean_session": False}
subscribe.callback(on_message, "doortally/+/areas/+/totals", qos=1, auth=login, **connection, **session)
