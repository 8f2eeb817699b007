"""Tracks of people whose face is never found, followed by the outline of their head."""

from collections.abc import Callable, Iterator, Sequence

from doortally.counting.detect.outlines import OutlineFinder
from doortally.counting.picture import Picture
from doortally.counting.track.face_position import FacePosition
from doortally.counting.track.flow import follow
from doortally.counting.track.track import Step, Track

# What an outline counts for as a sighting: five of them establish a track.
_CONFIDENCE = 0.97
# How far an outline pulls the flow's estimate.
_PULL = 0.3
# Seconds that a head lasts once lost, and with no outline.
_IDLE = 0.55
_UNSEEN = 3.0
_MOST_HEADS = 12
# Hands, knees and reflections have the outline of a head too, but do not come this much nearer.
_APPROACH = 2.5


class HeadTracker:
    """Follows the heads that no face track explains."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._tracks: list[Track] = []
        self._numbers = numbers
        self._outlines = OutlineFinder()
        self._before: Picture | None = None

    def update(
        self, picture: Picture, faces: Sequence[FacePosition], ignored: Callable[[FacePosition], bool]
    ) -> list[Track]:
        """Move to this picture, and return the heads that have ended after a long approach."""
        time = picture.frame.time
        before, self._before = self._before, picture
        for track in self._tracks:
            if before and track.last.time == before.frame.time:
                flowed = follow(before, track.last.spot, picture, track.expected(time))
                if flowed:
                    track.advance(Step(time, flowed))
        for head in self._outlines.find(picture):
            known = next((track for track in self._tracks if _overlap(track.expected(time), head)), None)
            if known is None:
                if len(self._tracks) < _MOST_HEADS and not ignored(head):
                    self._tracks.append(Track(next(self._numbers), Step(time, head, _CONFIDENCE)))
            elif known.last_seen.time < time:
                known.advance(Step(time, known.expected(time).towards(head, _PULL), _CONFIDENCE))

        taken = list(faces)
        ended: list[Track] = []
        tracks, self._tracks = self._tracks, []
        for track in tracks:
            spot = track.expected(time)
            if any(_overlap(spot, other) for other in taken):
                continue
            taken.append(spot)
            lost = time - track.last.time > _IDLE or time - track.last_seen.time > _UNSEEN
            (ended if lost or spot.margin(*picture.size) < -0.1 else self._tracks).append(track)
        return [track for track in ended if track.last.spot.size > _APPROACH * track.smallest]

    def clear(self) -> None:
        self._tracks, self._before = [], None


def _overlap(a: FacePosition, b: FacePosition) -> bool:
    return a.distance(b) < 0.8
