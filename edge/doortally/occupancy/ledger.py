"""An area's count, and the events that change it. Every delta passes through here, so they always add up."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from doortally.occupancy.count.headcount import Headcount
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.records import Journal, Tally
from doortally.protocol.events import (
    Corrected,
    CorrectionReason,
    Entered,
    Event,
    Exited,
    Expired,
    ExpiryReason,
    Revised,
    moment,
)

_SURE = 0.9


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(slots=True)
class SiteOutput:
    """What a site's areas share. Wall time is the steady time that they work in, plus `skew`."""

    epoch: str
    skew: float = 0.0
    now: float = 0.0
    events: list[Event] = field(default_factory=list)
    journal: Journal = field(default_factory=Journal)


class Ledger:
    """A doubtful match that rests on `times_alone` is a guess: it ends its visit, but has no dwell.

    `rooms` are the ledgers of the areas within this one.
    """

    def __init__(
        self,
        area: str,
        tally: Tally,
        output: SiteOutput,
        headcount: Headcount,
        times_alone: Callable[[Sighting], bool],
    ) -> None:
        self.area, self.tally, self._output, self._times_alone = area, tally, output, times_alone
        self._headcount = headcount
        self.rooms: list[Ledger] = []

    def entered(self, visit: Sighting, delta: int) -> None:
        self.tally.entries += 1
        head = self._head(new_id(), delta, visit.time, visit.time_uncertain)
        self._output.events.append(Entered(**head, visit=visit.id, door=visit.door))

    def exited(self, exit_: Sighting, confidence: float, delta: int) -> None:
        self.tally.exits += 1
        head = self._head(exit_.id, delta, exit_.time, _uncertain(exit_))
        self._output.events.append(Exited(**head, **self._match(exit_, confidence), final=False))

    def revised(self, exit_: Sighting, confidence: float, *, final: bool = False) -> None:
        head = self._head(new_id(), 0, exit_.time, _uncertain(exit_))
        self._output.events.append(
            Revised(**head, **self._match(exit_, confidence), final=final, revises=exit_.id)
        )

    def expired(self, visit: Sighting, reason: ExpiryReason, delta: int, time: float) -> None:
        self._output.events.append(
            Expired(**self._head(new_id(), delta, time), visit=visit.id, reason=reason)
        )

    def corrected(self, reason: CorrectionReason, count: int, time: float) -> None:
        self._output.events.append(
            Corrected(**self._head(new_id(), count - self.tally.count, time), reason=reason)
        )

    def touch(self, *, publish: bool = True) -> None:
        """Store the tally again, and have the occupancy published."""
        self._output.journal.records[f"area/{self.area}"] = self.tally
        if publish:
            self.tally.low, self.tally.high = self._headcount.range(self.tally.count)
            self.tally.time = self._output.now
            self._output.journal.areas.add(self.area)

    def _head(self, id_: str, delta: int, time: float, time_uncertain: bool = False) -> dict[str, Any]:
        tally, output = self.tally, self._output
        delta = max(delta, -tally.count)
        for room in self.rooms:
            # The room goes first, so that no subscriber ever sees it hold more than its building.
            if room.tally.count > tally.count + delta:
                room.corrected("inferred", tally.count + delta, output.now)
        tally.count += delta
        tally.seq += 1
        self.touch()
        return {
            "id": id_,
            "epoch": output.epoch,
            "seq": tally.seq,
            "area": self.area,
            "time": moment(time + output.skew),
            "recorded_at": moment(output.now + output.skew),
            "delta": delta,
            "count": tally.count,
            "low": tally.low,
            "high": tally.high,
            "time_uncertain": time_uncertain,
        }

    def _match(self, exit_: Sighting, confidence: float) -> dict[str, Any]:
        visit = exit_.partner
        # Uncertain times may be in the wrong order, and an exit never precedes its entry.
        entered = min(visit.time, exit_.time) if visit else 0.0
        guess = confidence < _SURE and self._times_alone(exit_)
        return {
            "visit": visit.id if visit else None,
            "entered_at": moment(entered + self._output.skew) if visit else None,
            "dwell_s": round(exit_.time - entered, 3) if visit and not guess else None,
            "confidence": round(min(max(float(confidence), 0.0), 1.0), 3),
            "door": exit_.door,
        }


def _uncertain(exit_: Sighting) -> bool:
    return exit_.time_uncertain or (exit_.partner is not None and exit_.partner.time_uncertain)
