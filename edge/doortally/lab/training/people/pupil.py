"""What an invented film teaches the fitted models: questions about its tracks, with their true answers."""

import copy
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from doortally.counting.judge.crossing import Walk
from doortally.counting.judge.line import Threshold
from doortally.counting.track.pairing import Pairing, clues_of
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.lab.training.people.crowds import COLUMNS, ROWS
from doortally.lab.training.people.examples import BOX, FEET, HEAD, SHOWS, SIDE, overlaps, shared
from doortally.system.arrays import Floats

_NOBODY = -1
# A track answers for what its person does up to so many seconds out of its sight.
_UNSEEN = 1.5
_LINES = 24  # that are laid over each walk
# Someone who goes less far across a line than this share of a metre has only swayed on it.
_LEAST_WAY = 0.2

Lessons = list[tuple[Floats, Floats]]


class Pupil(Pairing):
    """For one film. With no layers, it pairs by the `truth`, which holds everybody's row at each time."""

    def __init__(self, layers: Sequence[Floats]) -> None:
        super().__init__(layers)
        self.truth: dict[float, Floats] = {}
        self.pairs: Lessons = []
        self._tracks: dict[Track, None] = {}
        self._known: dict[Sighting, int] = {}

    def odds(self, tracks: Sequence[Track], found: Sequence[Sighting], swatches: Floats) -> Floats:
        self._tracks |= dict.fromkeys(tracks)
        followed = np.array(
            [Counter(map(self._who, track.path[:-6:-1])).most_common()[0][0] for track in tracks]
        )
        seen = np.array([self._who(person) for person in found])
        same, is_known = followed[:, None] == seen, (followed[:, None] != _NOBODY) | (seen != _NOBODY)
        clues = clues_of(tracks, found, swatches)
        self.pairs.append((clues[is_known], same[is_known, None]))
        return self.answers(clues)[..., 0] if self.layers else np.where(same & is_known, 5.0, -5.0)

    def crossings(self, rng: random.Random) -> Lessons:
        """Once the film is over: clues and answers for random lines over each track, and over parts of it."""
        tracks = sorted((track for track in self._tracks if track.established), key=lambda t: -t.evidence)
        times, people = np.array(list(self.truth)), np.array(list(self.truth.values()))
        lessons, lines, places = Lessons(), list(_lines(people, rng)), people[..., FEET]
        is_known = ~np.isnan(places[1:] + places[:-1]).any(2)
        for track, owned in zip(tracks, self._owned(tracks, times, people.shape[1]), strict=True):
            for part, start, end in _parts(track, times[-1], rng):
                path = [step for step in track.sure_path() if start <= step.time <= end]
                walk = Walk(part, path, lost=end == math.inf)
                is_step = owned[1:] & is_known & ((start < times) & (times <= end))[1:, None]
                steps = np.stack([places[:-1][is_step], places[1:][is_step]])
                for line in rng.sample(lines, min(_LINES, len(lines))):
                    lessons.append((walk.clues(line)[None], _answers(steps, line, walk)))
        return lessons

    def _owned(self, tracks: Sequence[Track], times: Floats, people: int) -> list[Floats]:
        """For each track, the times and people that it answers for: it saw them nearest to that time."""
        gaps = np.full((len(tracks), len(times), people + 1), np.inf)
        for gap, track in zip(gaps, tracks, strict=True):
            for step in track.sure_path():
                gap[:, self._who(step)] = np.minimum(gap[:, self._who(step)], np.abs(times - step.time))
        return [((gaps.argmin(0) == n) & (gap < _UNSEEN))[:, :_NOBODY] for n, gap in enumerate(gaps)]

    def _who(self, seen: Sighting) -> int:
        if seen not in self._known:
            people = self.truth[seen.time]
            box = np.array([seen.x, seen.y, seen.x + seen.width, seen.y + seen.height])
            # A box on someone's bag or back is that person too.
            by_body = overlaps(box, people[:, BOX]) + 0.4 * shared(box, people[:, BOX]) / seen.scale**2
            by_head = (1 - np.hypot(*(people[:, HEAD] - seen.head[:2]).T) / (people[:, SIDE] + 4)).clip(0)
            fits = np.nan_to_num(by_body + by_head * people[:, SHOWS] * seen.shows)
            self._known[seen] = int(fits.argmax()) if fits.max(initial=0) > 0.35 else _NOBODY
        return self._known[seen]


def _parts(track: Track, last: float, rng: random.Random) -> Iterator[tuple[Track, float, float]]:
    """With their first and last times: the whole track, its end once the rest is reported, and its start."""
    renewed, unfinished = copy.copy(track), copy.copy(track)
    renewed.appeared, renewed.forebear = False, 0.0
    unfinished.is_hidden, unfinished.rival, unfinished.heir = False, 0.0, 0.0
    end = last if track.now.time == last else math.inf
    yield track, -math.inf, end
    yield renewed, rng.choice(track.sure_path()).time, end
    yield unfinished, -math.inf, rng.choice(track.sure_path()).time


def _answers(steps: Floats, line: Threshold, walk: Walk) -> Floats:
    """For `Crossing`, from where true steps began and ended. A question that does not arise has NaN."""
    before, after = walk.side(line) * (steps @ line.normal + line.offset(0, 0)) / walk.scale
    if (after - before).sum() < _LEAST_WAY:
        return np.array([[np.nan, np.nan, 0]])
    ends = before[0] < 0, after[-1] > 0
    return np.array([[*ends, (np.sign(after) - np.sign(before)).sum() > 0 if all(ends) else np.nan]])


def _lines(people: Floats, rng: random.Random) -> Iterator[Threshold]:
    """Lines as installers draw them: across people's way, often at the door where they come into sight."""
    size = COLUMNS, ROWS
    for rows in people.swapaxes(0, 1):
        seen = rows[rows[:, SHOWS] == 1]
        for row in [seen[0], seen[-1], *rng.choices(seen, k=2)] * 3 if len(seen) else []:
            across, down = seen[-1, FEET] - seen[0, FEET]
            angle = rng.gauss(math.atan2(across, -down), rng.choice((0.2, 0.2, 2)))
            x, y = np.clip([rng.gauss(at, 1.5 * row[SIDE]) for at in row[FEET]], 0, size) / size
            yield Threshold(((x, y), (x + math.cos(angle) / COLUMNS, y + math.sin(angle) / ROWS)), size)
