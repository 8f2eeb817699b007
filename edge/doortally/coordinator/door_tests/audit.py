"""Judges an audit: the passages that were counted, against the people whom someone at the door tapped."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from doortally.coordinator.door_tests.window import TAPPED, Mark, Window
from doortally.protocol.door_tests import WAYS, Agreement, Disagreement, DoorReport
from doortally.protocol.events import moment

# A tap and a passage are of one person only if they are this close, in seconds, beyond the usual lag.
MARGIN_S = 5.0
# Standard deviations of a 95% confidence interval.
_Z = 1.96


def judge_audit(report: DoorReport, window: Window, marks: Collection[Mark], skew: float) -> DoorReport:
    """Until the report is `done` it shows only the taps, so that the count cannot sway whoever taps."""
    agreements, disagreements, left_out = [], [], 0
    for way in WAYS:
        taps = sorted(m.time for m in marks if m.way == way and m.verdict == TAPPED and m.time <= window.end)
        if report.state != "done":
            agreements.append(Agreement(way=way, tapped=len(taps)))
            continue
        passages = sorted(mark.time for mark in marks if mark.way == way and mark.is_passage)
        pairs = pair_up(taps, passages)
        paired = set(pairs.values())
        # Each person's time, whether they were tapped, and whether they were counted.
        people = [(time, True, index in pairs) for index, time in enumerate(taps)] + [
            (time, False, True)
            for index, time in enumerate(passages)
            if index not in paired and window.start <= time <= window.end
        ]
        seen = [person for person in people if not _was_blind(window, person[0])]
        left_out += len(people) - len(seen)
        agreed = sum(tapped and counted for _, tapped, counted in seen)
        agreements.append(
            Agreement(
                way=way,
                tapped=sum(tapped for _, tapped, _ in seen),
                counted=sum(counted for _, _, counted in seen),
                agreed=agreed,
                accuracy=agreed / len(seen) if seen else None,
                interval=wilson_interval(agreed, len(seen)) if seen else None,
            )
        )
        disagreements += [
            Disagreement(moment(time + skew), way, missed=tapped)
            for time, tapped, counted in seen
            if tapped != counted
        ]
    return replace(
        report,
        state="interrupted" if report.state == "done" and report.interruptions else report.state,
        agreements=agreements,
        disagreements=sorted(disagreements, key=lambda each: each.time),
        left_out=left_out,
    )


def pair_up(taps: Sequence[float], passages: Sequence[float]) -> dict[int, int]:
    """For the index of each tap that has one, the index of its passage. Both lists are in order of time.

    A person taps late, and a camera sees people some steps from the door, so the usual lag is taken out.
    """
    pairs = _align(taps, passages)
    lag = median(taps[tap] - passages[passage] for tap, passage in pairs.items()) if pairs else 0.0
    return _align([time - lag for time in taps], passages)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


class _Chain(NamedTuple):
    """Pairs in order of time: the last one, and the chain `before` it."""

    score: float
    tap: int = -1
    passage: int = -1
    before: "_Chain | None" = None


def _align(taps: Sequence[float], passages: Sequence[float]) -> dict[int, int]:
    """The pairs that score most without crossing. A pair scores 1, falling to a half at `MARGIN_S` apart.

    Taking only the most pairs would let a miss cancel a false count minutes later, in a steady stream.
    """
    # The best chain among the taps so far, for each number of first passages.
    best = [_Chain(0.0)]
    for tap, time in enumerate(taps):
        first, end = bisect_left(passages, time - MARGIN_S), bisect_right(passages, time + MARGIN_S)
        best += [best[-1]] * (end + 1 - len(best))
        before = best[first]
        for passage in range(first, end):
            score = before.score + 1 - ((time - passages[passage]) / MARGIN_S) ** 2 / 2
            longer, before = _Chain(score, tap, passage, before), best[passage + 1]
            best[passage + 1] = max(longer, before, best[passage], key=lambda chain: chain.score)
    pairs, chain = {}, best[-1]
    while chain.before:
        pairs[chain.tap], chain = chain.passage, chain.before
    return pairs


def _was_blind(window: Window, time: float) -> bool:
    return any(
        (each.spell.since or -math.inf) - MARGIN_S <= time <= (each.spell.until or math.inf) + MARGIN_S
        for each in window.interruptions
        if each.blind
    )
