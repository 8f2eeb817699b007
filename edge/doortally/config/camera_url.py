"""A network camera's address, whose secrets must reach that camera and nothing else."""

import ipaddress
import re
from dataclasses import dataclass, field
from urllib.parse import quote

PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
MAX_LENGTH = 1000

_PLACE = re.compile(r"(?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?(?P<tail>[/?].*)?")
_HOW_TO_ENCODE = "in the password and after the host, write @ as %40, / as %2F and ? as %3F"


@dataclass(frozen=True, slots=True)
class CameraUrl:
    """It prints as its scheme, host and port. Cameras take secrets in the login, the path and the query."""

    scheme: str
    host: str
    stated_port: int | None
    login: str = field(repr=False)
    tail: str = field(repr=False)

    @property
    def port(self) -> int:
        return self.stated_port or PORTS[self.scheme]

    @property
    def secure(self) -> bool:
        return self.scheme in ("rtsps", "https")

    @property
    def place(self) -> str:
        return f"{self.host}:{self.stated_port}" if self.stated_port else self.host

    @property
    def socket_address(self) -> tuple[str, int]:
        return self.host.strip("[]"), self.port

    def __str__(self) -> str:
        return f"{self.scheme}://{self.place}"

    def with_secrets(self) -> str:
        """The whole address, with its login percent-encoded so that it can be read in only one way."""
        login = quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", self.login), safe="%:!$&*=")
        return f"{self.scheme}://{login}{'@' if login else ''}{self.place}{self.tail}"


def is_url(source: str) -> bool:
    return re.match(r"\s*[a-zA-Z][\w+.-]+:/", source) is not None


def resembles_url(source: str) -> bool:
    """Whether this may be an address whose scheme was left out or mistyped, and so a secret."""
    signs = r"(^|/)([0-9]+\.){3}[0-9]+[:/]|:[0-9]+/|:.*@|[?&]\w+=|(^|/)(rtsps?|https?)\W"
    return re.search(signs, source[:MAX_LENGTH], re.IGNORECASE | re.DOTALL) is not None


def parse_url(source: str) -> CameraUrl:
    """Raises `ValueError`, with a message that quotes nothing of the address.

    People paste passwords as they are, so each @ may be the one that ends the login. An address that leaves
    any doubt is refused, because a wrong reading would send part of the password to a stranger.
    """
    scheme, _, rest = source.strip().partition(":")
    scheme, rest = scheme.lower(), rest.lstrip("/")
    if scheme not in PORTS:
        raise ValueError("is no kind of camera; use rtsp://, http:// or a file's path")
    if len(rest) > MAX_LENGTH or re.search(r"[\x00-\x1f]", rest):
        raise ValueError(f"holds a line break, or over {MAX_LENGTH} characters; copy the address again")
    readings = []
    for start in (0, *(at.end() for at in re.finditer("@", rest))):
        login, place = rest[: max(start - 1, 0)], _PLACE.fullmatch(rest, start)
        # A password may hold anything, but a user's name holds no / or ?.
        if place and int(place["port"] or 0) < 65536 and not re.match(r"[^:]*[/?]", login):
            port = int(place["port"]) if place["port"] else None
            readings.append(CameraUrl(scheme, place["host"], port, login, place["tail"] or ""))
    if not readings:
        raise ValueError(f"names no host and port; write it as {scheme}://user:password@192.0.2.10/stream")
    certain = [url for url in readings if _is_certain(url, [other for other in readings if other is not url])]
    if len(certain) != 1:
        raise ValueError(f"does not show where its password ends; {_HOW_TO_ENCODE}")
    return certain[0]


def _is_certain(url: CameraUrl, others: list[CameraUrl]) -> bool:
    """Between several readings only a numeric host decides, and an @ after an = may be part of a query."""
    if "@" not in url.tail:
        return not others or (_is_numeric(url) and "=" not in url.login)
    if "=" not in url.tail.partition("@")[0]:
        return not (url.login or url.stated_port or ":" in url.tail.rpartition("@")[0])
    return not others or (_is_numeric(url) and not any(_is_numeric(o) or o.stated_port for o in others))


def _is_numeric(url: CameraUrl) -> bool:
    try:
        ipaddress.ip_address(url.socket_address[0])
    except ValueError:
        return False
    return True
