"""The report of a walk test: what was counted and matched, against what was walked."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from doortally.counting.reports import Verdict
from doortally.protocol.messages import WalkStep

# A count passes within this share of the walks, so ten walks must be counted exactly.
COUNT_TOLERANCE = 0.05
MIN_MATCHED = 0.8

_BRIEF = "If a walk is missing, check the light, and that people face the camera."
_WHY: dict[str, str] = {
    Verdict.TOO_BRIEF: f"The face was seen too briefly to follow. {_BRIEF}",
    Verdict.STILL: "The face stayed where it was. If it is a poster or a screen, draw a zone over it.",
    Verdict.NO_APPROACH: "The face did not come nearer. Aim the camera so that people walk towards it.",
    Verdict.DID_NOT_LEAVE: "The face was lost inside the picture. If the person did pass, draw a line.",
    Verdict.DID_NOT_CROSS: "The face did not cross the line. If the person did pass, move the line.",
    Verdict.IGNORED: "The face ended inside an ignore zone. If the person did pass, shrink the zone.",
    Verdict.REFLECTION: "It was somebody's mirror image. Draw a zone over the glass.",
}


class Plan(Struct, frozen=True):
    """`both_ways` is false at a door that has only this camera."""

    walks: Annotated[int, Meta(ge=1, le=50)] = 10
    both_ways: bool = True


class Check(Struct, frozen=True):
    name: str
    found: int
    needed: str
    passed: bool


class Line(Struct, frozen=True):
    """One track. `detail` is why it was rejected, or how it was matched."""

    seconds: float
    camera: str
    counted: bool
    outcome: str
    detail: str


class WalkReport(Struct, frozen=True, kw_only=True):
    door: str
    started: datetime
    plan: Plan
    passed: bool
    checks: list[Check]
    tracks: list[Line]
    # Far faces come and go many times, so the briefest tracks get one sentence between them.
    glimpses: str


def report(door: str, direction: str, started: datetime, plan: Plan, steps: Sequence[WalkStep]) -> WalkReport:
    """`direction` is that of the camera whose page runs the test."""
    passages = [step for step in steps if step.verdict == Verdict.PASSED]
    slack = int(COUNT_TOLERANCE * plan.walks)
    needed = f"{plan.walks - slack} to {plan.walks + slack}" if slack else str(plan.walks)
    checks = []
    for way in ("in", "out") if plan.both_ways else (direction,):
        found = sum(step.direction == way for step in passages)
        checks.append(Check(way.capitalize(), found, needed, abs(found - plan.walks) <= slack))
    if plan.both_ways:
        found, least = sum(bool(step.matched) for step in passages), math.ceil(MIN_MATCHED * plan.walks)
        checks.append(Check("Matched", found, f"{least}+", found >= least))
    followed = [step for step in steps if step.verdict != Verdict.TOO_BRIEF]
    brief = len(steps) - len(followed)
    return WalkReport(
        door=door,
        started=started,
        plan=plan,
        passed=all(check.passed for check in checks),
        checks=checks,
        tracks=[_line(step) for step in sorted(followed, key=lambda step: step.seconds)],
        glimpses=f"Faces seen too briefly to follow: {brief}. {_BRIEF}" if brief else "",
    )


def explain(verdict: str) -> str:
    """Why a track was no passage, and what to do if it should have been."""
    return _WHY.get(verdict, f"The verdict was: {verdict.replace('_', ' ')}.")


def _line(step: WalkStep) -> Line:
    seconds = max(round(step.seconds, 1), 0)
    if step.verdict != Verdict.PASSED:
        return Line(seconds, step.node, False, "Not counted", explain(step.verdict))
    detail = ""
    if not step.has_template:
        detail = "No usable view of the face."
    elif step.matched:
        detail = f"Matched to an entry, with a confidence of {step.confidence or 0:.0%}."
    elif step.matched is False:
        detail = "Matched to no entry."
    return Line(seconds, step.node, True, f"Counted {step.direction}", detail)
