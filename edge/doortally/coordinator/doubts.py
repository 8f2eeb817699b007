"""Why an area's count may be wrong, and when that stops mattering.

A *spell* is a time in which people may have passed uncounted. It makes its areas doubtful until it is over
and their count is known again: someone has set it, or the area has been seen to be empty.
"""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from doortally.occupancy.site import Site
from doortally.protocol.events import Corrected, Entered, Event, Exited, Occupancy
from doortally.protocol.messages import decode, encode

COORDINATOR = "coordinator"
# People who came in unseen are given this many seconds to leave for each second that they had to come in.
WAIT_PER_SECOND_UNSEEN = 10.0
# A door was out of use if nobody had passed for this many times the spell's length before it.
IDLE_PER_SECOND_UNSEEN = 100.0
# An empty area has had no passage for this share of that wait, and for this many seconds at least.
QUIET_SHARE, QUIET_S = 0.25, 60.0
# Each matched exit fades the memory of the area's longest visit by this factor.
_STAY_FADE = 0.99
_KEY = "doubt/"


class Spell(Struct, frozen=True, kw_only=True):
    """`source` is a node's id, or `COORDINATOR`. Times are steady ones.

    `since` is None if nobody knows when it began, and `until` while it lasts. A fault that comes back takes
    the place of its last spell, and `repeats` and `earlier_s` keep the number and length of those before.
    """

    source: str
    what: str
    name: str | None = None
    since: float | None = None
    until: float | None = None
    # False if it can have hidden only exits, so that the count can only be too high.
    hides_entries: bool = True
    # For how long nobody had passed before it began.
    idle_s: float = 0.0
    repeats: int = 0
    earlier_s: float = 0.0

    @property
    def unseen_s(self) -> float:
        if self.since is None or self.until is None:
            return math.inf
        return self.earlier_s + self.until - self.since


class _Watch(Struct):
    """One area's spells, and what it takes to end them.

    The count was last known to be right at `known_at`. `stay` is the length of the longest recent visit.
    """

    spells: list[Spell]
    last_passage: float
    known_at: float = -math.inf
    stay: float | None = None


