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

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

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
    """Where a logbook begins: with the fields of a `Belief`, or else with a `count` and no experience."""

    time: float
    count: int = 0
    arrays: bytes = b""
    sums: tuple[int, int, float, float, bool, int] = (0, 0, 0.0, 0.0, False, 0)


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


def template_keys(id_: str) -> tuple[str, str]:
    """Where the face and the clothes of a visit or an exit are kept."""
    return f"template/{id_}", f"template/{id_}{CLOTHES}"


def decode(key: str, value: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(value, type=kind)
    except msgspec.DecodeError as error:
        raise DoortallyError(f"the stored record {key} is damaged: {error}") from None


def stored(saved: Mapping[str, bytes], key: str, kind: Any, default: T) -> T:
    return decode(key, saved[key], kind) if key in saved else default


class Changes(NamedTuple):
    """Records to store (None: to erase), and the areas whose occupancy is to be published again."""

    records: dict[str, bytes | None]
    areas: set[str]


class Journal:
    """What has changed since it was last drained. Values are encoded then, and so only once."""

    def __init__(self) -> None:
        self.records: dict[str, object | None] = {}
        self.areas: set[str] = set()

    def drain(self) -> Changes:
        records = {
            key: value if value is None or isinstance(value, bytes) else msgspec.msgpack.encode(value)
            for key, value in self.records.items()
        }
        areas, self.records, self.areas = self.areas, {}, set()
        return Changes(records, areas)
