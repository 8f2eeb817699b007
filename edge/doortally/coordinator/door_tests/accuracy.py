"""An audit's accuracy and its confidence interval.

A miss and a false count that fall close together look like one person who was counted. The busier the door,
the more errors hide each other in this way, so their number is estimated from the errors that still show.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from doortally.protocol.door_tests import Agreement
from doortally.protocol.tracks import Way

# Standard deviations of a 95% confidence interval.
_Z = 1.96
# A miss hides a false count that is this many seconds away. In a steady stream the pairs between the two can
# shift by one person, which doubles the reach, and the interval's lower end allows for that.
_REACH_S, _LONGEST_REACH_S = 5.0, 10.0


class Person(NamedTuple):
    """If they were both tapped and counted, `lag` is the seconds by which the tap came later."""

    time: float
    tapped: bool
    counted: bool
    lag: float = 0.0


def agreement(way: Way, people: Sequence[Person]) -> Agreement:
    if not (total := len(people)):
        return Agreement(way=way, tapped=0, counted=0, agreed=0)
    missed, false = sum(not each.counted for each in people), sum(not each.tapped for each in people)
    agreed, times = total - missed - false, sorted(each.time for each in people)
    lags = [each.lag for each in people if each.tapped and each.counted] or [0.0]
    usual = median(lags)
    # Two errors that hide each other are usually over a second apart, so a steady lag rules most of them out.
    room = min(sum(abs(lag - usual) for lag in lags), agreed)

    def accuracy(more_errors: float, reach: float) -> float:
        errors = missed + more_errors / 2, false + more_errors / 2
        hidden = min(_hidden_pairs(*errors, _neighbours(times, reach) / total), room)
        return max(total - sum(errors) - hidden, 0) / (total + hidden)

    low = accuracy(agreed - total * _wilson(agreed, total)[0], _LONGEST_REACH_S)
    # If the taps' lag is misjudged by some seconds, those seconds' people go unpaired at a stream's ends.
    unpaired = min(missed, false, round(_neighbours(times, _REACH_S) / 2))
    return Agreement(
        way=way,
        tapped=total - false,
        counted=total - missed,
        agreed=agreed,
        accuracy=accuracy(0, _REACH_S),
        interval=(low, _wilson(agreed + unpaired, total - unpaired)[1]),
    )


def _wilson(successes: int, trials: int) -> tuple[float, float]:
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


def _neighbours(times: Sequence[float], reach: float) -> float:
    """How many others pass within `reach` seconds of a person, on average."""
    near = sum(bisect_left(times, time + reach) - bisect_left(times, time - reach) for time in times)
    return near / len(times) - 1


def _hidden_pairs(missed: float, false: float, chance: float) -> float:
    """How many more of each there were, if any two errors are within reach of each other by this `chance`.

    This is the solution for a two-sided queue, in which each error waits a fixed time for one of the other
    kind. It is infinite if any number of errors would have left so few on show.
    """
    fewer, more = sorted((missed, false))
    excess = min(chance * (more - fewer), 50)
    share = fewer * chance * (math.expm1(excess) / excess if excess else 1)
    return more * share / (1 - share) if share < 1 else math.inf
