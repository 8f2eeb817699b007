"""Whether a head came towards the camera and passed it. The same path, reversed, is someone going away.

Distances are in faces, about 16 cm each, so the rules hold for any lens and resolution. A head's offset from
the middle of the picture, divided by its size, is how far the person is from the camera's axis. How far it
moves sideways for each pixel that it grows is how wide of the camera the person is heading.
"""

import math
from collections.abc import Sequence
from statistics import median

from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.sighting import Sighting
from doortally.protocol.tracks import Verdict

# How much a head must grow.
GROWTH = 1.2
# Someone who leaves at a side must be this near the axis: if they were seen to reach the edge or go behind
# somebody, and if they vanished in the open, as through a side door. They must head no wider than this.
_REACH, _REACH_UNSEEN, _HEADING = 7.0, 4.1, 12.0
# Someone this near the axis, who has come this far, is through the door and may turn as they like.
_THROUGH = 3.5
_LONG_APPROACH = 1.6
# Seconds of path that give a heading. Someone who vanishes is taken to go on for as long.
_STRIDE = 1.05
# Seconds of path that give the pace of the last steps.
_STEP = 0.28


def approach(
    path: Sequence[Sighting], size: tuple[int, int], *, lost: bool, hidden: tuple[bool, bool]
) -> Verdict:
    """`lost` says that the person vanished, and not that the frames stopped.

    `hidden` says whether the path begins behind somebody, and whether it ends so.
    """
    stride = [n for n, step in enumerate(path) if abs(path[-1].time - step.time) <= _STRIDE]
    nearest = max(stride, key=lambda n: path[n].head_size)
    # A track may cling to something else for a moment after its head has gone by.
    verdict = _ending(path[: nearest + 1], size, False, *hidden)
    return verdict if verdict is Verdict.PASSED else _ending(path, size, lost, *hidden)


def _ending(
    path: Sequence[Sighting], size: tuple[int, int], lost: bool, emerged: bool, hidden: bool
) -> Verdict:
    smallest = min(_sizes(path, size))
    stride = [step for step in path if abs(path[-1].time - step.time) <= _STRIDE]
    near = max((step.head for step in stride[-len(stride) // 2 :]), key=lambda head: head.size)
    far = min((step.head for step in stride[: len(stride) // 2 + 1]), key=lambda head: head.size)
    # Very near, only the hair may be taken for the head.
    if max(step.head.size for step in stride) < (math.sqrt(GROWTH) if emerged else GROWTH) * smallest:
        return Verdict.NO_APPROACH
    end = _onward(stride, _STRIDE * lost)
    at_edge = _is_aside(path[-1].head, size)
    offset = abs((near if at_edge else path[-1].head).x - size[0] / 2) / near.size
    is_through = offset < _THROUGH and near.size > _LONG_APPROACH * smallest
    reach = _REACH if at_edge or hidden else _REACH_UNSEEN
    is_heading_in = offset < reach and abs(near.x - far.x) < _HEADING * (near.size - far.size)
    below = size[1] - end.y < end.size / 2
    aside = _is_aside(end, size) and (is_through or is_heading_in)
    receding = stride[0].head.size > GROWTH * near.size
    return Verdict.PASSED if below or (aside and not receding) else Verdict.DID_NOT_LEAVE


def growth(path: Sequence[Sighting], size: tuple[int, int]) -> float:
    """By what factor a head has grown, from the first third of its path to the last."""
    sizes = _sizes(path, size)
    third = max(len(sizes) // 3, 1)
    return median(sizes[-third:]) / median(sizes[:third])


def _sizes(path: Sequence[Sighting], size: tuple[int, int]) -> list[float]:
    """The sizes that can be believed: of a head that the picture's edge does not cut."""
    heads = [step.head for step in path]
    usual = median(head.size for head in heads)
    whole = [side for x, y, side in heads if min(x, size[0] - x, size[1] - y) > max(side, usual) / 2]
    return whole or [head.size for head in heads]


def _is_aside(head: HeadPosition, size: tuple[int, int]) -> bool:
    return min(head.x, size[0] - head.x) < head.size / 2


def _onward(path: Sequence[Sighting], seconds: float) -> HeadPosition:
    """Where a head will be, and how large. The picture magnifies motion as it does the head."""
    last = path[-1]
    before = next((step for step in reversed(path) if abs(last.time - step.time) >= _STEP), path[0])
    if before is last:
        return last.head
    steps = seconds / abs(last.time - before.time)
    grew = max(last.head.size / before.head.size, 1.0)
    ahead = last.head.towards(before.head, -steps * grew / max(1 - (grew - 1) * steps, 0.5))
    return ahead._replace(size=max(ahead.size, last.head.size))
