"""The tracker: optical flow carries each track forward, and sightings of its face correct it."""

from collections.abc import Callable, Iterable
from itertools import count

from doortally.face.landmarks import Landmarker, Landmarks
from doortally.node.flow import follow
from doortally.node.picture import Picture
from doortally.node.spot import Spot
from doortally.node.track import Step, Track

# The confidence that a face needs to open a track, and to keep one.
_OPEN = 0.8
_KEEP = 0.5
# Seconds that a track waits for a hidden face, and that optical flow alone may carry it.
_IDLE = 1.5
_UNSEEN = 2.0
# The same wait for a face that was about to leave the picture, so that its passage is prompt.
_IDLE_AT_EDGE = 0.6
_MOST_TRACKS = 40


class Tracker:
    def __init__(self, *, keep_colour: bool) -> None:
        self.tracks: list[Track] = []
        self._landmarker = Landmarker()
        self._keep_colour = keep_colour
        self._numbers = count(1)
        self._before: Picture | None = None

    def carry(self, picture: Picture, moves: Callable[[Spot], bool]) -> None:
        """Move every track to this picture. Where nothing `moves`, a face stays as it was, at no cost."""
        before, self._before = self._before, picture
        if before is None:
            return
        time = picture.frame.time
        placed: list[Spot] = []
        # Near faces hide far ones, so they choose first.
        for track in sorted(
            self.tracks, key=lambda track: (track.last.time < before.frame.time, -track.last.spot.size)
        ):
            followed = track.last.time == before.frame.time
            if followed and track.last.seen and not moves(track.last.spot):
                track.advance(Step(time, track.last.spot, True))
                placed.append(track.last.spot)
                continue
            guess = track.expected(time)
            flowed = follow(before, track.last.spot, picture, guess) if followed else None
            spot = flowed or guess
            if spot.margin(*picture.size) > 0:
                landmarks = self._landmarker.locate(picture.frame.gray, spot.box)
                found = Spot.of(landmarks.box)
                sure = landmarks.confidence >= (_KEEP if flowed else _OPEN)
                if sure and found.coincides(spot) and not any(map(found.coincides, placed)):
                    self._sight(track, picture, spot.towards(found, 0.6 if flowed else 1), landmarks)
                    placed.append(track.last.spot)
                    continue
            if flowed and not any(map(flowed.coincides, placed)):
                track.advance(Step(time, flowed, False))

    def admit(self, picture: Picture, detections: Iterable[Spot]) -> list[Track]:
        """Give each detection that is a face to a track that lost one, or else to a new track."""
        time = picture.frame.time
        opened = []
        for detection in detections:
            seen = self.seen(time)
            if any(map(detection.coincides, seen)):
                continue
            landmarks = self._landmarker.locate(picture.frame.gray, detection.box)
            spot = Spot.of(landmarks.box)
            if landmarks.confidence < _OPEN or any(map(spot.coincides, seen)):
                continue
            if track := self._loser(spot, time):
                if track.last.time == time:
                    track.path.pop()
                self._sight(track, picture, spot, landmarks)
            elif len(self.tracks) < _MOST_TRACKS:
                opened.append(Track(next(self._numbers), time, spot))
                self.tracks.append(opened[-1])
        return opened

    def seen(self, time: float) -> list[Spot]:
        """The faces sighted at this time."""
        return [track.last.spot for track in self.tracks if track.last_seen.time == time]

    def retire(self, time: float, size: tuple[int, int]) -> list[Track]:
        """Remove and return the tracks that have left the picture or been idle too long."""
        ended = [track for track in self.tracks if _has_ended(track, time, size)]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def clear(self) -> list[Track]:
        ended, self.tracks, self._before = self.tracks, [], None
        return ended

    def _sight(self, track: Track, picture: Picture, spot: Spot, landmarks: Landmarks) -> None:
        frame = picture.frame
        track.advance(Step(frame.time, spot, True))
        track.yaw, track.pitch = landmarks.yaw, landmarks.pitch
        track.shots.offer(frame.gray, landmarks, frame.colour if self._keep_colour else None)

    def _loser(self, spot: Spot, time: float) -> Track | None:
        """The track that most likely lost this face, if any could have."""
        best, lowest = None, 1.0
        for track in self.tracks:
            if (gap := time - track.last_seen.time) > 0:
                expected = track.expected(time)
                distance = min(spot.distance(expected), spot.distance(track.last.spot.towards(expected, 0.5)))
                # People come nearer while they are hidden, so a much smaller face is someone behind.
                if spot.size > 0.8 * track.last_seen.spot.size and spot.unlike(expected) < 1.4:
                    cost = distance / min(0.6 + 1.0 * gap, 1.5)
                    if cost < lowest:
                        best, lowest = track, cost
        return best


def _has_ended(track: Track, time: float, size: tuple[int, int]) -> bool:
    idle = time - track.last.time
    if track.last.spot.margin(*size) < -0.1 or time - track.last_seen.time > _UNSEEN:
        return True
    if track.sightings < 3:
        return time - track.last_seen.time > 0.55
    return idle > (_IDLE_AT_EDGE if track.expected(time).margin(*size) < 0 else _IDLE) if idle else False
