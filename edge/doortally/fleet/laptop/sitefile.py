"""The site file: the areas, doors and devices of one site, as its installer writes them."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct, field

from doortally.config.camera_url import is_url, parse_url
from doortally.config.services import AreaConfig, CoordinatorConfig, ExpectedNode, SharedSettings
from doortally.config.values import Id, Prefix
from doortally.config.yamlfile import Invalid, suggest, within
from doortally.fleet.device import admin
from doortally.fleet.device.card import (
    FIRST_PAGE_PORT,
    MAX_CAMERAS,
    UNMEASURED_CAMERAS,
    Building,
    Camera,
    Host,
    Line,
    Port,
    Wifi,
    host_name,
)
from doortally.fleet.laptop.vault import PLAIN_PREFIX
from doortally.protocol.tracks import WAYS, ways_of

# A coordinator's card lists every login, and must stay within what a device reads.
MAX_DEVICES = 250
MAX_SITE_CAMERAS = 250
MAX_SUBSCRIBERS = 100


class Device(Struct, frozen=True, kw_only=True):
    """One board."""

    coordinator: bool = False
    # What the network's DHCP or DNS gives this board, for networks that do not carry .local names.
    address: Host | None = None
    wifi: bool = True
    page: bool = True
    # How many cameras `doortally bench` says that it holds.
    holds: Annotated[int, within(0, 10_000)] | None = None
    cameras: dict[Id, Camera] = {}

    def __post_init__(self) -> None:
        if not self.cameras and not self.coordinator:
            raise Invalid("cameras", "is missing; give the device a camera, or 'coordinator: true'")
        most = MAX_CAMERAS if self.holds is None else min(self.holds, MAX_CAMERAS)
        if len(self.cameras) > most:
            raise Invalid("cameras", f"has over the {most} that it holds; give the others to another device")
        sources = [camera.source for camera in self.cameras.values()]
        for name, camera in self.cameras.items():
            if camera.source.startswith(("picamera:", "/dev/")) and sources.count(camera.source) > 1:
                raise Invalid(f"cameras.{name}.source", "is another camera's too; give each its own")


class Subscriber(Struct, frozen=True, kw_only=True):
    access: Literal["counts", "events"] = "events"
    commands: bool = False


class BridgeEntry(Building, frozen=True, kw_only=True):
    """With no `ca`, the building's broker needs a certificate from a public authority."""

    ca: Path | None = None


