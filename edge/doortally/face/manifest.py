"""A pack's folder: where it is, and what its `pack.yaml` says."""

from __future__ import annotations

import hashlib
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import yaml
from msgspec.structs import replace
from numpy.typing import NDArray

from doortally.config.yamlfile import Invalid, read_yaml
from doortally.errors import UsageError

MANIFEST = "pack.yaml"
SCORING = "scoring.npz"
# Whom a pack was trained on, so that an evaluation can tell if it tests on them.
PEOPLE = "people.txt"
SHIPPED = Path(__file__).parents[1] / "data" / "packs"
LANDMARKS = SHIPPED.with_name("landmarks.tflite")

MOST_FEATURES = 4
_LARGEST_ARRAYS = 512 << 20


class Feature(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One back end. `file` lies in this pack's folder, or in that of `pack`: packs can share a model."""

    kind: Literal["lbp", "litert"]
    file: str
    pack: str | None = None
    sha256: str | None = None
    # Most features mean only a direction. False keeps the length too, for a network trained on distances.
    unit: bool = True
    options: dict[str, Any] = {}

    def path(self, folder: Path) -> Path:
        return (find_pack(self.pack, beside=folder) if self.pack else folder) / self.file


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    format: Literal[1] = 1
    name: str
    description: str = ""
    features: tuple[Feature, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.features) <= MOST_FEATURES:
            raise Invalid("features", f"has {len(self.features)} items; give it 1 to {MOST_FEATURES}")


def user_packs() -> Path:
    """Where imported packs live."""
    if chosen := os.environ.get("DOORTALLY_PACKS"):
        return Path(chosen)
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "doortally", "packs")  # noqa: PTH111


def known_packs() -> dict[str, Path]:
    """Packs that load by name. A shipped pack hides an imported one of the same name."""
    roots = (user_packs(), SHIPPED)
    return {file.parent.name: file.parent for root in roots for file in sorted(root.glob(f"*/{MANIFEST}"))}


def find_pack(name: str | os.PathLike[str], *, beside: Path | None = None) -> Path:
    """The folder of a pack, given by name or by path. A sibling of `beside` comes first."""
    if beside and (beside.parent / name / MANIFEST).is_file():
        return beside.parent / name
    known = known_packs()
    if isinstance(name, str) and name in known:
        return known[name]
    folder = Path(name)
    if folder.name == MANIFEST:
        folder = folder.parent
    if (folder / MANIFEST).is_file():
        return folder
    if folder.is_dir():
        raise UsageError(f"{folder} is no pack: it holds no {MANIFEST}. `doortally train` makes one")
    raise UsageError(f"there is no pack '{name}': give a pack's folder, or one of {', '.join(sorted(known))}")


def read_manifest(path: Path) -> Manifest:
    """`path` is a pack's folder, or the manifest itself."""
    path = path / MANIFEST if path.is_dir() else path
    return read_yaml(path, Manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Adds each model's checksum, so that later damage is caught at start."""
    features = tuple(replace(f, sha256=sha256(f.path(folder))) for f in manifest.features)
    content = msgspec.to_builtins(replace(manifest, features=features))
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    (folder / MANIFEST).write_text(text, encoding="utf-8")


def trained_on(folder: Path) -> set[str]:
    """Digests of the names of the people that a pack has seen, if it says."""
    path = folder / PEOPLE
    return set(path.read_text(errors="replace").split()) if path.is_file() else set()


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Install or train the pack again") from None


def fingerprint(folder: Path, manifest: Manifest) -> str:
    """Names everything that decides a template's numbers, and no more: a pack may be renamed or moved."""
    parts: list[object] = [manifest.format, sha256(LANDMARKS)]
    for feature in manifest.features:
        path = feature.path(folder)
        digest = sha256(path)
        if feature.sha256 not in (None, digest):
            raise UsageError(
                f"{path} is damaged, or is not the model that pack {manifest.name} was fitted to. "
                "Install or train the pack again"
            )
        parts.append((feature.kind, digest, feature.unit, feature.options))
    parts.append(sha256(folder / SCORING))
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


def read_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    """Finite numeric arrays from an .npz file. Pickles are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_ARRAYS:
                raise ValueError(f"it unpacks to over {_LARGEST_ARRAYS >> 20} MB")
        with np.load(path, allow_pickle=False) as file:
            arrays = [file[name] for name in names]
        if not all(array.dtype.kind in "iuf" and np.isfinite(array).all() for array in arrays):
            raise ValueError("it holds values that are no numbers")
    except (
        OSError,
        ValueError,
        KeyError,
        EOFError,
        MemoryError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UsageError(f"{path} is damaged ({error}). Install or train the pack again") from None
    return arrays
