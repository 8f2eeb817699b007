"""A site's areas and doors: passages in, events out. No I/O and no clock; for one thread at a time."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from msgspec.msgpack import encode
from msgspec.structs import replace

from doortally.errors import DoortallyError, UsageError
from doortally.occupancy.area import Area
from doortally.occupancy.count.marks import Audit
from doortally.occupancy.inputs import BlindTime, Door, Matcher, Passage, SiteSettings
from doortally.occupancy.ledger import SiteOutput, new_id
from doortally.occupancy.matching.gallery import Sighting
from doortally.occupancy.records import CLOTHES, FORMAT, Changes, Head, Learnt, decode, template_keys
from doortally.protocol.events import Command, CommandResult, CorrectionReason, Event, Occupancy, moment
from doortally.protocol.tracks import Way

ADRIFT = "the count may have drifted far: set the count, or give the area a daily_reset if it has none"
# A tick reviews the most overdue areas and leaves the rest to the next, so that passages never wait long.
# Work is counted in pending exits.
_REVIEW_COST, _WORK_A_TICK = 100, 1000


class OpenVisit(NamedTuple):
    visit: str
    door: str
    entered_at: float
    has_template: bool


class Site:
    """Times given to a site are Unix seconds on a steady timeline. Times it gives out have `skew` added.

    `saved` is every record that `changes` has reported and not erased. Without any, a new epoch begins.
    """

    def __init__(
        self, settings: SiteSettings, pack: Matcher, now: float, saved: Mapping[str, bytes] | None = None
    ) -> None:
        self.settings, self._pack = settings, pack
        saved = dict(saved or {})
        head = decode("site", saved.get("site", b""), Head) if saved else Head(FORMAT, new_id(), "")
        if head.format > FORMAT:
            raise UsageError(
                f"the stored state has format {head.format}, from a later release: upgrade doortally"
            )
        self.epoch = head.epoch
        # Whether the last tick left reviews to the next.
        self.reviews_wait = False
        self._output = SiteOutput(head.epoch, now=now)
        self._areas: dict[str, Area] = {}
        if head.pack != pack.fingerprint:
            self._change_pack(saved)
        records: dict[str, dict[str, bytes]] = defaultdict(dict)
        for key, value in saved.items():
            kind, *rest = key.split("/")
            if rest and kind != "template":
                records[rest[0]][key] = value
                records[rest[0]] |= {key: saved[key] for key in template_keys(rest[-1]) if key in saved}
        for name in (*settings.areas, *sorted(records)):
            self._area(name, records.get(name))
        for name, area in settings.areas.items():
            if area.within is not None:
                self._areas[name].lie_within(self._areas[area.within])

    @property
    def skew(self) -> float:
        """Wall time less steady time. It changes when the wall clock steps."""
        return self._output.skew

    @skew.setter
    def skew(self, seconds: float) -> None:
        self._output.skew = seconds

    def passage(self, passage: Passage, now: float) -> list[Event]:
        """Count a passage. The caller has checked that it is new, and that its vectors are usable."""
        door = self.settings.door(passage.door, passage.area)
        self._output.now = now
        sides = []
        for name, leaving in self.settings.crossings(door, passage.direction):
            area = self._area(name)
            self._keep_schedule(area, now)
            camera = area.records.camera(passage.camera, leaving)
            sighting = Sighting(
                new_id(), passage.door, camera, passage.time, passage.template, passage.time_uncertain,
                passage.since, [passage.camera], now, passage.clothes, along=passage.along,
            )  # fmt: skip
            sides.append((area, sighting))
        # One of the door's areas decides whether this is a second view, so that they cannot disagree.
        judge, view = sides[-1]
        if original := judge.doorsteps.original(view, self.settings.views.get(passage.door)):
            for area, sighting in sides[:-1]:
                if twin := area.twin(original, sighting.leaving):
                    area.add_view(twin, sighting)
            judge.add_view(original, view)
        else:
            for area, sighting in sides:
                area.passage(sighting, now)
        return self._events()

    def tick(self, now: float) -> list[Event]:
        """Let time pass: revise and settle matches, expire visits, correct counts. Call every second."""
        self._output.now = now
        due = []
        for area in self._areas.values():
            self._keep_schedule(area, now)
            if (overdue := area.tick(now)) >= 0:
                due.append((overdue, area))
        due.sort(key=lambda entry: entry[0])
        work = 0
        while due and work < _WORK_A_TICK:
            area = due.pop()[1]
            work += _REVIEW_COST + len(area.exits)
            area.review(now)
        self.reviews_wait = bool(due)
        return self._events()

    def flush(self, now: float) -> list[Event]:
        """No more passages will come: make every match final."""
        self._output.now = now
        for area in self._areas.values():
            self._keep_schedule(area, now)
            area.flush(now)
        return self._events()

    def command(self, area: str, command: Command, now: float) -> tuple[CommandResult, list[Event]]:
        self._output.now = now
        count = 0 if command.command == "reset" else command.count
        if count is None:
            error = "set_count needs a count"
        elif not self._areas[area].records.is_new_command(command.id):
            error = "a command with this id was obeyed already: give each command a new id"
        else:
            self._keep_schedule(self._areas[area], now)
            self._correct(self._areas[area], command.command, count, now, now)
            return CommandResult(id=command.id, ok=True, count=count), self._events()
        return CommandResult(id=command.id, ok=False, error=error), []

    def unwatched(self, area: str, blind: BlindTime, now: float) -> float:
        """Widens the range, and returns about how many have passed unseen in this time since the last check.

        Call it again if that time lasts longer.
        """
        self._output.now = now
        return self._areas[area].unwatched(blind, now)

    def audited(self, audit: str, door: Door, way: Way, people: int, counted: int, now: float) -> None:
        """Someone at a door saw so many `people` go one way, while its cameras `counted` so many.

        A later result of the same `audit` takes the place of this one.
        """
        self._output.now = now
        for name, leaving in self.settings.crossings(door, way):
            self._area(name).audited(Audit(now, audit, leaving, people, counted), now)

    def occupancy(self, area: str) -> Occupancy:
        """A site knows nothing of its cameras' faults, so `quality` is for its caller to lower."""
        tally, settings = self._areas[area].tally, self._areas[area].settings
        capacity, alert_at = settings.capacity, settings.alert_at
        return Occupancy(
            area=area,
            count=tally.count,
            low=tally.low,
            high=tally.high,
            entries=tally.entries,
            exits=tally.exits,
            capacity=capacity,
            full=capacity is not None and tally.count >= capacity,
            near_full=alert_at is not None and tally.count >= alert_at,
            quality="doubtful" if tally.adrift else "ok",
            reasons=(ADRIFT,) if tally.adrift else (),
            epoch=self.epoch,
            seq=tally.seq,
            time=moment(tally.time + self.skew),
        )

    def visits(self, area: str, limit: int | None = None) -> list[OpenVisit]:
        """The visits that no exit is matched to, newest first."""
        visits = [visit for visit in self._areas[area].visits if visit.partner is None]
        newest = heapq.nlargest(len(visits) if limit is None else limit, visits, key=lambda visit: visit.time)
        return [OpenVisit(v.id, v.door, v.time + self.skew, v.template is not None) for v in newest]

    def changes(self) -> Changes:
        """Everything that changed since the last call."""
        return self._output.journal.drain()

    def _events(self) -> list[Event]:
        events, self._output.events = self._output.events, []
        return events

    def _area(self, name: str, saved: Mapping[str, bytes] | None = None) -> Area:
        if name not in self._areas:
            try:
                self._areas[name] = Area(name, self.settings, self._pack.bayes, self._output, saved or {})
            except ValueError as error:
                raise DoortallyError(f"the stored state of area {name} is damaged: {error}") from None
            self._output.journal.areas.add(name)
            if not saved:
                self._areas[name].ledger.touch()
        return self._areas[name]

    def _change_pack(self, saved: dict[str, bytes]) -> None:
        """Another pack's templates and scores mean nothing here. Visits stay, with their clothes."""
        records = self._output.journal.records
        records["site"] = Head(FORMAT, self.epoch, self._pack.fingerprint)
        for key in list(saved):
            if key.startswith("template/") and not key.endswith(CLOTHES):
                records[key] = None
                del saved[key]
            elif key.startswith("learnt/"):
                records[key] = saved[key] = encode(replace(decode(key, saved[key], Learnt), pairs=[]))

    def _keep_schedule(self, area: Area, now: float) -> None:
        if area.settings.daily_reset is None:
            return
        day, instant = _last_reset(area.settings.daily_reset, self.settings.timezone, now + self.skew)
        done = area.tally.reset_day
        if day == done:
            return
        # A new schedule, or a date that was put back, starts from today with no reset.
        area.tally.reset_day = day
        area.ledger.touch(publish=False)
        instant -= self.skew
        corrected_at = area.tally.corrected_at
        if done is not None and done < day and (corrected_at is None or corrected_at < instant):
            self._correct(area, "schedule", 0, instant, now)

    def _correct(self, area: Area, reason: CorrectionReason, count: int, time: float, now: float) -> None:
        """A room never holds more than its building. Rooms are lowered first, and buildings raised first."""
        for name in reversed(self.settings.nest(area.ledger.area)[1:]):
            self._areas[name].hold_at_least(count, now)
        self._lower_rooms(area, reason, count, time, now)
        area.correct(reason, count, time, now)

    def _lower_rooms(self, area: Area, reason: CorrectionReason, count: int, time: float, now: float) -> None:
        for room in (self._areas[ledger.area] for ledger in area.ledger.rooms):
            self._lower_rooms(room, reason, count, time, now)
            if count:
                room.hold_at_most(count, now)
            else:
                room.correct(reason, 0, time, now)


def _last_reset(at: time, zone: tzinfo, wall: float) -> tuple[int, float]:
    """The day and the instant of the latest daily reset. Each day has one, even if `at` is skipped or
    repeated by daylight saving: then it is an hour later, or the first of the two."""
    day = datetime.fromtimestamp(wall, zone).date()
    while (instant := datetime.combine(day, at, zone).timestamp()) > wall:
        day -= timedelta(days=1)
    return day.toordinal(), instant
