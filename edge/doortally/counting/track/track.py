"""One person's face, followed from frame to frame."""

from collections import deque
from typing import NamedTuple

from doortally.counting.reports import TrackView
from doortally.counting.track.face_position import FacePosition
from doortally.face.shots import BestShots

# How many steps a track remembers: about six seconds.
_MEMORY = 64
# Seconds of path that give a track's present velocity.
_RECENT = 0.28
# The evidence of about three clear sightings, and how much a face gives for each sighting at the least.
_ENOUGH = 2.0
_CLEAR_SHARE = 0.2


class Step(NamedTuple):
    """A track's place at one time, and the confidence that a face was there: 0 for optical flow alone."""

    time: float
    spot: FacePosition
    confidence: float = 0.0


class Track:
    def __init__(self, number: int, first: Step) -> None:
        self.number = number
        self.first = self.last_seen = first
        self.path = deque([first], _MEMORY)
        # How sure its sightings were, each on a scale of 0 to 1, added up.
        self.evidence = _evidence(first.confidence)
        self.sightings = 1
        # The sightings in which it looked like another track's reflection.
        self.mirrorings = 0
        self.smallest = first.spot.size
        # When it was last behind a nearer head.
        self.hidden_at = first.time
        self.shots = BestShots()
        self.yaw = self.pitch = 0.0

    @property
    def last(self) -> Step:
        return self.path[-1]

    @property
    def established(self) -> bool:
        """Whether it is surely a face."""
        return self.evidence >= max(_ENOUGH, _CLEAR_SHARE * self.sightings)

    @property
    def mirrored(self) -> bool:
        return self.mirrorings >= max(3, self.sightings / 2)

    def could_be(self, spot: FacePosition) -> bool:
        """People come nearer while they are hidden, so a much smaller face is someone behind."""
        return spot.size > 0.8 * self.last_seen.spot.size

    def hold(self, time: float) -> None:
        """Stay in place. An unchanged picture is no new evidence."""
        self.last_seen = self.last._replace(time=time)
        self.path.append(self.last_seen)

    def advance(self, step: Step) -> None:
        if step.time == self.last.time:
            self.path.pop()
        self.path.append(step)
        if step.confidence:
            self.last_seen = step
            self.sightings += 1
            self.smallest = min(self.smallest, step.spot.size)
            self.evidence += _evidence(step.confidence)

    def earlier(self, seconds: float, than: Step | None = None) -> Step:
        """The newest step that is this much older than the last or a given one, or else the oldest."""
        until = (than or self.last).time - seconds
        return next((step for step in reversed(self.path) if step.time <= until), self.path[0])

    def expected(self, time: float) -> FacePosition:
        """Where the face will be if the person keeps walking. A longer look ahead draws on a longer past."""
        end = self.last
        start = self.earlier(max(_RECENT, min(time - end.time, 0.75)))
        if start is end:
            return end.spot
        share = (time - end.time) / (end.time - start.time)
        # In a steady walk the distance, which is 1 / size, changes linearly, and the picture magnifies motion
        # as it does the face.
        grew = min(max(end.spot.size / start.spot.size, 0.9), 1.5)
        grows = 1 / max(1 - (grew - 1) * share, 0.55)
        ahead = end.spot.towards(start.spot, -share * grew * grows)
        return FacePosition(ahead.x, ahead.y, end.spot.size * grows)

    def view(self) -> TrackView:
        path = tuple((step.spot.x, step.spot.y) for step in self.path)
        return TrackView(self.number, self.last.spot.box, path, self.yaw, self.pitch, self.last.spot.box)


def _evidence(confidence: float) -> float:
    """Clothes and hair often reach a confidence of 0.9, and seldom the 0.99 of most faces."""
    return max(0.0, (confidence - 0.9) * 10) ** 2
