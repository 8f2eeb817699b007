"""Photo files, and folders of them with one subfolder a person."""

from __future__ import annotations

import hashlib
import logging
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from doortally.errors import UsageError
from doortally.system.arrays import Image, Ints

log = logging.getLogger(__name__)

SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
# Pictures that OpenCV cannot read. They are listed all the same, so that leaving them out is never silent.
_FOREIGN = frozenset((".heic", ".heif"))
# Folders of thumbnails and metadata that macOS, Windows and Synology leave among photos.
_CLUTTER = frozenset(("__MACOSX", "@eaDir", "$RECYCLE.BIN"))
MAX_BYTES = 128 << 20


@dataclass(frozen=True, slots=True)
class Photo:
    person: str
    path: Path


def read_photo(path: Path) -> Image:
    """A photo as 8-bit BGR, upright by its EXIF tag."""
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise UsageError(f"{path}: is over {MAX_BYTES >> 20} MB; give a smaller photo")
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR) if size else None
    except OSError as error:
        raise UsageError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except cv2.error:
        picture = None
    if picture is None:
        raise UsageError(f"{path}: is damaged or no picture; save it as JPEG or PNG")
    return picture


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES | _FOREIGN


def list_photos(folder: Path) -> list[Photo]:
    """Every photo in or below each person's subfolder, in order of name. Other files are passed over."""
    try:
        people = [entry for entry in _entries(folder) if entry.is_dir()]
        photos = [Photo(person.name, path) for person in people for path in _photos_in(person, depth=4)]
    except OSError as error:
        raise UsageError(
            f"{error.filename}: cannot be read ({error.strerror}); give a folder with one subfolder a person"
        ) from None
    names = {photo.person for photo in photos}
    if len(names) == 1:
        raise UsageError(
            f"{folder}: holds only {min(names)}; give the folder that has one subfolder a person"
        )
    if not names:
        raise UsageError(f"{folder}: no subfolder holds a photo; put each person's photos in their own")
    return photos


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name not in _CLUTTER)


def _photos_in(folder: Path, depth: int) -> Iterator[Path]:
    for entry in _entries(folder):
        if is_photo(entry) and entry.is_file():
            yield entry
        elif depth and not entry.is_symlink() and entry.is_dir():
            yield from _photos_in(entry, depth - 1)


def person_key(name: str) -> str:
    """One spelling for a name, however a file system or a typist wrote it."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def person_numbers(photos: Sequence[Photo]) -> Ints:
    """A number for each photo's person, from 0."""
    return np.unique([person_key(photo.person) for photo in photos], return_inverse=True)[1]


def person_digest(name: str) -> str:
    """How a pack records whom it was trained on, without listing names."""
    return hashlib.sha256(person_key(name).encode(errors="replace")).hexdigest()[:10]


def warn_of(problem: str, paths: Sequence[Path], consequence: str) -> None:
    if paths:
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        log.warning("%s: %s%s; %s", problem, paths[0], more, consequence)
