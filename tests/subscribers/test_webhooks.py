"""Alerts, posted to servers of our own on loopback that work, fail or hang."""

import base64
import json
import threading
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from doortally.config.manager import WebhookConfig
from doortally.config.services import AreaConfig, CoordinatorConfig, load_config
from doortally.errors import UsageError
from doortally.protocol.events import Command
from doortally.protocol.messages import Health
from doortally.subscribers import alerts, webhooks
from doortally.system.clock import ManualClock
from support.broker import wait_for
from support.door import DAY, HOUR, START, sees
from support.pages import NAMES, served
from support.site import coordinator, deliver, passage, uplink

SECRET = "s3cret-token"
AREAS = {"hall": AreaConfig(name=NAMES[0], capacity=4, alert_at=3)}


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    for name, seconds in {"TIMEOUT_S": 1, "FIRST_RETRY_S": 0.02, "LAST_RETRY_S": 0.05}.items():
        monkeypatch.setattr(webhooks, name, seconds)
    monkeypatch.setattr("doortally.coordinator.service.CHORES_S", 0.05)


@contextmanager
def receiver(status=200):
    """`.status` None hangs, and "slow" trickles. `.tries` holds every post, and `.taken` those accepted."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), server.status
            server.request = self.path, self.headers
            server.tries.append(alert)
            if status is None:
                over.wait()
                return
            if status == "slow":
                with suppress(OSError):
                    while not over.wait(0.1):
                        self.wfile.write(b"H")
                return
            if status == 200:
                server.taken[alert.get("id")] = alert
            server.times.append(time.monotonic())
            self.send_response(status)
            self.send_header("Retry-After", server.retry_after())
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.tries, server.taken, over = status, [], {}, threading.Event()
        server.url = f"http://me:p%40ss@127.0.0.1:{server.server_port}/{SECRET}?a=b"
        server.times, server.retry_after = [], lambda: "soon"
        server.kinds = lambda: [alert["alert"] for alert in server.taken.values()]
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            over.set()
            server.shutdown()


@pytest.mark.parametrize("status", [None, "slow", 500, 302])
def test_a_failing_webhook_holds_up_nothing_and_gets_its_alerts_later(broker, tmp_path, caplog, status):
    with receiver(status) as bad, receiver() as good:
        hooks = WebhookConfig(url=bad.url), WebhookConfig(url=good.url, on=("full",))
        with served(broker, tmp_path, areas=AREAS, webhooks=hooks) as site, uplink(broker) as entry:
            deliver(entry, *map(passage, range(6)))
            assert site.snapshot().areas["hall"].count == 6
            assert wait_for(good.kinds) == ["full"]
            (problem,) = wait_for(
                lambda: [p for p in site.page.json("/page/state")["problems"] if "hook" in p]
            )
            assert problem.startswith("webhook 1: alerts are not arriving")
            bad.status = 200
            wait_for(lambda: bad.kinds() == ["near_full", "full"])
            wait_for(lambda: problem not in site.page.json("/page/state")["problems"])
    first = bad.tries[0]
    assert (first["area"], first["count"], first["text"]) == (
        "hall", 3, f"{NAMES[0]} is nearly full: 3 of 4 inside."
    )  # fmt: skip
    assert len({alert["id"] for alert in bad.tries}) == 2
    path, headers = bad.request
    assert (path, base64.b64decode(headers["Authorization"].split()[1])) == (f"/{SECRET}?a=b", b"me:p@ss")
    written = caplog.text + problem + repr(site.config) + (tmp_path / webhooks.FILE).read_text()
    assert "webhook 1" in caplog.text
    assert SECRET not in written
    assert f":{bad.server_port}" not in written


def test_an_alert_outlives_a_restart_and_is_not_raised_again(broker, tmp_path):
    with receiver(503) as hook:
        settings = {"areas": AREAS, "webhooks": (WebhookConfig(url=hook.url),), "web": None}
        with served(broker, tmp_path, **settings) as site:
            site.command("hall", Command(id="a", command="set_count", count=3))
            wait_for(lambda: hook.tries)
        hook.status = 200
        with served(broker, tmp_path, **settings) as site:
            site.command("hall", Command(id="b", command="set_count", count=4))
            wait_for(lambda: "full" in hook.kinds())
    assert hook.kinds() == ["near_full", "full"]
    assert hook.tries[0]["id"] in hook.taken


def test_retries_end_and_the_next_alert_has_its_turn(broker, monkeypatch):
    monkeypatch.setattr(webhooks, "MAX_TRIES", 3)
    with receiver(500) as hook, served(broker, areas=AREAS, webhooks=(WebhookConfig(url=hook.url),)) as site:
        site.command("hall", Command(id="a", command="set_count", count=4))
        wait_for(lambda: len(hook.tries) >= 6)
    assert [alert["alert"] for alert in hook.tries] == 3 * ["near_full"] + 3 * ["full"]


@contextmanager
def filled(broker, hook, areas=AREAS, **options):
    """A site whose areas have just become full. Yields its webhook's problems."""
    hooks, checks = (WebhookConfig(url=hook.url, **options),), {}
    with (
        coordinator(broker, None, ManualClock(START), areas=areas, webhooks=hooks) as site,
        webhooks.Webhooks(site, checks),
    ):
        for area in areas:
            site.command(area, Command(id=area, command="set_count", count=4))
        yield checks


@pytest.mark.parametrize("status", [400, 404, 410])
def test_a_permanent_refusal_is_not_tried_again(broker, status):
    with receiver(status) as hook, filled(broker, hook) as checks:
        wait_for(lambda: len(hook.tries) >= 2)
    assert [alert["alert"] for alert in hook.tries] == ["near_full", "full"]
    assert f"refuses them with status {status}" in checks["webhook 1"]


