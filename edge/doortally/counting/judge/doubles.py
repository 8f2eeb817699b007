"""Two tracks on one person, as when a detector takes a bag, a pram or a pair of legs for someone else."""

from collections.abc import Sequence

from doortally.counting.track.boxes import share_within
from doortally.counting.track.path import Step

# Somebody else is seen apart from the other track this surely, and for this share of their evidence.
_OWN, _OWN_SHARE = 2.5, 0.25


def is_part_of(path: Sequence[Step], passed: float, other: Sequence[Step]) -> bool:
    """Whether a path lay on another at the time when it `passed`, and was seldom seen anywhere else."""
    beside = {step.time: step for step in other}
    common = [step for step in path if step.time in beside]
    if not common:
        return False
    passing = min(common, key=lambda step: abs(step.time - passed))
    if _are_apart(passing, beside[passing.time]):
        return False
    whole = sum(step.evidence for step in path)
    shared = sum(step.evidence for step in common if not _are_apart(step, beside[step.time]))
    return whole - shared < max(_OWN, _OWN_SHARE * whole)


def _are_apart(a: Step, b: Step) -> bool:
    if a.by_head and b.by_head:
        return a.head.distance(b.head) > 0.8
    return max(share_within(a.body, b.body), share_within(b.body, a.body)) < 0.5
