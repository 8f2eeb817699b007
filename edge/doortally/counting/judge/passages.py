"""Whether a track was a passage, and which way it went."""

import math
from typing import NamedTuple

from doortally.counting.doorway import Doorway
from doortally.counting.judge.approach import GROWTH, approach, growth
from doortally.counting.judge.crossing import Crossing, Walk
from doortally.counting.judge.line import Place, Threshold, feet, on_its_face
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.protocol.tracks import Direction, Verdict, Way

# Someone past a line has passed for good when they are this far beyond it, or when they have moved less than
# this in so many seconds. Distances are in the units of `Place.scale`, about a metre.
_FAR, _STANDING, _STANDS_FOR = 0.8, 0.2, 1.2
# Seconds after which someone who is still in view is reported anyway: past a line, or going away from a
# camera that has none.
_STAYS_FOR = 5.0
# What the odds of a path's sightings must add up to, on a line. A thing may look like a person for a moment,
# but its faint sightings then count against it.
_SURE_PERSON = 2.0
# The evidence of a head, in sure sightings, that a passage needs with no line.
_SURE_HEAD = 2.5
# The looks that must surely show a face, where one is asked for.
_A_FACE = 2


class Ruling(NamedTuple):
    """For a passage, `time` is when the person passed, and `along` where on the floor line."""

    verdict: Verdict
    time: float
    way: Way | None = None
    along: float | None = None


class Judge:
    """For one camera, whose pictures have this size."""

    def __init__(
        self, doorway: Doorway, size: tuple[int, int], direction: Direction, *, hidden_faces: bool
    ) -> None:
        self.doorway, self._size = doorway, size
        self._direction, self._hidden_faces = direction, hidden_faces
        self._towards: Way = "out" if direction == "out" else "in"
        line = doorway.floor_line or doorway.line
        self._line = Threshold(line, size) if line else None
        self._by_face = bool(line and not doorway.floor_line)
        self._crossing = Crossing.load() if doorway.floor_line else Crossing(())

    def place_of(self, step: Sighting) -> Place:
        """The point of a person that must cross the line."""
        return feet(on_its_face(step) if self._by_face else step)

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
        depth, doubt = line.depth(last), track.path[-1].doubt / track.path[-1].scale
        if abs(depth) < min(doubt / 2, _STANDING) or depth * line.depth(first) > 0:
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
        if not track.established:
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
        path = track.sure_path()
        if sum(step.odds for step in path) < _SURE_PERSON:
            return Ruling(Verdict.TOO_BRIEF, path[-1].time)
        walk = Walk(track, list(map(on_its_face, path)) if self._by_face else path, lost=lost)
        place = line.meeting(walk.places)
        way = self._way(line, walk.side(line), track)
        if not (self._crossing.holds(walk, line) and way and 0 <= (along := line.along(place)) <= 1):
            return Ruling(Verdict.DID_NOT_CROSS, path[-1].time)
        return self._passage(place, way)._replace(along=None if self._by_face else along)

    def _way(self, line: Threshold, side: int, track: Track) -> Way | None:
        if self.doorway.floor_line:
            x, y = self.doorway.inside or (0.5, 1.0)
            return "in" if side * line.offset(x * self._size[0], y * self._size[1]) > 0 else "out"
        # A face's line has no sides: those who grow as they cross it are coming towards the camera.
        grown = growth(track.path, self._size)
        if grown > math.sqrt(GROWTH):
            return self._towards
        return "out" if grown < 1 / math.sqrt(GROWTH) and self._direction == "both" else None

    def _by_edges(self, track: Track, lost: bool) -> Ruling:
        path = [step for step in track.sure_path() if step.has_head]
        if sum(step.evidence for step in path) < _SURE_HEAD:
            return Ruling(Verdict.TOO_BRIEF, track.path[-1].time)
        came = approach(path, self._size, lost=lost, hidden=(track.emerged, track.is_hidden))
        went = approach(path[::-1], self._size, lost=True, hidden=(track.is_hidden, track.emerged))
        first, last = path[0], path[-1]
        if came is went is Verdict.PASSED and first.head.unlike(last.head) < GROWTH**2:
            return Ruling(Verdict.DID_NOT_LEAVE, last.time)
        if came is Verdict.PASSED and (went is not Verdict.PASSED or last.head_size > first.head_size):
            return self._passage(feet(on_its_face(last)), self._towards)
        if went is Verdict.PASSED and self._direction == "both":
            return self._passage(feet(on_its_face(first)), "out")
        return Ruling(Verdict.NO_APPROACH if went is Verdict.PASSED else came, last.time)

    def _passage(self, place: Place, way: Way) -> Ruling:
        if self.doorway.ignores(place.x, place.y, self._size):
            return Ruling(Verdict.IGNORED, place.time)
        return Ruling(Verdict.PASSED, place.time, way)
