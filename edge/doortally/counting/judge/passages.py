"""Whether a track was a passage, and which way it went."""

import math
from statistics import median
from typing import NamedTuple

from doortally.counting.doorway import Doorway
from doortally.counting.judge.approach import GROWTH, approach, growth
from doortally.counting.judge.crossing import (
    CLEAR,
    Crossing,
    Place,
    Threshold,
    beyond,
    face,
    feet,
    steady_feet,
    up_the_body,
)
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.protocol.tracks import Direction, Verdict, Way

# Someone past a line has passed for good when they are this far beyond it, or when they have moved less than
# this in so many seconds. Distances are in the units of `Place.scale`, about a metre.
_FAR, _STANDING, _STANDS_FOR = 0.8, 0.2, 1.2
# Seconds after which someone who is still in view is reported anyway: past a line, or going away from a
# camera that has none.
_STAYS_FOR = 5.0
# The least that optical flow must have carried someone across a floor line, unless their feet went so many
# times as far as the error in them.
_STEP, _PLAIN = 0.3, 6
# The evidence that a passage needs, in sure sightings: of a person at a floor line, of a head elsewhere,
# and of a face where one is asked for.
_SURE, _SURE_HEAD, _A_FACE = 3.5, 2.5, 2


class Ruling(NamedTuple):
    """For a passage, `time` is when the person passed, and `along` where on the floor line."""

    verdict: Verdict
    time: float
    way: Way | None = None
    along: float | None = None


