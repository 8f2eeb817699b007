"""The configuration of a node and of a coordinator: one schema for both. See docs/configuration.md."""

import os
from pathlib import Path
from typing import ClassVar, Literal
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from msgspec import Struct, field
from msgspec.structs import replace

from doortally.config.lines import check_lines
from doortally.config.manager import MAX_WEBHOOKS, UNASKED_SIGN, BacnetConfig, SignConfig, WebhookConfig
from doortally.config.values import (
    DAY,
    TRAITS,
    Address,
    Aspect,
    Capacity,
    Duration,
    Fingerprints,
    FloorLine,
    FrameRate,
    Id,
    InsidePoint,
    Listen,
    Match,
    Name,
    PasswordHash,
    Point,
    Prefix,
    Size,
    TimeOfDay,
    TimeZone,
    Transport,
    parse_address,
)
from doortally.config.yamlfile import Invalid, beside, read_yaml, suggest
from doortally.errors import UsageError

# Which ways a camera counts. It is a word that people type, and `protocol` stands on this layer.
Direction = Literal["in", "out", "both"]
# Whether a door's cameras see the same people, or each has its own stretch of the line.
Views = Literal["same", "side_by_side"]
# As a door's `from` or `to`, this is the same as leaving the key out.
OUTSIDE = "outside"
MAX_NESTING = 16


class BrokerConfig(Struct, frozen=True, kw_only=True):
    """Where the MQTT broker is, and how this device proves who it is."""

    shorthand: ClassVar[str] = "url"
    lenient: ClassVar[bool] = True

    url: str
    # `false` is the outright wish for no TLS that plain mqtt:// needs beyond loopback.
    tls: bool | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    # The name in the broker's certificate, where that is not the host in `url`.
    server_name: str | None = None
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    # Left out, MQTT 5 is tried first.
    protocol: Literal["5", "3.1.1"] | None = None

    def __post_init__(self) -> None:
        if not self.url.lower().startswith(("mqtt://", "mqtts://")):
            raise Invalid("url", "must start with mqtts:// or mqtt://; write it like mqtt://127.0.0.1:1883")
        try:
            address = self.address
        except ValueError as error:
            raise Invalid("url", str(error)) from None
        if address.port == 0:
            raise Invalid("url", "has port 0; give the broker's port")
        if self.tls is not None and self.tls != self.secure:
            raise Invalid("tls", "contradicts the url; use mqtts:// for TLS and mqtt:// for none")
        if not self.secure and not address.loopback and self.tls is None:
            raise Invalid(
                "url",
                "plain mqtt:// is for loopback only; use mqtts://, or say outright that you want no TLS: "
                f"broker: {{url: 'mqtt://{address}', tls: false}}",
            )
        if not self.secure and (self.ca or self.cert):
            raise Invalid("url", "is plain, so the certificates would go unused; use mqtts://")
        if (self.cert is None) != (self.key is None):
            raise Invalid("key" if self.cert else "cert", "is missing; give both cert and key")
        if self.password is not None and self.password_file:
            raise Invalid("password_file", "is given beside password; keep one")
        if (self.password is not None or self.password_file) and not self.login[0]:
            raise Invalid("username", "is missing; a password needs one")

    @property
    def secure(self) -> bool:
        return self.url.lower().startswith("mqtts://")

    @property
    def address(self) -> Address:
        place = self.url.partition("://")[2].rpartition("@")[2].removesuffix("/")
        return parse_address(place, 8883 if self.secure else 1883)

    @property
    def login(self) -> tuple[str | None, str | None]:
        """The user name and password, from their keys or from the url."""
        user, _, password = self.url.partition("://")[2].rpartition("@")[0].partition(":")
        return self.username or unquote(user) or None, self.password or unquote(password) or None

    def __repr__(self) -> str:
        return f"BrokerConfig({self.address})"


