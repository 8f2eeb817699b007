"""Which spells make an area's count doubtful.

Every spell widens the area's range, and is a reason for doubt while it lasts. Once it is over, it stays one
until the count is checked, unless probably nobody passed in it.
"""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from doortally.config.values import DAY
from doortally.coordinator.spells import Spell, describe
from doortally.occupancy.inputs import BlindTime
from doortally.occupancy.site import Site
from doortally.protocol.events import Corrected, Event, Occupancy
from doortally.protocol.messages import decode, encode

# A spell is forgotten if fewer people than this are expected to have passed in it.
HARMLESS_PEOPLE = 1 / 3
# While a spell lasts, the range is widened every so many seconds.
WIDEN_S = 60.0
_KEY = "doubt/"


class _Watch(Struct):
    """One area's spells, and when its count was last checked."""

    spells: list[Spell] = []
    known_at: float = -math.inf


class Doubts:
    """`saved` holds the service's records."""

    def __init__(self, site: Site, areas: Iterable[str], saved: Mapping[str, bytes]) -> None:
        self._site, self._widened = site, -math.inf
        self._watches = {
            area: decode(saved[_KEY + area], _Watch) if _KEY + area in saved else _Watch() for area in areas
        }
        self._changed: set[str] = set()

    def add(self, area: str, spell: Spell, now: float) -> None:
        """Notes a spell, unless it is known already or the count has been checked since it ended."""
        watch = self._watches[area]
        until = math.inf if spell.until is None else spell.until
        last = {(old.source, old.what): old for old in watch.spells}.get((spell.source, spell.what))
        if until <= watch.known_at or (last and (last.until is None or last.until >= until)):
            return
        if last:
            watch.spells.remove(last)
            spell = replace(spell, repeats=last.repeats + 1)
        self._keep(area, spell, now)

    def end(self, source: str, areas: Iterable[str], now: float, at_least: int = 0) -> None:
        """The spell that this node is in, if any, is over for these areas. `at_least` so many passed."""
        for area in areas:
            spells = self._watches[area].spells
            for spell in [spell for spell in spells if spell.source == source and spell.until is None]:
                spells.remove(spell)
                self._keep(area, replace(spell, until=now, at_least=at_least), now)

    def follow(self, events: Iterable[Event]) -> None:
        """A reset or a `set_count` among these events ends the doubt of the spells before it."""
        for event in events:
            if isinstance(event, Corrected) and event.reason != "inferred" and event.area in self._watches:
                # An event's time is rounded to the millisecond.
                time, watch = event.time.timestamp() - self._site.skew + 0.001, self._watches[event.area]
                watch.known_at = max(watch.known_at, time)
                left = (spell for spell in watch.spells if spell.until is None or spell.until > time)
                watch.spells = [replace(spell, repeats=0) for spell in left]
                self._changed.add(event.area)

    def widen(self, now: float) -> None:
        """Widens the ranges for the spells that still last. Call it often."""
        if now >= self._widened + WIDEN_S:
            self._widened = now
            for area, watch in self._watches.items():
                for spell in (spell for spell in watch.spells if spell.until is None):
                    self._people_unseen(area, spell, now)

    def spells(self, area: str) -> list[Spell]:
        return self._watches[area].spells

    def occupancy(self, area: str) -> Occupancy:
        """A spell takes the place of drift as the reason, since it is the cause and has the same remedy."""
        state = self._site.occupancy(area)
        if reasons := tuple(map(self.reason, self.spells(area))):
            return replace(state, quality="doubtful", reasons=reasons)
        return state

    def reason(self, spell: Spell) -> str:
        return describe(spell, self._site.skew, self._site.settings.timezone)

    def changes(self) -> tuple[dict[str, bytes], set[str]]:
        """The records to store, and their areas."""
        changed, self._changed = self._changed, set()
        return {_KEY + area: encode(self._watches[area]) for area in changed}, changed

    def _keep(self, area: str, spell: Spell, now: float) -> None:
        if self._people_unseen(area, spell, now) >= HARMLESS_PEOPLE or spell.until is None or spell.repeats:
            self._watches[area].spells.append(spell)
        self._changed.add(area)

    def _people_unseen(self, area: str, spell: Spell, now: float) -> float:
        until = now if spell.until is None else spell.until
        since = until - DAY if spell.since is None else spell.since
        blind = BlindTime(since, until, spell.ways, spell.at_least, spell.routine)
        return self._site.unwatched(area, blind, now)
