"""A site's secrets, which outlive every run of `doortally site`: one file beside the site file."""

import secrets
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct, field

from doortally.errors import UsageError
from doortally.fleet.device.card import Identity
from doortally.fleet.laptop import authority
from doortally.protocol.tls import WARN_S, expiry
from doortally.system.files import replace_file

FILE = "secrets.json"
FORMAT = 1
PLAIN_PREFIX = "doortally"


def new_key() -> str:
    return secrets.token_hex(32)


class Certified(Struct):
    hosts: list[str]
    identity: Identity


class DeviceSecrets(Struct):
    """`digest` is of the card that was `issued` last."""

    key: str = field(default_factory=new_key)
    issued: int = 0
    digest: str = ""
    was_coordinator: bool = False
    certificates: dict[str, Certified] = {}


class Vault(Struct, kw_only=True):
    """What leaves the site file keeps its entry, so that a slip of the keyboard locks nothing out."""

    format: int = FORMAT
    site: str
    # Of the site's topics, unless the site file gives one. It never changes, since subscribers rely on it.
    prefix: str = PLAIN_PREFIX
    authority: Identity
    # From each earlier authority to the next, newest first. The broker shows them after its own certificate.
    endorsements: list[str] = []
    # The authorities that the running broker may still be of. Only the laptop trusts them, to replace them.
    outgoing: str = ""
    installer: str = field(default_factory=new_key)
    devices: dict[str, DeviceSecrets] = {}
    subscribers: dict[str, str] = {}
    # Each camera's line and zones, as of the last backup.
    drawings: dict[str, str] = {}

    @classmethod
    def parse(cls, data: bytes, where: Path) -> Self:
        try:
            if msgspec.json.decode(data)["format"] > FORMAT:
                raise UsageError(f"{where}: is from a later release; upgrade doortally")
            vault = msgspec.json.decode(data, type=cls)
            expiry(vault.authority.cert.encode())
        except (msgspec.DecodeError, ValueError, LookupError, TypeError):
            raise UsageError(f"{where}: is damaged; get it back with `doortally site restore`") from None
        return vault

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))

    def save(self, folder: Path) -> None:
        replace_file(folder / FILE, self.to_bytes())

    def certificate(self, device: str, use: str, hosts: list[str], now: float) -> Identity:
        """The certificate of a device's `page` or `broker`. One that ends within 90 days is renewed."""
        known = self.devices[device].certificates
        if use not in known or known[use].hosts != hosts or _due(known[use].identity, now):
            start, life = (
                (authority.EPOCH, authority.BROKER_S) if use == "broker" else (now - 86400, authority.PAGE_S)
            )
            # None outlives the authority, so the warnings about them announce its end too.
            end = min(now + life, expiry(self.authority.cert.encode()))
            known[use] = Certified(hosts, authority.issue(self.authority, hosts, start, end))
        identity = known[use].identity
        return Identity(cert=identity.cert + "".join(self.endorsements), key=identity.key)

    def renew(self, now: float, everything: bool) -> None:
        if _due(self.authority, now):
            self.replace_authority(now)
        elif everything:
            self._forget_certificates()

    def replace_authority(self, now: float) -> None:
        """Whoever has the new one stops trusting every certificate so far. The others lose nothing."""
        successor = authority.new_authority(self.site, now)
        self.endorsements.insert(0, authority.endorse(successor, self.authority, now))
        self.outgoing += self.authority.cert
        self.authority = successor
        self._forget_certificates()

    def _forget_certificates(self) -> None:
        for device in self.devices.values():
            device.certificates.clear()


def _due(identity: Identity, now: float) -> bool:
    return expiry(identity.cert.encode()) - now <= WARN_S
