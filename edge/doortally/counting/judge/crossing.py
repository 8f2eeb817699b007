"""Whether a track's person crossed a line. A small fitted model answers that.

It has learnt how far to trust feet that are hidden, and when someone who vanishes short of the line has gone
on across it.
"""

from collections.abc import Sequence

import numpy as np

from doortally.counting.fitted import Fitted
from doortally.counting.judge.line import Place, Threshold
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.system.arrays import Floats

# Sightings whose heads are within about this share of a metre have a say in where each other's feet are.
_NEARBY = 0.45
# The least error that is ever expected in where someone stands, as a share of a metre.
_LEAST_DOUBT = 0.05
# The steps at each end of a path that give its pace there.
_STRIDE = 7
# How much the logarithm of the odds grows for each metre that an end of a path lies on its side of the line.
_STEEP = 7
# Seconds for which someone who is out of sight is taken to keep their pace.
_ONWARD = 0.5
# A path that goes less than this share of a metre across a line is probably no walk. However far it goes,
# the logarithm of the odds that it is one stays below 2, since it may follow another track's person.
_LEAST_WAY = 0.3
# The evidence past which a track is no surer.
_PLENTY = 12
# The chance above which a walk counts. Invented crowds break tracks more than real ones do.
_COUNTS = 0.35


class Walk:
    """What is known of a track and its path, whatever the line. `lost` says that the person has vanished."""

    def __init__(self, track: Track, path: Sequence[Sighting], *, lost: bool) -> None:
        path = [path[0], *(step for step in path[1:] if step.score)]  # standing still tells nothing new
        step = Sighting(*np.array(path).T)  # each field holds a whole column
        heads, stands = np.column_stack(step.head[:2]), np.column_stack(step.feet)
        scales, times = np.sqrt(step.width * step.height), np.asarray(step.time)
        points = _steady_feet(step, heads, stands, scales)
        self.places = list(map(Place._make, np.column_stack([times, points, scales]).tolist()))
        self._ends, self.scale = points[[0, -1]], np.median(scales)
        middles = np.column_stack([step.x + step.width / 2, step.y + step.height / 2])
        # Optical flow cannot move while a person stands still, as a guess at hidden feet can.
        walked, stride = np.column_stack([step.walked_x, step.walked_y]), min(_STRIDE, len(path) - 1)
        starts, ends = [0, 0, -1 - stride], [-1, stride, -1]
        seconds = np.r_[1, np.maximum(times[ends] - times[starts], 0.5)[1:]][:, None]
        self._spans = np.vstack(
            [(part[ends] - part[starts]) / seconds for part in (points, heads, walked)]
            + [part[[0, -1]] - self._ends for part in (stands, heads, middles)]
        )
        self._reach = self._ends + _ONWARD * self._spans[1:3] * [[-track.appeared], [lost]]
        gaps = np.minimum(middles, track.size - middles).min(1)
        by_step = np.vstack([step.score, step.shows, step.rival, [scales, step.doubt, gaps] / self.scale])
        evidence = np.minimum([track.evidence, sum(one.evidence for one in path)], _PLENTY)
        self._facts = np.hstack(
            [
                *(by_step[:, part].mean(1) for part in (np.s_[:1], np.s_[:], np.s_[-2:])),
                [*evidence, self.scale / np.median(step.head_size)],
                [
                    track.appeared,
                    track.emerged,
                    lost,
                    track.is_hidden,
                    track.rival,
                    track.heir,
                    track.forebear,
                ],
            ]
        )

    def side(self, line: Threshold) -> int:
        """The side of the line towards which the person went."""
        return 1 if self._spans[0] @ line.normal > 0 else -1

    def clues(self, line: Threshold) -> Floats:
        """The plain odds for `Crossing`'s three questions, and then what may correct them.

        Distances are measured the way that the person went, so both directions teach the same thing.
        """
        unit = self.side(line) / self.scale
        start, end = (_STEEP * unit * line.offset(*point) for point in self._reach)
        spans = unit * self._spans @ line.normal
        plain = -start, end, min(_STEEP * (spans[0] - _LEAST_WAY), 2)
        return np.hstack([plain, np.arcsinh(np.hstack([2 * spans, self._facts]))], dtype=np.float32)


class Crossing(Fitted):
    """Did the person begin before the line, did they end past it, and is this track the one to say so?

    With no layers, the plain odds answer. They suit a face, which is either seen or not.
    """

    FILE = "crossing.npz"

    def chance(self, walk: Walk, line: Threshold) -> float:
        clues = walk.clues(line)
        return float(np.exp(-np.logaddexp(0, -(self.answers(clues) if self.layers else clues[:3])).sum()))

    def holds(self, walk: Walk, line: Threshold) -> bool:
        return bool(self.chance(walk, line) > _COUNTS)


def _steady_feet(step: Sighting, heads: Floats, stands: Floats, scales: Floats) -> Floats:
    """Where someone stood, in hindsight.

    Feet are often hidden, and the detector's guess at them wanders. But while a head stays in one place at
    one size, so do the feet under it. So all the sightings near each step vote, the surest ones loudest.
    """
    sizes = 2 * np.log(step.head_size)
    gaps = (
        np.square(heads[:, None] - heads).sum(2) / scales[:, None] ** 2 + np.subtract.outer(sizes, sizes) ** 2
    )
    trust = (step.score + _LEAST_DOUBT) / (step.doubt / scales + _LEAST_DOUBT) ** 2
    votes = np.exp(-gaps / (2 * _NEARBY**2)) * trust
    return np.asarray(heads + votes @ (stands - heads) / votes.sum(1, keepdims=True))
