"""A site on loopback: a laptop's folder, and boards that are folders too.

A `Board` stands in for systemd. It runs the real provisioning, and starts what that asks for from the files
that it wrote: a real Mosquitto, the agent, the coordinator, and each node's uplink with no camera.
"""

import json
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

import paho.mqtt.client as mqtt
import yaml
from typer.testing import CliRunner

import doortally.cli.site  # noqa: F401
from doortally.cli import app
from doortally.config.services import load_config
from doortally.config.yamlfile import read_yaml
from doortally.coordinator.service import Coordinator
from doortally.coordinator.storage.backup import restore_history
from doortally.errors import DoortallyError
from doortally.fleet.device.agent import Agent
from doortally.fleet.device.layout import UPDATE, AgentConfig, Layout
from doortally.fleet.device.mosquitto import password_hash
from doortally.fleet.device.provision import REPORT, provision
from doortally.fleet.device.system import System
from doortally.fleet.laptop import authority
from doortally.node.delivery.uplink import Uplink
from support.broker import free_port, wait_for
from support.needs import program
from support.site import PACK


def site_file(**changes):
    """A coordinator with the entry camera, and a node with the exit camera."""

    def camera(direction):
        return {f"front-{direction}": {"door": "front", "direction": direction, "source": "/dev/video0"}}

    return {
        "site": "lib",
        "port": free_port(),
        "areas": {"hall": {"capacity": 40}},
        "doors": {"front": {"to": "hall"}},
        "devices": {
            "hub": {"coordinator": True, "address": "127.0.0.1", "page": False, "cameras": camera("in")},
            "exit": {"page": False, "cameras": camera("out")},
        },
        "subscribers": {"sign": {"access": "counts"}, "dash": {}, "desk": {"commands": True}},
    } | changes


