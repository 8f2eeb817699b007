"""A real Home Assistant, on the tests' Mosquitto."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from doortally.config.services import AreaConfig
from doortally.protocol.messages import Health
from support.broker import free_port, wait_for
from support.pages import NAMES, served
from support.site import deliver, passage, uplink

PYTHON = os.environ.get("HOME_ASSISTANT_PYTHON")
pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="run by `make test-home-assistant`"),
    pytest.mark.timeout(900),
]


class Home:
    def __init__(self, process):
        self._process = process

    def states(self, *call):
        print(json.dumps(call), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def wait(self, **wanted):
        """For these states. A key is an entity's id after `doortally_`."""

        def found():
            time.sleep(0.2)
            states = {id_.partition(".doortally_")[2]: state["state"] for id_, state in self.states().items()}
            return {key: states.get(key) for key in wanted}

        wait_for(lambda: found() == wanted, 120, lambda: f"{wanted}, got {found()}")


@contextmanager
def home_assistant(folder, broker):
    (folder / "configuration.yaml").touch()
    command = [
        PYTHON,
        Path(__file__).with_name("home_assistant.py"),
        folder,
        str(broker.port),
        str(free_port()),
    ]
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        yield Home(process)


def test_it_creates_the_entities_follows_the_count_and_has_them_after_a_restart(mosquitto, tmp_path):
    with (
        served(mosquitto, web=None, areas={"hall": AreaConfig(name=NAMES[0], capacity=2)}) as site,
        uplink(mosquitto, name=NAMES[2]) as entry,
    ):
        with home_assistant(tmp_path, mosquitto) as home, uplink(mosquitto, "out") as exit_:
            home.wait(hall_count="0", hall_occupied="off", hall_dwell="unknown", front_out_online="on")
            home.wait(hall_low="0", hall_high="0")
            now = time.monotonic()
            deliver(entry, *(passage(person, now - 90) for person in range(3)))
            deliver(exit_, passage(1, now, shot=1))
            following = {"hall_count": "2", "hall_occupied": "on", "hall_full": "on", "hall_entries": "3"}
            following |= {"hall_exits": "1", "hall_dwell": "90.0", "front_in_online": "on"}
            home.wait(**following, hall_doubtful="off", front_in_problem="off")
            before = home.states()
            count = before["sensor.doortally_hall_count"]
            assert (count["friendly_name"], count["capacity"]) == (f"{NAMES[0]} Count", 2)
            assert before["event.doortally_hall_event"]["event_type"] in ("exited", "revised")
            entry.set_health(Health(camera="covered"))
            home.wait(front_in_camera="covered", front_in_problem="on", hall_doubtful="on")

        with home_assistant(tmp_path, mosquitto) as home:
            home.wait(**following, front_out_online="off", front_out_camera="unavailable")
            assert set(home.states()) == set(before)
            for count in (7, 9):
                home.states(
                    "number", "set_value", {"entity_id": "number.doortally_hall_set_count", "value": count}
                )
                home.wait(hall_count=str(count))
                home.states("button", "press", {"entity_id": "button.doortally_hall_reset"})
                home.wait(hall_count="0")
            site.link.publish("doortally/coordinator/status", "offline")
            home.wait(hall_count="unavailable")
    print(*sorted(before), sep="\n")
    # It only logs a key, a state or a template that it does not like.
    assert not re.findall(r".*(?:components\.mqtt|template).*", (tmp_path / "log").read_text())
