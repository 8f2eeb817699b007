"""Configuration files as people type them."""

import datetime
import re
from pathlib import Path

import pytest

from doortally.config.services import load_config
from doortally.errors import UsageError
from support.needs import ROOT

NODE = """\
broker: mqtt://127.0.0.1:1883
state_dir: state/front-in
node: {id: front-in, area: hall, door: front, direction: in, source: entry_crowd.mp4}
"""
COORDINATOR = """\
broker: mqtt://127.0.0.1:1883
state_dir: state/coordinator
coordinator:
  web: {listen: "127.0.0.1:8080"}
  areas:
    hall: {capacity: 40, max_dwell: 12h}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, role=None):
        (tmp_path / "a.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "a.yaml", role)

    return load


def test_the_two_smallest_files_and_their_defaults(load, tmp_path):
    node, hub = load(NODE, "node"), load(COORDINATOR, "coordinator")
    assert (node.state_dir, node.node.source) == (tmp_path / "state/front-in", f"{tmp_path}/entry_crowd.mp4")
    assert (node.prefix, node.pack, node.node.web, node.node.thumbnails) == ("doortally", "lbp", None, False)
    assert hub.broker.address == ("127.0.0.1", 1883)
    hall = hub.coordinator.areas["hall"]
    assert (hall.capacity, hall.max_dwell, hall.daily_reset) == (40, 43200, None)
    assert (hub.coordinator.retention, hub.coordinator.home_assistant) == (30 * 86400, True)


def test_every_example_in_the_manual_loads(load):
    examples = re.findall(r"```yaml\n(broker:.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)
    assert len(examples) == 2
    for example in examples:
        load(example)


def test_yaml_s_own_guesses_are_not_used(load):
    config = load(
        COORDINATOR
        + "    007: {daily_reset: 12:00, name: no, capacity: 010}\n    no: {name: 1e3}\n    2024:\n"
        + "  home_assistant: no\n  nodes: [1, on]\n  time_zone: europe/lisbon\n"
    ).coordinator
    assert list(config.areas) == ["hall", "007", "no", "2024"]
    bond = config.areas["007"]
    assert (bond.daily_reset, bond.name, bond.capacity) == (datetime.time(12), "no", 10)
    assert (config.areas["no"].name, config.home_assistant, list(config.nodes)) == ("1e3", False, ["1", "on"])
    assert config.time_zone == "Europe/Lisbon"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace('"127.0.0.1:8080"', "“127.0.0.1:8080”"),
        lambda text: text.replace("12h", "11 hours 60 min").replace("40", "'40'"),
        lambda text: text.replace('{listen: "127.0.0.1:8080"}', "8080").replace(":1883", ":1883"),
        lambda text: text.replace("{capacity: 40,", "{<<: &big {capacity: 40, max_dwell: 1h},"),
        lambda text: f"---\n# A comment.\n{text}\n\n...\n",
    ],
)
def test_other_ways_to_save_it_give_the_same(load, save):
    assert load(save(COORDINATOR)) == load(COORDINATOR)


def test_a_source_may_be_a_stream_a_device_or_a_file_in_the_working_folder(load, monkeypatch):
    monkeypatch.chdir(ROOT)
    for source in ("rtsp://admin:secret@127.0.0.1/a", "picamera:0", "/dev/video0"):
        assert load(NODE.replace("entry_crowd.mp4", f"'{source}'")).node.source == source
    assert load(NODE.replace("entry_crowd.mp4", "Makefile")).node.source == str(Path("Makefile").absolute())


WRONG = [
    (NODE, "direction:", "drection:", "a.yaml:3: node: unknown key 'drection'; did you mean 'direction'?"),
    (NODE, "direction: in", "direction: inn", "node.direction: 'inn' is not a choice; did you mean 'in'?"),
    (NODE, " door: front,", "", "node.door: is missing"),
    (NODE, "id: front-in", "id: 'a/b+#'", "node.id: 'a/b+#' cannot be an id, because ids become MQTT topics"),
    (NODE, "id: front-in", 'id: "a\\n"', "cannot be an id"),
    (NODE, "id: front-in", "id: ", "node.id: has no value"),
    (NODE, "}", ", line: [[0, 240], [640, 240]]}", "node.line[0][1]: '240' is not a share of the picture"),
    (NODE, "}", ", line: [[0, 0.5]]}", "node.line: has 1 items; give it 2"),
    (NODE, "}", ", ignore: [[[0, 0], [1, 1]]]}", "under three corners"),
    (NODE, "}", ", fps: nan}", "node.fps: 'nan' is not a number"),
    (NODE, "}", ", rotate: 45}", "use one of: 0, 90, 180, 270"),
    (NODE, "}", "}\ndoor: back", "unknown key 'door'; indent it under 'node'"),
    (NODE, "}", "}\nstate_dir: b", "a.yaml:4: 'state_dir' was already given on line 2"),
    (NODE, "state_dir: state/front-in\n", "", "state_dir: is missing"),
    (NODE, "127.0.0.1", "192.0.2.1", "broker: plain mqtt:// is for loopback only"),
    (NODE, "127.0.0.1", "localhost.example", "loopback only"),
    (NODE, "mqtt://", "", "broker: must start with mqtts://"),
    (NODE, "1883", "99999", "is not an address"),
    (NODE, "}", "}\nprefix: a/#", "prefix: 'a/#' cannot start a topic"),
    (COORDINATOR, "12h", "12", "hall.max_dwell: '12' is not a duration; give it a unit"),
    (COORDINATOR, "40", "1,000", "write numbers without commas"),
    (COORDINATOR, "40", "0", "hall.capacity: '0' is out of range"),
    (COORDINATOR, "capacity: 40", "capacity:40", "put a space after the colon"),
    (COORDINATOR, "12h", "12h, daily_reset: 25:00", "is not a time of day"),
    (COORDINATOR, "  areas", "  time_zone: Lisbon\n  areas", "use a name such as Europe/Lisbon"),
    (
        COORDINATOR,
        "  areas",
        "  doors: {a: {to: hal}}\n  areas",
        "doors.a.to: there is no area 'hal'; did you",
    ),
    (COORDINATOR, "  areas", "  doors: {a: {from: outside}}\n  areas", "doors.a: leads nowhere"),
    (
        COORDINATOR,
        "127.0.0.1:8080",
        "0.0.0.0:8080",
        "coordinator.web.listen: beyond loopback a page needs TLS",
    ),
    (COORDINATOR, '8080"', '8080", password_hash: secret', "web.password_hash: is not a password's hash"),
    (COORDINATOR, "  areas", "\tareas", "indent with spaces, not tabs"),
    (COORDINATOR, "broker", "```yaml\nbroker", "remove the ``` lines"),
    (COORDINATOR, "broker", "{\\rtf1 broker", "is rich text"),
    (COORDINATOR, "40", "[" * 50 + "]" * 50, "nests deeper than 12"),
    (COORDINATOR, "40", "4" * 300_000, "is over 256 KiB"),
    (COORDINATOR, "{capacity", "&a {<<: *a, capacity", "takes 'key: value' lines"),
]


@pytest.mark.parametrize(("text", "right", "wrong", "message"), WRONG, ids=[row[3][-30:] for row in WRONG])
def test_a_mistake_gets_one_line_with_file_key_and_remedy(load, text, right, wrong, message):
    with pytest.raises(UsageError) as error:
        load(text.replace(right, wrong, 1))
    assert message in str(error.value)
    assert re.fullmatch(r"\S+a\.yaml.*;.*", str(error.value))


def test_a_bomb_of_aliases_is_refused(load):
    zone = "[&p [0, 0]" + ", *p" * 1000 + "]"
    with pytest.raises(UsageError, match="over 50000 values"):
        load(NODE.replace("}", f", ignore: [&z {zone}{', *z' * 1000}]}}"))


def test_no_tls_beyond_loopback_must_be_said_outright(load):
    config = load(NODE.replace("mqtt://127.0.0.1:1883", "{url: 'mqtt://192.0.2.1', tls: no}"))
    assert (config.broker.secure, config.broker.address) == (False, ("192.0.2.1", 1883))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("mqtt://127.0.0.1:1883", "mqtt://me:hunter2@192.0.2.1"),
        ("mqtt://127.0.0.1:1883", "mqtt://me:hunter2@:x"),
        ("mqtt://127.0.0.1:1883", "{url: mqtt://localhost, password:hunter2}"),
        ("source: entry_crowd.mp4", "source:rtsp://me:hunter2@cam"),
        ("entry_crowd.mp4", "'rtsp://me:hunter2@cam"),
        ("entry_crowd.mp4", "rtsp://me:hunter2,x@cam"),
        ("entry_crowd.mp4", "rtsp://me:x,hunter2,y@cam"),
    ],
)
def test_no_error_repeats_a_password(load, right, wrong):
    with pytest.raises(UsageError) as error:
        load(NODE.replace(right, wrong))
    assert "hunter2" not in str(error.value)


def test_a_missing_file_or_role_is_named(load, tmp_path):
    with pytest.raises(UsageError, match=r"none\.yaml: cannot be read"):
        load_config(tmp_path / "none.yaml")
    with pytest.raises(UsageError, match="coordinator: is missing"):
        load(NODE, "coordinator")
