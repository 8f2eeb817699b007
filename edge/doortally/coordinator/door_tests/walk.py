"""Judges a walk test: what was counted and matched, against what was walked."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from doortally.coordinator.door_tests.window import FINISHED, SEEN_TWICE, Mark, Window
from doortally.protocol.door_tests import DoorReport, WalkCheck, WalkStep
from doortally.protocol.tracks import WAYS, Verdict

# A count passes within this share of the walks, so ten walks must be counted exactly.
COUNT_TOLERANCE = 0.05
MIN_MATCHED = 0.8
# A walker who passes this many seconds after Finish was still part of the test.
MARGIN_S = 2.0
MAX_STEPS = 500


def judge_walk(report: DoorReport, window: Window, marks: Iterable[Mark]) -> DoorReport:
    """Adds the checks and the steps, and the verdict if the report is `done`."""
    tracks = sorted((mark for mark in marks if mark.time >= window.start), key=lambda mark: mark.time)
    passages = [mark for mark in tracks if mark.is_passage]
    own_visits = {mark.visit for mark in passages if not mark.is_exit}

    slack = int(COUNT_TOLERANCE * window.walks)
    needed = f"{window.walks - slack} to {window.walks + slack}" if slack else str(window.walks)
    checks = []
    for way in window.ways:
        found = sum(mark.way == way for mark in passages)
        checks.append(WalkCheck(way.capitalize(), found, needed, abs(found - window.walks) <= slack))
    # Cameras that make no templates have nothing to match by.
    if len(window.ways) == len(WAYS) and (not passages or any(mark.has_template for mark in passages)):
        # Whoever starts inside has no entry for their first exit.
        least = math.ceil(MIN_MATCHED * (window.walks - bool(passages and passages[0].is_exit)))
        found = sum(mark.is_exit and mark.visit in own_visits for mark in passages)
        checks.append(WalkCheck("Matched", found, f"{least}+", found >= least))

    steps = [
        WalkStep(
            seconds=round(mark.time - window.start, 1),
            camera=mark.camera,
            verdict=mark.verdict,
            way=mark.way if mark.is_passage else None,
            has_template=mark.has_template,
            matched=mark.visit in own_visits if mark.is_exit else None,
            confidence=mark.confidence,
        )
        for mark in tracks
        if mark.verdict not in (Verdict.TOO_BRIEF, SEEN_TWICE, FINISHED)
    ]
    state, backwards = report.state, _reversed_cameras(tracks, window, done=report.state == "done")
    if state == "done":
        passed = bool(checks) and all(check.passed for check in checks) and not backwards
        state = "pass" if passed else "interrupted" if report.interruptions else "fail"
    return replace(
        report,
        state=state,
        walks=window.walks,
        checks=checks,
        steps=steps[-MAX_STEPS:],
        glimpses=sum(mark.verdict == Verdict.TOO_BRIEF for mark in tracks),
        reversed=backwards,
    )


def _reversed_cameras(tracks: Iterable[Mark], window: Window, *, done: bool) -> list[str]:
    """The cameras that saw the walker set out the wrong way and, once the test is done, end it so too.

    One end alone proves nothing, since that crossing may have been missed.
    """
    crossings: dict[str, list[Mark]] = {}
    for mark in tracks:
        if mark.way and window.first:
            crossings.setdefault(mark.camera, []).append(mark)
    return [
        camera
        for camera, seen in crossings.items()
        if seen[0].way != window.first
        and (seen[-1].way == window.first if done else any(mark.way == window.first for mark in seen))
    ]
