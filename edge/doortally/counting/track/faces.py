"""The faces of the tracks: found on their heads, read by the landmark network, and kept as shots."""

from collections.abc import Sequence

from doortally.counting.detect.search import FaceSearch
from doortally.counting.frames import Frame
from doortally.counting.picture import Picture
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.track import Track
from doortally.face.landmarks import Landmarker, Landmarks

# The confidence that a face needs to be found, and to be kept from one look to the next. Clothes and hair
# often reach the first, and seldom the last, which makes it surely a face.
_FIND, _KEEP, _SURE = 0.85, 0.5, 0.97
# The smallest face that is looked for, as a share of the picture's shorter side and in pixels.
_SMALLEST, _FEWEST_PIXELS = 1 / 20, 20
# Seconds between scans of a head that shows no face.
_RETRY = 0.28


class FaceReader:
    def __init__(self, *, keep_shots: bool, keep_colour: bool) -> None:
        self._landmarker, self._search = Landmarker(), FaceSearch()
        self._keep_shots, self._keep_colour = keep_shots, keep_colour

    def read(self, frame: Frame, picture: Picture, tracks: Sequence[Track], *, steers: bool) -> None:
        """Each face goes to one track at most, and those who were seen and are near choose first.

        If it `steers`, a face also corrects its track. A count at a floor line does better without that.
        """
        smallest = max(_SMALLEST * min(picture.size), _FEWEST_PIXELS)
        taken: list[HeadPosition] = []
        for track in sorted(tracks, key=lambda track: (track.unseen, -track.now.head_size)):
            face, head = track.face, track.now.head
            # A face that does not steer is wanted only for its shots, and neighbouring looks add little.
            was_found = face.landmarks is not None
            pause = _RETRY if not was_found else 0 if steers else _RETRY / 2
            if frame.time < face.tried_at + pause:
                continue
            face.landmarks = None
            if (track.unseen and not was_found) or not track.now.has_head or head.size < smallest:
                continue
            if was_found and steers:
                landmarks = self._landmarker.locate(frame.gray, head.box)
            else:
                face.tried_at = frame.time
                landmarks = self._settled(
                    frame, head if was_found else self._search.near(picture, head) or head
                )
            found = HeadPosition.of(landmarks.box)
            is_own = found.coincides(head) and not any(map(found.coincides, taken))
            if is_own and landmarks.confidence >= (_KEEP if was_found and not track.unseen else _FIND):
                taken.append(found)
                face.landmarks = landmarks
                face.sightings += landmarks.confidence >= _SURE
                if steers:
                    track.see_face(found)
                if self._keep_shots:
                    face.shots.offer(frame.gray, landmarks, frame.colour if self._keep_colour else None)

    def _settled(self, frame: Frame, head: HeadPosition) -> Landmarks:
        """The network reads a face best when it is given the face's own box."""
        landmarks = self._landmarker.locate(frame.gray, head.box)
        return (
            self._landmarker.locate(frame.gray, landmarks.box) if landmarks.confidence >= _KEEP else landmarks
        )
