"""The coordinator's service: take what has arrived, commit it, and only then confirm and publish it."""

import hashlib
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import msgspec
from msgspec.structs import replace

from doortally.config.services import Config
from doortally.coordinator.ingest.dispatcher import Answer, Dispatcher
from doortally.coordinator.ingest.inbox import Inbox
from doortally.coordinator.ingest.node_registry import NodeState
from doortally.coordinator.publisher import AreaStates, Publisher
from doortally.coordinator.spells import COORDINATOR, Spell
from doortally.coordinator.storage.store import Batch, Store
from doortally.errors import DoortallyError, UsageError
from doortally.occupancy.inputs import Matcher
from doortally.occupancy.site import OpenVisit
from doortally.protocol import messages
from doortally.protocol.door_tests import DoorAnswer, DoorReport
from doortally.protocol.events import Command, CommandResult, Event, Occupancy
from doortally.protocol.link import Link, guarded
from doortally.protocol.messages import Reply
from doortally.system.clock import Clock
from doortally.system.database import is_refusal

log = logging.getLogger(__name__)

TICK_S = 0.25
CHORES_S = 1.0
# Under load, one commit takes in this much work: few writes to the card, and no long wait for anyone.
BATCH_S = 0.025
PRUNE_S = 60.0
# After a start or a full disk, how long visits that are overdue wait for the exits in the nodes' backlogs.
PATIENCE_S = 60.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The coordinator at one moment. `time` is a Unix time, and the counters run from the service's start."""

    time: float
    areas: dict[str, Occupancy]
    nodes: list[NodeState]
    connected: bool
    problems: list[str]
    passages: int
    duplicates: int
    dropped: dict[str, int]


