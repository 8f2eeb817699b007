"""Walk tests: for a while, one door's passages are matched among themselves and leave the count alone."""

from dataclasses import dataclass, field, replace

import msgspec

from doortally.occupancy.inputs import AreaSettings, DoorId, Matcher, Passage, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.events import Event, Exited, Revised
from doortally.protocol.messages import Report, Walk, WalkStep

MAX_STEPS = 500
MAX_WALK_S = 1800.0
# A test ends when its node has not asked for it for this long.
SILENT_S = 10.0
# A track closes some seconds after its person passed, so a test is kept for a while after it ends.
LINGER_S = 30.0
_AREA = "walk"


@dataclass(slots=True)
class _Test:
    id: str
    owner: str
    site: Site
    start: float
    end: float
    steps: list[WalkStep] = field(default_factory=list)
    # The step of each `exited` event.
    exits: dict[str, int] = field(default_factory=dict)

    def learn(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Exited):
                self.exits[event.id] = len(self.steps) - 1
            if isinstance(event, Exited | Revised):
                step = self.exits[event.revises if isinstance(event, Revised) else event.id]
                self.steps[step] = msgspec.structs.replace(
                    self.steps[step], matched=event.visit is not None, confidence=event.confidence
                )
        # Nothing of a test is stored.
        self.site.changes()


class Walks:
    def __init__(self, pack: Matcher) -> None:
        self._pack = pack
        self._tests: dict[DoorId, _Test] = {}

    def hear(self, node: str, place: DoorId, report: Report, now: float) -> None:
        """Starts, extends or ends the test at a node's door."""
        test = self._tests.get(place)
        if (
            report.walk
            and (test is None or test.id != report.walk)
            and not (test and test.owner != node and now < test.end)
        ):
            site = Site(SiteSettings(areas={_AREA: AreaSettings()}), self._pack, now)
            test = self._tests[place] = _Test(report.walk, node, site, now, now)
        if test and test.owner == node:
            test.end = min(now + SILENT_S, test.start + MAX_WALK_S) if report.walk else min(test.end, now)

    def view(self, node: str, place: DoorId) -> Walk | None:
        """The test at a door, for the node that asked for it."""
        test = self._tests.get(place)
        return Walk(id=test.id, steps=tuple(test.steps)) if test and test.owner == node else None

    def take(self, passage: Passage, place: DoorId, flagged: bool, now: float) -> bool:
        """Says True if the passage was part of a test."""
        test = self._tests.get(place)
        if test is None or not (flagged or test.start <= passage.time < test.end):
            return flagged
        if len(test.steps) < MAX_STEPS:
            test.steps.append(
                WalkStep(
                    node=passage.camera,
                    direction=passage.direction,
                    seconds=passage.time - test.start,
                    verdict="passed",
                    has_template=passage.template is not None,
                )
            )
            test.learn(test.site.passage(replace(passage, area=_AREA), now))
            # The same people walk again at once. Left pending, their last visits would pass for strangers'.
            occupancy = test.site.occupancy(_AREA)
            if occupancy.entries == occupancy.exits and not test.site.visits(_AREA, 1):
                test.learn(test.site.flush(now))
        return True

    def reject(self, step: WalkStep, place: DoorId, now: float) -> None:
        """Notes a track that was no passage."""
        if (test := self._tests.get(place)) and now < test.end and len(test.steps) < MAX_STEPS:
            test.steps.append(msgspec.structs.replace(step, seconds=now - test.start))

    def tick(self, now: float) -> None:
        self._tests = {place: test for place, test in self._tests.items() if now < test.end + LINGER_S}
        for test in self._tests.values():
            test.learn(test.site.tick(now))
