"""Judges an audit: the passages that were counted, against the people whom someone at the door tapped."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from doortally.coordinator.door_tests.accuracy import Person, agreement
from doortally.coordinator.door_tests.window import TAPPED, Mark, Window
from doortally.protocol.door_tests import Agreement, Disagreement, DoorReport
from doortally.protocol.events import moment
from doortally.protocol.tracks import WAYS

# A tap and a passage are of one person only if they are this close, in seconds, beyond the usual lag.
MARGIN_S = 5.0


def judge_audit(report: DoorReport, window: Window, marks: Collection[Mark], skew: float) -> DoorReport:
    """Until the report is `done` it shows only the taps, so that the count cannot sway whoever taps."""
    agreements, disagreements, left_out, end = [], [], 0, window.end
    if window.abandoned:
        end = max((m.time for m in marks if m.verdict == TAPPED and m.time <= end), default=window.start)
        report = replace(report, ended=moment(end + skew))
    for way in WAYS:
        taps = sorted(m.time for m in marks if m.way == way and m.verdict == TAPPED and m.time <= end)
        if report.state != "done":
            agreements.append(Agreement(way=way, tapped=len(taps)))
            continue
        passages = sorted(mark.time for mark in marks if mark.way == way and mark.is_passage)
        pairs = pair_up(taps, passages)
        paired = set(pairs.values())
        people = [
            Person(time, True, index in pairs, time - passages[pairs[index]] if index in pairs else 0)
            for index, time in enumerate(taps)
        ] + [
            Person(time, tapped=False, counted=True)
            for index, time in enumerate(passages)
            if index not in paired and window.start <= time <= end
        ]
        seen = [person for person in people if not _was_blind(window, person.time)]
        left_out += len(people) - len(seen)
        agreements.append(agreement(way, seen))
        disagreements += [
            Disagreement(moment(each.time + skew), way, missed=each.tapped)
            for each in seen
            if each.tapped != each.counted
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
    # In a steady stream the first pairs are partly wrong, so the lag that they give is refined once.
    for _ in range(2):
        lag = median(taps[tap] - passages[passage] for tap, passage in pairs.items()) if pairs else 0.0
        pairs = _align([time - lag for time in taps], passages)
    return pairs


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
            score = before.score + 1 - abs(time - passages[passage]) / MARGIN_S / 2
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
