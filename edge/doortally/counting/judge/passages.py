"""Whether a track was a passage, and which way it went."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from operator import sub
from statistics import median
from typing import Literal, NamedTuple

from doortally.counting.doorway import Doorway
from doortally.counting.judge.approach import GROWTH, approach, head_sizes
from doortally.counting.judge.crossing import CLEAR, Place, Threshold, beyond, face, feet
from doortally.counting.judge.doubles import Doubles, Walk
from doortally.counting.reports import Verdict, Way
from doortally.counting.track.path import Step, flowed_feet, in_hindsight, without_glimpse
from doortally.counting.track.track import Track
from doortally.counting.viewpoint import Viewpoint

Direction = Literal["in", "out", "both"]

# Someone past a line has settled there when they have moved less than this (about 20 cm) in so many seconds,
# or when they have gone on for so long without turning back.
_STANDING, _STANDS_FOR, _STAYS_FOR = 0.2, 1.2, 2.5
# The least that optical flow must have carried someone across a floor line, in the same units.
_STEP = 0.15
# With no line, someone who has gone away has settled after this many seconds in view.
_AWAY_FOR = 6.0
# A face that changes size by this much has come nearer, or gone further.
_NEARER = 1.1
# Someone who walks away and returns to within this factor of their size has turned back.
_TURNED = 1.4
# The farthest face that is found, as a share of the picture's shorter side.
_FARTHEST = 1 / 18
# The evidence that a passage needs, in sure sightings: of the person, and of a face where one is asked for.
_SURE, _A_FACE = 4.5, 1.5


class Ruling(NamedTuple):
    """For a passage, `time` is when the person passed."""

    verdict: Verdict
    time: float
    way: Way | None = None


class Judge:
    """For one camera, whose pictures have this size."""

    def __init__(
        self,
        doorway: Doorway,
        size: tuple[int, int],
        viewpoint: Viewpoint,
        direction: Direction,
        *,
        hidden_faces: bool,
    ) -> None:
        self.doorway, self._size = doorway, size
        self._direction, self._hidden_faces = direction, hidden_faces
        self._towards: Way = "out" if direction == "out" else "in"
        line = doorway.floor_line or doorway.line
        self._line = Threshold(line, size) if line else None
        self._viewpoint = viewpoint
        self._doubles = Doubles()

    def has_settled(self, track: Track) -> bool:
        """Whether someone who is still in view has passed for good, so that it can be reported now."""
        if track.seen_at < track.time:
            return False
        if not (self._stays_across(self._line, track) if self._line else self._stays_away(track)):
            return False
        return self._rule(track, lost=False).verdict in (Verdict.PASSED, Verdict.OTHER_WAY)

    def _stays_away(self, track: Track) -> bool:
        first, last = track.path[0], track.path[-1]
        if self._direction != "both" or not _AWAY_FOR < last.time - first.time < _AWAY_FOR + 2:
            return False
        return max(step.head.size for step in track.path[:20]) > _TURNED * last.head.size

    def _stays_across(self, line: Threshold, track: Track) -> bool:
        # A face that is still coming nearer gives better shots.
        stays_for = _STAYS_FOR * (2 if track.face.landmarks else 1)
        place_of = self._placing()
        first, last = place_of(track.path[0]), place_of(track.path[-1])
        depth = line.depth(last)
        if abs(depth) < CLEAR or depth * line.depth(first) > 0:
            return False
        standing = True
        for place in map(place_of, reversed(track.path)):
            if not 0 < line.depth(place) / depth < 1.25 + CLEAR / abs(depth):
                break
            standing &= math.hypot(place.x - last.x, place.y - last.y) < _STANDING * last.scale
            if last.time - place.time >= (_STANDS_FOR if standing else stays_for):
                return True
        return False

    def close(self, track: Track, *, lost: bool) -> Ruling:
        """The last word on a track. `lost` says that the person vanished, and not that the frames stopped."""
        ruling = self._rule(track, lost=lost)
        if ruling.way is None:
            return ruling
        is_double = self._doubles.note(Walk(ruling.way, ruling.time, list(track.path), track.evidence))
        return Ruling(Verdict.DOUBLE, ruling.time) if is_double else ruling

    def _rule(self, track: Track, *, lost: bool) -> Ruling:
        path = in_hindsight(without_glimpse(track.path))
        first, last = path[0], path[-1]
        if track.evidence + track.face.evidence < _SURE:
            return Ruling(Verdict.TOO_BRIEF, last.time)
        if first.head.coincides(last.head) and first.head.unlike(last.head) < GROWTH:
            return Ruling(Verdict.STILL, last.time)
        if track.face.is_mirrored:
            return Ruling(Verdict.REFLECTION, last.time)
        if self._line is None:
            ruling = self._by_edges(track, path, lost)
        elif self.doorway.floor_line:
            ruling = self._by_feet(self._line, track, path, lost)
        else:
            ruling = self._by_face(self._line, track, path, lost)
        # A step that was only guessed at may lie outside the time for which the person was followed.
        ruling = ruling._replace(time=min(max(ruling.time, first.time), last.time))
        if ruling.way and self._direction not in (ruling.way, "both"):
            return Ruling(Verdict.OTHER_WAY, ruling.time)
        if ruling.way and not self._hidden_faces and track.face.evidence < _A_FACE:
            return Ruling(Verdict.NO_FACE, ruling.time)
        return ruling

    def _placing(self) -> Callable[[Step], Place]:
        """Which point of this person must cross the line."""
        return partial(feet, stance=self._viewpoint.stance) if self.doorway.floor_line else face

    def _by_feet(self, line: Threshold, track: Track, path: list[Step], lost: bool) -> Ruling:
        places = list(map(self._placing(), path))
        crossing = line.crossing(places)
        if crossing is None and line.is_neared_or_left(places):
            # The door's frame or a crowd may hide the very step across the line.
            first, last = (
                [beyond(places[::-1])] * track.appeared,
                [beyond(places)] * (lost and track.vanished),
            )
            crossing = line.crossing(first + places + last)
        if crossing is None:
            return Ruling(Verdict.DID_NOT_CROSS, path[-1].time)
        # A box that grows or shrinks over someone who stands still also takes its edge across the line.
        offsets = [crossing.side * line.offset(*point) for point in flowed_feet(track.path)]
        if max(map(sub, offsets, accumulate(offsets, min))) < _STEP * crossing.place.scale:
            return Ruling(Verdict.STILL, path[-1].time)
        x, y = self.doorway.inside or (0.5, 1.0)
        inward = crossing.side * line.offset(x * self._size[0], y * self._size[1]) > 0
        return self._passage(crossing.place, "in" if inward else "out")

    def _by_face(self, line: Threshold, track: Track, path: list[Step], lost: bool) -> Ruling:
        """A face's line has no sides: those who grow as they cross it are coming towards the camera."""
        sizes = head_sizes(path, self._size)
        third = max(len(sizes) // 3, 1)
        growth = median(sizes[-third:]) / median(sizes[:third])
        places = [face(step) for step in path]
        crossing = line.crossing(places)
        if crossing is None and (way := self._by_edges(track, path, lost).way):
            # Someone who was hidden on the far side of the line crossed it unseen.
            if way == self._towards:
                crossing = line.crossing([self._traced_back(path[0], path[-1]), *places])
            else:
                crossing = line.crossing([*places, self._traced_back(path[-1], path[0])])
        if crossing and 1 / _NEARER < growth < _NEARER and line.is_level:
            growth = _NEARER if places[-1].y > places[0].y else 1 / _NEARER
        if crossing is None or 1 / _NEARER < growth < _NEARER or (growth < 1 and self._direction != "both"):
            return Ruling(Verdict.DID_NOT_CROSS, path[-1].time)
        return self._passage(crossing.place, self._towards if growth > 1 else "out")

    def _traced_back(self, far: Step, near: Step) -> Place:
        """Where a face on the straight way from `far` to `near` is when it is too small to be found."""
        grown = max(near.head.size - far.head.size, 0.1 * far.head.size)
        share = min(0.0, _FARTHEST * min(self._size) - far.head.size) / grown
        return face(far._replace(head=far.head.towards(near.head, share)))

    def _by_edges(self, track: Track, path: list[Step], lost: bool) -> Ruling:
        if track.head_evidence + track.face.evidence < _SURE:
            return Ruling(Verdict.TOO_BRIEF, path[-1].time)
        came = approach(path, self._size, lost=lost, hidden=track.hidden_at > path[-1].time)
        went = approach(path[::-1], self._size, lost=True, hidden=track.emerged)
        first, last = path[0].head, path[-1].head
        if came is went is Verdict.PASSED and first.unlike(last) < _TURNED:
            return Ruling(Verdict.DID_NOT_LEAVE, path[-1].time)
        if came is Verdict.PASSED and (went is not Verdict.PASSED or last.size > first.size):
            return self._passage(face(path[-1]), self._towards)
        if went is Verdict.PASSED and self._direction == "both":
            return self._passage(face(path[0]), "out")
        return Ruling(Verdict.NO_APPROACH if went is Verdict.PASSED else came, path[-1].time)

    def _passage(self, place: Place, way: Way) -> Ruling:
        if self.doorway.ignores(place.x, place.y, self._size):
            return Ruling(Verdict.IGNORED, place.time)
        return Ruling(Verdict.PASSED, place.time, way)
