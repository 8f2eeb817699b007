"""The way to the broker, one step at a time: its name, its port, its certificate, and this device's login."""

import secrets
import socket
import ssl
import time
from collections.abc import Callable

from doortally.config.services import BrokerConfig, Config
from doortally.errors import UsageError
from doortally.fleet.checks.findings import Finding
from doortally.protocol.link import Link
from doortally.protocol.tls import client_context

PATIENCE_S = 15.0
# OpenSSL's codes for a certificate of another name or address, and for one outside its dates.
_WRONG_NAME, _WRONG_DATE = (62, 64), (9, 10)


def reach(broker: BrokerConfig) -> Finding:
    def failed(detail: str, remedy: str) -> Finding:
        return Finding("broker", "failed", f"{broker.address} {detail}", remedy)

    try:
        with socket.create_connection(broker.address, PATIENCE_S) as connection:
            if broker.secure:
                client_context(broker).wrap_socket(connection, server_hostname=broker.address.host).close()
    except UsageError as error:
        return Finding.of("broker", error)
    except socket.gaierror:
        remedy = "switch the coordinator on; if the network does not carry .local names, give it an 'address'"
        return failed("is a name that nothing answers to", remedy)
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in _WRONG_NAME:
            return failed("has a certificate for another name", "dial that name, or give broker.server_name")
        if error.verify_code in _WRONG_DATE:
            return failed(
                "has a certificate that is out of date", "check this clock, or renew the certificate"
            )
        return failed("has a certificate of another authority", "use this site's card, or its broker.ca")
    except ConnectionRefusedError:
        return failed("refuses connections", "start the broker, and check the port")
    except (ssl.SSLError, ConnectionError):
        return failed("does not speak TLS with this device", "check the port, and mqtts:// against mqtt://")
    except OSError as error:
        return failed(
            f"is out of reach ({error.strerror or error})", "check cable or Wi-Fi, and any firewall"
        )
    return Finding("broker", "ok", f"{broker.address}, {'over TLS' if broker.secure else 'with no TLS'}")


def probe(config: Config) -> Link:
    """A connection with a service's login that neither replaces that service's own nor changes its status."""
    return Link(config.broker, f"{config.prefix}-check-{secrets.token_hex(4)}")


def log_in(link: Link, broker: BrokerConfig) -> Finding:
    # A first try may fail only because the broker does not know MQTT 5.
    wait(lambda: link.session or "it says" in (link.problem or ""))
    if link.session:
        return Finding("credentials", "ok", f"accepted as {broker.login[0] or 'anonymous'}")
    detail = (link.problem or "the broker does not answer").partition("; ")[0]
    remedy = (
        "push the coordinator's latest card, and copy this device's if it was revoked; or check the password"
    )
    return Finding("credentials", "failed", detail, remedy)


def wait(condition: Callable[[], object], seconds: float = PATIENCE_S) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(condition())
