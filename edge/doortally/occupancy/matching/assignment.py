"""Joint assignment: which pending exit ends which open visit, with the chance of each pairing.

An exit is explained by one of the visits, or by someone who has none: their entry was missed, they were
inside before the cameras watched, or they are in the count with no visit. A visit is explained by one exit,
or by none: its person is still inside, or left unseen.
"""

import numpy as np

from doortally.face.bayes import JointBayes
from doortally.occupancy.matching.area_statistics import AreaStatistics
from doortally.occupancy.matching.dwell import BINS, dwell_bins
from doortally.occupancy.matching.gallery import Gallery, Sighting, grown
from doortally.occupancy.matching.looks import Looks
from doortally.system.arrays import Floats, Ints
from doortally_kernels import matching

# An exit keeps its likeliest visits. The rest count as one, so that cost does not grow with the gallery.
CANDIDATES = 160
# The prior chance that a visit's person has left unseen, at least, when a face like theirs comes in again.
_SLIPPED_OUT = 0.02
# The share of entries made by someone who was in before.
_RETURNING = 0.3
_MAY_BE_STRANGER = 0.22
# The ways in which an exit may end none of its candidates: the last is that its visit is not among them.
_UNSEEN, _EARLIER, _EXTRA, _UNKEPT = range(4)


