"""A client verifies its broker, whatever date either of them believes."""

import socket
import ssl
import threading
import time

import pytest
from msgspec.structs import replace

from doortally.config.services import BrokerConfig
from doortally.config.values import DAY
from doortally.errors import UsageError
from doortally.fleet.laptop import authority
from doortally.protocol import tls
from doortally.system.passwords import hash_password, verify_password
from support.boards import Board, Laptop
from support.site import deliver, passage

NOW = time.time()
ENDED, NOT_BEGUN, CURRENT = (NOW - 9 * DAY, NOW - DAY), (NOW + DAY, NOW + 9 * DAY), (NOW - DAY, NOW + DAY)


def handshake(tmp_path, issuer, trusted, dates=CURRENT, server_name="hub.local"):
    identity = authority.issue(issuer, ["hub.local"], *dates)
    (tmp_path / "server.pem").write_text(identity.cert + identity.key)
    (tmp_path / "ca.crt").write_text(trusted.cert if trusted else "")
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "server.pem")
    near, far = socket.socketpair()
    server = serving.wrap_socket(far, server_side=True, do_handshake_on_connect=False)

    def serve():
        with server, pytest.raises(OSError):  # noqa: PT011, PT012 (it ends when the client goes)
            server.do_handshake()
            while True:
                server.sendall(b"x")

    thread = threading.Thread(target=serve)
    thread.start()
    broker = BrokerConfig(
        url="mqtts://127.0.0.1", ca=trusted and tmp_path / "ca.crt", server_name=server_name
    )
    try:
        with tls.client_context(broker).wrap_socket(near, server_hostname="127.0.0.1") as client:
            return client.recv(1) == b"x"
    except ssl.SSLCertVerificationError:
        return False
    finally:
        thread.join()


@pytest.fixture(params=[False, True], ids=["clock unset", "clock set"])
def clock_is_set(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tls, "SYNCHRONISED", tmp_path if request.param else tmp_path / "absent")
    return request.param


@pytest.mark.parametrize("dates", [CURRENT, ENDED, NOT_BEGUN])
def test_dates_never_stop_a_sites_own_devices_and_never_let_an_impostor_in(tmp_path, clock_is_set, dates):
    site, other = authority.new_authority("lib", NOW), authority.new_authority("lib", NOW)
    assert handshake(tmp_path, site, site, dates)
    assert not handshake(tmp_path, other, site, dates)
    assert not handshake(tmp_path, site, site, dates, server_name="exit.local")
    assert not handshake(tmp_path, site, site, dates, server_name=None)


@pytest.mark.parametrize("dates", [ENDED, NOT_BEGUN])
def test_another_authoritys_dates_count_once_the_clock_is_set(tmp_path, clock_is_set, dates, monkeypatch):
    monkeypatch.setattr(authority, "SITE_AUTHORITY", "The building")
    building = authority.new_authority("it", NOW)
    assert handshake(tmp_path, building, building)
    assert handshake(tmp_path, building, building, dates) != clock_is_set


def test_with_no_ca_only_public_authorities_are_trusted(tmp_path):
    assert not handshake(tmp_path, authority.new_authority("lib", NOW), None)


def test_a_stolen_devices_certificate_signs_no_broker(tmp_path):
    site = authority.new_authority("lib", NOW)
    stolen = authority.issue(site, ["exit.local"], *CURRENT)
    assert not handshake(tmp_path, stolen, replace(site, cert=site.cert + stolen.cert))


@pytest.mark.parametrize("date", ["1970-01-02", "2099-01-01"])
def test_a_broker_with_a_wrong_date_admits_its_devices(tmp_path, date):
    laptop = Laptop(tmp_path / "laptop")
    laptop.run("make")
    with Board(tmp_path / "hub", laptop.card("hub"), clock=date) as hub, laptop.subscriber("sign") as sign:
        logged = int((hub.layout.root / "broker-cwd/log").read_text().partition(":")[0])
        assert tls.date(logged % 2**32) == date
        deliver(hub.running["node-front-in"], passage())
        sign.wait("doortally/areas/hall/count", b"1")


def test_unusable_files_are_named(tmp_path):
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(UsageError, match=r"broker\.ca: .*absent cannot be read"):
        tls.client_context(BrokerConfig(url="mqtts://hub", ca=tmp_path / "absent"))
    with pytest.raises(UsageError, match=r"broker\.ca: .*junk is not a certificate"):
        tls.client_context(BrokerConfig(url="mqtts://hub", ca=tmp_path / "junk"))
    with pytest.raises(UsageError, match=r"broker\.cert: .* is not a certificate and its own"):
        tls.client_context(BrokerConfig(url="mqtts://hub", cert=tmp_path / "junk", key=tmp_path / "junk"))


def test_the_warning_starts_90_days_ahead():
    pem = authority.issue(authority.new_authority("lib", NOW), ["hub"], 0, 100 * DAY).cert.encode()
    assert tls.expiry_warning(pem, 9.9 * DAY) == ""
    assert "ends on 1970-04-11" in tls.expiry_warning(pem, 10.1 * DAY)
    assert "ended on 1970-04-11" in tls.expiry_warning(pem, 101 * DAY)


def test_a_password_matches_only_its_own_hash():
    stored = hash_password("café")
    assert stored != hash_password("café")
    assert verify_password("café", stored)
    assert not verify_password("cafe", stored)
    assert not any(verify_password("", junk) for junk in ("", "scrypt$$", "scrypt$zz$00", "é"))
