"""Two tracks on one person, as when a detector takes a bag, a pram or a pair of legs for someone else."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from doortally.counting.reports import Way
from doortally.counting.track.boxes import overlap, share_within
from doortally.counting.track.path import Step

# Seconds within which two passages may be one person's.
_TOGETHER = 0.8
# Somebody else is seen apart from the other track this surely, and for this share of their evidence, within
# so many seconds of passing.
_OWN, _OWN_SHARE, _NEAR = 1.5, 0.3, 1.0
# Boxes that overlap this much are one body even under two heads. Without heads, one need only lie this much
# within the other.
_ONE_BODY, _SHARED = 0.55, 0.5


class Walk(NamedTuple):
    """A track that went through the door."""

    way: Way
    passed: float
    path: Sequence[Step]
    evidence: float


class Doubles:
    """Remembers the last few walks through one door."""

    def __init__(self) -> None:
        self._walks: deque[tuple[Walk, bool]] = deque(maxlen=16)

    def note(self, walk: Walk) -> bool:
        """Whether this walk is that of someone who has been counted."""
        is_double = any(
            other.way == walk.way
            and abs(other.passed - walk.passed) <= _TOGETHER
            # A double stands for its person too, unless it is the weaker: it may be a box around two people.
            and (counted or other.evidence > walk.evidence)
            and (
                _is_part_of(walk.path, walk.passed, other.path)
                or _is_part_of(other.path, other.passed, walk.path)
            )
            for other, counted in self._walks
        )
        self._walks.append((walk, not is_double))
        return is_double


def _is_part_of(path: Sequence[Step], passed: float, other: Sequence[Step]) -> bool:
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
