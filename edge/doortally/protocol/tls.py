"""TLS for boards that have no clock, and the warning that a certificate is about to end."""

import datetime
import ssl
from pathlib import Path
from typing import Any

from doortally.config.services import BrokerConfig
from doortally.config.values import DAY
from doortally.errors import UsageError

WARN_S = 90 * DAY
# The organisation named in every authority that `doortally site` makes.
SITE_AUTHORITY = "doortally site"
# OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which the ssl module passes on but does not name.
_NO_CHECK_TIME = 0x200000
SYNCHRONISED = Path("/run/systemd/timesync/synchronized")


class _Context(ssl.SSLContext):
    """Expects `server_name` in the certificate, whatever address was dialled."""

    server_name: str | None = None

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_socket(*arguments, **options)


def client_context(broker: BrokerConfig) -> ssl.SSLContext:
    """Always verifies the broker's chain and name. Its dates are verified only where they mean something.

    A site's own authority withdraws trust by being replaced, not by the calendar, so its dates never stop the
    count. Another private authority's count once the clock is known to be right. A public one's always do: a
    board that reaches a public broker reaches a time server too.
    """
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = broker.server_name
    if broker.ca is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(broker.ca)
        except OSError as error:
            raise UsageError(f"broker.ca: {broker.ca} {_fault(error, 'a certificate')}") from None
        names = (name for authority in context.get_ca_certs() for name in authority["subject"])
        if not SYNCHRONISED.exists() or (("organizationName", SITE_AUTHORITY),) in names:
            context.verify_flags |= _NO_CHECK_TIME
    if broker.cert:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(broker.cert, broker.key, password="")
        except OSError as error:
            fault = _fault(error, "a certificate and its own unencrypted key")
            raise UsageError(f"broker.cert: {broker.cert} with {broker.key} {fault}") from None
    return context


def _fault(error: OSError, wanted: str) -> str:
    if isinstance(error, ssl.SSLError):
        return f"is not {wanted}; give it in PEM format"
    return f"cannot be read ({error.strerror}); check the path and its owner"


def expiry(certificate: Path | bytes) -> float:
    """The Unix time at which the first certificate in a PEM file, or in its bytes, ends."""
    from cryptography import x509

    pem = certificate.read_bytes() if isinstance(certificate, Path) else certificate
    return x509.load_pem_x509_certificate(pem).not_valid_after_utc.timestamp()


def date(time: float) -> str:
    return datetime.datetime.fromtimestamp(time, datetime.UTC).date().isoformat()


def expiry_warning(certificate: Path | bytes, now: float) -> str:
    """A sentence about a certificate that ends within 90 days, or "" about any other."""
    try:
        ends = expiry(certificate)
    except (OSError, ValueError):
        return "the certificate cannot be read; check its path"
    if ends - now > WARN_S:
        return ""
    verb = "ends" if ends > now else "ended"
    return f"the certificate {verb} on {date(ends)}; renew it with `doortally site push`"
