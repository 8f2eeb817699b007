"""Whether a finished track was a person coming through the door."""

from doortally.node.doorway import Doorway, Point
from doortally.node.reports import Verdict
from doortally.node.spot import Spot
from doortally.node.track import Track

_FEWEST_SIGHTINGS = 3
_APPROACH = 1.2
_REACH = 7.0
_AHEAD = 0.7


def judge(track: Track, doorway: Doorway, size: tuple[int, int]) -> Verdict:
    if track.sightings < _FEWEST_SIGHTINGS:
        return Verdict.TOO_BRIEF
    width, height = size
    end = track.last.spot
    if end.size < _APPROACH * track.smallest:
        return Verdict.NO_APPROACH
    ahead = track.expected(track.last.time + _AHEAD)
    if ahead.y + 0.3 * ahead.size > height:
        return Verdict.PASSED
    if min(ahead.x, width - ahead.x) < 0.3 * ahead.size and abs(end.x - width / 2) < _REACH * end.size:
        return Verdict.PASSED
    return Verdict.DID_NOT_LEAVE
