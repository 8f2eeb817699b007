"""How many passages an area's cameras miss, and so how many people are inside.

There is one hypothesis for each pair of miss rates, and each keeps its own count. Bayes' rule weighs them
whenever somebody says what the true count is, or audits a door.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from doortally.occupancy.count import tuning
from doortally.system.arrays import Floats, Ints

_EXTRA = np.array([0, *tuning.EXTRA, *(-rate for rate in tuning.EXTRA)])
# The rates of each hypothesis. The first misses nothing, so it is a plain counter.
MISSED_IN = np.add.outer(tuning.SHARED, np.maximum(_EXTRA, 0)).ravel()
MISSED_OUT = np.add.outer(tuning.SHARED, np.maximum(-_EXTRA, 0)).ravel()
# How much the open visits may move each hypothesis's count. It is half as much where misses go only one
# way, because the checks measure those well.
_SAY = 1 - abs(MISSED_IN - MISSED_OUT) / (abs(MISSED_IN) + abs(MISSED_OUT) + 1e-9) / 2
# The lowest count is looked for at so many points of a run of passages.
_LOW_POINTS = 64
# These equally likely points, in standard deviations, stand for the bell around each hypothesis's count.
_BELL = np.array([NormalDist().inv_cdf((point + 0.5) / 15) for point in range(15)])


def _chances_of(rates: Floats, weights: Floats | float, median: float, chance_of_zero: float) -> Floats:
    """The first rate is 0. The others are spaced about evenly in their log."""
    bell = weights * np.exp(-0.5 * (np.log(abs(rates[1:]) / median) / tuning.RATE_SPREAD) ** 2)
    return np.append(chance_of_zero, (1 - chance_of_zero) * bell / bell.sum())


def _prior() -> Floats:
    """Cameras that miss many more one way probably miss many both ways."""
    shared = np.array(tuning.SHARED)
    weights, medians = np.where(shared[1:] < 0, tuning.OVERCOUNTING, 1), abs(_EXTRA).clip(tuning.USUAL_RATE)
    columns = [_chances_of(shared, weights, median, tuning.NO_SHARED) for median in medians]
    others = np.ravel(np.transpose(columns) * _chances_of(_EXTRA, 1, tuning.USUAL_RATE, tuning.NO_EXTRA))[1:]
    return np.append(tuning.PERFECT, (1 - tuning.PERFECT) * others / others.sum())


PRIOR = _prior()


class SecondOpinion(NamedTuple):
    """How many `people` whose entry was seen are still inside, going by their visits, and the `variance`."""

    people: float
    variance: float


class Belief(NamedTuple):
    """The `chance` of each hypothesis, and what has happened since `start` people were inside.

    `dip` is the most by which each hypothesis's count has been under `start`. About `unseen_in` and
    `unseen_out` people have passed blind cameras. Unless the start was `checked`, nobody vouched for it.
    The chances rest on so many `measured` passages.
    """

    chance: Floats
    start: int
    dip: Floats
    entries: int = 0
    exits: int = 0
    unseen_in: float = 0.0
    unseen_out: float = 0.0
    checked: bool = True
    measured: int = 0

    def after(self, steps: Ints) -> Belief:
        """`steps` are passages in order of time: 1 for an entry, and -1 for an exit."""
        if len(steps) == 0:
            return self
        net = np.cumsum(steps)
        width = -(-len(net) // _LOW_POINTS)
        blocks = np.append(net, np.full(-len(net) % width, len(net) + 1)).reshape(-1, width)
        points = np.append(blocks.argmin(1) + width * np.arange(len(blocks)), len(net) - 1)
        entries = self.entries + (points + 1 + net[points]) // 2
        exits = self.exits + (points + 1 - net[points]) // 2
        falls = np.outer(exits, 1 + MISSED_OUT) - np.outer(entries, 1 + MISSED_IN)
        dip = np.maximum(self.dip, falls.max(0))
        return self._replace(dip=dip, entries=int(entries[-1]), exits=int(exits[-1]))

    def holding(self, people: int) -> Belief:
        """At least so many people are inside."""
        return self._replace(dip=np.maximum(self.dip, self.start - self._balances() + people))

    def after_check(self, count: int) -> Belief:
        """Exactly so many people are inside."""
        errors, chance, measured = self._balances() - count, self.chance, self.measured
        # People who were inside before the cameras began must not be taken for missed entries.
        if self.checked or (self.start == 0 and self.dip[0] == 0 and errors[0] >= 0):
            unseen = self.unseen_in + self.unseen_out
            chance = self._possible() * _likelihood(errors, self._variances() + unseen + unseen**2)
            chance = chance / chance.sum()
            chance += tuning.RATES_CHANGE * (PRIOR - chance)
            measured += self.entries + self.exits
        return Belief(chance, count, np.zeros_like(chance), measured=measured)

    def after_audit(self, leaving: bool, people: int, counted: int) -> Belief:
        """Someone at a door saw so many `people` go one way."""
        missed = counted * (MISSED_OUT if leaving else MISSED_IN)
        # Whoever taps makes a slip now and then, too.
        variances = tuning.BUNCHING * np.abs(missed) + 1
        chance = self.chance * _likelihood(people - counted - missed, variances)
        return self._replace(chance=chance / chance.sum(), measured=self.measured + counted)

    @property
    def plain_count(self) -> int:
        """Entries less exits since the last check, and never under zero."""
        return round(max(self.start, self.dip[0])) + self.entries - self.exits

    def estimate(self, opinion: SecondOpinion | None) -> float:
        """The plain count, moved only as far as the evidence for misses is strong.

        Exits from an empty area do not move the estimate until the next check. They only rule out low miss
        rates, and the high rates that are left would add people for as long as nobody checks.
        """
        if self.chance[0] >= tuning.NOTHING_MISSED:
            return self.plain_count
        counts, variances = self._with_opinion(opinion) if opinion else (self._counts(), self._variances())
        low, high = _quantiles(counts, variances, self.chance, 1 - tuning.CAUTION)
        shift = min(max(self.plain_count, low), high) - self.plain_count
        # A rate that is slightly off adds up too, so far beyond what was measured the plain count is safer.
        trust = min(tuning.REACH * self.measured / (self.entries + self.exits + 1), 1) ** 2
        return self.plain_count + shift * trust

    def range(self) -> tuple[float, float]:
        """The true count lies between these nine times in ten."""
        counts, variances = self._counts(), self._variances()
        # Where an area is nearly empty, the truth lies right beside the rates that are impossible. Leaving
        # those out would push the low end past it.
        low = _quantiles(counts, variances, self.chance, 0.05)[0]
        high = _quantiles(counts, variances, self._possible(), 0.05)[1]
        return low - _at_most(self.unseen_out), high + _at_most(self.unseen_in)

    def _with_opinion(self, opinion: SecondOpinion) -> tuple[Floats, Floats]:
        """Moves each hypothesis's count towards the open visits, if its miss rates can explain the gap."""
        gaps = opinion.people * (1 + MISSED_IN) - self._counts()
        # Whoever came in unseen and is still inside is as unknown to the visits as to the passages.
        variances = np.maximum(self._variances() - tuning.BUNCHING * np.abs(MISSED_IN) * opinion.people, 0)
        sound = _bell(gaps, variances + opinion.variance)
        sound /= sound + tuning.VISITS_MISLEAD * _some_people(gaps)
        gains = _SAY * sound * variances / (variances + opinion.variance)
        return self._counts() + gains * gaps, self._variances() - gains * variances

    def _balances(self) -> Floats:
        return np.asarray(self.start + self.entries * (1 + MISSED_IN) - self.exits * (1 + MISSED_OUT))

    def _shortfalls(self) -> Floats:
        """How many more people have left than each hypothesis had inside."""
        return np.maximum(self.dip - self.start, 0)

    def _counts(self) -> Floats:
        return self._balances() + self._shortfalls()

    def _variances(self) -> Floats:
        missed_in, missed_out = self.entries * MISSED_IN, self.exits * MISSED_OUT
        drift = tuning.DRIFT_SPREAD * (missed_in - missed_out)
        return np.asarray(tuning.BUNCHING * (np.abs(missed_in) + np.abs(missed_out)) + drift**2)

    def _possible(self) -> Floats:
        """`chance`, given that the true count cannot have been under zero."""
        shortfalls = np.maximum(self._shortfalls() - _at_most(self.unseen_in), 0)
        by_mishap = tuning.MISHAP * tuning.SOME_PEOPLE / (tuning.SOME_PEOPLE + shortfalls)
        return np.asarray(self.chance * (_falloff(shortfalls, self._variances()) + by_mishap))


