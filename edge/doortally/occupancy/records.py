"""A site's state as small keyed records, so that a passage rewrites a few of them and never the gallery.

| key | holds |
|---|---|
| `site` | `Head` |
| `area/<area>` | `Tally` |
| `cameras/<area>`, `commands/<area>` | lists of ids |
| `learnt/<area>` | `Learnt`: histograms, written now and then |
| `visit/<area>/<id>`, `exit/<area>/<id>` | `Seen` |
| `template/<id>` | the template of that visit or exit; the only biometric records |

Structs are stored by position: a later release may append fields that have defaults, or raise `FORMAT`.
"""

from __future__ import annotations

from typing import TypeVar

import msgspec

from doortally.errors import DoortallyError
from doortally.occupancy import area_statistics, calibration

FORMAT = 1
T = TypeVar("T")


class Head(msgspec.Struct, array_like=True):
    format: int
    epoch: str
    pack: str


class Tally(msgspec.Struct, array_like=True):
    """`extra` people are in the count with no visit. At least `debt` open visits are out of it.

    Until `exits` reaches `trusted_until`, the area is known to miss passages. `unmatched` exits have settled
    with no visit and may be those of open ones; `unbalanced` passages have turned out to have no counterpart.
    An area is `balanced` once it has emptied with none of those.
    """

    time: float
    watched_since: float
    count: int = 0
    entries: int = 0
    exits: int = 0
    seq: int = 0
    extra: float = 0.0
    debt: float = 0.0
    corrected_at: float | None = None
    reset_day: int | None = None
    trusted_until: int = 0
    unmatched: int = 0
    unbalanced: float = 0.0
    balanced: bool = False
    doubts: dict[str, str] = {}


class Seen(msgspec.Struct, array_like=True):
    """An open visit, or a pending exit with the `visit` last published for it."""

    door: str
    camera: int
    time: float
    time_uncertain: bool
    seen_by: list[str]
    arrived: float
    visit: str | None = None
    returned: float = 0.0
    returned_at: float = 0.0


class Learnt(msgspec.Struct, array_like=True):
    habits: area_statistics.Saved
    pairs: list[calibration.Saved]

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self)


def decode(key: str, value: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(value, type=kind)
    except msgspec.DecodeError as error:
        raise DoortallyError(f"the stored record {key} is damaged: {error}") from None


class Journal:
    """What has changed since it was last drained. Values are encoded then, and so only once."""

    def __init__(self) -> None:
        self.records: dict[str, object | None] = {}
        self.areas: set[str] = set()

    def drain(self) -> tuple[dict[str, bytes | None], set[str]]:
        records = {
            key: value if value is None or isinstance(value, bytes) else msgspec.msgpack.encode(value)
            for key, value in self.records.items()
        }
        areas, self.records, self.areas = self.areas, {}, set()
        return records, areas
