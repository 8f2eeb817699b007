"""The card: the one file that makes a board a device of a site. See docs/installing.md."""

import hashlib
import hmac
import ipaddress
import re
import ssl
from typing import Annotated, Literal

from msgspec import Struct

from doortally.config.services import CameraConfig, CoordinatorConfig
from doortally.config.values import Address, Id, Listen, Prefix, parse_address
from doortally.config.yamlfile import Invalid, Parse, matching, quote, within
from doortally.protocol.messages import encode
from doortally.system.passwords import hash_password

FORMAT = 1
FILE = "doortally.yaml"
HISTORY_FILE = "doortally-history.bin"
# A device with more than the first number of cameras should be measured by `doortally bench`.
UNMEASURED_CAMERAS, MAX_CAMERAS = 4, 64
FIRST_PAGE_PORT = 8443

# What a login may do. mosquitto.py turns each into topics.
Access = Literal["node", "coordinator", "device", "installer", "counts", "events"]
PageLogin = Literal["page", "reader", "viewer"]
Purpose = Literal["login", "page", "reader", "viewer", "salt", "admin"]


def _ssid(text: str) -> str:
    if not 1 <= len(text.encode()) <= 32:
        raise ValueError("is no network's name; those have 1 to 32 bytes")
    return text


def _country(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{2}", text):
        raise ValueError("is not a country code; use its two letters, as in PT, GB or US")
    return text.upper().replace("UK", "GB")


def parse_certificates(text: str) -> str:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError, TypeError):
        raise ValueError("is not a certificate in PEM format; copy the file again") from None
    return text.strip() + "\n"


def _host(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        labels = r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
        if len(text) > 253 or not re.fullmatch(labels, text.lower()):
            raise ValueError(f"{quote(text)} is no IP address or host name; give one, with no port") from None
        return text.lower()


def _format(text: str) -> int:
    if text != str(FORMAT):
        raise ValueError(f"this release reads format {FORMAT}; use the same release on laptop and device")
    return FORMAT


Ssid = Annotated[str, Parse(_ssid)]
WifiPassword = Annotated[
    str,
    matching(
        r"[ -~]{8,63}|[0-9a-fA-F]{64}",
        "is no Wi-Fi password, which has 8 to 63 ASCII characters; put it in 'straight single quotes'",
    ),
]
Host = Annotated[str, Parse(_host)]
Country = Annotated[str, Parse(_country)]
Certificates = Annotated[str, Parse(parse_certificates)]
Line = Annotated[
    str, matching(r"(?=\S)[^\x00-\x1f\x7f]{1,256}(?<=\S)", "must be one line, with no outer spaces")
]
Key = Annotated[str, matching("[0-9a-f]{64}", "is damaged; copy the file again")]
User = Annotated[str, matching(r"[a-z]+(\.[a-z0-9_-]{1,64})?", "is damaged; copy the file again")]
Hash = Annotated[str, matching(r"[A-Za-z0-9$+/=]{112}", "is damaged; copy the file again")]
Port = Annotated[int, within(1024, 65535)]
Remote = Annotated[Address, Parse(lambda text: parse_address(text.removeprefix("mqtts://"), 8883))]


def derive(key: str, purpose: Purpose, name: str = "") -> bytes:
    """One of the secrets that a device's key stands for. None reveals the key, or another."""
    return hmac.digest(bytes.fromhex(key), f"{purpose} {name}".encode(), "sha256")


def broker_password(key: str, user: str) -> str:
    return derive(key, "login", user)[:16].hex()


def page_password(key: str, purpose: PageLogin) -> str:
    """80 bits to type on a phone, in letters that do not look alike."""
    letters = "".join("abcdefghjkmnpqrstuvwxyz023456789"[byte % 32] for byte in derive(key, purpose)[:16])
    return "-".join(letters[start : start + 4] for start in range(0, 16, 4))


def page_password_hash(key: str, purpose: PageLogin) -> str:
    """The same each time, so that a service's files change only when its settings do."""
    return hash_password(page_password(key, purpose), derive(key, "salt")[:16])


def host_name(site: str, device: str) -> str:
    return f"{site}-{device}".replace("_", "-").strip("-")


class Network(Struct, frozen=True, kw_only=True):
    """With no password, an open one."""

    ssid: Ssid
    password: WifiPassword | None = None
    hidden: bool = False


class Wifi(Network, frozen=True, kw_only=True):
    """`others` are tried when the first network is not there, which is how a site moves to a new one."""

    country: Country
    others: tuple[Network, ...] = ()


class Camera(CameraConfig, frozen=True, kw_only=True):
    """Its source is on the device, so a path from the laptop's folder would mean nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"picamera:\d+|(?i:rtsps?|https?)://.+|/.+", self.source):
            raise Invalid(
                "source",
                "is not a camera of the device; use picamera:0, /dev/video0, rtsp://... or http://...",
            )


class Identity(Struct, frozen=True, kw_only=True):
    """A certificate, with those that lead to the authority, and its private key."""

    cert: Certificates
    key: str


class Login(Struct, frozen=True, kw_only=True):
    access: Access
    commands: bool = False
    hash: Hash


class Building(Struct, frozen=True, kw_only=True):
    """A building's own broker, which a bridge keeps informed."""

    address: Remote
    tls: bool = True
    username: Line | None = None
    password: Line | None = None
    commands: bool = False

    def __post_init__(self) -> None:
        if self.password and not self.username:
            raise Invalid("username", "is missing; a password needs one")


class Bridge(Building, frozen=True, kw_only=True):
    authority: Certificates | None = None


class Hub(Struct, frozen=True, kw_only=True):
    """What only the coordinator's board holds."""

    settings: CoordinatorConfig
    bridge: Bridge | None = None
    logins: dict[User, Login]
    broker: Identity


class Card(Struct, frozen=True, kw_only=True):
    """`issued` rises with every change, so that an old card cannot bring back a revoked login."""

    format: Annotated[int, Parse(_format)]
    site: Id
    device: Id
    issued: int
    wifi: Wifi | None = None
    cameras: dict[Id, Camera] = {}
    # Where the broker is dialled, and the name in its certificate.
    broker: Listen
    broker_name: Line
    time_server: Host | None = None
    prefix: Prefix
    pack: Line
    # Each camera's line and zones from a backup. They are used only where none have been drawn.
    drawings: dict[Id, str] = {}
    coordinator: Hub | None = None
    page: Identity | None = None
    authority: Certificates
    key: Key
    # Last, so that a file that was cut short lacks it.
    checksum: str

    def sum_up(self) -> str:
        """A checksum of what must fit the rest of the site, and so cannot be edited here."""
        hub = self.coordinator and (self.coordinator.logins, self.coordinator.broker)
        fixed = self.site, self.device, sorted(self.cameras), self.broker_name, self.prefix, self.issued
        return hashlib.sha256(encode((fixed, hub, self.page, self.authority, self.key))).hexdigest()[:16]

    def page_ports(self) -> dict[str | None, int]:
        """The port of each camera's page, and under None that of the coordinator's."""
        if not self.page:
            return {}
        ports: dict[str | None, int] = {None: FIRST_PAGE_PORT} if self.coordinator else {}
        return ports | {camera: port for port, camera in enumerate(self.cameras, FIRST_PAGE_PORT + 1)}
