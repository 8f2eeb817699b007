"""The JSON payloads that subscribers read and write. These names are a contract: add, never rename."""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

SCHEMA = 1
MAX_COUNT = 1_000_000

ExpiryReason: TypeAlias = Literal["max_dwell", "missed_exit", "reset"]
CorrectionReason: TypeAlias = Literal["reset", "schedule", "set_count", "inferred"]


def moment(seconds: float) -> datetime:
    """Unix time as payloads carry it: in UTC, to the millisecond."""
    return datetime.fromtimestamp(round(seconds, 3), UTC)


class AreaEvent(Struct, frozen=True, kw_only=True, tag_field="event_type"):
    """What every event has. `count` is the sum of the area's deltas so far.

    The true count lies from `low` to `high` nine times in ten. Events stored by 0.2.0 have neither.
    """

    schema: int = SCHEMA
    id: str
    epoch: str
    seq: int
    area: str
    time: datetime
    recorded_at: datetime
    delta: int
    count: int
    low: int | None = None
    high: int | None = None
    time_uncertain: bool = False

    @property
    def event_type(self) -> str:
        return str(self.__struct_config__.tag)


class Entered(AreaEvent, frozen=True, kw_only=True, tag="entered"):
    """Someone came in."""

    visit: str
    door: str


class Exited(AreaEvent, frozen=True, kw_only=True, tag="exited"):
    """Someone left. `visit`, `entered_at` and `dwell_s` are null if no entry matches.

    `dwell_s` alone is null if the match is a guess, for which neither faces nor clothes speak.

    `confidence` is the chance that `visit` is right. Unless `final`, a `revised` event will follow.
    """

    visit: str | None
    entered_at: datetime | None
    dwell_s: float | None
    confidence: float
    final: bool
    door: str


class Revised(AreaEvent, frozen=True, kw_only=True, tag="revised"):
    """The match of the `exited` event whose id is `revises` has changed, or become final."""

    revises: str
    visit: str | None
    entered_at: datetime | None
    dwell_s: float | None
    confidence: float
    final: bool
    door: str


class Expired(AreaEvent, frozen=True, kw_only=True, tag="expired"):
    """A visit ended unseen."""

    visit: str
    reason: ExpiryReason


class Corrected(AreaEvent, frozen=True, kw_only=True, tag="corrected"):
    """The count changed for another reason than a passage or an expiry."""

    reason: CorrectionReason


Event: TypeAlias = Entered | Exited | Revised | Expired | Corrected


class Occupancy(Struct, frozen=True, kw_only=True):
    """An area's present state. `seq` is that of its latest event, and `time` when the state last changed.

    The true count lies from `low` to `high` nine times in ten.
    """

    schema: int = SCHEMA
    area: str
    count: int
    low: int
    high: int
    entries: int
    exits: int
    capacity: int | None
    full: bool
    near_full: bool = False
    quality: Literal["ok", "doubtful"]
    reasons: tuple[str, ...]
    epoch: str
    seq: int
    time: datetime


class Command(Struct, frozen=True, kw_only=True):
    """An order to correct an area's count. `set_count` needs `count`. Each `id` is obeyed once."""

    id: Annotated[str, Meta(min_length=1, max_length=128)]
    command: Literal["reset", "set_count"]
    count: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | None = None


class CommandResult(Struct, frozen=True, kw_only=True):
    """The answer to a command. `id` is null if the command had none that could be read."""

    schema: int = SCHEMA
    id: str | None
    ok: bool
    error: str | None = None
    count: int | None = None
