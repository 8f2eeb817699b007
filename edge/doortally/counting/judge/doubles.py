"""Two tracks on one person, as when a detector takes a bag, a pram or a pair of legs for someone else."""

from collections.abc import Sequence

from doortally.counting.track.boxes import overlap, share_within
from doortally.counting.track.path import Step

# Somebody else is seen apart from the other track this surely, and for this share of their evidence, within
# so many seconds of passing.
_OWN, _OWN_SHARE, _NEAR = 1.5, 0.3, 1.0
# Boxes that overlap this much are one body even under two heads. Without heads, one need only lie this much
# within the other.
_ONE_BODY, _SHARED = 0.55, 0.5


def is_part_of(path: Sequence[Step], passed: float, other: Sequence[Step]) -> bool:
    """Whether a path lay on another at the time when it `passed`, and was seldom seen apart from it."""
    beside = {step.time: step for step in other}
    common = [step for step in path if step.time in beside]
    if not common:
        # Two people who pass at nearly one moment are in view together, unless they are very near.
        return not path[-1].by_head
    passing = min(common, key=lambda step: abs(step.time - passed))
    if _are_apart(passing, beside[passing.time]):
        return False
    near = [step for step in path if abs(step.time - passed) < _NEAR]
    # Where the other track does not exist, a box may still be a part of that person, but a head is not.
    own = sum(
        step.evidence * (_are_apart(step, beside[step.time]) if step.time in beside else step.by_head)
        for step in near
    )
    return own < max(_OWN, _OWN_SHARE * sum(step.evidence for step in near))


def _are_apart(a: Step, b: Step) -> bool:
    if a.by_head and b.by_head:
        return a.head.distance(b.head) > 0.8 and overlap(a.body, b.body) < _ONE_BODY
    return max(share_within(a.body, b.body), share_within(b.body, a.body)) < _SHARED
