"""From measurements to what a board can hold."""

from collections.abc import Sequence
from statistics import median

from doortally.fleet.device.card import UNMEASURED_CAMERAS
from doortally.lab.bench.results import Capacity, Case, Hold, Sample
from doortally.node.health import NEEDED_FPS
from doortally.system.board import Board

# To hold a camera is to keep up with it on the crowd, with this share of the time to spare.
SPARE = 0.3
# A board needs about this long to reach its working temperature.
LONG_ENOUGH_S = 300.0
# For Linux, and for the broker and coordinator that may share the board.
_RESERVED_MB = 200


def judge(board: Board, crowds: Sequence[Case], sustained: Sequence[Sample], *, simulated: bool) -> Capacity:
    """`sustained` repeated the first of `crowds` on every core. All are taken to lose what it lost."""
    kept = 1.0
    if sustained:
        kept = min(1.0, median(sample.fps for sample in sustained[len(sustained) * 2 // 3 :]) / crowds[0].fps)
    holds = [_hold(board, case, kept) for case in crowds]
    reasons = []
    if simulated:
        reasons.append("the footage is simulated: give a clip of your own door with --source")
    if not sustained or sustained[-1].at_s < LONG_ENOUGH_S:
        reasons.append(f"the run is too short to heat the board: add --sustain {LONG_ENOUGH_S / 60:g}")
    sentences = list(map(_sentence, holds))
    if holds[0].cameras > UNMEASURED_CAMERAS:
        sentences.append("In the site file, give that number as the device's 'holds'.")
    if wrong := next(filter(_is_miscounted, crowds), None):
        advice = (
            "Report this as a fault" if simulated else "Check --floor-line with `doortally run --annotate`"
        )
        sentences.append(
            f"It miscounted, with {wrong.counted} entries for {wrong.expected}, "
            f"which a faster board would not mend. {advice}."
        )
    summary = " ".join(sentences)
    return Capacity(
        holds=holds, provisional=bool(reasons), reasons=reasons, summary=summary, miscounted=bool(wrong)
    )


def _hold(board: Board, case: Case, kept: float) -> Hold:
    # A node works on one core, so what is left over on one is of no use to a camera on another.
    by_speed = board.cores * int(case.fps * kept * (1 - SPARE) / NEEDED_FPS)
    by_memory = max(0, int((board.memory_mb - _RESERVED_MB) / max(case.peak_memory_mb, 1)))
    cameras, limit = min((by_speed, "speed"), (by_memory, "memory"))
    return Hold(resolution=case.resolution, pack=case.pack, cameras=cameras, limit=limit)


def _is_miscounted(case: Case) -> bool:
    # One in twenty-four is the error that the project's own crowd test allows.
    return case.expected is not None and abs(case.counted - case.expected) > case.expected // 24


def _sentence(hold: Hold) -> str:
    held = f"holds {hold.cameras} camera{'s' * (hold.cameras != 1)}, as many as its {hold.limit} allows"
    lacking = "is too slow for a camera" if hold.limit == "speed" else "has too little memory for a camera"
    return f"With {hold.pack} at {hold.resolution}, this board {held if hold.cameras else lacking}."
