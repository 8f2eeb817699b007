"""Turns each message into changes of state, and the answer that may go out once those are committed.

There is no socket, disk or thread here. `take_batch` hands over everything that must be stored.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from doortally.body.vectors import is_clothes
from doortally.config.services import CoordinatorConfig
from doortally.coordinator.door_tests.keeper import DoorTests
from doortally.coordinator.doubts import Doubts
from doortally.coordinator.ingest.backlogs import Backlogs, NextPassage
from doortally.coordinator.ingest.commands import read_command
from doortally.coordinator.ingest.faults import Faults
from doortally.coordinator.ingest.inbox import Arrival
from doortally.coordinator.ingest.node_registry import SILENT_S, NodeRegistry, Refusal
from doortally.coordinator.ingest.timeline import MAX_CATCH_UP_S, Timeline
from doortally.coordinator.ingest.unsealer import Unsealer
from doortally.coordinator.pictures import Pictures
from doortally.coordinator.spells import COORDINATOR, Spell
from doortally.coordinator.storage.curve import quarter_of
from doortally.coordinator.storage.history import TIME_ZONE
from doortally.coordinator.storage.store import KEYRING, Batch
from doortally.coordinator.storage.upgrades import doubts_of_format_1, upgrades
from doortally.face.template import Template
from doortally.occupancy.inputs import DoorId, Matcher, Passage, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol import messages
from doortally.protocol.door_tests import DoorAnswer, DoorReport, DoorRequest
from doortally.protocol.events import Command, CommandResult, Entered, Event
from doortally.protocol.messages import Backlog, Envelope, Malformed, Reply, Report, decode, encode
from doortally.protocol.sealing import Keyring
from doortally.protocol.tracks import Verdict
from doortally.system.clock import Clock, SleepWatch

Answer: TypeAlias = Reply | DoorAnswer | CommandResult

# No track is open for longer. The bound keeps a wild `since` out of the site.
_MAX_TRACK_S = 600.0


class Dispatcher:
    """`site` and `service` are the stored records. `drop(reason, sender)` is told of what is thrown away."""

    def __init__(
        self,
        config: CoordinatorConfig,
        pack: Matcher,
        clock: Clock,
        site: Mapping[str, bytes],
        service: Mapping[str, bytes],
        drop: Callable[[str, str], None],
    ) -> None:
        self._config, self._pack, self._drop = config, pack, drop
        self.timeline = Timeline(clock, service.get("timeline"))
        self._batch = Batch(site=upgrades(site))
        records = {key: value for key, value in {**site, **self._batch.site}.items() if value is not None}
        self.site = Site(SiteSettings.of(config), pack, self.timeline.now(), records)
        self.nodes = NodeRegistry(config, pack.fingerprint, self.site.settings, service)
        self.doubts = Doubts(self.site, config.areas, service)
        now = self.timeline.now()
        for area in config.areas:
            for source, what in doubts_of_format_1(site, area):
                self.doubts.add(area, Spell(source=source, what=what, since=now, until=now), now)
        self._undeclared = self.nodes.undeclared_views()
        # The latest quarter of an hour in which each node is known to have counted.
        self._watched: dict[str, int] = {}
        self.pictures = Pictures(config.streams)
        self.passages = self.duplicates = 0
        self._sleeps = SleepWatch(clock)
        self._keyring = Keyring(service.get(KEYRING))
        self._unsealer = Unsealer(self._keyring, drop)
        self.door_tests = DoorTests(self.nodes, self.doubts, self.timeline, service)
        self._backlogs = Backlogs(self.nodes.absent)
        # To whom, and what. These may go out once the next batch is committed.
        self.answers: deque[tuple[str, Answer]] = deque()
        if service.get(TIME_ZONE) != (zone := (config.time_zone or "UTC").encode()):
            self._batch.service[TIME_ZONE] = zone
        if service.get("epoch") != self.site.epoch.encode():
            new = {"epoch": self.site.epoch.encode(), "epoch_began": encode(self.timeline.now())}
            self._batch.service.update(new)
            service = {**service, **new}
        began = decode(service["epoch_began"], float) if "epoch_began" in service else -math.inf
        self.faults = Faults(self.nodes, self.doubts, self.timeline, self.site.epoch, began)
        # The nodes that may yet tell how long the coordinator was off.
        self._witnesses = {node for node, record in self.nodes.records.items() if not record.ended}
        if not self._witnesses:
            self.timeline.believe_wall()
        self._was_waiting = self.timeline.waiting
        if self.timeline.now() - self.timeline.last_running > SILENT_S:
            self.nodes.resume()
        self._rotate(self.now())

    def now(self) -> float:
        self.timeline.follow_wall()
        if self._was_waiting and not self.timeline.waiting:
            self._was_waiting = False
            self.resume(Spell(source=COORDINATOR, what="restarted"))
        self.site.skew = self.timeline.skew
        return self.timeline.now()

    def handle(self, arrival: Arrival) -> None:
        """A report's passages only join the queue that `count` works through."""
        answer: Answer | None = None
        try:
            match arrival.kind:
                case "report":
                    answer = self._report(arrival)
                case "command":
                    answer = self._command(arrival)
                case "track":
                    self._track(arrival)
                case "test" if not self.timeline.waiting:
                    answer = self._door_test(arrival)
                case "picture" if self.pictures.watched(arrival.sender):
                    if picture := self._unsealer.open(arrival.message.payload, arrival.sender, "picture"):
                        self.pictures.show(arrival.sender, picture)
                case "status" if arrival.message.payload == b"offline":
                    self.nodes.went_offline(arrival.sender)
        except Malformed:
            self._drop("malformed", arrival.sender)
        if answer:
            self.answers.append((arrival.sender, answer))

    def count(self) -> bool:
        """Counts the next passage. Says False if none is ready."""
        turn = self._backlogs.take(self.timeline.now())
        if turn:
            if turn.last:
                self.answers.append((turn.node, self._reply(turn.node, turn.report)))
                if turn.report.outbox.waiting <= len(turn.report.passages):
                    self.nodes.delivered(turn.node, turn.report)
            self._count(turn)
        return turn is not None

    @property
    def caught_up(self) -> bool:
        """Whether every known node has delivered its backlog, or is not there to."""
        return not self._backlogs.busy and not self.nodes.unheard

    def command(self, area: str, command: Command) -> CommandResult:
        if area not in self._config.areas:
            return CommandResult(id=command.id, ok=False, error="there is no such area")
        self.timeline.believe_wall()
        self.review(corrected=area)
        # The command ends doubts, which a running test must have seen first.
        self._close_door_tests()
        result, events = self.site.command(area, command, self.now())
        self._happened(events)
        return result

    def review(self, corrected: str | None = None) -> None:
        """Takes silent nodes for offline. Call it only when every report that has arrived is handled."""
        now = self.now()
        if self._sleeps.has_slept():
            self.doubt("suspended")
        for node in () if self.timeline.waiting else self.nodes.review(now, corrected):
            self.faults.gone(node)
        self._undeclared = self.nodes.undeclared_views()

    def resume(self, outage: Spell) -> None:
        """Reports have been thrown away for a while, so every node may have a backlog."""
        self.nodes.resume()
        self._backlogs.resume()
        self.door_tests.outage(outage)

    def tick(self) -> None:
        now = self.now()
        if self.timeline.waiting:
            return
        self._rotate(now)
        self._close_door_tests()
        self._happened(self.site.tick(now))
        self.faults.review_darkness(lambda area: self.site.occupancy(area).low > 0)
        self.doubts.widen(now)

    def flush(self) -> None:
        self._happened(self.site.flush(self.now()))

    def doubt(self, what: str) -> None:
        """A fault of the coordinator's own has just cost a passage, perhaps, in any area."""
        now = self.now()
        for area in self._config.areas:
            self.doubts.add(area, Spell(source=COORDINATOR, what=what, since=now, until=now), now)

    def doubtful_since(self, area: str) -> float | None:
        """The Unix time from which people may have been missed, if any. A node may tell of it late."""
        now = self.timeline.now()
        began = [now if spell.since is None else spell.since for spell in self.doubts.spells(area)]
        return min(began) + self.timeline.skew if began else None

    def passing_doubts(self, own: Spell | None) -> dict[str, tuple[str, ...]]:
        """By area, the doubts that end with their cause. `own` is such a fault of the coordinator's."""
        spells = self.nodes.silences()
        if self.timeline.waiting:
            own = Spell(source=COORDINATOR, what="checking its date")
        if own:
            spells = {area: [*spells.get(area, ()), own] for area in self._config.areas}
        return {
            area: (*map(self.doubts.reason, spells.get(area, ())), *self._undeclared.get(area, ()))
            for area in spells | self._undeclared
        }

    def take_batch(self) -> tuple[Batch, set[str]]:
        """What is to be stored, and the areas whose occupancy has changed."""
        batch, self._batch = self._batch, Batch()
        changes = self.site.changes()
        batch.site.update(changes.records)
        doubts, doubted = self.doubts.changes()
        batch.service.update(self.nodes.changes() | self.door_tests.changes() | doubts)
        if batch or self.timeline.changed:
            batch.service["timeline"], self.timeline.changed = self.timeline.to_bytes(), False
        return batch, (changes.areas | doubted) & self._config.areas.keys()

    def _rotate(self, now: float) -> None:
        if self._keyring.rotate(now):
            self._batch.service[KEYRING] = self._keyring.to_bytes()

    def _happened(self, events: list[Event]) -> None:
        self._batch.events += events
        self.pictures.forget(events)
        self.door_tests.follow(events)
        self.doubts.follow(events)

    def _report(self, arrival: Arrival) -> Reply | None:
        node, payload = arrival.sender, arrival.message.payload
        envelope = decode(payload, Envelope)
        if arrival.message.retained:
            raise Malformed("a report is never retained")
        if envelope.version not in messages.HEARD_VERSIONS:
            formats = f"{node} speaks format {envelope.version} and the coordinator {messages.VERSION}"
            wrong = Refusal("other_version", f"{formats}; install one release on both")
            return self._refuse(node, envelope, wrong)
        report = decode(payload, Report)
        refusal = self.nodes.refusal(node, report)
        if report.trial:
            accepting = Reply(run=report.run, serial=report.serial, warning=self.nodes.warning(report))
            return _refusing(envelope, refusal) if refusal else accepting
        if refusal:
            if refusal.reason == "elsewhere" and self._config.id:
                # Another coordinator probably serves this node, so refuse it only if none has answered it.
                return _refusing(envelope, refusal) if report.echo is None else None
            return self._refuse(node, envelope, refusal, self.nodes.areas(report.door, report.area))
        before = self.nodes.records.get(node)
        if self._waits_for_witness(node, report, arrival.time):
            return None
        record = self.nodes.accept(node, report, self.now())
        if record.anchors.observe(report, arrival.time, self.timeline):
            self.nodes.changed.add(node)
        if before is None:
            self._undeclared = self.nodes.undeclared_views()
        self._note_watch(node, report, self.faults.hear(node, before, report))
        new = tuple(passage for passage in report.passages if record.is_new(passage))
        if repeats := len(report.passages) - len(new):
            self.duplicates += repeats
            report = replace(
                report, passages=new, outbox=Backlog(waiting=max(report.outbox.waiting - repeats, 0))
            )
        place = partial(record.anchors.place, report=report, timeline=self.timeline)
        held = self._backlogs.add(node, report, self.nodes.areas(report.door, report.area), place)
        if not held and not report.outbox.waiting:
            self.nodes.delivered(node, report)
        return None if held else self._reply(node, report)

    def _note_watch(self, node: str, report: Report, since: float | None) -> None:
        """Tells the history, once in each quarter of an hour, that this camera has been counting."""
        quarter = quarter_of(self.timeline.wall())
        if since is not None and self._watched.get(node) != quarter:
            self._watched[node], first = quarter, min(quarter_of(since + self.timeline.skew), quarter)
            areas = self.nodes.areas(report.door, report.area)
            self._batch.watched += [(area, report.door, first, quarter) for area in areas]

    def _waits_for_witness(self, node: str, report: Report, arrived: float) -> bool:
        """Whether the downtime is still unknown after this report, which must then go unanswered."""
        if self.timeline.waiting and node in self._witnesses:
            self._witnesses.remove(node)
            self.nodes.records[node].anchors.testify(report, arrived, self.timeline)
            # With every node rebooted too, only NTP could add anything. A wild date is given time for that.
            if not self._witnesses and self.timeline.claimed <= MAX_CATCH_UP_S:
                self.timeline.believe_wall()
        return self.timeline.waiting

    def _reply(self, node: str, report: Report) -> Reply:
        now = self.timeline.now()
        return Reply(
            run=report.run,
            serial=report.serial,
            warning=self.nodes.warning(report),
            now=now,
            epoch=self.site.epoch,
            key=self._keyring.public_key,
            thumbnails=self._config.thumbnails,
            watched=self.pictures.watched(node),
        )

    def _refuse(self, node: str, envelope: Envelope, refusal: Refusal, areas: Sequence[str] = ()) -> Reply:
        self.nodes.refuse(node, refusal.text, areas)
        self._drop(refusal.reason, node)
        return _refusing(envelope, refusal)

    def _count(self, turn: NextPassage) -> None:
        node, report, sent, placed = turn.node, turn.report, turn.passage, turn.placed
        record, now = self.nodes.records[node], self.now()
        if not record.is_new(sent):
            return
        # It is confirmed before it is counted, so that one which raises an error is not tried for ever.
        record.confirm(sent)
        self.nodes.changed.add(node)
        direction = sent.direction or report.direction
        if direction == "both":
            # It waited in an outbox of version 1 while its camera was set to count both ways.
            self._drop("no_direction", node)
            return self.doubt("a passage had no direction")
        passage = Passage(
            id=f"{node}/{sent.run}/{sent.number}",
            camera=node,
            door=report.door,
            direction=direction,
            time=placed.time,
            template=self._unsealer.vector(sent.template, node, "template", self._fits),
            clothes=self._unsealer.vector(sent.clothes, node, "clothes", is_clothes),
            time_uncertain=placed.uncertain,
            area=report.area,
            along=sent.along,
            since=placed.time - min(max(sent.time - sent.since, 0), _MAX_TRACK_S),
        )
        self.passages += 1
        self.nodes.count_track(node, "passed")
        events = self.site.passage(passage, now)
        self.door_tests.passage(passage, events)
        self._happened(events)
        if self._config.thumbnails and (thumbnail := self._unsealer.open(sent.thumbnail, node, "thumbnail")):
            for event in events:
                if isinstance(event, Entered):
                    self.pictures.keep(event.visit, thumbnail)

    def _fits(self, template: Template) -> bool:
        return template.belongs_to(self._pack.fingerprint, len(self._pack.bayes.between))

    def _door_test(self, arrival: Arrival) -> DoorAnswer:
        node, request = arrival.sender, decode(arrival.message.payload, DoorRequest)
        answer = self.door_tests.answer(node, request, arrival.time + self.timeline.offset)
        for report in (answer.reports or {}).values():
            # A phone that had no signal may add taps to an audit that is over.
            if any(tap.test == report.id for tap in request.taps):
                self._learn_from_audit(self.nodes.door(node), report)
        return answer

    def _close_door_tests(self) -> None:
        for door, report in self.door_tests.tick():
            self._learn_from_audit(door, report)

    def _learn_from_audit(self, door: DoorId, report: DoorReport) -> None:
        for each in report.agreements:
            # A way that nobody tapped was probably not watched.
            if each.tapped and each.counted is not None:
                self.site.audited(report.id, door[1], each.way, each.tapped, each.counted, self.now())

    def _track(self, arrival: Arrival) -> None:
        notice = decode(arrival.message.payload, messages.TrackNotice)
        if arrival.sender in self.nodes.records:
            self.faults.track(arrival.sender, notice.verdict)
            if notice.verdict != Verdict.PASSED:
                self.nodes.count_track(arrival.sender, notice.verdict or "opened")
            self.door_tests.track(arrival.sender, notice)

    def _command(self, arrival: Arrival) -> CommandResult | None:
        payload = arrival.message.payload
        if not payload:
            # That is how a retained message is cleared.
            return None
        if isinstance(command := read_command(payload), CommandResult):
            self._drop("malformed", f"the command topic of {arrival.sender}")
            return command
        if arrival.message.retained:
            why = "a retained command would run again at each restart; publish it without retain"
            return CommandResult(id=command.id, ok=False, error=why)
        return self.command(arrival.sender, command)


def _refusing(envelope: Envelope, refusal: Refusal) -> Reply:
    elsewhere = refusal.reason == "elsewhere"
    return Reply(run=envelope.run, serial=envelope.serial, refusal=refusal.text, elsewhere=elsewhere)
