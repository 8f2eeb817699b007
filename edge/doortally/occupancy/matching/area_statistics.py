"""What an area learns about itself: how long people stay, and how many passages its cameras miss."""

import msgspec
import numpy as np

from doortally.occupancy.matching.dwell import (
    ALL_DAY,
    ANYTHING,
    BINS,
    ENDS,
    chances,
    dwell_bins,
    fit_dwell,
    left_by,
)
from doortally.system.arrays import Floats

_WIDTHS = np.diff(ENDS, prepend=0)
# The lowest odds of a missed entry that matching assumes, since weak faces cannot prove lower ones. The
# second number is added while the cameras have seen few exits.
_FLOOR, _UNTRIED = 0.035, 0.15
# When a show ends, people leave whenever they came, and a visit's age tells nothing. So the dwell prior is
# raised to a power, which is learnt too.
_POWERS = np.array([0.1, 0.4, 0.7, 1.0])
_ORIGINS = 5 + len(_POWERS)
# Evidence fades over so many visits, so that an area follows a change of use or of camera.
_FADES_OVER = 2000
# The share of people who stay all day that matching allows for, at least.
_SOME_STAFF = 0.015


class Saved(msgspec.Struct):
    ended: list[float]
    unended: list[float]
    origins: list[float]


class AreaStatistics:
    """After `fit`, for each dwell bin: `density` of seen exits a second, the chance that a visit is `open`
    at that age, their ratio `hazard`, the share of people who `stay` so long, and the chance that the
    person of an open visit is `gone`.

    `room_for_two` is about the chance that two visits fit into that time.

    `missed_in` is the odds that an entry is missed, as matching takes them. `earlier` people were inside
    before the cameras began to watch.
    """

    def __init__(self, saved: Saved | None = None) -> None:
        # Dwell of the visits whose exit was seen, and the age of those that were closed without one.
        self.ended = np.array(saved.ended) if saved else np.zeros(BINS)
        self.unended = np.array(saved.unended) if saved else np.zeros(BINS)
        self._origins = np.array(saved.origins) if saved else np.zeros(_ORIGINS)
        self.fit(np.zeros(BINS), np.zeros(BINS), np.zeros(_ORIGINS))

    def saved(self) -> Saved:
        return Saved(self.ended.tolist(), self.unended.tolist(), self._origins.tolist())

    def learn(self, dwells: Floats, origins: Floats) -> None:
        """Keep the evidence of exits that settle. See `fit`."""
        fade = (1 - 1 / _FADES_OVER) ** origins[0]
        self.ended = self.ended * fade + dwells
        self.unended *= fade
        self._origins = self._origins * fade + origins

    def age_evidence(self, exposure: Floats, matched: Floats, dwells: Floats) -> Floats:
        """The log-likelihood of each power of the hazard, from which of the visits at risk ended (Cox, 1972).

        For each exit, `exposure` counts those visits by age, and `matched` is the chance that it ended one.
        """
        at_risk = exposure @ np.exp(np.outer(self._log_hazard, _POWERS)) + 1e-30
        return np.asarray(_POWERS * (dwells @ self._log_hazard) - matched @ np.log(at_risk))

    def fit(self, dwells: Floats, ages: Floats, origins: Floats) -> None:
        """Refit to what is settled, and to the `dwells` of pending exits and the `ages` of open visits.

        `origins` sums over pending exits: how many there are, how many had their entry missed, how many
        clearly had, how many clearly came before the watch, and how many would if one person had been inside.
        `age_evidence` follows.
        """
        passed, missed, clearly_missed, earlier, expected, *powers = self._origins + origins
        ended, unended = self.ended + dwells, self.unended + ages
        seen = self.seen = float(ended.sum())
        # Only clear misses count. Doubtful ones just reflect the assumed rate, and would keep raising it.
        others = max(passed - missed - earlier, 0) + 20
        untried = _UNTRIED * (10 / (10 + passed)) ** 2
        self.missed_in = float(np.clip(clearly_missed / others, _FLOOR + untried, 1))
        unseen_share = float(min(missed / others, 0.15))
        self.earlier = float((earlier + 0.1) / (expected + 0.3))

        dwell, self.missed_out = fit_dwell(ended, unended, unseen_share)
        left = left_by(dwell)
        self.stay = 1 - left
        self.gone = self.missed_out * left / (self.missed_out * left + self.stay)
        self.room_for_two = left[dwell_bins(ENDS / 2)]
        self.open = 1 - (1 - max(self.missed_out, _FLOOR / 2)) * left
        observed = np.convolve(ended, [0.25, 0.5, 0.25], "same")
        blend = (dwell * (50 + 0.8 * seen) + 0.2 * observed) / (50 + seen)
        # A handful of visits must not rule out a dwell unlike theirs.
        blend += (ANYTHING - blend) * 5 / (10 + seen)
        # Unless their exits can be matched, people who stay all day are never learnt.
        blend = np.maximum(blend, _SOME_STAFF * ALL_DAY)
        self.density = (1 - self.missed_out) * blend / _WIDTHS
        self._log_hazard = np.log(self.density / self.open)
        power = np.average(_POWERS, weights=chances(np.array(powers) + 2 * _POWERS))
        self.density, self.open = self.density**power, self.open**power
        self.hazard = self.density / self.open
