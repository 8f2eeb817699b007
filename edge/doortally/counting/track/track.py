"""One person, followed from frame to frame."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from doortally.body.crops import BestCrops
from doortally.counting.reports import TrackView
from doortally.counting.track.boxes import clipped
from doortally.counting.track.flow import Move
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.path import Step
from doortally.face.landmarks import Landmarks
from doortally.face.shots import BestShots
from doortally.system.arrays import Box

# Pixels across and down, and relative growth, in a second.
Pace = tuple[float, float, float]

# A longer path keeps both its ends, and loses every other step between them.
_LONGEST_PATH, _END = 160, 24
# The evidence of two sure sightings.
_ENOUGH = 2.0
# The score of a sighting that proves someone to be there still, and the weight of the faintest.
_SURE, _FAINT = 0.3, 0.4
# How far a sighting pulls a track: one that was lost, and one that optical flow has carried. Flow drifts,
# but it measures a head's growth better than a detector does.
_PULL_LOST, _PULL, _PULL_SIZE = 0.85, 0.45, 0.15
# Seconds in which a track's pace adapts.
_NIMBLE = 0.15
# Someone who was seen within so many seconds, and has not moved since, is as good as seen.
_LATELY = 0.35
# How much one sighting counts towards whether a head shows: when it does, and when it does not.
_SHOWS, _HIDES = 0.5, 0.15
# A head that is at least this share of the picture's shorter side has enough detail for optical flow.
_CLEAR_HEAD = 1 / 20


class Detection(NamedTuple):
    """A person, as any detector may report one. `body` is None when only a head or a face was looked for.

    `score` is the chance that someone is there, and `head_score` that their head is in view at `head`.
    """

    body: Box | None
    score: float
    head: HeadPosition
    head_score: float
    face: Landmarks | None = None

    @property
    def evidence(self) -> float:
        return min(max((self.score - 0.2) / 0.4, 0.0), 1.0)


@dataclass(slots=True)
class FaceRecord:
    """What is known of a track's face."""

    shots: BestShots
    # The last reading, while the face is in view.
    landmarks: Landmarks | None = None
    tried_at: float = -math.inf
    seen_at: float = -math.inf
    # How sure its sightings were, each on a scale of 0 to 1, added up.
    evidence: float = 0.0
    # The sightings in all, and those in which it looked like another face's reflection.
    sightings: int = 0
    mirrorings: int = 0

    @property
    def is_mirrored(self) -> bool:
        return self.mirrorings >= max(3, self.sightings / 2)


