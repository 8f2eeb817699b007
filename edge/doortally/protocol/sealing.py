"""Seals templates and pictures to the coordinator's public key, with HPKE (RFC 9180).

Neither a broker nor the node itself can open what a node has sealed.
"""

from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from doortally.errors import DoortallyError
from doortally.protocol.messages import decode, encode

Content = Literal["template", "clothes", "thumbnail", "picture"]

ROTATE_S = 24 * 3600.0
# How long a replaced key still opens what waited in an outbox.
GRACE_S = 24 * 3600.0

# The Cortex-A53 and A72 of Raspberry Pi boards have no AES instructions.
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
# A sealed message starts with this much of the public key, to say which key opens it.
_KEY_ID = 8


class SealError(DoortallyError):
    """The bytes were changed, or sealed by another node."""


class KeyGone(SealError):
    """The key that would open the bytes has been destroyed."""


def _context(node: str, content: Content) -> bytes:
    return f"doortally 1 {content} {node}".encode()


def seal(data: bytes, public_key: bytes, node: str, content: Content) -> bytes:
    key = X25519PublicKey.from_public_bytes(public_key)
    return public_key[:_KEY_ID] + _SUITE.encrypt(data, key, _context(node, content))


class Keyring:
    """The coordinator's private keys, each with the time it was made, oldest first."""

    def __init__(self, saved: bytes | None = None) -> None:
        self._set(decode(saved, list[tuple[float, bytes]]) if saved else [])

    def _set(self, keys: list[tuple[float, bytes]]) -> None:
        self._keys = keys
        self._by_id = {}
        for _, raw in keys:
            key = X25519PrivateKey.from_private_bytes(raw)
            self.public_key = key.public_key().public_bytes_raw()
            self._by_id[self.public_key[:_KEY_ID]] = key

    def rotate(self, now: float) -> bool:
        """Makes and destroys the keys that are due. If it says True, store `to_bytes()` before using them."""
        pairs = zip(self._keys, self._keys[1:], strict=False)
        keys = [key for key, (replaced, _) in pairs if now - replaced < GRACE_S] + self._keys[-1:]
        if not keys or now - keys[-1][0] >= ROTATE_S:
            keys.append((now, X25519PrivateKey.generate().private_bytes_raw()))
        changed = keys != self._keys
        if changed:
            self._set(keys)
        return changed

    def open(self, sealed: bytes, node: str, content: Content) -> bytes:
        key = self._by_id.get(sealed[:_KEY_ID])
        if key is None:
            raise KeyGone(f"the key of a {content} from {node} is gone")
        try:
            return _SUITE.decrypt(sealed[_KEY_ID:], key, _context(node, content))
        except (InvalidTag, ValueError):
            raise SealError(f"a {content} from {node} does not open") from None

    def to_bytes(self) -> bytes:
        return encode(self._keys)
