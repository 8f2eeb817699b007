"""The one vector that stands for a track, and its form on the wire and on disk."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field

import numpy as np

from doortally.errors import DoortallyError
from doortally.system.arrays import Floats

MAX_DIMENSIONS = 1024
MAX_SHOTS = 1e6

_VERSION = 1
# Version, length of the fingerprint, dimensions, shots. The fingerprint and half-precision numbers follow.
_HEADER = struct.Struct("<BBHf")


class TemplateError(DoortallyError):
    """Bytes that are no template, or a template of another pack."""


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    """A face as `pack` (a fingerprint) describes it, fused from `shots` shots.

    It is biometric data, so the vector stays out of `repr` and with that out of logs.
    """

    vector: Floats = field(repr=False)
    shots: float
    pack: str

    def belongs_to(self, pack: str, dimensions: int) -> bool:
        """Whether the pack with this fingerprint could have made this template."""
        # Half precision, in which templates are stored, ends near 65,000. NaN fails the comparison too.
        in_range = self.vector.shape == (dimensions,) and bool(np.abs(self.vector).max() < 6e4)
        return self.pack == pack and self.shots > 0 and in_range

    def to_bytes(self) -> bytes:
        fingerprint = self.pack.encode()
        header = _HEADER.pack(_VERSION, len(fingerprint), len(self.vector), self.shots)
        return header + fingerprint + self.vector.astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Template:
        if len(data) < _HEADER.size:
            raise TemplateError("the template is cut short")
        version, name_length, dimensions, shots = _HEADER.unpack_from(data)
        if version != _VERSION:
            raise TemplateError(f"the template has format {version}, not {_VERSION}: upgrade doortally")
        start = _HEADER.size + name_length
        if not 0 < dimensions <= MAX_DIMENSIONS or len(data) != start + 2 * dimensions:
            raise TemplateError("the template's length does not match its header")
        vector = np.frombuffer(data, "<f2", offset=start).astype(np.float32)
        fingerprint = data[_HEADER.size : start]
        if not (np.isfinite(vector).all() and 0 < shots <= MAX_SHOTS and fingerprint.isascii()):
            raise TemplateError("the template holds impossible values")
        return cls(vector, shots, fingerprint.decode())
