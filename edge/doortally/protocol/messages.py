"""What nodes and the coordinator say to each other, and on which topics. Versioned, but internal.

A node sends a `Report` every few seconds and whenever it has passages. The coordinator answers each with a
`Reply`, once the report's passages are committed. Nothing else confirms a passage, so the link needs neither
QoS nor a session on the broker, and the broker never stores a template.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from doortally.protocol.tracks import Direction, Way

T = TypeVar("T")

VERSION = 3
# A coordinator hears the nodes of the release before it, so that a site can update one board at a time.
HEARD_VERSIONS = (2, VERSION)
HEARTBEAT_S = 3.0
MAX_BATCH = 64
MAX_THUMBNAIL_BYTES = 16 * 1024


@dataclass(frozen=True, slots=True)
class Limit:
    """The most bytes in one message, and the most messages on one topic: a second, and at once."""

    size: int
    rate: float
    burst: float


LIMITS = {
    "report": Limit(256 * 1024, 50, 200),
    "track": Limit(1024, 50, 200),
    "test": Limit(16 * 1024, 20, 50),
    "picture": Limit(256 * 1024, 15, 30),
    "status": Limit(16, 10, 100),
    "command": Limit(4096, 10, 100),
}

# Every bound also refuses NaN.
Seconds = Annotated[float, Meta(ge=-1e10, le=1e11)]
Number = Annotated[float, Meta(ge=-1e18, le=1e18)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Word = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.:-]{1,64}\Z")]
Text = Annotated[str, Meta(max_length=500)]
CameraState = Literal["starting", "ok", "offline", "stalled", "frozen", "covered", "dark", "slow", "ended"]


@dataclass(frozen=True, slots=True)
class Topics:
    """A node publishes only under `from/<its id>` and `nodes/<its id>`, and reads only `to/<its id>`."""

    prefix: str

    def from_node(self, node: str, kind: str) -> str:
        return f"{self.prefix}-link/from/{node}/{kind}"

    def to_node(self, node: str, kind: str = "reply") -> str:
        return f"{self.prefix}-link/to/{node}/{kind}"

    def node(self, node: str, kind: str) -> str:
        return f"{self.prefix}/nodes/{node}/{kind}"

    def area(self, area: str, kind: str) -> str:
        return f"{self.prefix}/areas/{area}/{kind}"

    def coordinator(self, name: str | None = None) -> str:
        """The status topic. Coordinators that share a prefix each have a name."""
        return f"{self.prefix}/coordinator/{name}/status" if name else f"{self.prefix}/coordinator/status"


class Health(Struct, frozen=True, kw_only=True):
    """How a node's camera is doing. `checks` maps each self-check to its problem, or to "" if it passed."""

    camera: CameraState = "starting"
    fps: Number = 0.0
    dropped: Count = 0
    reopened: Count = 0
    numbers: Annotated[dict[Word, Number], Meta(max_length=32)] = {}
    checks: Annotated[dict[Text, Text], Meta(max_length=32)] = {}

    @property
    def blind(self) -> bool:
        """A dark camera is not, because only the coordinator can tell whether the building is empty."""
        return self.camera not in ("starting", "ok", "dark", "ended")


class Backlog(Struct, frozen=True, kw_only=True):
    """A node's outbox. What it gave up is counted since the node started."""

    waiting: Count = 0
    templates_given_up: Count = 0
    passages_lost: Count = 0
    problems: Annotated[tuple[Text, ...], Meta(max_length=8)] = ()


class NodeHealth(Health, frozen=True, kw_only=True):
    """The JSON that subscribers read on `nodes/<id>/health`."""

    schema: int = 1
    node: str
    name: str | None
    outbox: Backlog


