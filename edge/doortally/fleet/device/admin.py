"""What the installer's laptop asks of a running device, through the broker.

Each message is encrypted and authenticated with that device's key, which only the laptop shares. So neither
the broker nor another device can read a card or a backup, or forge one.
"""

import os
from typing import Literal, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from msgspec import Struct

from doortally.fleet.device.card import derive
from doortally.protocol.messages import Malformed, Word, decode, encode

T = TypeVar("T")
Job = Literal["state", "update", "check", "drawings", "history"]

# Apart from the site's prefix, so that a push can change that.
ROOT = "doortally-admin"
# Of a long answer, in one message.
CHUNK_BYTES = 192 * 1024
_NONCE = 12


class Ask(Struct, frozen=True, kw_only=True):
    """Asking again with the same `id` repeats no work, and gives the same answer from `offset` on."""

    version: int = 1
    id: Word
    job: Job
    offset: int = 0
    card: bytes = b""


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