class WebConfig(Struct, frozen=True, kw_only=True):
    """A page. Beyond loopback it needs TLS and a login."""

    shorthand: ClassVar[str] = "listen"

    listen: Listen = Address("127.0.0.1", 8080)
    cert: Path | None = None
    key: Path | None = None
    username: str = "admin"
    password_hash: PasswordHash | None = None
    # Of the user `reader`, who may only read the HTTP API and the metrics.
    reader_hash: PasswordHash | None = None
    # Of the user `viewer`, who may look at the coordinator's page but not change anything or see pictures.
    viewer_hash: PasswordHash | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise Invalid("key" if self.cert else "cert", "is missing; give both cert and key")
        if self.viewer_hash and not self.password_hash:
            raise Invalid("viewer_hash", "needs password_hash, without which anybody may change anything")
        if not self.listen.loopback and not (self.cert and self.password_hash):
            raise Invalid(
                "listen",
                "beyond loopback a page needs TLS and a login; add cert, key and password_hash "
                "(`doortally site` makes them), or listen on 127.0.0.1",
            )


class CameraConfig(Struct, frozen=True, kw_only=True):
    """What an installer chooses for one camera."""

    name: Name | None = None
    door: Id
    direction: Direction
    source: str
    rotate: Literal[0, 90, 180, 270] = 0
    # What a local camera is asked for. A recording with no time stamps plays at `fps`.
    size: Size | None = None
    fps: FrameRate | None = None
    # The true shape of a picture that the camera squeezes.
    aspect: Aspect | None = None
    # What RTSP must use. Left out, TCP is tried first.
    transport: Transport | None = None
    # The fingerprint that the camera's TLS certificate must have. Left out, the first one met is trusted.
    certificate: Fingerprints = ()
    # People's feet cross `floor_line`, and `inside` is any point on the area's side of it.
    floor_line: FloorLine | None = None
    inside: InsidePoint | None = None
    # Faces cross `line`, towards the camera.
    line: tuple[Point, Point] | None = None
    ignore: tuple[tuple[Point, ...], ...] = ()
    # False counts only the people whose face was seen.
    hidden_faces: bool = True
    # What is described of each person, so that an exit can be matched to an entry.
    match: Match = TRAITS
    # Whether pictures may leave this node, sealed, for the coordinator's page.
    thumbnails: bool = False
    streams: bool = False

    def __post_init__(self) -> None:
        if not self.source.strip():
            raise Invalid("source", "is empty; give a file, a folder, a camera or a stream's address")
        if self.line and self.line[0] == self.line[1]:
            raise Invalid("line", "has no length; give two different points")
        check_lines(self.direction, self.floor_line, self.inside, self.line)
        if any(len(zone) < 3 for zone in self.ignore):
            raise Invalid("ignore", "has a zone with under three corners; give each at least three")


class NodeConfig(CameraConfig, frozen=True, kw_only=True):
    """With no `area`, its door is one that the coordinator declares."""

    id: Id
    area: Id | None = None
    web: WebConfig | None = None


class AreaConfig(Struct, frozen=True, kw_only=True):
    """`max_dwell` is in seconds, and `daily_reset` in the coordinator's `time_zone`."""

    name: Name | None = None
    capacity: Capacity | None = None
    # The area that this one lies inside, and whose count includes its people.
    within: Id | None = None
    # Left out, a visit ends after 12 hours and its person stays in the count.
    max_dwell: Duration | None = None
    daily_reset: TimeOfDay | None = None
    # From this count on, the area is nearly full.
    alert_at: Capacity | None = None
    sign: SignConfig = UNASKED_SIGN


class DoorConfig(Struct, frozen=True, kw_only=True):
    """Direction `in` leads from `from_` to `to`."""

    name: Name | None = None
    from_: Id | None = field(default=None, name="from")
    to: Id | None = None
    # Needed where two cameras count the same way.
    views: Views | None = None


class ExpectedNode(Struct, frozen=True, kw_only=True):
    """A node that should be there. It is refused if it claims another place than is given here."""

    name: Name | None = None
    area: Id | None = None
    door: Id | None = None
    direction: Direction | None = None


class SharedSettings(Struct, frozen=True, kw_only=True):
    """The keys that a site file and a coordinator's own file share."""

    name: Name | None = None
    areas: dict[Id, AreaConfig]
    doors: dict[Id, DoorConfig] = {}
    time_zone: TimeZone | None = None
    retention: Duration = 30 * DAY
    home_assistant: bool = True
    home_assistant_prefix: Prefix = "homeassistant"
    webhooks: tuple[WebhookConfig, ...] = ()
    bacnet: BacnetConfig | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone or "UTC")