class Track:
    """`head` and `body` are where the person is thought to be at `time`, even while they are hidden."""

    def __init__(self, number: int, time: float, first: Detection, size: tuple[int, int]) -> None:
        self.number = number
        self.since = self.time = time
        # When it was last seen at all, last seen surely, and last behind somebody.
        self.seen_at = self.sure_at = self.hidden_at = time
        # Whether an older track has been looked for that this one continues.
        self.is_mended = False
        # Whether the person came into sight where its path begins, and would be out of sight where it ends.
        # They were not if another track had them there.
        self.appeared = self.vanished = True
        # Whether they came out from behind somebody.
        self.emerged = False
        self.head, self.body = first.head, first.body or first.head.body
        self.has_body = first.body is not None
        # How well its head shows, from 0 to 1.
        self.head_score = first.head_score
        # How sure its sightings were, added up: all of them, and those that showed a head.
        self.evidence = first.evidence
        self.head_evidence = first.evidence * (first.head_score > 0)
        self.face = FaceRecord(BestShots())
        self.crops = BestCrops()
        # None until it has been seen to move.
        self.pace: Pace | None = None
        # Where it would be had it kept its pace, while optical flow alone says otherwise.
        self.unflowed: tuple[HeadPosition, Box] | None = None
        self._size = size
        self._old_pace: Pace | None = None
        self.path = [Step(time, self.head, self.body, self.by_head, True, first.evidence)]

    @property
    def established(self) -> bool:
        """Whether it is probably a person."""
        return self.evidence >= _ENOUGH

    @property
    def followed(self) -> bool:
        """Whether its present place was measured, and is not a guess."""
        return self.path[-1].time == self.time

    @property
    def by_head(self) -> bool:
        """Whether it is followed by its head, which a crowd hides last, or else by its body."""
        return self.head_score > 0.5 and self.head.size > _CLEAR_HEAD * min(self._size)

    def patch(self, step: Step | None = None) -> Box:
        """The part that optical flow follows, now or at an earlier step."""
        place = step or self
        if place.by_head:
            x, y, side = place.head
            return x - 0.6 * side, y - 0.7 * side, 1.2 * side, 1.3 * side
        x, y, width, height = clipped(place.body, self._size)
        return x, y, width, min(height, 1.7 * width)

    def step_at(self, time: float) -> Step | None:
        step = next((step for step in reversed(self.path) if step.time <= time), None)
        return step if step and step.time == time else None

    def guess(self, time: float, x: float, y: float) -> Move:
        """How the point x, y of the person will have moved if they keep their pace."""
        across, down, growth = self.pace or (0.0, 0.0, 0.0)
        seconds = time - self.time
        grows = 1 + min(max(growth * seconds, -0.2), 0.25)
        return Move(x, y, across * seconds * grows, down * seconds * grows, grows)

    def carry(self, time: float, guess: Move, flowed: Move | None) -> None:
        seconds, self.time, move = time - self.time, time, flowed or guess
        self._old_pace = self.pace
        self.unflowed = flowed and (guess.position(self.head), guess.box(self.body))
        self.head, self.body = move.position(self.head), move.steadied(seconds).box(self.body)
        if flowed:
            self._adapt(move, seconds, _NIMBLE)
            self._record(Step(time, self.head, self.body, self.by_head))
        elif self.pace:
            # The picture magnifies motion as it does the person, but nobody keeps a course for long.
            kept = 1 / (1 + seconds)
            across, down, growth = self.pace
            self.pace = across * kept * move.growth**2, down * kept * move.growth**2, growth * kept

    def undo_flow(self) -> None:
        """Go where the pace would have led, because the flow has followed something else."""
        if self.unflowed:
            (self.head, self.body), self.pace = self.unflowed, self._old_pace
            self.path.pop()

    def hold(self, time: float) -> None:
        """Stay in place. An unchanged picture says that the person is still there, but is no new evidence."""
        seen = self.time - self.seen_at < _LATELY
        self.time, self.pace, self.unflowed = time, (0.0, 0.0, 0.0), None
        if seen:
            self.seen_at, self.sure_at = time, self.sure_at + time - self.seen_at
        self._record(Step(time, self.head, self.body, self.by_head, seen))

    def see(self, detection: Detection, *, worth: float = 1.0, legs_hidden: bool = False) -> None:
        """`worth` is how many sightings this one counts for."""
        last, followed = self.path[-1], self.followed
        weight = 1 if detection.face else _FAINT + (1 - _FAINT) * detection.evidence
        pull = weight * _PULL if followed else _PULL_LOST
        # A body alone says little about a head that is being followed, and may be two people's in a crowd.
        is_sighting = detection.head_score > 0 or not self.by_head
        head = self._corrected_head(detection, pull) if is_sighting else self.head
        if detection.body:
            pull = pull if self.has_body else 1.0
            self.body = _corrected_body(self.body, detection.body, pull, self._size, legs_hidden)
            self.has_body = True
        else:
            shift = Move(0, 0, head.x - self.head.x, head.y - self.head.y, 1)
            self.body = shift.box(self.body) if self.has_body else head.body
        self.head, self.unflowed = head, None
        if detection.face or self.face.landmarks:
            self.head_score = 1.0
        else:
            change = detection.head_score - self.head_score
            self.head_score += (_SHOWS if change > 0 else _HIDES) * change
        if not is_sighting:
            return
        self.evidence += worth * detection.evidence
        self.head_evidence += worth * detection.evidence * (detection.head_score > 0)
        self.seen_at = self.time
        if detection.score >= _SURE or detection.face:
            self.sure_at = self.time
        step = Step(self.time, head, self.body, self.by_head, True, detection.evidence)
        if followed:
            (x, y), (old_x, old_y), (across, down, resized) = step.feet, last.feet, last.correction
            correction = across + x - old_x, down + y - old_y, resized + math.log(head.size / last.head.size)
            self.path[-1] = step._replace(evidence=max(step.evidence, last.evidence), correction=correction)
        else:
            moved = Move(
                0, 0, head.x - last.head.x, head.y - last.head.y, (head.size / last.head.size) ** 0.5
            )
            self._adapt(moved, self.time - last.time, 2 * _NIMBLE)
            (x, y), (old_x, old_y) = step.feet, last.feet
            self._record(step._replace(correction=(x - old_x - moved.dx, y - old_y - moved.dy, 0.0)))

    def inherit(self, other: "Track") -> None:
        """Take over the path of a track that was this person's before it broke."""
        self.path[:0] = [step for step in other.path if step.time < self.path[0].time]
        self.emerged = other.emerged
        self.appeared = other.appeared and len(other.path) > 1
        self.evidence += other.evidence
        self.head_evidence += other.head_evidence
        other.path, other.evidence, other.sure_at = other.path[-1:], 0.0, -math.inf

    def renew(self, number: int) -> None:
        """Go on as a new track from here, because the walk so far has been reported."""
        self.number, self.since, self.path = number, self.time, self.path[-1:]
        self.appeared, self.is_mended = False, True
        self.face.shots, self.crops = BestShots(), BestCrops()

    def view(self) -> TrackView:
        path = tuple((step.head.x, step.head.y) for step in self.path[-64:])
        body, face = clipped(self.body, self._size), self.face.landmarks
        if face is None:
            return TrackView(self.number, body, path, 0.0, 0.0)
        return TrackView(self.number, body, path, face.yaw, face.pitch, self.head.box)

    def _corrected_head(self, detection: Detection, pull: float) -> HeadPosition:
        """A face places a head better than anything else does."""
        if detection.face:
            return self.head.towards(detection.head, pull if self.face.sightings else 1.0)
        if self.face.landmarks:
            return self.head
        head = self.head.towards(detection.head, pull)
        if self.followed and self.by_head:
            return HeadPosition(head.x, head.y, self.head.towards(detection.head, _PULL_SIZE).size)
        return head

    def _adapt(self, move: Move, seconds: float, inertia: float) -> None:
        share = seconds / (seconds + inertia)
        across, down, growth = self.pace or (move.dx / seconds, move.dy / seconds, 0.0)
        self.pace = (
            across + share * (move.dx / seconds - across),
            down + share * (move.dy / seconds - down),
            growth + share / 2 * ((move.growth - 1) / seconds - growth),
        )

    def _record(self, step: Step) -> None:
        self.path.append(step)
        if len(self.path) > _LONGEST_PATH:
            del self.path[_END:-_END:2]


def _corrected_body(body: Box, seen: Box, pull: float, size: tuple[int, int], legs_hidden: bool) -> Box:
    """A body pulled towards what a detector saw of it. It may go on past the picture, or behind someone."""
    edges = []
    for axis in (0, 1):
        start, end = body[axis], body[axis] + body[axis + 2]
        seen_start, seen_end = seen[axis], seen[axis] + seen[axis + 2]
        rim = 0.02 * size[axis]
        goes_on = seen_end > size[axis] - rim or (axis == 1 and legs_hidden)
        start += (pull / 4 if seen_start < rim and start < seen_start else pull) * (seen_start - start)
        end += (pull / 4 if goes_on and end > seen_end else pull) * (seen_end - end)
        edges.append((start, max(end - start, 1.0)))
    (x, width), (y, height) = edges
    return x, y, width, height
