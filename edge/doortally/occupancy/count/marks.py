"""What a logbook holds beside passages. Each is stored with its class's name, and changes the belief."""

from typing import TypeAlias

import numpy as np
from msgspec import Struct

from doortally.occupancy.count.belief import Belief


class _Mark(Struct, array_like=True, tag=True):
    time: float


class Check(_Mark):
    """Somebody said that exactly so many people were inside."""

    count: int

    def after(self, belief: Belief) -> Belief:
        return belief.after_check(self.count)


class AtLeast(_Mark):
    """Somebody said that so many people were in one of this area's rooms."""

    count: int

    def after(self, belief: Belief) -> Belief:
        return belief.holding(self.count)


class Audit(_Mark):
    """Someone at a door saw so many `people` go one way, while its cameras `counted` so many."""

    id: str
    leaving: bool
    people: int
    counted: int

    def after(self, belief: Belief) -> Belief:
        return belief.after_audit(self.leaving, self.people, self.counted)


class UnseenExit(_Mark):
    """A face came in again, so its person left unseen after `since`."""

    since: float

    def after(self, belief: Belief) -> Belief:
        return belief.after(np.array([-1]))


class Blind(_Mark):
    """About so many passed while a camera could not see."""

    entries: float
    exits: float

    def after(self, belief: Belief) -> Belief:
        return belief._replace(
            unseen_in=belief.unseen_in + self.entries, unseen_out=belief.unseen_out + self.exits
        )


Mark: TypeAlias = Check | AtLeast | Audit | UnseenExit | Blind