class SentPassage(Struct, frozen=True, array_like=True):
    """One passage, as the outbox keeps it and the link carries it.

    `run` is random at each start of a node and `number` rises within it, so that no reflashed or restored
    card can repeat an old identity. `time` and `since` are monotonic times of `boot`. `wall` is only a hint.
    """

    run: Word
    number: Annotated[int, Meta(ge=1, le=2**53)]
    boot: Word
    time: Seconds
    since: Seconds
    wall: Seconds
    # Holds the place of a field in outboxes of version 1, and means nothing.
    unused: bool = False
    template: Annotated[bytes, Meta(max_length=4096)] | None = None
    thumbnail: Annotated[bytes, Meta(max_length=MAX_THUMBNAIL_BYTES + 64)] | None = None
    # None in those outboxes, where every passage went in its node's direction.
    direction: Way | None = None
    clothes: Annotated[bytes, Meta(max_length=1024)] | None = None
    # Where it crossed the floor line: 0 at the line's start, and 1 at its end.
    along: Number | None = None


class PlannedStop(Struct, frozen=True, kw_only=True):
    """A run stopped in good order at this monotonic `time` of `boot`."""

    run: Word
    boot: Word
    time: Seconds


class Report(Struct, frozen=True, kw_only=True):
    """A node's state, and the oldest passages in its outbox."""

    version: int = VERSION
    run: Word
    serial: Count
    name: Text | None = None
    area: Word | None
    door: Word
    direction: Direction
    pack: Text
    # Version 2 does not send these three. A node `matches` if it describes faces or clothes.
    release: Text | None = None
    board: Text | None = None
    matches: bool = True
    boot: Word
    sent: Seconds
    # The coordinator's time in its last reply, plus the time since that arrived: never ahead of the truth.
    echo: Seconds | None = None
    health: Health = Health()
    # How many blind spells this run has had, so that one that passed while the link was down is still known.
    blind_spells: Count = 0
    # When this run's camera gave its first picture, or its first fault.
    watching_since: Seconds | None = None
    last_stop: PlannedStop | None = None
    # The epoch of the last coordinator that answered this node, in this run or an earlier one.
    epoch: Word | None = None
    outbox: Backlog = Backlog()
    # How often this run's outbox has lost passages, or may have.
    losses: Count = 0
    # Only asks whether this node would be accepted, and changes nothing.
    trial: bool = False
    passages: Annotated[tuple[SentPassage, ...], Meta(max_length=MAX_BATCH)] = ()


class Reply(Struct, frozen=True, kw_only=True):
    """The answer to the report with this `run` and `serial`. Unless a refusal, it confirms the report."""

    version: int = VERSION
    run: Word
    serial: Count
    refusal: Text | None = None
    # The refusal is only that this coordinator has no such area or door. Another one may.
    elsewhere: bool = False
    # What is wrong with a node that counts all the same.
    warning: Text | None = None
    now: Seconds = 0.0
    epoch: Word | None = None
    key: Annotated[bytes, Meta(min_length=32, max_length=32)] | None = None
    thumbnails: bool = False
    watched: bool = False


class TrackNotice(Struct, frozen=True, kw_only=True):
    """A track opened, or closed with this verdict. These are sent once, and may be lost."""

    version: int = VERSION
    track: Count
    verdict: Word | None = None


class Envelope(Struct, frozen=True):
    """What every version of a report keeps, so that any other can be refused in a way its sender reads."""

    version: int
    run: Word
    serial: Count


class Malformed(ValueError):
    """Bytes that are not the message they should be. The text never repeats them."""


def encode(message: object) -> bytes:
    return msgspec.msgpack.encode(message)


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        raise Malformed(f"not a valid {kind.__name__}") from None


class Bucket:
    """A token bucket: `limit.burst` messages at once, refilled at `limit.rate`."""

    def __init__(self, limit: Limit, now: float) -> None:
        self._limit, self._tokens, self._time = limit, limit.burst, now

    def take(self, now: float) -> bool:
        self._tokens = min(self._limit.burst, self._tokens + max(now - self._time, 0) * self._limit.rate)
        self._time = now
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed
