"""What is stored of one test: its window of time, and a mark for each thing that happened in it."""

import math

from msgspec import Struct

from doortally.coordinator.doubts import Spell
from doortally.counting.reports import Verdict
from doortally.occupancy.inputs import Door
from doortally.protocol.door_tests import DoorReport, Kind, Way

TAPPED, UNDONE = "tapped", "undone"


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
    """Times are steady ones. Once the test has its final `report`, that is all that is kept of its marks."""

    id: str
    kind: Kind
    door: str
    joins: Door
    walks: int
    ways: list[Way]
    start: float
    end: float = math.inf
    interruptions: list[Interruption] = []
    report: DoorReport | None = None
