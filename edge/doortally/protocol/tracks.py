"""The words that nodes and the coordinator share about a track: which way it went, and whether it counted."""

from enum import StrEnum
from typing import Literal

from doortally.config.services import Direction

__all__ = ["WAYS", "Direction", "Verdict", "Way", "ways_of"]

# Which way a person went through the door.
Way = Literal["in", "out"]
WAYS: tuple[Way, ...] = ("in", "out")


def ways_of(direction: Direction) -> tuple[Way, ...]:
    return WAYS if direction == "both" else (direction,)


class Verdict(StrEnum):
    """Whether a track was a passage, or why not. The link carries it as text, so older nodes may add more."""

    PASSED = "passed"
    TOO_BRIEF = "too_brief"
    STILL = "still"
    NO_APPROACH = "no_approach"
    DID_NOT_LEAVE = "did_not_leave"
    DID_NOT_CROSS = "did_not_cross"
    IGNORED = "ignored"
    OTHER_WAY = "other_way"
    NO_FACE = "no_face"