class SiteFile(SharedSettings, frozen=True, kw_only=True):
    site: Id
    time_server: Host | None = None
    wifi: Wifi | None = None
    devices: dict[Id, Device]
    subscribers: dict[Id, Subscriber] = field(default_factory=dict)
    bridge: BridgeEntry | None = None
    port: Port = 8883
    # Left out, it is the one that the site got when it was first made.
    prefix: Prefix | None = None
    pack: Line = "lbp"

    def __post_init__(self) -> None:
        for key, count, most in (
            ("devices", len(self.devices), MAX_DEVICES),
            ("devices", len(self.cameras), MAX_SITE_CAMERAS),
            ("subscribers", len(self.subscribers), MAX_SUBSCRIBERS),
        ):
            if count > most:
                raise Invalid(key, f"a site holds up to {most} of each; divide this one into several")
        if sum(device.coordinator for device in self.devices.values()) != 1:
            raise Invalid("devices", "needs exactly one with 'coordinator: true'")
        if 0 <= self.port - FIRST_PAGE_PORT <= len(self.devices[self.hub].cameras):
            raise Invalid("port", "is that of a page; use another, such as 8883")
        prefix = self.prefix or PLAIN_PREFIX
        roots = (f"{prefix}/", f"{prefix}-link/", f"{admin.ROOT}/")
        if roots[0].startswith(roots[2]):
            raise Invalid("prefix", "is kept for the installer's own messages; use another")
        discovery = f"{self.home_assistant_prefix}/"
        # Subscribers may read all of the discovery prefix.
        if any(root.startswith(discovery) or discovery.startswith(root) for root in roots):
            raise Invalid("prefix", "overlaps home_assistant_prefix; give them different first words")
        if not self.time_zone and any(area.daily_reset is not None for area in self.areas.values()):
            raise Invalid("time_zone", "is missing, and daily_reset needs it; add one such as Europe/Lisbon")
        self._check_devices()
        self.settings()

    def _check_devices(self) -> None:
        taken: dict[str, str] = {}
        for name, device in self.devices.items():
            if not 1 <= len(host_name(self.site, name)) <= 63:
                raise Invalid(
                    f"devices.{name}", "makes, with the site's id, too long a host name; shorten it"
                )
            claims = [f"the address {host}" for host in self.hosts(name)]
            for claim in claims + [f"a camera '{camera}'" for camera in device.cameras]:
                if taken.setdefault(claim, name) != name:
                    raise Invalid(f"devices.{name}", f"has {claim}, as '{taken[claim]}' does; change one")
            for key, camera in device.cameras.items():
                if camera.door not in self.doors:
                    remedy = suggest(camera.door, self.doors) if self.doors else "declare it under 'doors'"
                    raise Invalid(
                        f"devices.{name}.cameras.{key}.door", f"there is no door '{camera.door}'; {remedy}"
                    )

    @property
    def hub(self) -> str:
        """The device that is the coordinator."""
        return next(name for name, device in self.devices.items() if device.coordinator)

    @property
    def cameras(self) -> dict[str, Camera]:
        return {name: camera for device in self.devices.values() for name, camera in device.cameras.items()}

    def hosts(self, device: str) -> list[str]:
        """A device's name on the local network, then any address. The last is the one to dial."""
        return [f"{host_name(self.site, device)}.local", *filter(None, [self.devices[device].address])]

    def settings(self) -> CoordinatorConfig:
        cameras = self.cameras
        return CoordinatorConfig(
            **{key: getattr(self, key) for key in SharedSettings.__struct_fields__},
            nodes={
                name: ExpectedNode(name=camera.name, door=camera.door, direction=camera.direction)
                for name, camera in cameras.items()
            },
            thumbnails=any(camera.thumbnails for camera in cameras.values()),
            streams=any(camera.streams for camera in cameras.values()),
        )

    def _is_reset(self, area: AreaConfig) -> bool:
        """A room is reset with its building."""
        return area.daily_reset is not None or bool(area.within and self._is_reset(self.areas[area.within]))

    def warnings(self) -> list[str]:
        """What is allowed, and yet will most likely give a wrong count."""
        watched = Counter(
            (each.door, way) for each in self.cameras.values() for way in ways_of(each.direction)
        )
        found = [
            f"door '{door}' has no camera with direction '{direction}', so whoever goes that way is not "
            "counted; add one, unless the door is one-way"
            for door in self.doors
            for direction in WAYS
            if not watched[door, direction]
        ]
        found += [
            f"door '{name}' has two cameras that count the same way; add 'views: same' if they see the same "
            "people, or 'views: side_by_side' if each has its own stretch of the line"
            for name, door in self.doors.items()
            if door.views is None and max(watched[name, way] for way in WAYS) > 1
        ]
        found += [
            f"area '{name}' has no daily_reset, so its count will drift until it is doubtful; give it a time "
            "at which it is always empty, or else set its count now and then"
            for name, area in self.areas.items()
            if not self._is_reset(area)
        ]
        found += [
            f"device '{name}' has {len(device.cameras)} cameras, and misses people if it is too slow; "
            "run `doortally bench` on it, and give its number of cameras as 'holds'"
            for name, device in self.devices.items()
            if device.holds is None and len(device.cameras) > UNMEASURED_CAMERAS
        ]
        joined = {area for door in self.doors.values() for area in (door.from_, door.to)}
        found += [
            f"area '{area}' has no door; add one under 'doors'" for area in self.areas if area not in joined
        ]
        found += [
            f"door '{name}' counts people into '{outer}' too, since it has no 'from'; "
            f"add 'from: {outer}' if it is an inner door, or else 'from: outside'"
            for name, door in self.doors.items()
            if door.from_ is None and door.to in self.areas and (outer := self.areas[door.to].within)
        ]
        for name, camera in self.cameras.items():
            try:
                if is_url(camera.source):
                    parse_url(camera.source)
            except ValueError as error:
                found.append(f"camera '{name}' will not start, because its address {error}")
        if self.wifi and "\N{NO-BREAK SPACE}" in self.wifi.ssid:
            found.append("wifi.ssid holds a no-break space, as text copied from an email may; type it again")
        if self.bridge and not self.bridge.tls:
            found.append("the bridge has no TLS: its password and the events cross the network in the clear")
        return found
