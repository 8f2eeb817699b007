"""Installs other people's networks as packs, among the user's own, where they load by name."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from doortally.errors import DoortallyError, UsageError
from doortally.face.manifest import (
    MANIFEST,
    PEOPLE,
    SCORING,
    SHIPPED,
    read_manifest,
    sha256,
    user_packs,
    write_manifest,
)
from doortally.face.pack import load_backend, load_pack
from doortally.lab.networks import fetch
from doortally.lab.photos import list_photos

_CARD = "README.md"


def import_own(
    name: str,
    source: str,
    *,
    manifest_path: Path | None = None,
    faces: Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Copies a pack, or a manifest and its models, from a folder or `hf://owner/model`.

    The scoring is fitted on `faces`. Without them, the source must bring its own.
    """
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise UsageError(f"{name[:70]!r} cannot name a pack: use lower-case letters, digits, - and _")
    if (SHIPPED / name).exists():
        raise UsageError(f"{name} is the name of a shipped pack: choose another")
    find = _finder(source)
    manifest_path = manifest_path or find(MANIFEST)
    if not manifest_path:
        raise UsageError(
            f"{source} has no {MANIFEST}: write one (see docs/models.md) and give it with --manifest"
        )
    manifest = replace(read_manifest(manifest_path), name=name)
    if not faces and not find(SCORING):
        raise UsageError(
            f"{source} has no {SCORING}: give --faces, a folder of one subfolder a person, to fit it"
        )
    with _staged(name, overwrite) as folder:
        for feature in manifest.features:
            if not feature.pack:
                path = find(feature.file)
                if not path:
                    raise UsageError(f"{source} has no {feature.file}: correct `file` in {manifest_path}")
                if feature.sha256 not in (None, sha256(path)):
                    raise UsageError(f"{path} is damaged, or is not the model that {manifest_path} describes")
                # Tried where it lies, so that a message names the user's own file.
                load_backend(replace(feature, file=path.name), path.parent)
                (folder / feature.file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / feature.file)
        for extra in () if faces else (SCORING, PEOPLE, _CARD):
            if path := find(extra):
                shutil.copyfile(path, folder / extra)
        if faces:
            from doortally.lab.training.packs import choose, fit_pack

            fit_pack(folder, manifest, choose(list_photos(faces)))
        else:
            write_manifest(folder, manifest)
    return user_packs() / name


def _finder(source: str) -> Callable[[str], Path | None]:
    """A function from a file's name to where the source has it."""
    hub, path = source.startswith(fetch.HUB), Path(source)
    if not hub and not path.exists():
        raise UsageError(f"{source[:200]} is not there: give a model's folder, or {fetch.HUB}owner/model")
    folder = path if path.is_dir() else path.parent

    def find(name: str) -> Path | None:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise UsageError(f"the manifest's `file: {name}` leads out of {source}: put the model inside")
        if hub:
            return fetch.from_hub(source, name)
        return folder / name if (folder / name).is_file() else None

    return find


@contextmanager
def _staged(name: str, overwrite: bool) -> Iterator[Path]:
    """An empty folder that becomes the pack only if it is filled and loads. A failure changes nothing."""
    target = user_packs() / name
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".import-", dir=target.parent) as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            yield folder
            fingerprint = load_pack(folder).fingerprint
            if not overwrite and _fingerprint(target) not in (None, fingerprint):
                raise UsageError(
                    f"another pack is already called {name}: add --replace, or choose another name"
                )
            if target.exists():
                target.rename(Path(scratch, ".old"))
            folder.rename(target)
    except OSError as error:
        raise DoortallyError(
            f"cannot write to {target.parent} ({error.strerror}): set DOORTALLY_PACKS to another folder"
        ) from None


def _fingerprint(folder: Path) -> str | None:
    try:
        return load_pack(folder, scoring_only=True).fingerprint
    except UsageError:
        return "damaged" if folder.exists() else None
