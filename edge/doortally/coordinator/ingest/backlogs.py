"""Puts the backlogs of several nodes into one order of time, so that nobody leaves before they came in.

After an outage every node has old passages. A batch of those is held, unconfirmed, for as long as another
node of its area may have older ones. A passage that has just happened waits for nobody.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic

from doortally.coordinator.ingest.timeline import Placed
from doortally.protocol.messages import Report, SentPassage

# A passage older than this is part of a backlog.
FRESH_S = 5.0
# How long a backlog waits for absent nodes to come back too, and for a node's next batch.
WAIT_S = 5.0


@dataclass(slots=True)
class _Held:
    report: Report
    areas: Sequence[str]
    waiting: deque[SentPassage]
    place: Callable[[SentPassage], Placed]
    first: Placed


@dataclass(frozen=True, slots=True)
class NextPassage:
    """The next passage to count. If it is the `last` of its report, that can be confirmed."""

    node: str
    report: Report
    passage: SentPassage
    placed: Placed
    last: bool


class Backlogs:
    """`absent(areas, time)` says whether a node of those areas has not been heard since that time."""

    def __init__(self, absent: Callable[[Sequence[str], float], bool]) -> None:
        self._absent = absent
        self._held: dict[str, _Held] = {}
        # For each node with more to send: its areas, and until when the others wait for that.
        self._expected: dict[str, tuple[Sequence[str], float]] = {}
        # When each node's present backlog began to arrive.
        self._began: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        return bool(self._held) or any(monotonic() < until for _, until in self._expected.values())

    def resume(self) -> None:
        """The coordinator has heard nobody for a while, so every wait begins again."""
        clock = monotonic()
        self._began = dict.fromkeys(self._began, clock)
        self._expected = {node: (areas, clock + WAIT_S) for node, (areas, _) in self._expected.items()}

    def add(
        self, node: str, report: Report, areas: Sequence[str], place: Callable[[SentPassage], Placed]
    ) -> bool:
        """Takes a report whose passages are all new. Says whether its answer must wait."""
        if node in self._held and self._held[node].report.run != report.run:
            del self._held[node]
        if report.passages:
            self._held[node] = _Held(report, areas, deque(report.passages), place, place(report.passages[0]))
            self._began.setdefault(node, monotonic())
        elif report.outbox.waiting:
            self._expected.setdefault(node, (areas, monotonic() + WAIT_S))
        elif node not in self._held:
            self._expected.pop(node, None)
            self._began.pop(node, None)
        return node in self._held

    def take(self, now: float) -> NextPassage | None:
        """The oldest passage that need wait no longer."""
        if not self._held or (node := self._next(now)) is None:
            return None
        held = self._held[node]
        turn = NextPassage(node, held.report, held.waiting.popleft(), held.first, not held.waiting)
        if held.waiting:
            held.first = held.place(held.waiting[0])
        elif self._held.pop(node).report.outbox.waiting > len(held.report.passages):
            self._expected[node] = (held.areas, monotonic() + WAIT_S)
        else:
            self._expected.pop(node, None)
            del self._began[node]
        return turn

    def _next(self, now: float) -> str | None:
        clock = monotonic()
        blocked = {
            area
            for node, (areas, until) in self._expected.items()
            if clock < until and node not in self._held
            for area in areas
        }
        for node, held in sorted(self._held.items(), key=lambda item: item[1].first.time):
            if now - held.first.time < FRESH_S:
                return node
            if blocked.isdisjoint(held.areas):
                if not (clock < self._began[node] + WAIT_S and self._absent(held.areas, held.first.time)):
                    return node
                blocked.update(held.areas)
        return None