class Laptop:
    def __init__(self, folder, site=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.path, self.site = folder, folder / "site.yaml", site or site_file()

    def run(self, command, *arguments, status=0):
        """Saves the site file and runs `doortally site`. Returns what it printed, and its error."""
        self.path.write_text(yaml.safe_dump(self.site, sort_keys=False))
        result = CliRunner().invoke(app, ["site", command, str(self.path), *map(str, arguments)])
        error = result.exception
        if error and not isinstance(error, DoortallyError | SystemExit):
            raise error
        assert getattr(error, "status", result.exit_code) == status, f"{result.output}{error}"
        return result.stdout + (str(error) if isinstance(error, DoortallyError) else "")

    def card(self, device):
        return self.folder / "cards" / device / "doortally.yaml"

    def subscriber(self, name, **options):
        folder = self.folder / "subscribers" / name
        login = json.loads((folder / "login.json").read_text())
        return Client(login["port"], folder / "ca.crt", login["username"], login["password"], **options)


class Board:
    """With `only`, other services are not started. `running` holds each service by name."""

    def __init__(self, folder, *cards, only=None, pack=PACK, clock=None):
        self.boot, self.layout = folder / "boot", Layout(folder / "root")
        self.running, self._stacks, self._only, self._pack, self._clock = {}, {}, only, pack, clock
        self._off = threading.Event()
        self.boot.mkdir(parents=True, exist_ok=True)
        for card in cards:
            shutil.copy(card, self.boot)

    @property
    def report(self):
        return (self.boot / REPORT).read_text("utf-8-sig")

    def config(self, service):
        return load_config(self.layout.services / service / "config.yaml")

    def client(self, service, **options):
        """What a thief could do with a service's login."""
        broker = yaml.safe_load((self.layout.services / service / "config.yaml").read_text())["broker"]
        port = int(broker["url"].rpartition(":")[2])
        authority = self.layout.services / service / "ca.crt"
        return Client(port, authority, broker["username"], broker["password"], **options)

    def provision(self):
        return provision(self.boot, System(self.layout))

    def power_on(self):
        """Memory starts empty."""
        shutil.rmtree(self.layout.root / "run", ignore_errors=True)
        return self.provision()

    def __enter__(self):
        self._off.clear()
        try:
            self._act(self.power_on())
        except BaseException:
            self._act(dict.fromkeys(reversed(self._stacks), "stop"))
            raise
        self._path_unit = threading.Thread(target=self._watch)
        self._path_unit.start()
        return self

    def __exit__(self, *_):
        self._off.set()
        self._path_unit.join()
        self.stop_services()

    def stop_services(self):
        self._act(dict.fromkeys(sorted(self._stacks, key=lambda name: name == "broker"), "stop"))

    def _watch(self):
        while not self._off.wait(0.02):
            self.watch_once()

    def watch_once(self):
        if (self.layout.state("agent") / UPDATE).exists():
            self._act(self.provision())

    def _act(self, actions):
        for service, action in actions.items():
            self._stacks.pop(service, ExitStack()).close()
            self.running.pop(service, None)
            if action == "restart" and (self._only is None or service in self._only):
                stack = self._stacks[service] = ExitStack()
                self.running[service] = stack.enter_context(self._start(service))

    def _start(self, service):
        folder = self.layout.services / service
        if service in ("broker", "bridge"):
            return mosquitto(folder / "mosquitto.conf", self.layout.root / f"{service}-cwd", self._clock)
        if service == "agent":
            return Agent(read_yaml(folder / "config.yaml", AgentConfig))
        config = self.config(service)
        if service == "coordinator":
            restore_history(config.state_dir)
            return Coordinator(config, self._pack)
        return Uplink(config, self._pack.fingerprint)


@contextmanager
def mosquitto(config, folder, date=None):
    """Runs a configuration as it is, except on loopback alone and as this user. It believes it is `date`."""
    folder.mkdir(exist_ok=True)
    text = re.sub(r"(?m)^listener (\d+)$", r"listener \1 127.0.0.1", config.read_text())
    (folder / "test.conf").write_text(f"user root\n{text}")
    environment = None
    if date:
        # Not through the `faketime` command, whose child would outlive it.
        library = subprocess.check_output([program("faketime"), "now", "printenv", "LD_PRELOAD"], text=True)
        environment = {"LD_PRELOAD": library.strip(), "FAKETIME": f"@{date} 00:00:00"}
    with (folder / "log").open("w") as log:
        command = [program("mosquitto"), "-c", "test.conf"]
        process = subprocess.Popen(command, stderr=log, cwd=folder, env=environment)
    try:
        wait_for(lambda: process.poll() is not None or " running" in (folder / "log").read_text())
        assert process.poll() is None, (folder / "log").read_text()
        yield process
    finally:
        process.terminate()
        process.wait()


class Building:
    """A building's own Mosquitto, with TLS and passwords."""

    PASSWORD = "a b#c"

    def __init__(self, folder, settings=""):
        folder.mkdir()
        self.folder, self.port, self.authority = folder, free_port(), folder / "ca.crt"
        issuer = authority.new_authority("building", time.time())
        identity = authority.issue(issuer, ["localhost", "127.0.0.1"], 0, time.time() + 9999)
        self.authority.write_text(issuer.cert)
        (folder / "server.pem").write_text(identity.cert + identity.key)
        logins = dict.fromkeys(("doors", "north", "south", "east"), self.PASSWORD) | {
            "bms": "bms",
            "office": "o",
        }
        (folder / "passwords").write_text(
            "".join(f"{user}:{password_hash(logins[user])}\n" for user in logins)
        )
        (folder / "mosquitto.conf").write_text(
            f"{settings}password_file passwords\nlistener {self.port}\n"
            "certfile server.pem\nkeyfile server.pem\n"
        )

    def run(self):
        return mosquitto(self.folder / "mosquitto.conf", self.folder)

    def client(self):
        return Client(self.port, self.authority, "bms", "bms")


class Client:
    """An MQTT 5 client that never reconnects, and says what the broker answered."""

    def __init__(self, port, authority, user, password, client_id="", will=None, topic="#"):
        self.messages, self.verdict, self.gone, self._answers = [], None, False, {}
        client = self._client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5, reconnect_on_failure=False
        )
        client.username_pw_set(user, password)
        if authority:
            context = ssl.create_default_context(cafile=authority)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=1)
        client.on_connect = lambda _, __, ___, reason, ____: setattr(self, "verdict", str(reason))
        client.on_disconnect = lambda *_: setattr(self, "gone", True)
        client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload))
        client.on_publish = client.on_subscribe = lambda _, __, mid, why, ___: self._answers.update(
            {mid: why}
        )
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_for(lambda: self.verdict or self.gone)
        if self.verdict == "Success":
            self.subscribe(topic)

    def subscribe(self, topic):
        mid = self._client.subscribe(topic, qos=1)[1]
        wait_for(lambda: mid in self._answers)

    def publish(self, topic, payload=b"x", retain=False):
        """Says if the broker took it."""
        mid = self._client.publish(topic, payload, 1, retain).mid
        wait_for(lambda: mid in self._answers or self.gone)
        return mid in self._answers and not self._answers[mid].is_failure

    def heard(self):
        """The topics so far. The broker answers in order, so nothing sent before this call is missing."""
        self.subscribe("nothing")
        return {topic for topic, _ in self.messages}

    def wait(self, topic, payload):
        wait_for(lambda: (topic, payload) in self.messages, what=lambda: f"{payload} among {self.messages}")

    def cut(self):
        """Goes without a word, so that the broker publishes its will."""
        self._client.socket().shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
