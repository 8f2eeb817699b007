"""Opens and closes each door's tests, and notes what happens in them. Their passages count as usual."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from msgspec.structs import replace

from doortally.coordinator.door_tests import audit, walk
from doortally.coordinator.door_tests.window import FINISHED, SEEN_TWICE, TAPPED, Interruption, Mark, Window
from doortally.coordinator.doubts import Doubts
from doortally.coordinator.ingest.node_registry import CATCHING_UP, NodeRegistry
from doortally.coordinator.ingest.timeline import Timeline
from doortally.coordinator.spells import COORDINATOR, Spell
from doortally.occupancy.inputs import DoorId, Passage
from doortally.protocol.door_tests import DoorAnswer, DoorReport, DoorRequest, Kind, Start, State, Tap
from doortally.protocol.events import Entered, Event, Exited, Revised, moment
from doortally.protocol.messages import TrackNotice, decode, encode
from doortally.protocol.tracks import WAYS, Verdict, Way

# A test ends by itself once it holds so many taps and tracks, or has gone so long with no tap.
MAX_MARKS = 20_000
FORGOTTEN_S = 3600.0
MAX_INTERRUPTIONS = 100
# After Finish, the verdict waits at most this long for tracks to close and for cameras to report.
FINISHING_S = 15.0
_MARGINS_S = {"walk": walk.MARGIN_S, "audit": audit.MARGIN_S}
# The verdict of a tap that was taken back.
UNDONE = "undone"
_WINDOW, _MARK = "test/", "mark/"


@dataclass(slots=True)
class _Test:
    """It was last started, tapped, finished or interrupted at `touched`."""

    window: Window
    touched: float
    marks: dict[str, Mark] = field(default_factory=dict)
    # The tracks that are open, and when the last of them closed.
    tracks: set[tuple[str, int]] = field(default_factory=set)
    tracks_closed: float = -math.inf

    @property
    def closes(self) -> float:
        return self.window.end + _MARGINS_S[self.window.kind]


class DoorTests:
    """Each door runs one test at a time, and keeps its latest finished test of each kind."""

    def __init__(
        self, nodes: NodeRegistry, doubts: Doubts, timeline: Timeline, saved: Mapping[str, bytes]
    ) -> None:
        self._nodes, self._doubts, self._timeline = nodes, doubts, timeline
        self._open: dict[DoorId, _Test] = {}
        self._finished: dict[tuple[DoorId, Kind], _Test] = {}
        self._changes: dict[str, Window | Mark | None] = {}
        marks: dict[str, dict[str, Mark]] = {}
        for key in (key for key in saved if key.startswith(_MARK)):
            _, test_id, name = key.split("/", 2)
            marks.setdefault(test_id, {})[name] = decode(saved[key], Mark)
        for window in (decode(value, Window) for key, value in saved.items() if key.startswith(_WINDOW)):
            door, test = (window.door, window.joins), _Test(window, timeline.now(), marks.get(window.id, {}))
            if window.report:
                self._finished[door, window.kind] = test
            else:
                self._open[door] = test
        self.outage(Spell(source=COORDINATOR, what="restarted"))

    def answer(self, node: str, request: DoorRequest, arrived: float) -> DoorAnswer:
        """`arrived` is the steady time at which the request did."""
        if node not in self._nodes.records:
            return DoorAnswer(serial=request.serial, error="the coordinator has not accepted this camera yet")
        door = self._nodes.door(node)
        for test in self._tests(door):
            self._take(door, test, [tap for tap in request.taps if tap.test == test.window.id], arrived)
        if request.start and (error := self._start(door, request.start, arrived)):
            return DoorAnswer(serial=request.serial, error=error)
        reports = {test.window.kind: self._report(test) for test in self._tests(door)}
        revision = zlib.crc32(encode(reports))
        return DoorAnswer(
            serial=request.serial, revision=revision, reports=None if revision == request.have else reports
        )

    def reports(self) -> list[DoorReport]:
        """Every door's latest finished test of each kind, and then the tests that are running."""
        return [self._report(test) for test in (*self._finished.values(), *self._open.values())]

    def passage(self, passage: Passage, events: Iterable[Event]) -> None:
        """`events` are those that it caused. A second view of someone already counted causes none."""
        test = self._open.get(self._nodes.door(passage.camera)) if self._open else None
        if test is None or passage.time < test.window.start - _MARGINS_S[test.window.kind]:
            return
        # A track that was open at Finish belongs to the test, however late it passes.
        if passage.time > test.closes and (passage.since or math.inf) > test.window.end:
            return
        area = self._nodes.joined((test.window.door, test.window.joins))[-1]
        mark = Mark(time=passage.time, verdict=SEEN_TWICE, way=passage.direction, camera=passage.camera)
        counted = next((e for e in events if isinstance(e, Entered | Exited) and e.area == area), None)
        if counted:
            mark = replace(mark, verdict=Verdict.PASSED.value)
        if counted and test.window.kind == "walk":
            mark = replace(
                mark,
                has_template=bool(passage.template or passage.clothes),
                is_exit=isinstance(counted, Exited),
                visit=counted.visit,
                confidence=counted.confidence if isinstance(counted, Exited) else None,
            )
        if counted or test.window.kind == "walk":
            self._mark(test, counted.id if counted else f"{passage.camera}/{passage.time}", mark)

    def follow(self, events: Iterable[Event]) -> None:
        """Learns of matches that have changed."""
        for test, event in product(self._open.values(), events):
            if test.window.kind == "walk" and isinstance(event, Revised) and event.revises in test.marks:
                mark = replace(test.marks[event.revises], visit=event.visit, confidence=event.confidence)
                self._mark(test, event.revises, mark)

    def track(self, node: str, notice: TrackNotice) -> None:
        if (test := self._open.get(self._nodes.door(node))) is None:
            return
        now, track = self._timeline.now(), (node, notice.track)
        if notice.verdict is None:
            if now <= test.window.end and len(test.tracks) < MAX_MARKS:
                test.tracks.add(track)
            return
        in_time = now <= test.window.end or track in test.tracks
        if in_time and notice.verdict != Verdict.PASSED and test.window.kind == "walk":
            other: Way = "out" if self._nodes.records[node].direction == "in" else "in"
            way = other if notice.verdict == Verdict.OTHER_WAY else None
            mark = Mark(time=now, verdict=notice.verdict, way=way, camera=node)
            self._mark(test, f"{node}/{notice.track}/{now}", mark)
        if track in test.tracks:
            test.tracks.remove(track)
            test.tracks_closed = now

    def outage(self, spell: Spell) -> None:
        """The coordinator itself has been out of service until now."""
        for test in self._open.values():
            test.touched = self._timeline.now()
            self._interrupt(test, [Interruption(replace(spell, until=test.touched), blind=False)])

    def tick(self) -> list[tuple[DoorId, DoorReport]]:
        """Notes interruptions, and returns the verdicts that have become due."""
        now, verdicts = self._timeline.now(), []
        for door, test in list(self._open.items()):
            window = test.window
            silences = self._spells(door, self._nodes.silences())
            blind = self._spells(door, {area: self._doubts.spells(area) for area in self._nodes.joined(door)})
            held = [Interruption(spell, blind=False) for spell in silences if spell.what != CATCHING_UP]
            self._interrupt(test, [*held, *(Interruption(spell, blind=True) for spell in blind)])
            if window.end == math.inf:
                # While a node is cut off, taps may be waiting on the phone.
                if len(test.marks) >= MAX_MARKS or now > test.touched + FORGOTTEN_S * (24 if silences else 1):
                    self._abandon(door, now)
            elif all(spell.what != CATCHING_UP for spell in silences):
                heard = self._nodes.delivered_until(door) >= max(test.closes, test.tracks_closed)
                if (heard and not test.tracks) or now >= test.touched + FINISHING_S:
                    self._close(door)
                    verdicts.append((door, self._report(test)))
        return verdicts

    def changes(self) -> dict[str, bytes | None]:
        changes, self._changes = self._changes, {}
        return {key: None if value is None else encode(value) for key, value in changes.items()}

    def _start(self, door: DoorId, start: Start, now: float) -> str | None:
        """Returns why it cannot. Starting a test that is running already only joins it."""
        if test := self._open.get(door):
            other = "an audit" if test.window.kind == "audit" else "a walk test"
            joins = test.window.kind == start.kind
            return None if joins else f"{other} is running at this door; finish it first"
        if all(test.window.id != start.id for test in self._finished.values()):
            window = self._changes[_WINDOW + start.id] = Window(
                id=start.id,
                kind=start.kind,
                door=door[0],
                joins=door[1],
                walks=start.walks,
                first=start.first,
                ways=[way for way in WAYS if way in self._nodes.ways(door)],
                start=now,
            )
            self._open[door] = _Test(window, now)
        return None

    def _tests(self, door: DoorId) -> list[_Test]:
        """The door's finished tests, and then its open one."""
        tests = self._finished.get((door, "walk")), self._finished.get((door, "audit")), self._open.get(door)
        return [test for test in tests if test]

    def _take(self, door: DoorId, test: _Test, taps: Sequence[Tap], arrived: float) -> None:
        """Taps that a phone has held without signal join an audit even after its verdict."""
        window = test.window
        if not taps or (window.report and not window.keeps_marks):
            return
        for tap in taps:
            time, known = max(arrived - tap.ago_s, window.start), test.marks.get(key := f"tap/{tap.id}")
            if tap.button == "cancel":
                if window.end == math.inf:
                    return self._forget(self._open.pop(door))
            elif tap.button == "finish":
                # Only the first Finish counts. A copy of it that travelled faster may move the end earlier.
                if window.end == math.inf or known:
                    self._mark(test, key, Mark(time=time, verdict=FINISHED))
                    self._finish(test, time)
            elif window.kind == "walk":
                continue
            elif tap.button == "undo":
                self._mark(test, key, Mark(time=time, verdict=UNDONE))
            elif known is None or (known.verdict == TAPPED and time < known.time):
                self._mark(test, key, Mark(time=time, verdict=TAPPED, way=tap.button))
                test.touched = arrived if window.end == math.inf else test.touched
        if window.report:
            self._judge(test)

    def _mark(self, test: _Test, key: str, mark: Mark) -> None:
        # A full test is finished at the next tick. The room beyond is for what is still on its way then.
        if key in test.marks or len(test.marks) < 2 * MAX_MARKS:
            test.marks[key] = self._changes[f"{_MARK}{test.window.id}/{key}"] = mark

    def _finish(self, test: _Test, time: float) -> None:
        if time < test.window.end:
            test.window.end, test.touched = time, self._timeline.now()
            self._changes[_WINDOW + test.window.id] = test.window

    def _abandon(self, door: DoorId, now: float) -> None:
        """Only an audit that has taps is worth a report when nobody has finished it."""
        test = self._open[door]
        if test.window.kind == "audit" and any(mark.verdict == TAPPED for mark in test.marks.values()):
            test.window.abandoned = True
            self._finish(test, now)
        else:
            self._forget(self._open.pop(door))

    def _close(self, door: DoorId) -> None:
        test = self._open.pop(door)
        window = test.window
        if last := self._finished.get((door, window.kind)):
            self._forget(last)
        self._finished[door, window.kind] = test
        # What a node that is still away has seen comes too late for this report.
        window.interruptions = [
            Interruption(each.spell, each.blind or each.spell.until is None) for each in window.interruptions
        ]
        window.keeps_marks = window.kind == "audit"
        self._judge(test)
        if not window.keeps_marks:
            self._drop_marks(test)

    def _judge(self, test: _Test) -> None:
        test.window.report = self._compile(test, "done")
        self._changes[_WINDOW + test.window.id] = test.window

    def _forget(self, test: _Test) -> None:
        self._changes[_WINDOW + test.window.id] = None
        self._drop_marks(test)

    def _drop_marks(self, test: _Test) -> None:
        self._changes.update({f"{_MARK}{test.window.id}/{key}": None for key in test.marks})
        test.marks = {}

    def _spells(self, door: DoorId, by_area: Mapping[str, list[Spell]]) -> list[Spell]:
        """Those of the door's cameras and of the coordinator."""
        return [
            spell
            for area in self._nodes.joined(door)
            for spell in by_area.get(area, ())
            if spell.source == COORDINATOR or self._nodes.door(spell.source) == door
        ]

    def _interrupt(self, test: _Test, present: Iterable[Interruption]) -> None:
        """Brings the test's interruptions up to date. One that is no longer `present` is over."""
        window, now = test.window, self._timeline.now()
        known = {_identity(each.spell): each for each in window.interruptions}
        for key, each in known.items():
            if each.spell.until is None:
                known[key] = Interruption(replace(each.spell, until=now), each.blind)
        for each in present:
            spell = replace(each.spell, repeats=0)
            overlaps = (spell.until or math.inf) > window.start and (spell.since or -math.inf) <= test.closes
            if overlaps and (_identity(spell) in known or len(known) < MAX_INTERRUPTIONS):
                known[_identity(spell)] = Interruption(spell, each.blind)
        if list(known.values()) != window.interruptions:
            window.interruptions = list(known.values())
            self._changes[_WINDOW + window.id] = window

    def _report(self, test: _Test) -> DoorReport:
        state: State = "running" if test.window.end == math.inf else "finishing"
        return test.window.report or self._compile(test, state)

    def _compile(self, test: _Test, state: State) -> DoorReport:
        window, skew = test.window, self._timeline.skew
        report = DoorReport(
            id=window.id,
            kind=window.kind,
            door=window.door,
            areas=window.joins.areas,
            state=state,
            started=moment(window.start + skew),
            ended=None if window.end == math.inf else moment(window.end + skew),
            ways=window.ways,
            interruptions=[self._doubts.reason(each.spell) for each in window.interruptions],
        )
        if window.kind == "walk":
            return walk.judge_walk(report, window, test.marks.values())
        return audit.judge_audit(report, window, test.marks.values(), skew)


def _identity(spell: Spell) -> tuple[str, str, float | None]:
    return spell.source, spell.what, spell.since