@pytest.mark.parametrize(
    ("status", "header"), [(429, lambda: "1"), (503, lambda: formatdate(time.time() + 2.5, usegmt=True))]
)
def test_a_receiver_is_left_alone_for_as_long_as_it_asks(broker, status, header):
    with receiver(status) as hook:
        hook.retry_after = header
        with filled(broker, hook):
            wait_for(lambda: len(hook.times) >= 2)
    assert hook.times[1] - hook.times[0] >= 1
    assert hook.tries[0] == hook.tries[1]


def test_a_burst_from_a_hundred_areas_loses_nothing(broker):
    areas = {f"a{number}": AREAS["hall"] for number in range(100)}
    with receiver(503) as hook, filled(broker, hook, areas):
        hook.status = 200
        wait_for(lambda: len(hook.taken) == 200)
    assert [alert["area"] for alert in hook.taken.values()] == [area for area in areas for _ in range(2)]


def test_a_backlog_alerts_only_if_it_leaves_the_area_full(broker, monkeypatch):
    monkeypatch.setattr(alerts, "SETTLE_S", 1)
    clock, ways = ManualClock(START), [*3 * (4 * ["in"] + 4 * ["out"]), *5 * ["in"]]
    with receiver() as hook:
        hooks = (WebhookConfig(url=hook.url, on=("full",)),)
        with (
            coordinator(broker, None, clock, areas=AREAS, webhooks=hooks) as site,
            webhooks.Webhooks(site, {}),
            uplink(broker, "both", clock=clock) as camera,
        ):
            sees(camera)
            clock.seconds = DAY
            deliver(camera, *(passage(None, HOUR + 600 * n, direction=way) for n, way in enumerate(ways)))
            wait_for(hook.kinds)
    assert [alert["count"] for alert in hook.tries] == [5]


def test_each_chat_gets_its_own_shape_and_a_name_stays_text(broker):
    areas, posts = {"hall": AreaConfig(name="R&D <!here> @all *a* :x: {{b}}", capacity=4)}, {}
    for format_ in ("text", "discord", "teams"):
        with receiver() as hook, filled(broker, hook, areas, format=format_):
            (posts[format_],) = wait_for(lambda: hook.tries)
    line = time.strftime("%d %b %H:%M UTC: R&D %%s is full: 4 of 4 inside.", time.gmtime(START))
    assert posts["text"] == {"text": line % "\uff1c!here\uff1e \uff20all \uff0aa\uff0a \uff1ax: {{b}}"}
    assert posts["discord"] == {
        "content": line % r"\<!here\> \@all \*a\* \:x: {{b}}",
        "allowed_mentions": {"parse": []},
    }
    run = {"type": "TextRun", "text": line % "<!here> @all *a* :x: { {b}}"}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [{"type": "RichTextBlock", "inlines": [run]}]}
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    assert posts["teams"] == {"type": "message", "attachments": [attachment]}


def test_faults_that_last_raise_one_alert_each(broker, monkeypatch):
    monkeypatch.setattr(alerts, "FAULT_S", 0.2)
    with receiver() as hook, served(broker, areas=AREAS, webhooks=(WebhookConfig(url=hook.url),), web=None):
        with uplink(broker, name="Front") as entry:
            deliver(entry, passage(0))
            entry.set_health(Health(camera="covered"))
            wait_for(hook.kinds)
        wait_for(lambda: len(hook.taken) > 1)
    doubtful, offline = hook.taken.values()
    assert (doubtful["alert"], doubtful["count"]) == ("doubtful", 1)
    assert "camera covered" in doubtful["reasons"][0]
    assert (offline["alert"], offline["area"], offline["node"]) == ("node_offline", "hall", "front-in")


@pytest.mark.parametrize(
    ("limit", "counts", "raised_at"),
    [
        (40, [39, 40, 39, 40, 37, 41, 36, 39, 42], [40, 42]),
        (3, [3, 2, 3, 2, 1, 2, 3], [3, 3]),
        (1, [1, 2, 0, 1], [1, 1]),
    ],
)
def test_a_count_that_hovers_at_its_limit_alerts_once(limit, counts, raised_at):
    rules = alerts.AlertRules(CoordinatorConfig(areas={"hall": AreaConfig(alert_at=limit)}), ())
    assert [alert.count for count in counts for alert in rules.see_count("hall", count, 0)] == raised_at


def test_a_brief_fault_or_a_brief_recovery_raises_nothing():
    rules = alerts.AlertRules(CoordinatorConfig(areas={"hall": AreaConfig()}), ())
    faulty = [*range(10), *range(20, 60), *range(70, 100), *range(140, 160)]
    assert [second for second in range(160) if rules._rises("a", second in faulty, second)] == [35, 155]


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        (f"{{url: example.org/{SECRET}}}", "is not a web address"),
        (f"{{url: 'https://example.org/{SECRET} x'}}", "is not a web address"),
        (f"{{url: 'file:///{SECRET}'}}", "is not a web address"),
        (f"{{url: 'https://example.org/{SECRET}', on: [ful]}}", "did you mean 'full'"),
        (f"{{url: 'https://example.org/{SECRET}', on: []}}", "is empty"),
        (f"{{https://example.org/{SECRET}}}", "webhooks"),
    ],
)
def test_a_wrong_webhook_is_explained_without_its_address(tmp_path, hook, words):
    path = tmp_path / "a.yaml"
    path.write_text(
        f"broker: mqtt://localhost\nstate_dir: s\ncoordinator: {{areas: [a], webhooks: [{hook}]}}"
    )
    with pytest.raises(UsageError, match=words) as error:
        load_config(path)
    assert SECRET not in str(error.value)
