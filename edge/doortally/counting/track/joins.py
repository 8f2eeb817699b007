"""Mends a broken track: someone who appears just where another was lost is the same person."""

from collections.abc import Iterable, Sequence

from doortally.counting.track.boxes import overlap, share_within
from doortally.counting.track.path import Step
from doortally.counting.track.track import Track

# Seconds by which the two tracks may miss each other, or both be seen.
GAP = 0.8
# The share of the smaller patch that must lie in the larger.
_SHARED = 0.5
# Steps that give a track's course.
_COURSE = 5


def mend(track: Track, others: Iterable[Track]) -> None:
    """Give a young track the path of the older one that it most likely continues, if there is one."""
    start = next(n for n, step in enumerate(track.path) if step.seen or step is track.path[-1])
    first, best, most = track.path[start], None, _SHARED
    for other in others:
        was_lost = abs(other.sure_at - track.since) <= GAP and other.sure_at < track.sure_at
        if other.since >= track.since or not was_lost or not other.established:
            continue
        before = [step for step in other.path if step.time <= track.since][-_COURSE:]
        if not before:
            continue
        by_head = first.by_head and before[-1].by_head
        a, b = (track.patch(step._replace(by_head=by_head)) for step in (before[-1], first))
        shared = max(share_within(a, b), share_within(b, a))
        if shared > most and 0.4 < a[2] * a[3] / (b[2] * b[3]) < 2.5:
            best, most = (other, before), shared
        elif overlap(before[-1].body, first.body) > _SHARED:
            track.appeared = other.vanished = False
    if best is None:
        return
    if _are_opposed(best[1], track.path[start : start + _COURSE]):
        # It is one person who turned, or two who met. Neither is sure enough to guess at unseen steps.
        track.appeared = best[0].vanished = False
    else:
        track.inherit(best[0])


def _are_opposed(before: Sequence[Step], after: Sequence[Step]) -> bool:
    """Whether one walked back the way that the other came, as two people who meet in a door do."""
    (ax, ay), (bx, by) = (
        (steps[-1].head.x - steps[0].head.x, steps[-1].head.y - steps[0].head.y) for steps in (before, after)
    )
    return ax * bx + ay * by < -0.25 * after[0].head.size ** 2
