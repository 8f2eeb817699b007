"""A site's folder on the laptop: the site file, its secrets, and the cards and logins made from both."""

import contextlib
import hashlib
import json
import time
from importlib import resources
from pathlib import Path

from msgspec.structs import asdict, replace

from doortally.config.values import Address
from doortally.config.yamlfile import MAX_BYTES, read_yaml, suggest
from doortally.config.yamlwriter import to_yaml
from doortally.errors import UsageError
from doortally.fleet.device import card as cards
from doortally.fleet.device.card import Access, Bridge, Card, Hub, Login, broker_password
from doortally.fleet.device.mosquitto import BRIDGE_USER, password_hash
from doortally.fleet.laptop import authority, vault
from doortally.fleet.laptop.sitefile import BridgeEntry, SiteFile
from doortally.fleet.laptop.vault import PLAIN_PREFIX, DeviceSecrets, Vault, new_key
from doortally.protocol.messages import encode
from doortally.system.files import replace_file

INSTALLER_USER = "installer"
_MADE = (
    *(f"cards/*/{name}" for name in (cards.FILE, cards.HISTORY_FILE)),
    *(f"subscribers/*/{name}" for name in ("ca.crt", "login.json", "README.txt")),
)

_HEADING = """\
# Copy this file to the boot partition of the SD card of '{device}'. It holds secrets, and moves itself.
# It was made by `doortally site`. Change the site file rather than this one, or the next push undoes it.
"""
_HOW_TO_CONNECT = """\
Broker {host}, port {port}, over TLS with ca.crt. The user name and password are in login.json. To try it:

mosquitto_sub -h {host} -p {port} --cafile ca.crt -u {username} -P {password} -t '{prefix}/#' -v
"""


