"""A site's state as small keyed records, so that a passage rewrites a few of them and never the gallery.

| key | holds |
|---|---|
| `site` | `Head` |
| `area/<area>` | `Tally` |
| `cameras/<area>`, `commands/<area>` | lists of ids |
| `learnt/<area>` | `Learnt`: histograms, written now and then |
| `opening/<area>`, `marks/<area>`, `passages/<area>/<page>` | the logbook |
| `visit/<area>/<id>`, `exit/<area>/<id>` | `Seen` |
| `template/<id>`, `template/<id>.clothes` | the face and the clothes, which no other record describes |

Structs are stored by position: a later release may append fields that have defaults, or raise `FORMAT`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from doortally.errors import DoortallyError
from doortally.occupancy import area_statistics, calibration

FORMAT = 2
CLOTHES = ".clothes"
T = TypeVar("T")


class Head(msgspec.Struct, array_like=True):
    format: int
    epoch: str
    pack: str


class Tally(msgspec.Struct, array_like=True):
    """`added` people were put into the count by the correction at `corrected_at`, and have no visit."""

    time: float
    watched_since: float
    count: int = 0
    entries: int = 0
    exits: int = 0
    seq: int = 0
    added: int = 0
    corrected_at: float | None = None
    reset_day: int | None = None


class Opening(msgspec.Struct, array_like=True):
    """Where a logbook begins: with the `arrays` of a belief, or else with a `count` and no experience."""

    time: float
    count: int = 0
    arrays: bytes = b""
    entries: int = 0
    exits: int = 0
    unwatched: bool = False


class Marks(msgspec.Struct, array_like=True):
    """A logbook's corrections (time and count), times not watched, and spans in which someone left unseen.

    `stays` gives a time in a lull, and how many faces are known to have stayed through it.
    """

    corrections: list[tuple[float, int]] = []
    unwatched: list[float] = []
    unseen_exits: list[tuple[float, float]] = []
    stays: dict[float, int] = {}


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


def upgraded(saved: Mapping[str, bytes]) -> dict[str, bytes]:
    """The records that change or are added when those of format 1 become format 2."""
    changes: dict[str, object] = {}
    for key, value in saved.items():
        kind, _, area = key.partition("/")
        if kind == "area":
            old = decode(key, value, _TallyOfFormat1)
            changes[key] = Tally(
                old.time, old.watched_since, old.count, old.entries, old.exits, old.seq, round(old.extra),
                old.corrected_at, old.reset_day,
            )  # fmt: skip
            changes[f"opening/{area}"] = Opening(old.time, old.count)
        elif kind == "learnt":
            learnt = changes[key] = decode(key, value, Learnt)
            # The sixth sum measured how clear the matches were, which nothing reads any more.
            del learnt.statistics.origins[5:6]
    return {key: msgspec.msgpack.encode(value) for key, value in changes.items()}


class _TallyOfFormat1(msgspec.Struct, array_like=True):
    time: float
    watched_since: float
    count: int
    entries: int
    exits: int
    seq: int
    extra: float
    debt: float
    corrected_at: float | None
    reset_day: int | None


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
