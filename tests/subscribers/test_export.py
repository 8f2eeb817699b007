"""`doortally export`, on the state that a real coordinator wrote."""

import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from doortally.app.standalone.broker import EmbeddedBroker
from doortally.config.services import AreaConfig, load_config
from doortally.coordinator.storage.history import History
from doortally.errors import UsageError
from doortally.subscribers.export import Exporter, Selection
from doortally.system.clock import ManualClock
from support.pages import NAMES
from support.site import coordinator, deliver, passage, uplink

CONFIG = """
broker: mqtt://127.0.0.1:1883
state_dir: state
coordinator:
  time_zone: Europe/Lisbon
  areas: {hall: {name: 'Café "A" <b>'}, empty: {}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One visit of ten minutes just before a local midnight, and one that is still open after it."""
    folder = tmp_path_factory.mktemp("export")
    (folder / "site.yaml").write_text(CONFIG, "utf-8")
    clock = ManualClock(datetime(2026, 5, 1, 22, 30, tzinfo=UTC).timestamp())
    with (
        EmbeddedBroker() as broker,
        coordinator(broker, folder / "state", clock, areas={"hall": AreaConfig()}) as site,
        uplink(broker, clock=clock, door="-a1") as entry,
        uplink(broker, "out", clock=clock) as exit_,
    ):
        for node, person, clock.seconds in ((entry, 0, 0), (exit_, 0, 600), (entry, 1, 3600)):
            deliver(node, passage(person, clock.seconds, shot=clock.seconds))
        site.flush()
    return folder


def run(folder, *arguments):
    command = [sys.executable, "-m", "doortally", "export", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_visits_as_csv_in_the_site_s_time(folder):
    ended, still_open = csv.DictReader(io.StringIO(run(folder, "--config", "site.yaml").stdout))
    assert ended.items() >= {
        "area_name": NAMES[0],
        "entered_at": "2026-05-01T23:30:00+01:00",
        "exited_at": "2026-05-01T23:40:00+01:00",
        "dwell_s": "600.0",
        "entry_door": "'-a1",
        "ended": "exit",
    }.items()  # fmt: skip
    assert (still_open["exited_at"], still_open["final"]) == ("", "False")


def test_hours_as_json_from_a_state_folder(folder):
    hours = json.loads(run(folder, "hours", "--state-dir", "state", "--format", "json").stdout)
    assert [(h["hour"], h["entries"], h["exits"], h["peak"], h["mean_dwell_s"]) for h in hours] == [
        ("2026-05-01T22:00:00Z", 1, 1, 1, 600),
        ("2026-05-01T23:00:00Z", 1, 0, 1, None),
    ]


@pytest.mark.parametrize(
    ("options", "rows"),
    [("--since 2026-05-01 --until 2026-05-01", 1), ("--since 2026-05-01T22:31Z", 1), ("--area empty", 0)],
)
def test_a_span_is_local_and_includes_its_last_day(folder, options, rows):
    done = run(folder, "--config", "site.yaml", "--format", "json", *options.split())
    assert len(json.loads(done.stdout)) == rows


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--config"),
        ("--state-dir nowhere", "no coordinator.db"),
        ("--config site.yaml --area hal", "did you mean 'hall'"),
        ("--config site.yaml --since 01/02/2026", "--since: '01/02/2026' is not a time"),
    ],
)
def test_wrong_usage_gets_one_line(folder, options, words):
    done = run(folder, *options.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n"), words in done.stderr) == (2, "", 1, True)


@pytest.mark.parametrize(
    "name", [*NAMES, "@SUM(1)", "+1", "\t=1", "two\nlines, and a comma", "a,null],[b,true]", "null"]
)
def test_a_name_is_one_cell_and_never_a_formula(folder, name):
    def written(format_):
        history = History(folder / "state" / "coordinator.db")
        return b"".join(
            Exporter(history, 0, UTC, {"hall": name}).export("hours", ["hall"], Selection(format=format_))
        )

    assert json.loads(written("json"))[0]["area_name"] == name
    assert written("excel") == b"\xef\xbb\xbf" + written("csv")
    cell = next(csv.DictReader(io.StringIO(written("csv").decode())))["area_name"]
    assert cell == (f"'{name}" if name.strip()[0] in "=@+" else name)


@pytest.mark.parametrize("name", NAMES[:3])
def test_such_names_are_refused_as_ids_with_the_reason(tmp_path, name):
    (tmp_path / "site.yaml").write_text(CONFIG.replace("empty", json.dumps(name)), "utf-8")
    with pytest.raises(UsageError, match="cannot be an id, because ids become MQTT topics"):
        load_config(tmp_path / "site.yaml")