class Judge:
    """For one camera, whose pictures have this size. `place_of` gives the point that must cross its line."""

    def __init__(
        self, doorway: Doorway, size: tuple[int, int], direction: Direction, *, hidden_faces: bool
    ) -> None:
        self.doorway, self._size = doorway, size
        self._direction, self._hidden_faces = direction, hidden_faces
        self._towards: Way = "out" if direction == "out" else "in"
        line = doorway.floor_line or doorway.line
        self._line = Threshold(line, size) if line else None
        self.place_of = face if line and not doorway.floor_line else feet

    def has_settled(self, track: Track) -> bool:
        """Whether someone who is still in view has passed for good, so that it can be reported now."""
        if track.unseen or not (
            self._stays_across(self._line, track) if self._line else self._stays_away(track)
        ):
            return False
        return self.rule(track, lost=False).verdict in (Verdict.PASSED, Verdict.OTHER_WAY)

    def _stays_away(self, track: Track) -> bool:
        first, last = track.path[0], track.path[-1]
        is_due = self._direction == "both" and _STAYS_FOR < last.time - first.time < 2 * _STAYS_FOR
        return is_due and first.head_size > GROWTH * last.head_size

    def _stays_across(self, line: Threshold, track: Track) -> bool:
        first, last = self.place_of(track.path[0]), self.place_of(track.path[-1])
        depth = line.depth(last)
        if abs(depth) < 2 * CLEAR or depth * line.depth(first) > 0:
            return False
        # A face that is still coming nearer gives better shots.
        if abs(depth) > _FAR and (
            not track.face.landmarks or line.depth(self.place_of(track.path[-2])) / depth > 1
        ):
            return True
        standing = True
        for place in map(self.place_of, reversed(track.path)):
            if not 0 < line.depth(place) / depth < 1 + _STANDING / abs(depth):
                break
            standing &= math.hypot(place.x - last.x, place.y - last.y) < _STANDING * last.scale
            if last.time - place.time >= (_STANDS_FOR if standing else _STAYS_FOR):
                return True
        return False

    def rule(self, track: Track, *, lost: bool) -> Ruling:
        """`lost` says that the person vanished, and not that the frames stopped."""
        first, last = track.path[0], track.path[-1]
        if track.evidence < (_SURE if self.doorway.floor_line else _SURE_HEAD):
            return Ruling(Verdict.TOO_BRIEF, last.time)
        ruling = self._by_line(self._line, track, lost) if self._line else self._by_edges(track, lost)
        if not ruling.way and first.head.coincides(last.head) and first.head.unlike(last.head) < GROWTH:
            return Ruling(Verdict.STILL, last.time)
        if ruling.way and self._direction not in (ruling.way, "both"):
            return Ruling(Verdict.OTHER_WAY, ruling.time)
        if ruling.way and not self._hidden_faces and track.face.sightings < _A_FACE:
            return Ruling(Verdict.NO_FACE, ruling.time)
        return ruling

    def _by_line(self, line: Threshold, track: Track, lost: bool) -> Ruling:
        path, by_feet = track.sure_path(), self.place_of is feet
        places = steady_feet(path) if by_feet else list(map(face, path))
        doubt, crossing = median(step.doubt for step in path) * by_feet, line.crossing(places)
        ends = places[-1], beyond(places), up_the_body(places[-1], path[-1])
        if crossing is None:
            crossing = _unseen_crossing(line, path, places, track.appeared, lost)
        elif max(crossing.side * line.offset(end.x, end.y) for end in ends) < doubt:
            crossing = None  # they stopped so near the line that they may be on either side
        if crossing is None or (way := self._way(line, crossing, track)) is None:
            return Ruling(Verdict.DID_NOT_CROSS, path[-1].time)
        if not by_feet:
            return self._passage(crossing.place, way)
        # A guess at hidden feet can cross the line while the person stands still. Optical flow cannot.
        first, last = (line.offset(step.walked_x, step.walked_y) for step in (path[0], path[-1]))
        start, end = (line.offset(place.x, place.y) for place in (places[0], places[-1]))
        is_plain = crossing.side * (end - start) > _PLAIN * doubt
        if not is_plain and crossing.side * (last - first) < _STEP * crossing.place.scale:
            return Ruling(Verdict.STILL, path[-1].time)
        return self._passage(crossing.place, way)._replace(along=line.along(crossing.place))

    def _way(self, line: Threshold, crossing: Crossing, track: Track) -> Way | None:
        if self.doorway.floor_line:
            x, y = self.doorway.inside or (0.5, 1.0)
            return "in" if crossing.side * line.offset(x * self._size[0], y * self._size[1]) > 0 else "out"
        # A face's line has no sides: those who grow as they cross it are coming towards the camera.
        grown = growth(track.path, self._size)
        if grown > math.sqrt(GROWTH):
            return self._towards
        return "out" if grown < 1 / math.sqrt(GROWTH) and self._direction == "both" else None

    def _by_edges(self, track: Track, lost: bool) -> Ruling:
        path = [step for step in track.path if step.time <= track.sure_at and step.shows > 1 / 2]
        if sum(step.evidence for step in path) < _SURE_HEAD:
            return Ruling(Verdict.TOO_BRIEF, track.path[-1].time)
        came = approach(path, self._size, lost=lost, hidden=(track.emerged, track.is_hidden))
        went = approach(path[::-1], self._size, lost=True, hidden=(track.is_hidden, track.emerged))
        first, last = path[0], path[-1]
        if came is went is Verdict.PASSED and first.head.unlike(last.head) < GROWTH**2:
            return Ruling(Verdict.DID_NOT_LEAVE, last.time)
        if came is Verdict.PASSED and (went is not Verdict.PASSED or last.head_size > first.head_size):
            return self._passage(face(last), self._towards)
        if went is Verdict.PASSED and self._direction == "both":
            return self._passage(face(first), "out")
        return Ruling(Verdict.NO_APPROACH if went is Verdict.PASSED else came, last.time)

    def _passage(self, place: Place, way: Way) -> Ruling:
        if self.doorway.ignores(place.x, place.y, self._size):
            return Ruling(Verdict.IGNORED, place.time)
        return Ruling(Verdict.PASSED, place.time, way)


def _unseen_crossing(
    line: Threshold, path: list[Sighting], places: list[Place], appeared: bool, lost: bool
) -> Crossing | None:
    """A door's frame or a crowd may hide the step across the line, at the start of a path or at its end."""
    depths = [line.depth(place) for place in places]
    if min(depths) * max(depths) <= 0:
        return None
    guesses = [(beyond(places[::-1]), beyond(places))]
    if abs(depths[-1] - depths[0]) > _FAR:
        guesses.append((up_the_body(places[0], path[0]), up_the_body(places[-1], path[-1])))
    is_leaving = abs(depths[0]) < abs(depths[-1])
    paths = ([first] * appeared + places if is_leaving else places + [last] * lost for first, last in guesses)
    return next(filter(None, map(line.crossing, paths)), None)