def _quantiles(counts: Floats, variances: Floats, chances: Floats, tail: float) -> tuple[float, float]:
    """The numbers under which, and over which, the true count lies with that chance."""
    likely = np.flatnonzero(chances > 1e-4 * chances.sum())
    points = (counts[likely, None] + np.outer(np.sqrt(variances[likely]), _BELL)).ravel()
    order = np.argsort(points)
    shares = np.cumsum(chances[likely][order // len(_BELL)])
    low, high = points[order[np.searchsorted(shares, (tail * shares[-1], (1 - tail) * shares[-1]))]]
    return float(low), float(high)


def _at_most(expected: float) -> float:
    """Allows for chance, and for a door that was half again as busy as expected."""
    return float(1.5 * expected + expected**0.5)


def _likelihood(errors: Floats, variances: Floats) -> Floats:
    return _bell(errors, variances) + tuning.MISHAP * _some_people(errors)


def _bell(errors: Floats, variances: Floats) -> Floats:
    """The chance of each whole number. With no variance, that of 0 is 1."""
    return np.asarray(_falloff(errors, variances) / np.sqrt(1 + 2 * np.pi * variances))


def _falloff(errors: Floats, variances: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * errors**2 / (variances + 1e-6)))


def _some_people(people: Floats) -> Floats:
    """The chance of each error, where all that is known is that large ones are rarer."""
    return np.asarray(tuning.SOME_PEOPLE / (tuning.SOME_PEOPLE + np.abs(people)) ** 2)
