"""What the passages alone say about an area: how many its cameras miss, and so how many people are inside.

There is one hypothesis for each pair of miss rates and each thing that the last lull may have found. Each
keeps its own count. They are weighed whenever the true count is known, or is probably zero.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from doortally.occupancy import tuning
from doortally.system.arrays import Floats, Ints

RATES = np.array(tuning.RATES)
# The rates of each column. Column 0 misses nothing, so it is a plain counter.
MISSED_IN, MISSED_OUT = np.repeat(RATES, len(RATES)), np.tile(RATES, len(RATES))
# The rows: what the last lull found.
_EMPTY, _OCCUPIED_FOR_ONCE, _ALWAYS_OCCUPIED = range(3)
# The lowest count is looked for at so many points of a run of passages.
_LOW_POINTS = 64


class SecondOpinion(NamedTuple):
    """How many `people` whose entry was seen are still inside, going by their visits, and the `variance`."""

    people: float
    variance: float


@dataclass(frozen=True, slots=True)
class Belief:
    """`chance` of each hypothesis, and its count at the last check with that count's variance.

    Since then there have been `entries` and `exits`, which took each column's count down by `dip` at most.
    """

    chance: Floats
    start: Floats
    start_variance: Floats
    dip: Floats
    entries: int = 0
    exits: int = 0
    unwatched: bool = False

    @classmethod
    def new(cls, count: int = 0) -> Belief:
        """People may have been inside before the cameras began."""
        chance = np.outer(np.arange(3) == _OCCUPIED_FOR_ONCE, _prior())
        return replace(_checked(chance, np.full_like(chance, count), np.zeros_like(chance)), unwatched=True)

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
        return replace(self, dip=dip, entries=int(entries[-1]), exits=int(exits[-1]))

    def after_lull(self, stays: int) -> Belief:
        """Hardly anyone has passed for hours, so the area is either empty or has people who stay.

        `stays` is the number of later exits whose faces belong to entries from before the lull.
        """
        # Blind cameras may have let any number out, but a new area may as well have people who stay.
        mishap = np.where(self._unclamped() < 0, self._mishap, 0)
        mishap[_EMPTY] = self._mishap if self.unwatched else mishap[_EMPTY]
        emptied = self._chances_by_morning() * self._chance_of(0, mishap) * tuning.FALSE_STAY**stays
        counts = self._counts()
        # People who stay tend to be about as many as the time before. Rates under which they dwindle lose by
        # that, but no rate gains on the plain count, because a hotel may really be filling up.
        alike = _some_people(np.abs(counts - self.start), tuning.FEW_PEOPLE) / 2
        stayed = np.maximum(_some_people(counts[:, :1]), alike)
        stayed = self._chances() * np.minimum(stayed, stayed[:, :1])
        # An area with nobody in it is not occupied.
        stayed *= np.clip(counts, 1e-3, 1)
        # The axes are what the last lull found, what this one finds, and the rates.
        ways = np.stack([emptied, stayed, stayed], 1) * np.array(tuning.NEXT_LULL)[:, :, None]
        likeliest, chance = ways.argmax(0), ways.sum(0)
        start, variance = (np.take_along_axis(part, likeliest, 0) for part in (counts, self._variances()))
        start[_EMPTY] = variance[_EMPTY] = 0
        # A wrong zero would fit every later lull as well as the truth, so a slim chance of it is not kept.
        chance[_EMPTY] *= chance[_EMPTY].sum() > tuning.SLIM_CHANCE * chance.sum()
        return _checked(chance, start, variance)

    def after_correction(self, count: int) -> Belief:
        """Exactly so many people are inside."""
        chance = self._chances_by_morning() * self._chance_of(count, self._mishap)
        return _checked(chance, np.full_like(chance, count), np.zeros_like(chance))

    @property
    def plain_count(self) -> int:
        """Entries less exits, never under zero, since the area was last corrected or probably empty."""
        found = self._chances().sum(1)
        row = _EMPTY if found[_EMPTY] > tuning.AGREEMENT * found.sum() else 1 + found[1:].argmax()
        return round(float(self._counts()[row, 0]))

    @property
    def shows_misses(self) -> bool:
        chances = self._chances()
        return bool(chances[:, 1:].sum() > tuning.AGREEMENT * chances.sum())

    def estimate(self, opinion: SecondOpinion | None) -> float:
        """If passages are missed: the number nearest to the plain count that most of the belief allows."""
        chances, counts = self._chances(), self._counts()
        chances[:, 0] = 0
        if opinion is not None:
            counts = counts + self._towards(opinion)
        order = np.argsort(counts, axis=None)
        shares = np.cumsum(chances.ravel()[order]) / chances.sum()
        low, high = counts.ravel()[order[np.searchsorted(shares, (1 - tuning.CAUTION, tuning.CAUTION))]]
        return float(np.clip(self.plain_count, low, high))

    def _towards(self, opinion: SecondOpinion) -> Floats:
        """Each hypothesis follows the open visits as far as its rates explain. Past that, they mislead."""
        gaps = opinion.people * (1 + MISSED_IN) - self._counts()
        # Whoever came in unseen and is still inside is as unknown to the visits as to the passages.
        variances = np.maximum(self._variances() - tuning.BUNCHING * MISSED_IN * opinion.people, 0)
        sound = _bell(gaps, variances + opinion.variance)
        sound /= sound + tuning.VISITS_MISLEAD * _some_people(np.abs(gaps))
        return np.asarray(sound * gaps * variances / (variances + opinion.variance))

    def _unclamped(self) -> Floats:
        return np.asarray(self.start + self.entries * (1 + MISSED_IN) - self.exits * (1 + MISSED_OUT))

    def _shortfall(self) -> Floats:
        """How many more people have left than each hypothesis had inside."""
        return np.maximum(self.dip - self.start, 0)

    def _counts(self) -> Floats:
        return np.maximum(self._unclamped() + self._shortfall(), 0)

    def _variances(self) -> Floats:
        unseen_in, unseen_out = self.entries * MISSED_IN, self.exits * MISSED_OUT
        drift = tuning.DRIFT_SPREAD * (unseen_in - unseen_out)
        return np.asarray(self.start_variance + tuning.BUNCHING * (unseen_in + unseen_out) + drift**2)

    @property
    def _mishap(self) -> float:
        return tuning.MISHAP_UNWATCHED if self.unwatched else tuning.MISHAP

    def _chances_by_morning(self) -> Floats:
        """`chance`, given how many came out after the lull. People who stay for once seldom stay on."""
        chance = self.chance.copy()
        stayed = self.start[_OCCUPIED_FOR_ONCE, 0] - self.start[_EMPTY, 0]
        if self.entries and stayed > 0:
            came_out = min(self.dip[0] / stayed, 1)
            chance[_OCCUPIED_FOR_ONCE] *= came_out + (1 - came_out) * tuning.STAY_ON
        return chance

    def _chances(self) -> Floats:
        """The same, given also that the count cannot have been under zero."""
        shortfall = self._shortfall()
        by_rates = _falloff(shortfall, self._variances())
        by_mishap = tuning.SOME_PEOPLE / (tuning.SOME_PEOPLE + shortfall)
        possible = (1 - self._mishap) * by_rates + self._mishap * by_mishap
        return np.asarray(self._chances_by_morning() * possible)

    def _chance_of(self, count: int, mishap: Floats | float) -> Floats:
        """How likely each hypothesis makes it that exactly so many are inside."""
        errors = self._unclamped() - count
        return np.asarray(_bell(errors, self._variances()) + mishap * _some_people(np.abs(errors)))


def _checked(chance: Floats, start: Floats, variance: Floats) -> Belief:
    chance = chance / chance.sum()
    # Only what is believed may go on with other rates. A wrong zero must not outlive those that excused it.
    row = chance[chance.sum(1).argmax()]
    row += tuning.RATES_CHANGE * (row.sum() * _prior() - row)
    return Belief(chance, start, variance, np.zeros(len(MISSED_IN)))


def _bell(errors: Floats, variances: Floats) -> Floats:
    """The chance of each whole number. With no variance, that of 0 is 1."""
    return np.asarray(_falloff(errors, variances) / np.sqrt(1 + 2 * np.pi * variances))


def _falloff(errors: Floats, variances: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * errors**2 / (variances + 1e-6)))


def _some_people(people: Floats, median: float = tuning.SOME_PEOPLE) -> Floats:
    """The chance of each number of people, where all that is known is that large numbers are rarer."""
    return np.asarray(median / (median + people) ** 2)


def _prior() -> Floats:
    higher, lower = np.maximum(MISSED_IN, MISSED_OUT), np.minimum(MISSED_IN, MISSED_OUT)
    usual = _falloff(np.log((higher + 1e-9) / tuning.USUAL_RATE), np.array(tuning.RATE_SPREAD**2))
    kinds = (
        (tuning.EVENLY_MISSED, (lower > 0) & (lower == higher)),
        (tuning.ONE_WAY_MISSED, (lower == 0) & (higher > 0)),
        (tuning.UNEVENLY_MISSED, (lower < higher) * lower / (higher + 1e-9)),
    )
    prior = np.sum([share * usual * kind / (usual @ kind) for share, kind in kinds], axis=0)
    return np.append(1 - prior.sum(), prior[1:])