class Assignment:
    """`visits` and `exits` are changed through this class, which keeps the edges between them."""

    def __init__(self, bayes: JointBayes, looks: Looks, statistics: AreaStatistics) -> None:
        self.visits, self.exits = Gallery(bayes), Gallery(bayes)
        self.looks, self.statistics = looks, statistics
        # Set by the area: since when its doors are watched, and the people in its count who have no visit.
        self.watched_since, self.extra = 0.0, 0.0
        # How many people are still inside although their visit was given to someone else's exit.
        self._orphans = 0.0

        # For each visit: the odds that a later entry was its person, given that they had left, and when.
        self.returned, self.returned_at = np.zeros(0), np.zeros(0)
        self._unmatched, self._claimed = np.zeros(0), np.zeros(0)
        # For each exit: how many visits of each age it might end, and the weight of those it did not keep.
        self._exposure, self._rest = np.zeros((0, BINS)), np.zeros(0)
        self._size, self._other, self._support = np.zeros(0, np.int32), np.zeros(0), np.zeros(0)
        self._fate = np.zeros((0, 4))
        # For each edge.
        self._slot, self._cell = np.zeros((0, CANDIDATES), np.int32), np.zeros((0, CANDIDATES, 2), np.int32)
        self._dwell, self._chance = np.zeros((0, CANDIDATES), np.uint8), np.zeros((0, CANDIDATES), np.float32)
        self._weight, self._claim = np.zeros((0, CANDIDATES)), np.zeros((0, CANDIDATES))

    def add_visit(self, visit: Sighting) -> None:
        self.visits.open(visit)
        self._make_room()
        slot = visit.slot
        self.returned[slot], self._unmatched[slot], self._claimed[slot] = 0, 1, 0
        exits = self.exits
        later = exits.time_uncertain | (exits.time >= visit.time) | visit.time_uncertain
        rows = np.flatnonzero(exits.alive & later)
        if len(rows):
            # The entry was delayed on its way here. Where a row is full, it replaces the weakest edge.
            edge = np.where(self._size[rows] < CANDIDATES, self._size[rows], self._chance[rows].argmin(1))
            self._cell[rows, edge] = self.looks.compare(visit, exits, rows)
            self._dwell[rows, edge] = bins = dwell_bins(exits.time[rows] - visit.time)
            self._slot[rows, edge], self._claim[rows, edge], self._chance[rows, edge] = slot, 0, 1e-3
            self._weight[rows, edge] = 0
            self._exposure[rows, bins] += np.where(self._size[rows], 1, 2)
            self._size[rows] = np.minimum(self._size[rows] + 1, CANDIDATES)

    def lookalike(self, entry: Sighting) -> tuple[Sighting, float] | None:
        """The visit whose person this entry may be, by face alone, with the odds if that person had left."""
        if entry.template is None or not self.visits:
            return None
        slots = self.visits.slots()
        scores = self.visits.scores(entry.template, slots)
        cells = self.looks.faces.cells(entry.camera, self.visits.camera[slots], scores)
        ratios = self.looks.faces.ratio[cells]
        best = int(ratios.argmax())
        odds = float(ratios[best]) * _RETURNING / (len(slots) + 5)
        self.looks.faces.strangers(np.delete(cells, best) if odds > 1 else cells)
        self.looks.faces.fit_camera(entry.camera)
        visit = self.visits.sightings[slots[best]]
        return (visit, odds) if odds > 1 and not entry.seen_with(visit) else None

    def add_exit(self, exit_: Sighting) -> None:
        self.exits.open(exit_)
        self._make_room()
        self.link(exit_)

    def link(self, exit_: Sighting) -> None:
        """Find the exit's candidates."""
        visits, row = self.visits, exit_.slot
        earlier = visits.time_uncertain | (visits.time <= exit_.time) | exit_.time_uncertain
        slots = np.flatnonzero(visits.alive & earlier)
        cells = self.looks.compare(exit_, visits, slots)
        bins = dwell_bins(exit_.time - visits.time[slots])
        free = 1 / (1 + np.maximum(self._claimed[slots], 0))
        # One more person is spread over the visits, so that a stranger stays possible when all are taken.
        self._exposure[row] = np.bincount(bins, free + 1 / max(len(slots), 1), BINS)
        people = float(free.sum()) + 1
        self._rest[row] = self._orphans / people
        self._orphans *= 1 - 1 / people
        if len(slots) > CANDIDATES:
            weights = self.looks.ratios(cells) * self.statistics.hazard[bins]
            order = np.argpartition(-weights * (free + 0.05), CANDIDATES)
            kept, dropped = order[:CANDIDATES], order[CANDIDATES:]
            self._rest[row] += (
                weights[dropped] @ free[dropped] / (self._exposure[row] @ self.statistics.hazard)
            )
            self.looks.strangers(cells[dropped])
            slots, cells, bins = slots[kept], cells[kept], bins[kept]
        size = self._size[row] = len(slots)
        self._slot[row, :size], self._cell[row, :size], self._dwell[row, :size] = slots, cells, bins
        self._claim[row] = 0
        self.reconsider(exit_)

    def remove_exits(self, exits: list[Sighting], now: float) -> None:
        """Settle exits, and keep what they teach."""
        rows = self.rows(exits)
        for kind, calibration in enumerate(self.looks.calibrations):
            self._tally_scores(rows, kind, calibration.different, calibration.same)
        dwells = self._tally_dwells(rows)
        self.statistics.learn(dwells, self._origins(rows, dwells))
        slots = self.rows([exit_.partner for exit_ in exits if exit_.partner])
        self._orphans += float(self.untaken(slots) @ (1 - self.statistics.gone[self._ages(slots, now)]))
        for exit_ in exits:
            size = self._size[exit_.slot]
            self._claimed[self._slot[exit_.slot, :size]] -= self._claim[exit_.slot, :size]
            self.exits.close(exit_)
        self.exits.recycle()

    def remove_visit(self, visit: Sighting) -> None:
        # A huge claim keeps every exit from choosing this slot until the next `solve` prunes its edges.
        self._claimed[visit.slot] = 1e30
        self.visits.close(visit)

    def solve(self, now: float, sweeps: int) -> None:
        """Bring every chance up to date."""
        rows, slots = self.exits.slots(), self.visits.slots()
        matching.prune(
            rows, self._size, self._slot, self._chance, self._cell, self._dwell, self._claim,
            self.visits.alive, self._claimed,
        )  # fmt: skip
        self.visits.recycle()
        self._unmatched[slots] = self.statistics.open[self._ages(slots, now)] + self._came_back(slots)
        self._propagate(rows, sweeps)

    def refit(self, now: float) -> None:
        """Let the calibration and the statistics learn from what is not settled yet. Call after `solve`."""
        rows, slots = self.exits.slots(), self.visits.slots()
        for kind, calibration in enumerate(self.looks.calibrations):
            different, same = np.zeros((2, len(calibration.same)))
            self._tally_scores(rows, kind, different, same)
            calibration.fit(different, same)
        dwells = self._tally_dwells(rows)
        untaken = self.untaken(slots)
        untaken *= 1 - min(self._unkept() / (untaken.sum() + 1e-9), 1)
        ages = np.bincount(self._ages(slots, now), untaken, BINS).astype(np.float64)
        self.statistics.fit(dwells, ages, self._origins(rows, dwells))

    def choose(self, loyalty: float) -> tuple[list[Sighting | None], Floats]:
        """A different visit, or none, for each pending exit, and the chance that each choice is right."""
        rows = self.rows(list(self.exits))
        match, bar = np.zeros(len(self._size), np.int32), np.zeros(len(self._size))
        match[rows] = [exit_.partner.slot if exit_.partner else -1 for exit_ in self.exits]
        nobody = self.nobody(rows)
        bar[rows] = self._bar(nobody)
        free = self.visits.alive.copy()
        edges = matching.choose(rows, self._size, self._slot, self._chance, match, bar, loyalty, free)
        swaps = matching.swap_odds(rows, self._size, self._slot, self._weight, edges, len(free))
        chance = np.where(edges < 0, nobody, np.minimum(self._chance[rows, edges], 1 / (1 + swaps)))
        chosen = np.where(edges < 0, -1, self._slot[rows, edges])
        return [self.visits.sightings.get(slot) for slot in chosen.tolist()], chance

    def favourite(self, exit_: Sighting, *, steal: bool) -> tuple[Sighting | None, float]:
        """The same for one exit. It may `steal` another's visit, if that is more likely right than not."""
        row = exit_.slot
        chances, nobody = self._chance[row, : self._size[row]], self.nobody(self.rows([exit_]))
        bar = self._bar(nobody)[0]
        for edge in np.argsort(-chances, kind="stable"):
            if chances[edge] <= bar:
                break
            visit = self.visits.sightings.get(self._slot[row, edge])
            if visit and (visit.partner is None or (steal and chances[edge] > 0.5)):
                return visit, float(chances[edge])
        return None, float(nobody[0])

    def reconsider(self, exit_: Sighting) -> None:
        """Update one exit's chances from the others' present claims."""
        self._propagate(self.rows([exit_]), 1)

    def confidence(self, exit_: Sighting) -> float:
        """The chance of the exit's present match."""
        size = self._size[exit_.slot]
        held = self._slot[exit_.slot, :size] == (exit_.partner.slot if exit_.partner else -1)
        return float(self._chance[exit_.slot, :size] @ held)

    def by_times_alone(self, exit_: Sighting) -> bool:
        """Whether the exit's present match was chosen among several with no looks to speak for it."""
        visit = exit_.partner
        if visit is None or visit.id == exit_.lone_visit or (visit.template and exit_.template):
            return False
        comparison = self.looks.compare(exit_, self.visits, self.rows([visit]))
        return bool(self.looks.ratios(comparison)[0] <= 1)

    def nobody(self, rows: Ints) -> Floats:
        """For each exit, the chance that it ends no visit."""
        return np.asarray(self._fate[rows, _UNSEEN] + self._fate[rows, _EARLIER] + self._fate[rows, _EXTRA])

    def people_inside(self, now: float) -> tuple[float, float]:
        """How many of those seen to enter are inside, going by the ages of their visits; and the variance."""
        slots = self.visits.slots()
        untaken = self.untaken(slots)
        gone = self.gone(slots, now)[0] * untaken
        # A visit whose exit did not keep it as a candidate looks abandoned, but that exit is counted.
        unkept = self._unkept()
        gone *= 1 - min(unkept / (gone.sum() + 1e-9), 1)
        extra = max(self.extra - self._fate[self.exits.alive, _EXTRA].sum(), 0)
        return float(max(untaken.sum() - unkept - gone.sum(), 0) + extra), float(gone @ (1 - gone))

    def untaken(self, slots: Ints) -> Floats:
        """For each visit, the chance that no pending exit ends it."""
        return np.asarray(1 / (1 + np.maximum(self._claimed[slots], 0)))

    def _unkept(self) -> float:
        """How many pending exits end visits that are not among their candidates."""
        return float(self._fate[self.exits.alive, _UNKEPT].sum())

    def gone(self, slots: Ints, now: float) -> tuple[Floats, Floats]:
        """For each visit, if no exit ends it: the chance that its person left, and that they came back."""
        ages = self._ages(slots, now)
        back = self._came_back(slots)
        back /= back + self.statistics.open[ages]
        return back + (1 - back) * self.statistics.gone[ages], back

    @staticmethod
    def rows(sightings: list[Sighting]) -> Ints:
        return np.array([sighting.slot for sighting in sightings], np.int64)

    def _bar(self, nobody: Floats) -> Floats:
        """The chance that a visit needs to be named. An exit with no face has many poor candidates, but is
        hardly a stranger, so it needs none. One that may be a stranger must not end the visit of someone who
        is still inside; once as many have left as came, that risk is small."""
        doubtful = nobody > _MAY_BE_STRANGER
        if len(self.visits) + self.extra - len(self.exits) > 1:
            return doubtful * 1.5 * nobody
        return doubtful * nobody ** (2 + min(self.statistics.seen / 3, 6))

    def _ages(self, slots: Ints, now: float) -> Ints:
        return dwell_bins(now - self.visits.time[slots])

    def _came_back(self, slots: Ints) -> Floats:
        return np.asarray(self.returned[slots] * max(self.statistics.missed_out, _SLIPPED_OUT))

    def _flow(self, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """When each exit passed: the rate of exits expected, one person's share of it, and the chance that
        someone from before the watch began was still inside."""
        exposure = self._exposure[rows]
        flow = exposure @ self.statistics.hazard + 1e-15
        fresh = self.statistics.stay[dwell_bins(self.exits.time[rows] - self.watched_since)]
        return flow, flow / np.maximum(exposure.sum(1), 1), fresh

    def _origins(self, rows: Ints, dwells: Floats) -> Floats:
        """See `AreaStatistics.fit`."""
        flow, one, fresh = self._flow(rows)
        expected = one * fresh / (flow + one * (fresh * self.statistics.earlier + self.extra))
        # An exit from an area with no visits says that someone was missed, but nothing about how often.
        missed, clear = self._fate[rows, _UNSEEN] * (self._size[rows] > 0), self.nobody(rows)
        earlier = self._fate[rows, _EARLIER] @ clear
        ages = self.statistics.age_evidence(self._exposure[rows], 1 - clear, dwells)
        return np.array([len(rows), missed.sum(), missed @ clear, earlier, expected.sum(), *ages])

    def _propagate(self, rows: Ints, sweeps: int) -> None:
        statistics = self.statistics
        flow, one, fresh = self._flow(rows)
        ways = np.array(
            [
                flow * statistics.missed_in,
                one * fresh * statistics.earlier,
                one * self.extra,
                flow * self._rest[rows],
            ]
        )
        other = self._other[rows] = ways.sum(0)
        matching.weigh(
            rows, self._size, self._slot, self._cell, self._dwell, self.looks.faces.ratio,
            self.looks.clothes.ratio, statistics.density, self.looks.faces.repeats * statistics.room_for_two,
            self.exits.time, self._unmatched, self.returned, self.returned_at, self._weight,
        )  # fmt: skip
        matching.propagate(
            rows, self._size, self._slot, self._weight, self._other, self._claim, self._claimed,
            self._chance, self._support, sweeps,
        )  # fmt: skip
        self._fate[rows] = (ways / (other + self._support[rows])).T

    def _tally_scores(self, rows: Ints, kind: int, different: Floats, same: Floats) -> None:
        cells, wary = self._cell[:, :, kind], self.looks.calibrations[kind].wary
        matching.tally_scores(rows, self._size, cells, self._chance, wary, different, same)

    def _tally_dwells(self, rows: Ints) -> Floats:
        dwells = (
            (self._fate[rows, _UNKEPT] / self._flow(rows)[0]) @ self._exposure[rows] * self.statistics.hazard
        )
        matching.tally_dwells(rows, self._size, self._dwell, self._chance, dwells)
        return np.asarray(dwells)

    def _make_room(self) -> None:
        by_visit = ("returned", "returned_at", "_unmatched", "_claimed")
        by_exit = ("_exposure", "_rest", "_size", "_other", "_support", "_fate")
        by_edge = ("_slot", "_cell", "_dwell", "_chance", "_weight", "_claim")
        for gallery, names in ((self.visits, by_visit), (self.exits, by_exit + by_edge)):
            if len(getattr(self, names[0])) < len(gallery.alive):
                for name in names:
                    setattr(self, name, grown(getattr(self, name), len(gallery.alive)))
