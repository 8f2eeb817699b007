"""What is stored of one test: its window of time, and a mark for each thing that happened in it."""

import math

from msgspec import Struct

from doortally.coordinator.spells import Spell
from doortally.occupancy.inputs import Door
from doortally.protocol.door_tests import DoorReport, Kind
from doortally.protocol.tracks import Verdict, Way

TAPPED, FINISHED = "tapped", "finished"
# A camera saw someone cross whom another camera had counted already.
SEEN_TWICE = "seen_twice"


class Mark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A track and its verdict, or a tap. `visit` is the one that a passage opened or is matched to."""

    time: float
    verdict: str
    way: Way | None = None
    camera: str = ""
    has_template: bool = False
    is_exit: bool = False
    visit: str | None = None
    confidence: float | None = None

    @property
    def is_passage(self) -> bool:
        return self.verdict == Verdict.PASSED


class Interruption(Struct, frozen=True):
    """In a `blind` spell people went uncounted. In any other, their passages were only held up."""

    spell: Spell
    blind: bool


class Window(Struct, kw_only=True):
    """Times are steady ones. A test has its `report` once it is over.

    The walker first goes the way `first`. An audit that nobody finished is `abandoned`, and ends at its last
    tap. One that `keeps_marks` beside its report can be judged again when taps arrive late.
    """

    id: str
    kind: Kind
    door: str
    joins: Door
    walks: int
    ways: list[Way]
    start: float
    end: float = math.inf
    first: Way | None = None
    abandoned: bool = False
    keeps_marks: bool = False
    interruptions: list[Interruption] = []
    report: DoorReport | None = None
