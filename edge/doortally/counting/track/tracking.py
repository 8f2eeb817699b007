"""The tracker: optical flow carries each track forward, and sightings of its face correct it."""

from collections.abc import Callable, Iterable, Iterator

from doortally.counting.judge.passages import is_going_behind
from doortally.counting.picture import Picture
from doortally.counting.track.face_position import FacePosition
from doortally.counting.track.flow import follow
from doortally.counting.track.track import Step, Track
from doortally.face.landmarks import Landmarker, Landmarks

# The confidence that a face needs to open or recover a track, and to keep one that optical flow has followed.
_OPEN = 0.85
_KEEP = 0.5
# How far a sighting pulls the flow's estimate. Flow is the steadier, and sightings stop it drifting.
_PULL = 0.5
# Seconds that a track lasts with no sighting: at most, and while there is little evidence that it is a face.
_UNSEEN = 2.5
_UNSEEN_DOUBTFUL = 0.45
# Seconds that a track waits for a face that it has lost in the open, and for one that was about to leave.
_IDLE = 0.85
_IDLE_AT_EDGE = 0.25
_MOST_TRACKS = 40


class Tracker:
    def __init__(self, numbers: Iterator[int], *, keep_colour: bool) -> None:
        self.tracks: list[Track] = []
        self._landmarker = Landmarker()
        self._keep_colour = keep_colour
        self._numbers = numbers
        self._before: Picture | None = None

    def carry(self, picture: Picture, moves: Callable[[FacePosition], bool]) -> None:
        """Move every track to this picture. Where nothing `moves`, a face stays as it was, at no cost."""
        before, self._before = self._before, picture
        if before is None:
            return
        time, then = picture.frame.time, before.frame.time
        faces: list[FacePosition] = []
        # Near faces hide far ones, so they choose first; lost tracks take what is left.
        for track in sorted(self.tracks, key=lambda track: (track.last.time < then, -track.last.spot.size)):
            guess = track.expected(time)
            if track.last_seen.time == then and not moves(track.last.spot):
                track.hold(time)
            elif any(face.hides(guess) for face in faces):
                track.hidden_at = time
            else:
                flowed = follow(before, track.last.spot, picture, guess) if track.last.time == then else None
                self._carry(track, picture, guess, flowed, faces)
            if track.last_seen.time == time and track.established:
                faces.append(track.last.spot)

    def admit(self, picture: Picture, detections: Iterable[FacePosition]) -> list[Track]:
        """Give each detection that is a face to a track that lost one, or else to a new track."""
        time = picture.frame.time
        opened = []
        for detection in detections:
            if self._is_taken(detection, time):
                continue
            landmarks = self._landmarker.locate(picture.frame.gray, detection.box)
            if landmarks.confidence >= _KEEP:
                landmarks = self._landmarker.locate(picture.frame.gray, landmarks.box)
            spot = FacePosition.of(landmarks.box)
            if landmarks.confidence < _OPEN or self._is_taken(spot, time):
                continue
            if track := self._loser(spot, time):
                self._sight(track, picture, spot, landmarks)
            elif len(self.tracks) < _MOST_TRACKS:
                opened.append(Track(next(self._numbers), Step(time, spot, landmarks.confidence)))
                self.tracks.append(opened[-1])
        return opened

    def seen(self, time: float) -> list[Track]:
        """The tracks sighted at this time."""
        return [track for track in self.tracks if track.last_seen.time == time]

    def retire(self, time: float, size: tuple[int, int]) -> list[Track]:
        """Remove and return the tracks that have left the picture or been idle too long."""
        ended = [track for track in self.tracks if _has_ended(track, time, size)]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def clear(self) -> list[Track]:
        ended, self.tracks, self._before = self.tracks, [], None
        return ended

    def _carry(
        self,
        track: Track,
        picture: Picture,
        guess: FacePosition,
        flowed: FacePosition | None,
        faces: list[FacePosition],
    ) -> None:
        spot = flowed or guess
        if any(map(spot.coincides, faces)):
            track.hidden_at = picture.frame.time
            return
        if spot.margin(*picture.size) > 0:
            landmarks = self._landmarker.locate(picture.frame.gray, spot.box)
            found = FacePosition.of(landmarks.box)
            sure = (
                landmarks.confidence >= _KEEP
                if flowed
                else landmarks.confidence >= _OPEN and track.could_be(found)
            )
            if sure and found.coincides(spot) and not any(map(found.coincides, faces)):
                self._sight(track, picture, spot.towards(found, _PULL if flowed else 0.8), landmarks)
                return
        if flowed:
            track.advance(Step(picture.frame.time, flowed))

    def _sight(self, track: Track, picture: Picture, spot: FacePosition, landmarks: Landmarks) -> None:
        frame = picture.frame
        track.advance(Step(frame.time, spot, landmarks.confidence))
        track.yaw, track.pitch = landmarks.yaw, landmarks.pitch
        track.shots.offer(frame.gray, landmarks, frame.colour if self._keep_colour else None)

    def _is_taken(self, spot: FacePosition, time: float) -> bool:
        """Whether a face here would be a tracked one, be hidden by one, or hide one that is in plain view."""
        for track in self.seen(time):
            face = track.last.spot
            if face.coincides(spot) or (track.established and (face.hides(spot) or spot.hides(face))):
                return True
        return False

    def _loser(self, spot: FacePosition, time: float) -> Track | None:
        """The track that most likely lost this face, if any could have."""
        best, lowest = None, 1.0
        for track in self.tracks:
            if (gap := time - track.last_seen.time) > 0 and track.could_be(spot):
                expected = track.expected(time)
                # The person may have slowed down while hidden.
                distance = min(spot.distance(expected), spot.distance(track.last.spot.towards(expected, 0.5)))
                cost = distance / min(0.6 + gap, 1.5)
                if cost < lowest and spot.unlike(expected) < 1.5:
                    best, lowest = track, cost
        return best


def _has_ended(track: Track, time: float, size: tuple[int, int]) -> bool:
    if time - track.last_seen.time > (_UNSEEN if track.established else _UNSEEN_DOUBTFUL):
        return True
    if time - max(track.last_seen.time, track.hidden_at) > _IDLE and is_going_behind(track, size[0]):
        return True
    margin = track.last.spot.margin(*size)
    idle = time - max(track.last.time, track.hidden_at)
    return margin < -0.1 or idle > (_IDLE_AT_EDGE if margin < 0.5 else _IDLE)
