"""A release's bundle: a zip file with a RAUC bundle for each route, which lack only the site's signature."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from configparser import ConfigParser, Error
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, get_args

from doortally.errors import UsageError
from doortally.fleet.device.admin import MAX_BUNDLE_BYTES, Route

_MAX_MANIFEST_BYTES = 16 * 1024


class Payload(NamedTuple):
    """The manifest holds the hash of the body, so a signature of it covers both."""

    archive: Path
    route: Route
    manifest: bytes
    release: str
    compatible: str
    size: int

    @property
    def name(self) -> str:
        return hashlib.sha256(self.manifest).hexdigest()[:16]

    @contextmanager
    def body(self) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(self.archive) as archive, archive.open(f"{self.route}.body") as file:
            yield file


def read_bundle(path: Path) -> dict[Route, Payload]:
    """Reads the whole file once, so that a damaged download is found before anything is sent."""
    remedy = "no bundle; download the release's doortally-<version>-<architecture>.bundle"
    with open_archive(path, MAX_BUNDLE_BYTES, remedy) as archive:
        routes = [route for route in get_args(Route) if f"{route}.body" in archive.namelist()]
        if not routes or archive.testzip():
            raise ValueError
        return {route: _payload(path, archive, route) for route in routes}


@contextmanager
def open_archive(path: Path, most_bytes: int, remedy: str) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong while the zip file is read is put down to damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise ValueError
            yield archive
    except FileNotFoundError:
        raise UsageError(f"{path}: does not exist; check the path") from None
    except (OSError, KeyError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error, Error):
        raise UsageError(f"{path}: is damaged, or {remedy}") from None


def _payload(path: Path, archive: zipfile.ZipFile, route: Route) -> Payload:
    with archive.open(f"{route}.manifest") as file:
        manifest = file.read(_MAX_MANIFEST_BYTES)
    sections = ConfigParser(interpolation=None)
    sections.read_string(manifest.decode())
    update, size = sections["update"], archive.getinfo(f"{route}.body").file_size
    return Payload(path, route, manifest, update["version"], update["compatible"], size)
