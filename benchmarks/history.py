"""What history costs, through the page, the HTTP API and `doortally export`.

    PYTHONPATH=tests python benchmarks/history.py

The site has ten doors that are all used in every quarter of an hour, and a million visits in a year, none of
which retention has erased. It needs Chromium and 1.5 GB of disk.
"""

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from doortally.app.standalone.broker import EmbeddedBroker
from doortally.config.values import DAY
from doortally.coordinator.storage.store import FILE, Store
from support.browser import launch
from support.pages import served

VISITS = 1_000_000
YESTERDAY = date.today() - timedelta(1)
SPANS = {"a day": f"since={YESTERDAY}&until={YESTERDAY}", "a year": ""}
TABLES = [
    "totals?interval=day",
    "totals?interval=day&by=door",
    "totals?interval=hour",
    "totals?interval=15m",
    "totals?interval=15m&by=door",
    "visits?",
]
CHOOSE_VIEW = """async (view) => {
    const began = performance.now(), choice = document.getElementById("view");
    choice.value = view;
    choice.onchange();
    do await new Promise(requestAnimationFrame);
    while (document.getElementById("history-body").matches(".loading"));
    return performance.now() - began;
}"""


def write_a_year(folder):
    """Evenly spread visits up to now, each with its three events."""
    start, gap = time.time() - 365 * DAY, 365 * DAY / VISITS
    Store(folder).close()
    with closing(sqlite3.connect(folder / FILE, isolation_level=None)) as sql:
        sql.executescript(f"""
            PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN;
            WITH RECURSIVE n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT {VISITS})
            INSERT INTO visits SELECT n, {start} + n * {gap}, 'hall', lower(hex(randomblob(8))),
                round({start} + n * {gap} - 60, 3), 'door-' || (n % 10), 'exit', NULL, 'door-' || (n % 7),
                20.125 + n % 4000, 0.99, 1 FROM n;
            WITH kinds(k, kind) AS (VALUES (0, 'entered'), (1, 'exited'), (2, 'revised'))
            INSERT INTO events SELECT 3 * id + k, stored, area, 3 * id + k, entered_at + k, id % 40,
                CAST(json_object('event_type', kind, 'id', visit, 'epoch', visit, 'seq', 3 * id + k,
                    'area', area, 'time', strftime('%Y-%m-%dT%H:%M:%fZ', entered_at, 'unixepoch'),
                    'count', id % 40, 'visit', visit, 'door', entry_door, 'dwell_s', dwell_s, 'final', k = 2)
                AS BLOB) FROM visits CROSS JOIN kinds;
            INSERT INTO changes SELECT area, recorded_at, id, 1 - 2 * (id % 3), NULL, count FROM events
                WHERE id % 3 < 2;
            INSERT INTO quarters SELECT area, 900 * CAST(entered_at / 900 AS INTEGER), count(*), count(*),
                max(id % 40), min(id % 40), count(*), sum(dwell_s) FROM visits GROUP BY 2;
            INSERT INTO door_quarters SELECT area, entry_door, 900 * CAST(entered_at / 900 AS INTEGER),
                count(*), count(*) FROM visits GROUP BY 2, 3;
            REPLACE INTO service VALUES ('published', CAST({3 * VISITS + 2} || '' AS BLOB));
            COMMIT""")


def request_ms(site, path):
    """The median CPU time of server and client together."""
    runs = []
    while len(runs) < 11 and sum(runs) < 3:
        began = time.process_time()
        assert site.page.ask(path).status == 200
        runs.append(time.process_time() - began)
    return 1000 * statistics.median(runs)


def command_ms(folder, query):
    table, _, options = query.partition("?")
    command = [sys.executable, "-m", "doortally", "export", table, "--state-dir", folder]
    command += [f"--{option}" for option in options.split("&") if option]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return 1000 * (usage.ru_utime + usage.ru_stime)


def year_view_ms(site):
    """By the clock, from choosing the calendar year that holds the most until it is drawn."""
    with sync_playwright() as playwright:
        page = launch(playwright, "chromium").new_page()
        page.goto(site.page.url)
        expect(page.locator("#history-body")).to_be_visible()
        page.get_by_label("Date").fill(str(date.today() - timedelta(183)))
        runs = [page.evaluate(CHOOSE_VIEW, view) for view in 5 * ["day", "year"]]
        expect(page.locator("#by-door li")).to_have_count(10)
    return statistics.median(runs[1::2])


def main(folder):
    with (
        EmbeddedBroker() as broker,
        served(broker, folder, retention=400 * DAY, time_zone="Europe/Lisbon") as site,
    ):
        for path in ("/page/state", "/page/visitors", "/page/areas/hall", "/sign/hall/state", "/metrics"):
            print(f"{path:52}{request_ms(site, path):8.1f} ms")
        missed = f"/api/v1/areas/hall/events?after={VISITS}"
        print(f"{'1,000 missed events':52}{request_ms(site, missed):8.1f} ms")
        print(f"{'the year view in Chromium, by the clock':52}{year_view_ms(site):8.0f} ms")
        print(
            f"\n{'ms of CPU':30}",
            *(f"{f'{way}, {span}':>16}" for way in ("JSON", "export") for span in SPANS),
        )
        for table in TABLES:
            times = [request_ms(site, f"/api/v1/areas/hall/{table}&{span}") for span in SPANS.values()]
            times += [command_ms(folder, f"{table}&{span}") for span in SPANS.values()]
            print(f"{table:30}", *(f"{ms:16.0f}" for ms in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_a_year(Path(scratch))
        main(Path(scratch))
