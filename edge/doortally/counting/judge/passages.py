"""Whether a finished track was a person coming through the door.

Distances are in faces, about 16 cm each, so the rules hold for any lens and resolution. A face's offset from
the middle of the picture, divided by its size, is how far the person is from the camera's axis. How far it
moves sideways for each pixel that it grows is how wide of the camera the person is heading.
"""

from doortally.counting.doorway import Doorway
from doortally.counting.reports import Verdict
from doortally.counting.track.face_position import FacePosition
from doortally.counting.track.track import Step, Track

# How much a face must grow.
_APPROACH = 1.17
# Someone who leaves at a side must be this near the axis, and heading no wider than this.
_REACH = 7.0
_REACH_BEHIND_FRAME = 4.3
_HEADING = 12.0
# Someone this near the axis, who has come this far, is through the door and may turn as they like.
_THROUGH = 3.5
_LONG_APPROACH = 1.6
# A face that is lost on its way out, within this share of an edge, has gone behind a frame or a person.
_BORDER = 1 / 6
# Seconds of path that give a heading, and the direction of the last steps.
_STRIDE = 1.0
_STEP = 0.25
# Optical flow slides off a far face within this many seconds of its last sighting. It holds a near one.
_BLIND = 1.2
# A near face, and the farthest that is found, as shares of the picture's shorter side.
_NEAR = 1 / 8
_FARTHEST = 1 / 18


def judge(track: Track, doorway: Doorway, size: tuple[int, int], *, cut_short: bool = False) -> Verdict:
    """`cut_short` says that the frames stopped, so a face that is still inside the picture was not lost."""
    first, seen, end = track.first.spot, track.last_seen.spot, track.last.spot
    if not track.established:
        return Verdict.TOO_BRIEF
    if first.coincides(end) and first.unlike(end) < _APPROACH:
        return Verdict.STILL
    if track.mirrored:
        return Verdict.REFLECTION
    if doorway.line is None:
        return Verdict.IGNORED if doorway.ignores(end, size) else _by_edges(track, size, cut_short)
    path = [first, *(step.spot for step in track.path)]
    if not doorway.is_crossed(path, size) and _by_edges(track, size, cut_short) is Verdict.PASSED:
        # Someone who was hidden until past the line crossed it unseen.
        path.insert(0, _traced_back(first, seen, _FARTHEST * min(size)))
    return Verdict.PASSED if doorway.is_crossed(path, size) else Verdict.DID_NOT_CROSS


def _traced_back(first: FacePosition, last: FacePosition, size: float) -> FacePosition:
    """Where a face that came straight from `first` to `last` was at a smaller size."""
    return first.towards(last, min(0.0, size - first.size) / max(last.size - first.size, 0.1 * first.size))


def _by_edges(track: Track, size: tuple[int, int], cut_short: bool) -> Verdict:
    if not cut_short and is_going_behind(track, size[0]):
        return Verdict.PASSED
    seen, end = track.last_seen.spot, track.last.spot
    if min(end.size, 1.1 * seen.size) < _APPROACH * track.smallest:
        return Verdict.NO_APPROACH
    followed = track.last.time - track.last_seen.time < _BLIND or seen.size > _NEAR * min(size)
    receding = track.earlier(_STRIDE).spot.size > 1.15 * end.size
    left = _left_below(track, size[1], cut_short) or _left_aside(track, size[0])
    return Verdict.PASSED if followed and left and not receding else Verdict.DID_NOT_LEAVE


def _left_below(track: Track, height: int, cut_short: bool) -> bool:
    end = track.last.spot
    descent = (end.y - track.earlier(_STEP).spot.y) / end.size
    if height - end.y < 0.5 * end.size:
        return descent > -0.1
    gap = height - track.expected(track.last.time + _STEP).y
    return not cut_short and descent > 0.15 and gap < max(_BORDER * height, 0.6 * end.size)


def _left_aside(track: Track, width: int) -> bool:
    end = track.last.spot
    at_edge = min(end.x, width - end.x) < 0.5 * end.size
    return at_edge and _is_coming_through(track, track.last, width, _REACH)


def is_going_behind(track: Track, width: int) -> bool:
    """Whether the face, when last seen, was on its way out at a side, behind a frame or a nearer person.

    Optical flow sticks to whatever hides a face, so only sightings count.
    """
    seen = track.last_seen.spot
    before = track.earlier(_STEP, track.last_seen).spot
    outward = (abs(seen.x - width / 2) - abs(before.x - width / 2)) / seen.size
    gap = min(seen.x, width - seen.x) - max(outward, 0) * seen.size
    if gap > max(_BORDER * width, 0.6 * seen.size) or seen.size < _APPROACH * track.smallest:
        return False
    if track.hidden_at > track.last_seen.time:
        return outward > 0 and _is_coming_through(track, track.last_seen, width, _REACH)
    # A reflection in the door vanishes like this too, but further from the axis.
    reach = _REACH if gap < 0.6 * seen.size else _REACH_BEHIND_FRAME
    return outward > 0.15 and _is_coming_through(track, track.last_seen, width, reach)


def _is_coming_through(track: Track, step: Step, width: int, reach: float) -> bool:
    spot, before = step.spot, track.earlier(_STRIDE, step).spot
    offset = abs(spot.x - width / 2) / spot.size
    if offset < _THROUGH and spot.size > _LONG_APPROACH * track.smallest:
        return True
    return offset < reach and abs(spot.x - before.x) < _HEADING * (spot.size - before.size)
