"""What a node's page and the coordinator say to each other about walk tests and audits.

The coordinator keeps the tests. A node only passes each `DoorRequest` on and brings its `DoorAnswer` back.
Every request may be sent twice with no harm, so a page repeats it until it is answered.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from doortally.protocol.messages import Word
from doortally.protocol.tracks import Way

Kind = Literal["walk", "audit"]
State = Literal["running", "finishing", "pass", "fail", "done", "interrupted"]


class Start(Struct, frozen=True, kw_only=True):
    """The page chooses the test's `id`. Only a walk test has `walks`, and each begins the way `first`."""

    id: Word
    kind: Kind
    walks: Annotated[int, Meta(ge=1, le=50)] = 10
    first: Way | None = None


class Tap(Struct, frozen=True, kw_only=True):
    """A button that was pressed `ago_s` seconds ago. An `undo` has the `id` of the tap that it takes back.

    A request that is held up makes its taps seem late, so of several copies the earliest time is believed.
    """

    test: Word
    id: Word
    button: Literal["in", "out", "undo", "finish", "cancel"]
    ago_s: Annotated[float, Meta(ge=0, le=1e9)] = 0.0


class DoorRequest(Struct, frozen=True, kw_only=True):
    """`have` is the `revision` of the reports that the page shows. The node sets `serial`."""

    serial: Word = "0"
    have: int | None = None
    start: Start | None = None
    taps: Annotated[tuple[Tap, ...], Meta(max_length=100)] = ()


class WalkCheck(Struct, frozen=True):
    name: str
    found: int
    needed: str
    passed: bool


class WalkStep(Struct, frozen=True, kw_only=True):
    """One track of a walk test. Only a passage has a `way`, and only an exit `matched` and `confidence`."""

    seconds: float
    camera: str
    verdict: str
    way: Way | None = None
    has_template: bool = False
    matched: bool | None = None
    confidence: float | None = None


class Agreement(Struct, frozen=True, kw_only=True):
    """One way of an audit. `accuracy` is the share of all who were tapped or counted that were both.

    It allows for the misses and false counts that hide each other at a busy door, and are among the `agreed`.
    `interval` is its 95% confidence interval. A running audit shows only what has been `tapped`.
    """

    way: Way
    tapped: int
    counted: int | None = None
    agreed: int | None = None
    accuracy: float | None = None
    interval: tuple[float, float] | None = None


class Disagreement(Struct, frozen=True):
    """Someone was tapped and not counted, which is `missed`, or counted and not tapped."""

    time: datetime
    way: Way
    missed: bool


class DoorReport(Struct, frozen=True, kw_only=True):
    """A test as it stands. The door joins `areas`, and its cameras count these `ways`.

    `glimpses` is the number of tracks that were too brief to list, and `left_out` that of an audit's people
    who passed while a camera was blind. The `reversed` cameras took the walker's way in for the way out.
    """

    id: str
    kind: Kind
    door: str
    areas: list[str]
    state: State
    started: datetime
    ended: datetime | None
    ways: list[Way]
    interruptions: list[str]
    walks: int = 0
    checks: list[WalkCheck] = []
    steps: list[WalkStep] = []
    glimpses: int = 0
    reversed: list[str] = []
    agreements: list[Agreement] = []
    disagreements: list[Disagreement] = []
    left_out: int = 0


class DoorAnswer(Struct, frozen=True, kw_only=True):
    """`reports` holds the door's latest test of each kind. It is None if the page has that `revision`."""

    serial: Word
    error: str | None = None
    revision: int | None = None
    reports: dict[Kind, DoorReport] | None = None
