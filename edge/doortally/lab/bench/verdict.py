"""From measurements to what a board can hold."""

from collections.abc import Sequence
from operator import itemgetter
from statistics import median

from doortally.fleet.device.card import MAX_CAMERAS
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
    elif any(case.expected is None for case in crowds):
        reasons.append("the count is unchecked: say how many people pass with --count")
    if not sustained or sustained[-1].at_s < LONG_ENOUGH_S:
        reasons.append(f"the run is too short to heat the board: add --sustain {LONG_ENOUGH_S / 60:g}")
    return Capacity(holds=holds, provisional=bool(reasons), reasons=reasons, summary=_summary(holds))


def _hold(board: Board, case: Case, kept: float) -> Hold:
    # A node works on one core, so what is left over on one is of no use to a camera on another.
    by_speed = board.cores * int(case.fps * kept * (1 - SPARE) / NEEDED_FPS)
    by_memory = max(0, int((board.memory_mb - _RESERVED_MB) / max(case.peak_memory_mb, 1)))
    cameras, limit = min(
        (by_speed, "speed"), (by_memory, "memory"), (MAX_CAMERAS, "site_file"), key=itemgetter(0)
    )
    # One in twenty-four is the error that the project's own crowd test allows.
    if case.expected is not None and abs(case.counted - case.expected) > case.expected // 24:
        cameras, limit = 0, "count"
    return Hold(resolution=case.resolution, pack=case.pack, cameras=cameras, limit=limit)


def _summary(holds: Sequence[Hold]) -> str:
    sentences = []
    for pack in dict.fromkeys(hold.pack for hold in holds):
        own = [hold for hold in holds if hold.pack == pack]
        held = [f"{h.cameras} camera{'s' * (h.cameras != 1)} at {h.resolution}" for h in own if h.cameras]
        why = {"speed": "it is too slow", "memory": "it has too little memory", "count": "the count is wrong"}
        sentences.append(
            f"With {pack}, this board holds {', or '.join(held) or 'no camera: ' + why[own[0].limit]}."
        )
    return " ".join(sentences)