class CoordinatorConfig(SharedSettings, frozen=True, kw_only=True):
    # Only where several coordinators share a broker and a prefix.
    id: Id | None = None
    nodes: dict[Id, ExpectedNode] = {}
    # Whether Home Assistant hears through a bridge, which keeps its own state at <prefix>/bridge/status.
    bridged: bool = False
    # A second broker, which is sent the totals alone.
    totals_broker: BrokerConfig | None = None
    thumbnails: bool = False
    streams: bool = False
    # None (`web: null`) serves no page. Left out, the page is on loopback.
    web: WebConfig | None = WebConfig()

    def __post_init__(self) -> None:
        if not self.areas:
            raise Invalid("areas", "is empty; name at least one, as in areas: {hall: {capacity: 40}}")
        if len(self.webhooks) > MAX_WEBHOOKS:
            raise Invalid("webhooks", f"has over {MAX_WEBHOOKS}; let one of them pass alerts on")
        places = {f"nodes.{name}.area": node.area for name, node in self.nodes.items()}
        for name, door in self.doors.items():
            start, end = self.sides(name)
            if start == end:
                raise Invalid(f"doors.{name}", "leads nowhere; give it a 'from' and a 'to' that differ")
            places |= {f"doors.{name}.from": start and door.from_, f"doors.{name}.to": end and door.to}
        places |= {f"areas.{name}.within": area.within for name, area in self.areas.items()}
        for key, area in places.items():
            if area is not None and area not in self.areas:
                raise Invalid(key, f"there is no area '{area}'; {suggest(area, self.areas)}")
        for name in self.areas:
            self._check_nesting(name)

    def _check_nesting(self, name: str) -> None:
        area = name
        for _ in range(MAX_NESTING):
            if (outer := self.areas[area].within) is None:
                return
            if outer == name:
                raise Invalid(f"areas.{name}.within", "puts the area inside itself; name a larger area")
            area = outer
        raise Invalid(f"areas.{name}.within", f"leads round in a circle or over {MAX_NESTING} areas deep")

    def sides(self, door: str) -> tuple[str | None, str | None]:
        """The areas that a declared door leads from and to. None is outside."""
        start, end = (
            None if area == OUTSIDE and area not in self.areas else area
            for area in (self.doors[door].from_, self.doors[door].to)
        )
        return start, end


class Config(Struct, frozen=True, kw_only=True):
    """With no `state_dir`, which only `run` and `demo` allow, nothing is written to disk."""

    broker: BrokerConfig
    state_dir: Path | None = None
    prefix: Prefix = "doortally"
    pack: str = "lbp"
    node: NodeConfig | None = None
    coordinator: CoordinatorConfig | None = None


def pack_beside(path: Path, pack: str) -> str:
    """A pack as the file at `path` gives it: a name, or a folder that is found from that file."""
    folder = "/" in pack or os.path.exists(path.parent / pack / "pack.yaml")  # noqa: PTH110 (never raises)
    return str(beside(path, pack)) if folder else pack


def load_config(path: Path, role: Literal["node", "coordinator"] | None = None) -> Config:
    """The configuration in `path`, which must describe `role`. Paths in it come back absolute."""
    config = read_yaml(path, Config)
    if getattr(config, role or "node") is None and getattr(config, role or "coordinator") is None:
        raise UsageError(f"{path}: {role or 'node or coordinator'}: is missing; add that section")
    if config.state_dir is None:
        raise UsageError(f"{path}: state_dir: is missing; name a folder for what must survive a restart")
    config = replace(config, pack=pack_beside(path, config.pack))
    if config.node and ":" not in config.node.source.partition("/")[0]:
        source = beside(path, config.node.source)
        if not os.path.exists(source) and os.path.exists(config.node.source):  # noqa: PTH110 (never raises)
            source = Path(config.node.source).absolute()
        config = replace(config, node=replace(config.node, source=str(source)))
    return config
