"""Each rule of the pages' guard, by trying what it forbids on a page of our own."""

import socket
import ssl
import time

import pytest
from msgspec.structs import replace

from doortally.app import coordinator as app_coordinator
from doortally.config.manager import SignConfig
from doortally.config.services import AreaConfig, DoorConfig, WebConfig
from doortally.config.values import Address
from doortally.errors import UsageError
from doortally.web import logins
from doortally.web.guard import STATIC, Guarded
from doortally.web.server import serve
from support.pages import LOOPBACK, PASSWORD, READER_PASSWORD, VIEWER_PASSWORD, Client, secured, served

COMMAND = "/page/areas/hall/command"
SET_SEVEN = {"id": "a", "command": "set_count", "count": 7}
READER = ("reader", READER_PASSWORD)


@pytest.fixture
def site(broker, tmp_path):
    with served(broker, web=secured(tmp_path), streams=True) as service:
        yield service


@pytest.fixture
def open_site(broker):
    with served(broker) as service:
        yield service


def count(service):
    return service.snapshot().areas["hall"].count


def test_nothing_but_the_login_is_served_without_one(site):
    paths = ["/page/state", "/page/areas/hall", "/page/stills/front-in", "/page/thumbnails/x", "/metrics"]
    paths += ["/api/v1/areas", "/api/v1/areas/hall/events", "/api/v1/areas/hall/visits", "//page/state"]
    assert {path: site.page.ask(path).status for path in paths} == dict.fromkeys(paths, 401)
    assert site.page.ask(COMMAND, SET_SEVEN).status == 401
    assert site.page.ask("/static/../page/state").status == 404
    assert site.page.ask("/static/../guard.py").status == 404
    assert site.page.ask("/").body == (STATIC / "login.html").read_bytes()
    assert count(site) == 0


def test_a_session_lasts_until_logout_or_its_end(site, monkeypatch):
    cookie = site.page.log_in().headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=strict"} <= set(cookie.split("; "))
    assert site.page.json(COMMAND, SET_SEVEN)["count"] == 7
    site.page.json("/logout", {})
    assert site.page.ask("/page/state").status == 401

    monkeypatch.setattr(logins, "SESSION_S", -1)
    assert site.page.log_in().status == 200
    assert site.page.ask("/page/state").status == 401


@pytest.mark.parametrize("login", [("admin", "admin"), ("admin", ""), ("nobody", PASSWORD), READER])
def test_a_wrong_login_gets_no_session(site, login):
    answer = site.page.log_in(*login)
    assert (answer.status, answer.headers["Set-Cookie"]) == (403, None)


def test_the_reader_only_reads(site):
    for _ in range(10):
        assert site.page.ask("/metrics", login=READER).status == 200
    assert site.page.ask("/api/v1/areas/hall", login=("admin", PASSWORD)).json["count"] == 0
    assert site.page.ask("/page/stills/front-in", login=READER).status == 401
    assert site.page.ask(COMMAND, SET_SEVEN, login=READER).status == 401
    assert site.page.ask("/api/v1/areas/hall", SET_SEVEN, login=READER).status == 405
    assert count(site) == 0


def test_the_viewer_sees_counts_but_no_picture_and_changes_nothing(site):
    assert site.page.json("/login") == {"users": ["admin", "viewer"]}
    assert site.page.log_in("viewer", VIEWER_PASSWORD).status == 200
    state = site.page.json("/page/state")
    assert (state["view_only"], state["streams"]) == (True, False)
    for path in ("/page/visitors", "/page/areas/hall", "/api/v1/areas/hall/totals", "/sign/hall"):
        assert site.page.ask(path).status == 200
    refused = [site.page.ask(path) for path in ("/page/stills/front-in", "/page/thumbnails/x")]
    assert [answer.status for answer in (*refused, site.page.ask(COMMAND, SET_SEVEN))] == [403] * 3
    assert count(site) == 0
    site.page.json("/logout", {})
    assert site.page.ask("/page/state").status == 401


def test_a_page_with_nothing_to_view_has_no_viewer(tmp_path):
    web = replace(secured(tmp_path), username="chosen")
    with serve(Guarded(web, "node.html", []), web, "node.web") as url:
        page = Client(url, web.cert)
        assert (page.log_in("viewer", VIEWER_PASSWORD).status, page.json("/login")) == (403, {"users": []})


def test_a_sign_s_key_opens_that_sign_alone_until_its_number_changes(broker, tmp_path):
    web, areas = secured(tmp_path), {"hall": AreaConfig(), "lab": AreaConfig()}
    with served(broker, web=web, areas=areas) as site:
        site.page.log_in()
        key = site.page.json("/sign/hall/state")["key"]
    with served(broker, web=web, areas=areas) as site:
        assert [site.page.ask(f"/sign/hall{part}?key={key}").status for part in ("", "/state")] == [200, 200]
        paths = ["/sign/lab/state", "/page/state", "/page/areas/hall", "/api/v1/areas/hall", "/metrics"]
        paths = [*(f"{path}?key={key}" for path in paths), "/sign/hall/state", "/sign/hall/state?key=%ff"]
        assert {site.page.ask(path).status for path in paths} == {401}
        assert site.page.ask(f"{COMMAND}?key={key}", SET_SEVEN).status == 401
    with served(broker, web=web, areas={"hall": AreaConfig(sign=SignConfig(link_number=2))}) as site:
        assert site.page.ask(f"/sign/hall/state?key={key}").status == 401


