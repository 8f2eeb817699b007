"""A *spell* is a time in which people may have passed uncounted. This is how one is kept and worded."""

from datetime import datetime, tzinfo

from msgspec import Struct

from doortally.protocol.tracks import WAYS, Way

COORDINATOR = "coordinator"


class Spell(Struct, frozen=True, kw_only=True):
    """`source` is a node's id, or `COORDINATOR`. Times are steady ones.

    `since` is None if nobody knows when it began, and `until` while it lasts. A fault that comes back takes
    the place of its last spell, and `repeats` is the number of those before.
    """

    source: str
    what: str
    name: str | None = None
    since: float | None = None
    until: float | None = None
    repeats: int = 0
    # See `BlindTime` for these three.
    ways: tuple[Way, ...] = WAYS
    at_least: int = 1
    routine: bool = False


def describe(spell: Spell, skew: float, zone: tzinfo) -> str:
    """As in `Front door (front-in): camera covered from 2 Mar 14:05 to 14:09 CET, now over`."""
    since, until = (
        None if time is None else datetime.fromtimestamp(time + skew, zone)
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
    return f"{who}: {spell.what}{when}" + (f" ({spell.repeats + 1} times in all)" if spell.repeats else "")


def _day_and_time(time: datetime) -> str:
    return f"{time.day} {time:%b %H:%M}"