class Doubts:
    """`saved` holds the service's records, and `released` the site's, in which version 0.1.0 kept doubts."""

    def __init__(
        self,
        site: Site,
        areas: Iterable[str],
        saved: Mapping[str, bytes],
        released: Mapping[str, bytes],
        now: float,
    ) -> None:
        self._site = site
        self._watches: dict[str, _Watch] = {}
        self._changed: set[str] = set()
        for area in areas:
            if _KEY + area in saved:
                self._watches[area] = decode(saved[_KEY + area], _Watch)
            else:
                self._watches[area] = _Watch(_released_spells(released.get(f"area/{area}"), now), now)
                self._changed.add(area)

    def add(self, area: str, spell: Spell, now: float) -> None:
        """Notes a spell, unless it is known already or the count has been known since it ended."""
        watch = self._watches[area]
        until = math.inf if spell.until is None else spell.until
        last = next(
            (old for old in watch.spells if (old.source, old.what) == (spell.source, spell.what)), None
        )
        if until <= watch.known_at or (last and (last.until is None or last.until >= until)):
            return
        if spell.since is not None:
            spell = replace(spell, idle_s=spell.since - watch.last_passage)
        if last:
            watch.spells.remove(last)
            spell = replace(
                spell,
                idle_s=min(spell.idle_s, last.idle_s),
                repeats=last.repeats + 1,
                earlier_s=last.unseen_s,
            )
        watch.spells.append(spell)
        self._changed.add(area)
        self._site.unwatched(area, now)

    def end(self, source: str, now: float) -> None:
        """The spell that this node is in, if any, is over."""
        for area, watch in self._watches.items():
            for index, spell in enumerate(watch.spells):
                if spell.source == source and spell.until is None:
                    watch.spells[index] = replace(spell, until=now)
                    self._changed.add(area)
                    self._site.unwatched(area, now)

    def follow(self, events: Iterable[Event], now: float) -> None:
        """Learns of passages and corrections."""
        for event in events:
            if (watch := self._watches.get(event.area)) is None:
                continue
            if isinstance(event, Corrected) and event.reason != "inferred":
                # An event's time is rounded to the millisecond.
                self._known(event.area, event.time.timestamp() - self._site.skew + 0.001)
            elif isinstance(event, Entered | Exited):
                watch.last_passage = now
                if isinstance(event, Exited) and event.dwell_s is not None:
                    watch.stay = max(event.dwell_s, _STAY_FADE * (watch.stay or 0))
                self._changed.add(event.area)

    def review(self, now: float, unheard: Iterable[str]) -> None:
        """Ends the doubt of areas that are seen to be empty, unless a node of theirs is `unheard`."""
        for area in {area for area, watch in self._watches.items() if watch.spells}.difference(unheard):
            if self._site.occupancy(area).count == 0 and now >= self._empty_at(area):
                self._known(area, now)

    def spells(self, area: str) -> list[Spell]:
        return self._watches[area].spells

    def occupancy(self, area: str) -> Occupancy:
        state = self._site.occupancy(area)
        if reasons := tuple(map(self.reason, self.spells(area))):
            return replace(state, quality="doubtful", reasons=reasons)
        return state

    def reason(self, spell: Spell) -> str:
        """As in `Front door (front-in): camera covered from 2 Mar 14:05 to 14:09 CET, now over`."""
        since, until = (
            None
            if time is None
            else datetime.fromtimestamp(time + self._site.skew, self._site.settings.timezone)
            for time in (spell.since, spell.until)
        )
        if until is None:
            when = f" since {_day_and_time(since)} {since:%Z}" if since else ""
        elif since is None or _day_and_time(since) == _day_and_time(until):
            when = f" at {_day_and_time(until)} {until:%Z}, now over"
        else:
            end = f"{until:%H:%M}" if until.date() == since.date() else _day_and_time(until)
            when = f" from {_day_and_time(since)} to {end} {until:%Z}, now over"
        who = f"{spell.name} ({spell.source})" if spell.name else spell.source
        return f"{who}: {spell.what}{when}" + (
            f" ({spell.repeats + 1} times in all)" if spell.repeats else ""
        )

    def changes(self) -> tuple[dict[str, bytes], set[str]]:
        """The records to store, and their areas."""
        changed, self._changed = self._changed, set()
        return {_KEY + area: encode(self._watches[area]) for area in changed}, changed

    def _known(self, area: str, time: float) -> None:
        watch = self._watches[area]
        watch.known_at = max(watch.known_at, time)
        watch.spells = [spell for spell in watch.spells if spell.until is None or spell.until > time]
        self._changed.add(area)

    def _empty_at(self, area: str) -> float:
        """From when a count of 0 means that the area is empty, if nobody passes until then."""
        watch = self._watches[area]
        longest = self._site.settings.areas[area].longest_visit
        empty_at = -math.inf
        for spell in watch.spells:
            if spell.until is None:
                return math.inf
            wait = WAIT_PER_SECOND_UNSEEN * spell.unseen_s
            # Hardly anyone comes in the few seconds that a camera misses in the night.
            if spell.idle_s < IDLE_PER_SECOND_UNSEEN * spell.unseen_s:
                wait = max(wait, longest if watch.stay is None else watch.stay)
            wait = min(wait, longest) if spell.hides_entries else 0
            quiet = max(QUIET_SHARE * wait, QUIET_S)
            empty_at = max(empty_at, spell.until + max(wait, quiet), watch.last_passage + quiet)
        return empty_at


def _day_and_time(time: datetime) -> str:
    return f"{time.day} {time:%b %H:%M}"


def _released_spells(tally: bytes | None, now: float) -> list[Spell]:
    """Version 0.1.0 kept each area's doubts, without their times, as the 15th and last field of its tally."""
    fields = msgspec.msgpack.decode(tally) if tally else []
    doubts = fields[14] if len(fields) > 14 and isinstance(fields[14], dict) else {}
    return [Spell(source=source, what=what, until=now) for source, what in doubts.items()]
