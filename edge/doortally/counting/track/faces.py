"""The faces of the tracks: found on their heads, read by the landmark network, and kept as shots."""

from doortally.counting.detect.search import FaceSearch
from doortally.counting.frames import Frame
from doortally.counting.picture import Picture
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.track import Detection, Track
from doortally.counting.track.tracking import Tracker
from doortally.face.landmarks import Landmarker, Landmarks

# The confidence that a face needs to be found, and to be kept from one look to the next.
_FIND, _KEEP = 0.85, 0.5
# The smallest face that is looked for, as a share of the picture's shorter side and in pixels.
_SMALLEST, _FEWEST_PIXELS = 1 / 20, 20
# Seconds between scans of a head that shows no face, and for which a face is expected back where it was.
_RETRY, _REMEMBERED = 0.28, 1.5


class FaceReader:
    """A face is the most exact sighting that a track can have, as well as the way to its template."""

    def __init__(self, tracker: Tracker, *, keep_shots: bool, keep_colour: bool) -> None:
        self._tracker = tracker
        self._landmarker, self._search = Landmarker(), FaceSearch()
        self._keep_shots, self._keep_colour = keep_shots, keep_colour

    def confirm(self, frame: Frame) -> None:
        """Look again at the faces that the tracks have shown lately."""
        taken: list[HeadPosition] = []
        for track in sorted(self._tracker.tracks, key=lambda track: (not track.followed, -track.head.size)):
            if track.seen_at < frame.time:
                track.face.landmarks = None
                if frame.time - track.face.seen_at < _REMEMBERED and track.hidden_at < frame.time:
                    self._confirm(frame, track, taken)
            if track.face.landmarks:
                taken.append(track.head)

    def find(self, frame: Frame, picture: Picture) -> None:
        """Scan the heads that show no face yet."""
        tracks = self._tracker.tracks
        smallest = max(_SMALLEST * min(picture.size), _FEWEST_PIXELS)
        taken = [track.head for track in tracks if track.face.landmarks]
        for track in tracks:
            face = track.face
            if face.landmarks or track.seen_at < frame.time or frame.time < face.tried_at + _RETRY:
                continue
            face.tried_at = frame.time
            places = [place for place in _places(track) if place.size >= smallest]
            likely = self._search.near(picture, places) or (track.head if track.by_head else None)
            if likely is None:
                continue
            landmarks = self._landmarker.locate(frame.gray, likely.box)
            if landmarks.confidence >= _KEEP:
                landmarks = self._landmarker.locate(frame.gray, landmarks.box)
            found = HeadPosition.of(landmarks.box)
            is_free = not any(found.coincides(other) or other.hides(found) for other in taken)
            if (
                landmarks.confidence >= _FIND
                and is_free
                and found.coincides(track.head if track.by_head else likely)
            ):
                taken.append(found)
                self._sight(frame, track, landmarks)

    def _confirm(self, frame: Frame, track: Track, taken: list[HeadPosition]) -> None:
        landmarks = self._landmarker.locate(frame.gray, track.head.box)
        found = HeadPosition.of(landmarks.box)
        is_sure = landmarks.confidence >= (_KEEP if track.followed else _FIND)
        if is_sure and found.coincides(track.head) and not any(map(found.coincides, taken)):
            self._sight(frame, track, landmarks)

    def _sight(self, frame: Frame, track: Track, landmarks: Landmarks) -> None:
        # Clothes and hair often reach a confidence of 0.9, and seldom the 0.99 of most faces.
        sureness = max(0.0, (landmarks.confidence - 0.9) * 10) ** 2
        self._tracker.sight(
            track, Detection(None, 0.2 + 0.4 * sureness, HeadPosition.of(landmarks.box), 1, landmarks)
        )
        face = track.face
        face.landmarks, face.seen_at = landmarks, frame.time
        face.evidence += sureness
        face.sightings += 1
        if self._keep_shots:
            face.shots.offer(frame.gray, landmarks, frame.colour if self._keep_colour else None)


def _places(track: Track) -> list[HeadPosition]:
    """Where a track's face may be: on its head, or if none was seen, at the top of whatever was."""
    if track.by_head:
        return [track.head._replace(size=factor * track.head.size) for factor in (0.8, 1.0, 1.25)]
    x, y, width, _ = track.body
    return [
        HeadPosition(x + width / 2, y + 0.8 * share * width, share * width)
        for share in (0.36, 0.46, 0.58, 0.73)
    ]
