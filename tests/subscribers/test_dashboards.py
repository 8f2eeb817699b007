"""The Grafana and Telegraf recipes. `make test-dashboards` adds Prometheus, InfluxDB and Grafana's schema.

Neither Grafana nor Telegraf runs here. `as_telegraf` does what the recipe's options tell Telegraf to do.
"""

import json
import os
import re
import subprocess
import tomllib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from paho.mqtt.client import topic_matches_sub

from doortally.config.services import AreaConfig
from support.background import running
from support.broker import Subscriber, free_port, wait_for
from support.needs import ROOT
from support.pages import READER_PASSWORD, Client, secured, served
from support.site import deliver, passage, uplink

DASHBOARD = (ROOT / "recipes/grafana.json").read_text()
QUERIES = {
    panel["title"]: [each["expr"] for each in panel["targets"]] for panel in json.loads(DASHBOARD)["panels"]
}
TELEGRAF = tomllib.loads((ROOT / "recipes/telegraf.conf").read_text())
DOCS = (ROOT / "docs/subscribers.md").read_text()
TOOLS = Path(os.environ.get("DASHBOARD_TOOLS", ""))
with_tools = pytest.mark.skipif("DASHBOARD_TOOLS" not in os.environ, reason="run by `make test-dashboards`")


@pytest.fixture
def site(broker, tmp_path):
    """Three have come in, and one has left after 42 s. `.heard` is a subscriber."""
    areas = {"hall": AreaConfig(capacity=3, alert_at=2)}
    with (
        served(broker, web=secured(tmp_path), areas=areas) as service,
        Subscriber(broker.config) as service.heard,
        uplink(broker) as service.entry,
        uplink(broker, "out") as exit_,
    ):
        now = passage().time
        deliver(service.entry, *(passage(person, now - 42) for person in range(3)))
        deliver(exit_, passage(1, now, shot=1))
        service.flush()
        service.heard.wait("doortally/areas/hall/occupancy", {"exits": 1, "quality": "ok"})
        yield service


def as_telegraf(site):
    """InfluxDB's line protocol for the latest occupancy."""
    (config,), topic = TELEGRAF["inputs"]["mqtt_consumer"], "doortally/areas/hall/occupancy"
    assert any(topic_matches_sub(wanted, topic) for wanted in config["topics"])
    payload = site.heard.json(topic)[-1]
    tags = "".join(f",{key}={payload.pop(key)}" for key in config["tag_keys"])
    time = datetime.fromisoformat(payload.pop(config["json_time_key"]))
    numbers = [key for key, value in payload.items() if type(value) in (int, float)]
    fields = ",".join(f"{key}={json.dumps(payload[key])}" for key in numbers + config["json_string_fields"])
    return f"{config['name_override']}{tags} {fields} {round(time.timestamp() * 1000)}"


def once_up(port, path, body=None):
    with suppress(ConnectionError):
        answer = Client(f"http://127.0.0.1:{port}").ask(path, body)
        return answer if answer.status < 300 else None


def test_both_recipes_ask_only_for_what_the_coordinator_gives(site):
    metrics = site.page.ask("/metrics", login=("reader", READER_PASSWORD)).body.decode()
    assert set(re.findall(r"doortally_\w+", DASHBOARD)) <= set(re.findall(r"(?m)^doortally_\w+", metrics))
    assert re.match(
        r'occupancy,area=hall .*count=2,.*quality="ok",full=false,near_full=true \d', as_telegraf(site)
    )


@with_tools
def test_prometheus_scrapes_as_documented_and_answers_every_panel(site, tmp_path):
    config = yaml.safe_load(re.search(r"```yaml\n(scrape_configs:.*?)```", DOCS, re.DOTALL)[1])
    config["scrape_configs"][0] |= {
        "scrape_interval": "1s",
        "tls_config": {"ca_file": "page.crt", "server_name": "127.0.0.1"},
        "static_configs": [{"targets": [f"127.0.0.1:{site.page.port}"]}],
    }
    (tmp_path / "reader.txt").write_text(READER_PASSWORD)
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    port = free_port()

    def values(query):
        answer = once_up(port, "/api/v1/query?" + urlencode({"query": query.replace("$area", "hall")}))
        return answer and [float(series["value"][1]) for series in answer.json["data"]["result"]]

    with running(
        TOOLS / "usr/bin/prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ) as lines:
        (hourly,) = QUERIES["People in, each hour"]
        assert wait_for(lambda: values(hourly), what=lambda: lines) == [0]
        deliver(site.entry, passage(7))
        wait_for(lambda: values(hourly)[0] >= 1)
        assert {
            title: [values(query) for query in QUERIES[title]] for title in QUERIES if "hour" not in title
        } == {
            "Inside now": [[3]],
            "Trust in the count": [[0]],
            "Cameras": [[1, 1]],
            "People inside": [[3], [3]],
            "Median stay": [[42]],
        }


@with_tools
def test_the_dashboard_fits_grafana_s_schema():
    # The schema's enumerations are TypeScript's own, which no plain JSON value would satisfy.
    (TOOLS / "dashboard.ts").write_text(f"""
        import type {{ Dashboard }} from "@grafana/schema";
        type Plain<T> = T extends string ? `${{T}}` : T extends number ? number
            : T extends object ? {{ [K in keyof T]: Plain<T[K]> }} : T;
        export const dashboard: Plain<Dashboard> = {DASHBOARD};""")
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "dashboard.ts"]
    done = subprocess.run(
        [TOOLS / "node_modules/.bin/tsc", *options], cwd=TOOLS, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


@with_tools
def test_influxdb_takes_the_points_and_answers_the_documented_query(site, tmp_path):
    port, (output,) = free_port(), TELEGRAF["outputs"]["influxdb"]
    (tmp_path / "influxdb.conf").write_text(f"""
        reporting-enabled = false
        reporting-disabled = true
        bind-address = "127.0.0.1:{free_port()}"
        [meta]
        dir = "{tmp_path}/meta"
        [data]
        dir = "{tmp_path}/data"
        wal-dir = "{tmp_path}/wal"
        [http]
        bind-address = "127.0.0.1:{port}"
        """)

    def ask(query):
        return once_up(port, "/query?" + urlencode({"db": output["database"], "q": query}), b"")

    with running(TOOLS / "usr/bin/influxd", "-config", tmp_path / "influxdb.conf") as lines:
        wait_for(lambda: ask(f"CREATE DATABASE {output['database']}"), what=lambda: lines)
        assert once_up(port, f"/write?db={output['database']}&precision=ms", as_telegraf(site).encode())
        (series,) = ask(re.search(r"SELECT .*", (ROOT / "recipes/telegraf.conf").read_text())[0]).json[
            "results"
        ][0]["series"]
    assert (series["tags"], series["values"][-1][1]) == ({"area": "hall"}, 2)
