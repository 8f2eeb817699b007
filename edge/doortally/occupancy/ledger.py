"""An area's count, and the events that change it. Every delta passes through here, so they always add up."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from doortally.occupancy.count.headcount import Headcount
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.records import Journal, Tally
from doortally.protocol import events
from doortally.protocol.events import CorrectionReason, Event, ExpiryReason, moment

# A match with less confidence than this is doubtful.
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
    """`times_alone` says whether an exit was matched without the help of faces or clothes.

    If such a match is doubtful too, it is a guess: it ends its visit, but has no dwell.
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
        self._emit(
            events.Entered,
            delta,
            visit.time,
            visit=visit.id,
            door=visit.door,
            time_uncertain=visit.time_uncertain,
        )

    def exited(self, exit_: Sighting, confidence: float, delta: int) -> None:
        self.tally.exits += 1
        self._emit(events.Exited, delta, exit_.time, exit_.id, final=False, **self._match(exit_, confidence))

    def revised(self, exit_: Sighting, confidence: float, *, final: bool = False) -> None:
        self._emit(
            events.Revised, 0, exit_.time, final=final, revises=exit_.id, **self._match(exit_, confidence)
        )

    def expired(self, visit: Sighting, reason: ExpiryReason, delta: int, time: float) -> None:
        self._emit(events.Expired, delta, time, visit=visit.id, reason=reason)

    def corrected(self, reason: CorrectionReason, count: int, time: float) -> None:
        self._emit(events.Corrected, count - self.tally.count, time, reason=reason)

    def touch(self, *, publish: bool = True) -> None:
        """Store the tally again, and have the occupancy published."""
        self._output.journal.records[f"area/{self.area}"] = self.tally
        if publish:
            self.tally.low, self.tally.high = self._headcount.range(self.tally.count)
            self.tally.time = self._output.now
            self._output.journal.areas.add(self.area)

    def _emit(self, kind: type[Event], delta: int, time: float, id_: str = "", **fields: Any) -> None:
        tally, output = self.tally, self._output
        delta = max(delta, -tally.count)
        for room in self.rooms:
            # The room goes first, so that no subscriber ever sees it hold more than its building.
            if room.tally.count > tally.count + delta:
                room.corrected("inferred", tally.count + delta, output.now)
        tally.count += delta
        tally.seq += 1
        self.touch()
        event = kind(
            id=id_ or new_id(),
            epoch=output.epoch,
            seq=tally.seq,
            area=self.area,
            time=moment(time + output.skew),
            recorded_at=moment(output.now + output.skew),
            delta=delta,
            count=tally.count,
            low=tally.low,
            high=tally.high,
            **fields,
        )
        output.events.append(event)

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
            "time_uncertain": exit_.time_uncertain or (visit is not None and visit.time_uncertain),
        }
