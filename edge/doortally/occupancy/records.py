"""A site's state as small keyed records, so that a passage rewrites a few of them and never the gallery.

| key | holds |
|---|---|
| `site` | `Head` |
| `area/<area>` | `Tally` |
| `cameras/<area>`, `commands/<area>` | lists of ids |
| `learnt/<area>` | `Learnt`: histograms, written now and then |
| `opening/<area>`, `marks/<area>`, `passages/<area>/<page>` | the logbook |
| `views/<area>/<page>` | which cameras saw each passage, at doors that have several |
| `visit/<area>/<id>`, `exit/<area>/<id>` | `Seen` |
| `template/<id>`, `template/<id>.clothes` | the face and the clothes, which no other record describes |

Structs are stored by position: a later release may append fields that have defaults, or raise `FORMAT`.
"""

from __future__ import annotations

from typing import TypeAlias, TypeVar

import msgspec

from doortally.errors import DoortallyError
from doortally.occupancy.matching import area_statistics, calibration

FORMAT = 3
CLOTHES = ".clothes"
T = TypeVar("T")


class Head(msgspec.Struct, array_like=True):
    format: int
    epoch: str
    pack: str


class Tally(msgspec.Struct, array_like=True):
    """`added` people were put into the count by the correction at `corrected_at`, and have no visit.

    The true count is probably from `low` to `high`. The area is `adrift` while that is too wide to act on.
    """

    time: float
    watched_since: float
    count: int = 0
    entries: int = 0
    exits: int = 0
    seq: int = 0
    added: int = 0
    corrected_at: float | None = None
    reset_day: int | None = None
    low: int = 0
    high: int = 0
    adrift: bool = False


class Opening(msgspec.Struct, array_like=True):
    """Where a logbook begins: with the `arrays` of a belief, or else with a `count` and no experience."""

    time: float
    count: int = 0
    arrays: bytes = b""
    entries: int = 0
    exits: int = 0
    unseen_in: float = 0.0
    unseen_out: float = 0.0
    checked: bool = False


class _Mark(msgspec.Struct, array_like=True, tag=True):
    """Something in a logbook other than a passage. It is stored with its class's name."""

    time: float


class Check(_Mark):
    """Somebody said that exactly so many people were inside."""

    count: int


class AtLeast(_Mark):
    """Somebody said that so many people were in one of this area's rooms."""

    count: int


class Audit(_Mark):
    """Someone at a door saw so many `people` go one way, while its cameras `counted` so many."""

    id: str
    leaving: bool
    people: int
    counted: int


class UnseenExit(_Mark):
    """A face came in again, so its person left unseen after `since`."""

    since: float


class Blind(_Mark):
    """About so many passed while a camera could not see."""

    entries: float
    exits: float


Mark: TypeAlias = Check | AtLeast | Audit | UnseenExit | Blind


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
    statistics: area_statistics.Saved
    pairs: list[calibration.Saved]
    clothes_pairs: list[calibration.Saved] = []
    clothes_model: str = ""

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self)


def template_keys(id_: str) -> tuple[str, str]:
    """Where the face and the clothes of a visit or an exit are kept."""
    return f"template/{id_}", f"template/{id_}{CLOTHES}"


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
