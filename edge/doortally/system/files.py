"""Writing files that hold secrets, on machines that lose power."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from doortally.errors import UsageError

T = TypeVar("T")

log = logging.getLogger(__name__)


def read_json(path: Path | None, kind: type[T]) -> T | None:
    """A small file of the product's own. None if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path and path.exists() else None
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        log.warning("%s cannot be read, so what it held is lost", path)
        return None


def replace_file(path: Path, data: bytes, mode: int = 0o600, owner: tuple[int, int] | None = None) -> None:
    """After a power cut the file is the old one or the new one. `owner` is a user and a group."""
    draft = path.with_name(path.name + ".new")
    # Never through a link that someone else left in its place.
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if owner:
            os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def check_output(option: str, path: Path, inputs: Iterable[Path]) -> None:
    """Refuses, before a long job, a file that cannot be written or that the job reads."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{option}: {path} cannot be written; check its folder")
    if path.exists() and any(source.is_file() and source.samefile(path) for source in inputs):
        raise UsageError(f"{option}: {path} is the footage itself; give another name")


def open_untrusted(path: Path) -> BinaryIO:
    """For root, to read what a service may have written: no link is followed, and no pipe is waited for."""
    return open(path, "rb", opener=lambda name, _: os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK))


def sync_folder(path: Path) -> None:
    # An installer's laptop may run Windows, which cannot open a folder.
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