class Project:
    """Nothing is written until `make`."""

    def __init__(self, path: Path, *, may_create: bool = False, now: float | None = None) -> None:
        self.path, self.folder = path, path.parent
        self.now = time.time() if now is None else now
        self.site = read_yaml(path, SiteFile)
        self.cards: dict[str, Card] = {}
        stored = self.folder / vault.FILE
        if stored.exists():
            self.vault = Vault.parse(stored.read_bytes(), stored)
        elif any(self.folder.glob(f"cards/*/{cards.FILE}")):
            raise UsageError(
                f"{stored}: is missing, and new secrets would lock out every device; get it back with "
                "`doortally site restore`, or delete the folder 'cards' to start afresh"
            )
        elif may_create:
            site = self.site.site
            # Other sites may be bridged to the same broker.
            prefix = f"{PLAIN_PREFIX}/{site}" if self.site.bridge else PLAIN_PREFIX
            self.vault = Vault(site=site, prefix=prefix, authority=authority.new_authority(site, self.now))
        else:
            raise UsageError(f"{stored}: is missing; run `doortally site make` first, or restore a backup")
        if self.vault.site != self.site.site:
            raise UsageError(
                f"{path}: site: the secrets beside it are those of '{self.vault.site}'; "
                "keep that id and change 'name', or give a new site a folder of its own"
            )

    @property
    def broker(self) -> Address:
        return Address(self.site.hosts(self.site.hub)[-1], self.site.port)

    @property
    def prefix(self) -> str:
        return self.site.prefix or self.vault.prefix

    def card_path(self, device: str) -> Path:
        return self.folder / "cards" / device / cards.FILE

    def card_bytes(self, device: str) -> bytes:
        return _HEADING.format(device=device).encode() + to_yaml(self.cards[device])

    def choose(self, devices: list[str] | None) -> list[str]:
        """The devices that a command names, or else all."""
        for name in devices or ():
            if name not in self.site.devices:
                raise UsageError(f"there is no device '{name}'; {suggest(name, self.site.devices)}")
        return list(dict.fromkeys(devices or self.site.devices))

    def warnings(self) -> list[str]:
        gone = [*(self.vault.devices.keys() - self.site.devices.keys())]
        gone += self.vault.subscribers.keys() - self.site.subscribers.keys()
        found = self.site.warnings() + [
            f"'{name}' has left the site file, and would get its old login if it came back; "
            f"end that with `doortally site revoke {self.path} {name}`"
            for name in sorted(gone)
        ]
        if self.site.bridge and not self.site.prefix and self.prefix == PLAIN_PREFIX:
            found.append(
                "other sites on the bridge's broker may use the same topics; "
                f"add 'prefix: {PLAIN_PREFIX}/{self.site.site}', "
                f"or 'prefix: {PLAIN_PREFIX}' if there are none"
            )
        return found

    def make(self, *, renew: bool = False) -> list[str]:
        """Brings every file up to date. Returns the devices whose card has changed."""
        self._check_pack()
        self.vault.renew(self.now, renew)
        for name in self.site.devices:
            self.vault.devices.setdefault(name, DeviceSecrets())
        self.vault.devices[self.site.hub].was_coordinator = True
        for name in self.site.subscribers:
            self.vault.subscribers.setdefault(name, new_key())
        changed, files = [], {Path("ca.crt"): self.vault.authority.cert.encode()}
        for name in self.site.devices:
            card, secrets = self._card(name), self.vault.devices[name]
            # Drawings are only for a new SD card, so a backup is no reason to push.
            digest = hashlib.sha256(encode(replace(card, drawings={}))).hexdigest()
            if digest != secrets.digest:
                secrets.digest, secrets.issued = digest, max(secrets.issued + 1, int(self.now))
                changed.append(name)
            card = replace(card, issued=secrets.issued)
            self.cards[name] = replace(card, checksum=card.sum_up())
            files[Path("cards", name, cards.FILE)] = data = self.card_bytes(name)
            if len(data) > MAX_BYTES:
                raise UsageError(f"{self.path}: is too large for the card of '{name}'; divide the site")
        for name in self.site.subscribers:
            files |= self._handout(name)
        # First, so that no card ever holds a secret that the laptop has forgotten.
        self.vault.save(self.folder)
        self._write(files)
        return changed

    def revoke(self, name: str) -> str | None:
        """Forgets the secrets of a subscriber, or of the device that is returned. `make` gives new ones."""
        kind, _, id_ = name.rpartition(".")
        is_device = kind in ("", "device") and id_ in self.vault.devices
        is_subscriber = kind in ("", "subscriber") and id_ in self.vault.subscribers
        if is_device and is_subscriber:
            raise UsageError(f"'{name}' is a device and a subscriber; say device.{name} or subscriber.{name}")
        if not is_device and not is_subscriber:
            known = [*self.vault.devices, *self.vault.subscribers]
            raise UsageError(f"there is no device or subscriber '{name}'; {suggest(name, known)}")
        if is_subscriber:
            del self.vault.subscribers[id_]
            return None
        # The thief holds a broker's certificate, and only a new authority makes that worthless.
        if self.vault.devices.pop(id_).was_coordinator:
            self.vault.replace_authority(self.now)
        if id_ == self.site.hub:
            self.vault.outgoing = ""
        return id_

    def _check_pack(self) -> None:
        """A device has the shipped packs, and what its owner has put at a path."""
        shipped = [pack.name for pack in resources.files("doortally").joinpath("data/packs").iterdir()]
        if (pack := self.site.pack) not in shipped and not pack.startswith("/"):
            raise UsageError(
                f"{self.path}: pack: there is no pack '{pack}' on a device; {suggest(pack, shipped)}"
            )

    def _card(self, name: str) -> Card:
        site, device = self.site, self.site.devices[name]
        return Card(
            format=cards.FORMAT,
            site=site.site,
            device=name,
            issued=0,
            checksum="",
            wifi=site.wifi if device.wifi else None,
            cameras=device.cameras,
            broker=self.broker,
            broker_name=site.hosts(site.hub)[0],
            time_server=site.time_server,
            prefix=self.prefix,
            pack=site.pack,
            drawings={
                camera: text for camera, text in self.vault.drawings.items() if camera in device.cameras
            },
            coordinator=self._hub() if device.coordinator else None,
            page=self.vault.certificate(name, "page", site.hosts(name), self.now) if device.page else None,
            authority=self.vault.authority.cert,
            key=self.vault.devices[name].key,
        )

    def _hub(self) -> Hub:
        site, logins = self.site, {}

        def admit(user: str, key: str, access: Access, commands: bool = False) -> None:
            logins[user] = Login(
                access=access, commands=commands, hash=password_hash(broker_password(key, user))
            )

        admit(INSTALLER_USER, self.vault.installer, "installer")
        admit("coordinator", self.vault.devices[site.hub].key, "coordinator")
        if site.bridge:
            admit(BRIDGE_USER, self.vault.devices[site.hub].key, "events", site.bridge.commands)
        for name, device in site.devices.items():
            admit(f"device.{name}", self.vault.devices[name].key, "device")
            for camera in device.cameras:
                admit(f"node.{camera}", self.vault.devices[name].key, "node")
        for name, subscriber in site.subscribers.items():
            admit(f"subscriber.{name}", self.vault.subscribers[name], subscriber.access, subscriber.commands)
        hosts = list(dict.fromkeys([*site.hosts(site.hub), "localhost", "127.0.0.1"]))
        return Hub(
            settings=site.settings(),
            bridge=self._bridge(site.bridge) if site.bridge else None,
            logins=logins,
            broker=self.vault.certificate(site.hub, "broker", hosts, self.now),
        )

    def _bridge(self, entry: BridgeEntry) -> Bridge:
        settings, trusted = asdict(entry), None
        if path := settings.pop("ca"):
            try:
                trusted = cards.parse_certificates(path.read_text("utf-8-sig"))
            except (OSError, ValueError):
                raise UsageError(
                    f"{self.path}: bridge.ca: {path} cannot be read as a certificate; give it in PEM format"
                ) from None
        return Bridge(**settings, authority=trusted)

    def _handout(self, name: str) -> dict[Path, bytes]:
        user = f"subscriber.{name}"
        password = broker_password(self.vault.subscribers[name], user)
        login = {"host": self.broker.host, "port": self.broker.port, "username": user, "password": password}
        files = {
            "ca.crt": self.vault.authority.cert,
            "login.json": json.dumps(login, indent=2) + "\n",
            "README.txt": _HOW_TO_CONNECT.format(**login, prefix=self.prefix),
        }
        return {Path("subscribers", name, file): text.encode() for file, text in files.items()}

    def _write(self, files: dict[Path, bytes]) -> None:
        for name, data in files.items():
            path = self.folder / name
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not path.exists() or path.read_bytes() != data:
                replace_file(path, data)
        # Only files with the names that are made here go, and their folder if that empties it.
        wanted = {self.folder / name.parent for name in files}
        for pattern in _MADE:
            for path in self.folder.glob(pattern):
                if path.parent not in wanted:
                    path.unlink()
                    with contextlib.suppress(OSError):
                        path.parent.rmdir()