class Coordinator:
    """Use it as a context manager. Any thread may call its methods.

    Listeners are called in order, after the commit, with the coordinator's lock held: they may take a
    snapshot or publish on `link`, and must not wait.
    """

    def __init__(self, config: Config, pack: Matcher, clock: Clock | None = None) -> None:
        assert config.coordinator is not None
        self.config, self.settings, self.topics = config, config.coordinator, messages.Topics(config.prefix)
        self._clock = clock or Clock()
        # Coordinators that share a broker have different areas, and so different client ids.
        areas = hashlib.sha256(" ".join(sorted(self.settings.areas)).encode()).hexdigest()[:8]
        client_id = f"{config.prefix}-coordinator-{self.settings.id or areas}"
        self.link = Link(config.broker, client_id, self.topics.coordinator(self.settings.id))
        self._inbox = Inbox(self._clock)
        self._store = Store(config.state_dir)
        try:
            self._dispatcher, published = self._restore(pack)
        except BaseException:
            self._store.close()
            raise
        self._store.last_event = max(self._store.last_event, published)
        self._publisher, self._published = Publisher(self._store, self.topics, published), published
        self.history, self.pictures = self._store.history, self._dispatcher.pictures
        occupancy = self._dispatcher.doubts.occupancy
        self._areas = AreaStates({area: occupancy(area) for area in self.settings.areas})
        # A batch that the disk has refused, with its areas. Nothing more is taken in until it is stored.
        self._stuck: tuple[Batch, set[str]] | None = None
        self._disk_problem: str | None = None
        self._disk_full: Spell | None = None
        self._on_event: list[Callable[[Event], object]] = []
        self._on_progress: list[Callable[[], object]] = []
        self._tick_due = self._chores_due = self._state_due = self._prune_due = self._scrub_due = 0.0
        self._patient_until = time.monotonic() + PATIENCE_S
        self._ticked = math.floor(self._clock.monotonic())
        self._lock = threading.RLock()
        self._ready, self._stop = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="coordinator", daemon=True)
        self._stack = ExitStack()
        for kind in ("report", "track", "picture", "test"):
            self.link.subscribe(self.topics.from_node("+", kind), self._inbox.put)
        self.link.subscribe(self.topics.node("+", "status"), self._inbox.put)
        for area in self.settings.areas:
            self.link.subscribe(self.topics.area(area, "command"), self._inbox.put)
        self.link.on_connect(lambda _: self._inbox.wake.set())

    def _restore(self, pack: Matcher) -> tuple[Dispatcher, int]:
        """The dispatcher, and the number of the last event that was published. Damage starts both afresh."""

        def load() -> tuple[Dispatcher, int]:
            site, service = self._store.load()
            dispatcher = Dispatcher(self.settings, pack, self._clock, site, service, self._inbox.drop)
            if self._store.database.damage:
                dispatcher.faults.state_lost(self.settings.areas)
            return dispatcher, int(service.get("published", b"0"))

        try:
            return load()
        except UsageError:
            # It is from a later release, and nothing is wrong with it.
            raise
        except (DoortallyError, ValueError, TypeError, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.Error) and is_refusal(error):
                problem = f"the state cannot be read ({error}); check the disk"
                raise DoortallyError(f"state_dir: {problem}") from None
            self._store.set_aside(str(error))
            return load()

    def __enter__(self) -> Self:
        self._stack.callback(self._store.close)
        self._commit()
        self._stack.enter_context(self.link)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._inbox.wake.set()
        self._thread.join()
        with self._stack, self._lock, suppress(sqlite3.Error, DoortallyError):
            deadline = time.monotonic() + 2
            self._publisher.pump(self.link.session, self._areas.current)
            while self._publisher.busy and time.monotonic() < deadline:
                time.sleep(0.005)
                self._publisher.pump(self.link.session, self._areas.current)
            if self._failure is None:
                # The next start judges by this time how old its count is.
                self._dispatcher.timeline.changed = True
                self._commit(with_published=True)

    def on_event(self, listener: Callable[[Event], object]) -> None:
        self._on_event.append(listener)

    def on_progress(self, listener: Callable[[], object]) -> None:
        """Called about once a second, for as long as both the coordinator's thread and the link's work."""
        self._on_progress.append(listener)

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Waits for the first connection to the broker."""
        return self._ready.wait(timeout)

    def check(self) -> None:
        """Raises what stopped the service, if anything has."""
        if self._failure:
            raise self._failure

    def snapshot(self) -> Snapshot:
        with self._lock:
            problems = self._store.database.damage, self._disk_problem, self.link.problem
            return Snapshot(
                time=self._dispatcher.timeline.wall(),
                areas=dict(self._areas.current),
                nodes=self._dispatcher.nodes.states(self._dispatcher.timeline.skew),
                connected=self.link.session is not None,
                problems=list(filter(None, problems)),
                passages=self._dispatcher.passages,
                duplicates=self._dispatcher.duplicates,
                dropped=dict(self._inbox.dropped),
            )

    def visits(self, area: str, limit: int | None = None) -> list[OpenVisit]:
        """The open visits, newest first."""
        with self._lock:
            return self._dispatcher.site.visits(area, limit)

    def door_reports(self) -> list[DoorReport]:
        """Each door's latest walk test and audit."""
        with self._lock:
            return self._dispatcher.door_tests.reports()

    def command(self, area: str, command: Command) -> CommandResult:
        with self._lock:
            if self._stuck:
                return CommandResult(id=command.id, ok=False, error=self._disk_problem)
            result = self._dispatcher.command(area, command)
            self._commit()
            if self._stuck:
                return replace(result, ok=False, error=f"{self._disk_problem}; the command waits for that")
            return result

    def tick(self) -> None:
        """Lets time pass now. The service does so by itself soon after its clock reaches each second."""
        self._apply(self._tick)

    def flush(self) -> None:
        """Makes every pending match final. For when files end, not for a shutdown."""
        self._apply(self._dispatcher.flush)

    def _tick(self) -> None:
        self._ticked = math.floor(self._clock.monotonic())
        self._dispatcher.tick()

    def _apply(self, change: Callable[[], None]) -> None:
        with self._lock:
            self.check()
            if not self._stuck:
                change()
            self._commit()

    def _work(self) -> None:
        try:
            while not self._stop.is_set():
                self._inbox.wake.clear()
                with self._lock:
                    more = self._step()
                if self.link.session:
                    self._ready.set()
                # Even with more to do, the pause lets a page's thread take the lock.
                if more:
                    time.sleep(1e-4)
                else:
                    self._inbox.wake.wait(0.01 if self._publisher.busy else self._tick_due - time.monotonic())
        except sqlite3.Error as error:
            self._store.database.condemn(error)
            self._failure = DoortallyError(f"state_dir: the database has failed ({error}); start again")
        except Exception as error:
            self._failure = error
            log.exception("the coordinator stopped")

    def _step(self) -> bool:
        """Says whether there is more to do at once."""
        began = time.monotonic()
        while (more := self._take_next()) and time.monotonic() < began + BATCH_S:
            pass
        if began >= self._tick_due:
            self._tick_due = began + TICK_S
            if self._dispatcher.timeline.waiting:
                self._patient_until = began + PATIENCE_S
            elif self._patient_until and self._dispatcher.caught_up:
                self._patient_until = 0.0
            due = self._clock.monotonic() >= self._ticked + 1 or self._dispatcher.site.reviews_wait
            if due and not self._stuck and began >= self._patient_until:
                self._tick()
        if began >= self._chores_due:
            self._chores_due = began + CHORES_S
            self._chores(began)
        elif not self._stuck:
            self._commit()
        return more

    def _take_next(self) -> bool:
        try:
            if not self._stuck and self._dispatcher.count():
                return True
            if (arrival := self._inbox.take()) is None:
                return False
            if not self._stuck:
                self._dispatcher.handle(arrival)
            elif arrival.kind == "command":
                self._answer(arrival.sender, CommandResult(id=None, ok=False, error=self._disk_problem))
            else:
                self._inbox.drop("disk_full", arrival.sender)
        except Exception:
            log.exception("a message could not be handled")
            self._inbox.drop("failed", "a node")
            self._dispatcher.doubt("fault")
        return True

    def _chores(self, began: float) -> None:
        # A node whose report is still in the inbox is not silent.
        if not self._stuck and self._inbox.lag() < CHORES_S:
            self._dispatcher.review()
        self._commit(with_published=True)
        with suppress(sqlite3.OperationalError):
            self._store.finish_history()
        if began >= self._prune_due:
            with suppress(sqlite3.OperationalError):
                more = self._store.prune(self._dispatcher.timeline.surely_before(self.settings.retention))
                self._prune_due = began + (0 if more else min(PRUNE_S, self.settings.retention))
        for listener in self._on_progress if self.link.alive else ():
            guarded(listener)

    def _commit(self, with_published: bool = False) -> None:
        batch, areas = self._stuck or self._dispatcher.take_batch()
        published = self._publisher.published
        if published != self._published and (batch or with_published):
            batch.service["published"] = b"%d" % published
        try:
            if batch:
                self._store.commit(batch, self._dispatcher.timeline.now())
                self._published = published
        except sqlite3.Error as error:
            if not is_refusal(error):
                raise
            if not self._stuck:
                self._disk_problem = f"the state cannot be written ({error}); free some space in state_dir"
                self._disk_full = Spell(source=COORDINATOR, what="disk full", since=self._dispatcher.now())
                log.error("%s. Nodes keep their passages meanwhile", self._disk_problem)
            self._stuck = (batch, areas)
            return self._announce([])
        if self._disk_full:
            log.info("the state can be written again")
            self._dispatcher.resume(self._disk_full)
            self._patient_until = time.monotonic() + PATIENCE_S
        self._stuck = self._disk_problem = self._disk_full = None
        self._areas.commit(self._dispatcher.doubts.occupancy(area) for area in areas)
        if self._store.needs_scrub and time.monotonic() >= self._scrub_due:
            self._scrub_due = time.monotonic() + CHORES_S / 2
            with suppress(sqlite3.OperationalError):
                self._store.scrub()
        self._announce(batch.events)

    def _announce(self, events: list[Event]) -> None:
        doubts = self._dispatcher.passing_doubts(self._disk_full)
        self._areas.update(doubts, self._dispatcher.timeline.wall())
        self._note_doubts()
        # Under load, the retained topics skip counts that are about to change again.
        settled = not self._inbox or time.monotonic() >= self._state_due
        if settled:
            self._state_due = time.monotonic() + TICK_S
        self._publisher.pump(self.link.session, self._areas.current if settled else {})
        for event in events:
            for listener in self._on_event:
                guarded(listener, event)
        while self._dispatcher.answers and not self._stuck:
            self._answer(*self._dispatcher.answers.popleft())

    def _note_doubts(self) -> None:
        """Tells the history which areas are doubtful, unless the coordinator does not know the time yet."""
        dispatcher = self._dispatcher
        if not dispatcher.timeline.waiting:
            doubtful = [area for area, state in self._areas.current.items() if state.quality != "ok"]
            since = {area: dispatcher.doubtful_since(area) for area in doubtful}
            with suppress(sqlite3.OperationalError):
                self._store.note_doubts(since, dispatcher.timeline.wall())

    def _answer(self, to: str, answer: Answer) -> None:
        if isinstance(answer, Reply):
            self.link.publish(self.topics.to_node(to), messages.encode(answer), qos=0)
        elif isinstance(answer, DoorAnswer):
            self.link.publish(self.topics.to_node(to, "test"), messages.encode(answer), qos=0)
        else:
            self.link.publish(self.topics.area(to, "command/result"), msgspec.json.encode(answer))
