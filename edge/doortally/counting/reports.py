"""What the pipeline says about its tracks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from doortally.protocol.tracks import Verdict, Way
from doortally.system.arrays import Box

if TYPE_CHECKING:
    from doortally.face.shots import BestShots
    from doortally.face.template import Template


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
    # In place of `template`, if the pipeline `defers_faces`.
    shots: BestShots | None = None


@dataclass(frozen=True, slots=True)
class TrackView:
    """An open track as a page draws it, in the frame's pixels.

    `box` is around the person. `face` is around their face while it is seen, posed at `yaw` and `pitch`.
    `path` is that of their feet, or of their face if there is a line for faces.
    """

    track: int
    box: Box
    path: tuple[tuple[float, float], ...]
    yaw: float
    pitch: float
    face: Box | None = None
