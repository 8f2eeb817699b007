"""What the installer's laptop asks of a running device, through the broker.

Each message is encrypted and authenticated with that device's key, which only the laptop shares. So neither
the broker nor another device can read a card or a backup, or forge one.
"""

import os
import re
from typing import Annotated, Literal, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from msgspec import Meta, Struct

from doortally.fleet.device.card import derive
from doortally.protocol.messages import Malformed, Word, decode, encode

T = TypeVar("T")
Job = Literal["state", "update", "check", "drawings", "history", "export", "upload", "install"]
# What chooses the rows of an export, as `doortally export` takes it. None names a file.
ExportArgument = Annotated[str, Meta(pattern=r"\A([a-z]+\Z|--(area|since|until|interval|by|format)=)")]
# How a device has doortally, and so how it is updated.
Route = Literal["image", "package"]

# Apart from the site's prefix, so that a push can change that.
ROOT = "doortally-admin"
# Of a long answer, in one message.
CHUNK_BYTES = 192 * 1024
MAX_BUNDLE_BYTES = 4 * 10**9
_NONCE = 12


class Part(Struct, frozen=True, kw_only=True):
    """Of the body of a bundle, which has `size` bytes in all."""

    name: Word
    size: Annotated[int, Meta(ge=0, le=MAX_BUNDLE_BYTES)]
    offset: int
    data: bytes


class Order(Struct, frozen=True, kw_only=True):
    """To install the body that was sent as `name`. `older` allows a release before the present one."""

    id: Word
    name: Word
    signature: bytes
    older: bool = False


class Outcome(Struct, frozen=True, kw_only=True):
    """How the order `id` ended. A bundle that could not be verified has no `release`."""

    id: str
    release: str | None
    problem: str | None


class Ask(Struct, frozen=True, kw_only=True):
    """Asking again with the same `id` repeats no work, and gives the same answer from `offset` on."""

    version: int = 1
    id: Word
    job: Job
    offset: int = 0
    card: bytes = b""
    part: Part | None = None
    order: Order | None = None
    arguments: tuple[ExportArgument, ...] = ()


class Answer(Struct, frozen=True, kw_only=True):
    """`data` is part of a result of `size` bytes. While the job runs, `size` is None.

    Parts fit together only if their `run` is the same.
    """

    version: int = 1
    id: Word
    error: str | None = None
    size: int | None = None
    run: str = ""
    offset: int = 0
    data: bytes = b""


class State(Struct, frozen=True, kw_only=True):
    """The card that a device runs, and why it refused the last one that it was sent."""

    issued: int
    release: str
    time: float
    refusal: str | None = None
    route: Route
    architecture: str = "arm64"
    updating: Literal["installing", "on trial"] | None = None
    outcome: Outcome | None = None


def compatible(route: Route, architecture: str) -> str:
    """What RAUC's manifest says that a bundle is for."""
    return f"doortally-{route}-{architecture}"


def is_older(release: str, than: str) -> bool:
    first, second = ([int(number) for number in re.findall(r"\d{1,9}", text)] for text in (release, than))
    return first < second


def admin_topic(device: str, way: Literal["ask", "answer"]) -> str:
    return f"{ROOT}/{device}/{way}"


def lock(message: Ask | Answer, key: str) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + _cipher(key).encrypt(nonce, encode(message), type(message).__name__.encode())


def unlock(data: bytes, kind: type[T], key: str) -> T:
    try:
        return decode(_cipher(key).decrypt(data[:_NONCE], data[_NONCE:], kind.__name__.encode()), kind)
    except (InvalidTag, ValueError):
        raise Malformed("not from the holder of this device's key") from None


def _cipher(key: str) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(derive(key, "admin"))