def test_a_room_s_sign_says_wait_while_its_door_leads_into_a_full_building(broker):
    areas = {
        "hall": AreaConfig(capacity=5),
        "cafe": AreaConfig(within="hall"),
        "lab": AreaConfig(within="hall"),
    }
    doors = {"street": DoorConfig(to="cafe"), "inner": DoorConfig(from_="hall", to="lab")}
    with served(broker, areas=areas, doors=doors) as site:
        for count, expected in ((4, ["Come in"] * 3), (5, ["Please wait", "Please wait", "Come in"])):
            site.page.json(COMMAND, {"id": str(count), "command": "set_count", "count": count})
            assert [site.page.json(f"/sign/{area}/state")["message"] for area in areas] == expected


def test_a_command_that_was_held_up_is_dropped(open_site):
    assert open_site.page.ask(f"{COMMAND}?before={time.time() - 1}", SET_SEVEN).status == 409
    assert count(open_site) == 0


def test_with_no_reader_hash_there_is_no_reader(broker, tmp_path):
    with served(broker, web=replace(secured(tmp_path), reader_hash=None)) as service:
        assert service.page.ask("/metrics", login=("reader", PASSWORD)).status == 401


def test_tries_are_limited_however_they_are_made(site, monkeypatch):
    monkeypatch.setattr(logins, "_ONE_ADDRESS", logins.Limit(0, 0, 5))
    watcher = Client(site.page.url, site.settings.web.cert)
    assert watcher.log_in().status == 200
    tries = [site.page.log_in("admin", "guess").status for _ in range(2)]
    tries += [site.page.ask("/metrics", login=("admin", "guess")).status for _ in range(2)]
    tries += [site.page.ask("/metrics", login=("admin", "guess"), X_Forwarded_For="127.0.0.9").status]
    assert tries == [403, 403, 401, 401, 429]
    # The right password must look no different, although this address has given it before.
    assert site.page.log_in().status == site.page.ask("/metrics", login=("admin", PASSWORD)).status == 429
    assert watcher.ask("/page/state").status == 200


def test_tries_come_back_with_time(site, monkeypatch):
    monkeypatch.setattr(logins, "_ONE_ADDRESS", logins.Limit(0, 2, 1))
    assert site.page.log_in("admin", "guess").status == 403
    time.sleep(0.6)
    assert site.page.log_in().status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec_Fetch_Site": "cross-site"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Type": "text/plain"}, 415),
        ({"Content_Type": "text/plain; application/json"}, 415),
        ({"Host": "other.example"}, 421),
    ],
)
def test_another_site_changes_nothing(open_site, headers, status):
    assert open_site.page.ask(COMMAND, SET_SEVEN, **headers).status == status
    assert count(open_site) == 0
    assert open_site.page.ask(COMMAND, SET_SEVEN, Origin=open_site.page.url.rstrip("/")).status == 200
    assert count(open_site) == 7


def test_with_no_login_only_loopback_names_are_answered(open_site):
    hosts = {"localhost:1": 200, "[::1]:80": 200, "127.0.0.1": 200, "127.0.0.1.example": 421, "": 421}
    hosts |= {"localhost.example": 421, "other.example@localhost": 421}
    assert {host: open_site.page.ask("/api/v1/areas", Host=host).status for host in hosts} == hosts


def test_every_answer_forbids_framing_caching_and_outside_code(open_site):
    for path in ("/", "/static/page.js", "/api/v1/areas", "/missing"):
        headers = open_site.page.ask(path).headers
        assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"", 400), (b"\xff", 400), (b'{"x":' + b"[" * 60_000, 400), (b" " * 70_000, 413)],
    ids=["empty", "binary", "nested", "large"],
)
def test_a_bad_body_is_refused_in_one_line(open_site, body, status):
    answer = open_site.page.ask(COMMAND, body)
    assert (answer.status, list(answer.json)) == (status, ["error"])


def test_a_renewed_certificate_is_used_with_no_restart(site, tmp_path):
    secured(tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError):
        site.page.ask("/")
    renewed = Client(site.page.url, tmp_path / "page.crt")
    assert renewed.ask("/").status == 200
    (tmp_path / "page.key").write_text("half written")
    assert renewed.ask("/").status == 200


def test_a_page_that_cannot_start_names_its_key(tmp_path):
    def start(web):
        with serve(Guarded(web, "node.html", []), web, "node.web"):
            pass

    with socket.create_server(("127.0.0.1", 0)) as taken:
        web = replace(LOOPBACK, listen=Address(*taken.getsockname()))
        with pytest.raises(UsageError, match=r"node\.web\.listen: .*already in use"):
            start(web)
    web = secured(tmp_path)
    web.key.write_text("nonsense")
    with pytest.raises(UsageError, match=r"node\.web\.cert: .*not a matching pair"):
        start(web)


@pytest.mark.parametrize("missing", [{"cert": None, "key": None}, {"password_hash": None}])
def test_beyond_loopback_needs_both_tls_and_a_login(tmp_path, missing):
    whole = {"cert": tmp_path, "key": tmp_path, "password_hash": secured(tmp_path).password_hash}
    with pytest.raises(Exception, match="needs TLS and a login"):
        WebConfig(listen=Address("0.0.0.0", 8443), **whole | missing)


def test_losing_the_default_port_does_not_stop_the_count(broker, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        web = replace(LOOPBACK, listen=Address(*taken.getsockname()))
        with pytest.raises(UsageError, match="already in use"), served(broker, web=web):
            pass
        monkeypatch.setattr(app_coordinator, "WebConfig", lambda: web)
        with served(broker, web=web) as service:
            assert service.page is None
    assert "Counting goes on with no page" in caplog.text
