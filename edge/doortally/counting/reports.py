"""What the pipeline says about its tracks."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from doortally.system.arrays import Box

if TYPE_CHECKING:
    from doortally.face.template import Template

# Which way a person went through the door.
Way = Literal["in", "out"]


class Verdict(StrEnum):
    """Whether a track was a passage, or why not."""

    PASSED = "passed"
    TOO_BRIEF = "too_brief"
    STILL = "still"
    NO_APPROACH = "no_approach"
    DID_NOT_LEAVE = "did_not_leave"
    DID_NOT_CROSS = "did_not_cross"
    IGNORED = "ignored"
    REFLECTION = "reflection"
    DOUBLE = "double"
    OTHER_WAY = "other_way"
    NO_FACE = "no_face"


@dataclass(frozen=True, slots=True)
class TrackOpened:
    track: int
    time: float


@dataclass(frozen=True, slots=True)
class TrackClosed:
    """The end of a track, on the frames' clock. For a passage, `time` is when the person passed.

    Every passage has a `direction`, and a template if it gave a usable shot. The track opened at `since`.
    `along` is where the feet crossed a floor line: 0 at its first end, and 1 at its second.
    """

    track: int
    since: float
    time: float
    verdict: Verdict
    template: Template | None = None
    direction: Way | None = None
    clothes: Template | None = None
    along: float | None = None


@dataclass(frozen=True, slots=True)
class TrackView:
    """An open track as a page draws it, in the frame's pixels.

    `box` is around the person. `face` is around their face while it is seen, posed at `yaw` and `pitch`.
    """

    track: int
    box: Box
    path: tuple[tuple[float, float], ...]
    yaw: float
    pitch: float
    face: Box | None = None
