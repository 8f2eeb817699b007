"""The tracker: optical flow carries each person forward, and detections from any detector correct them."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from doortally.counting.picture import Picture
from doortally.counting.track.boxes import share_within
from doortally.counting.track.flow import Move, follow
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.joins import GAP, mend
from doortally.counting.track.matching import OPEN, is_somebody_new, pair
from doortally.counting.track.path import Step
from doortally.counting.track.track import Detection, Track
from doortally.system.arrays import Box

# Seconds that a track lasts with no sighting: at most, and while there is little evidence of a person.
_UNSEEN = 2.5
_UNSEEN_DOUBTFUL = 0.55
# Seconds that a track waits for someone whom it has lost in the open.
_IDLE = 0.85
# Seconds for which optical flow alone is believed: on from the last sighting of a head and of a body, and
# back from the first of either.
_BLIND_HEAD, _BLIND = 0.35, 0.75
_BACK = 1.25
# How far optical flow searches, in patches: always, and for each second since the last picture.
_REACH, _REACH_A_SECOND = 0.25, 3.0
# Seconds for which a head may still show at the edge after its track has ended.
_LINGERS = 0.25
_MOST_TRACKS = 40
_PICTURES_KEPT = 17


class Tracker:
    def __init__(self, numbers: Iterator[int]) -> None:
        self.tracks: list[Track] = []
        self._numbers = numbers
        self._admitted_at = -math.inf
        self._pictures: deque[Picture] = deque(maxlen=_PICTURES_KEPT)
        self._gone: deque[Track] = deque(maxlen=8)

    def carry(self, picture: Picture, moves: Callable[[Box], bool]) -> None:
        """Move every track to this picture. Where nothing `moves`, a person stays put, at no cost."""
        self._pictures.append(picture)
        nearer: list[Track] = []
        # Near people hide far ones, so they choose first; lost tracks take what is left.
        for track in sorted(self.tracks, key=lambda track: (track.seen_at < track.time, -track.head.size)):
            patch = x, y, width, height = track.patch()
            if track.followed and not moves(patch):
                track.hold(picture.time)
            else:
                guess, flowed = track.guess(picture.time, x + width / 2, y + height / 2), None
                if track.followed and track.time - track.seen_at < (_BLIND_HEAD if track.by_head else _BLIND):
                    flowed = _flow(track, self._pictures[-2], picture, patch, guess)
                # Optical flow sticks to whatever hides a person.
                if any(_covers(other, track, flowed or guess) for other in nearer):
                    track.hidden_at, flowed = picture.time, None
                track.carry(picture.time, guess, flowed)
            if track.followed and track.established:
                nearer.append(track)

    def admit(
        self, detections: Sequence[Detection], may_open: Callable[[Detection], bool]
    ) -> list[tuple[Track, Detection]]:
        """Give each detection to the track that it fits best, or to a new one. Return who took which."""
        picture = self._pictures[-1]
        pairs = pair(self.tracks, detections, picture.size)
        # A sighting counts for more when there are few in a second.
        worth, self._admitted_at = min(10 * (picture.time - self._admitted_at), 3) ** 0.7, picture.time
        for n, track in pairs.items():
            self.sight(
                track, detections[n], worth=worth, legs_hidden=_has_hidden_legs(detections[n], detections)
            )
        for n, detection in enumerate(detections):
            if n in pairs or detection.score < OPEN or len(self.tracks) == _MOST_TRACKS:
                continue
            if any(_is_last_of(track, detection, picture.time) for track in self._gone):
                continue
            if is_somebody_new(detection, self.tracks, picture.size) and may_open(detection):
                pairs[n] = Track(next(self._numbers), picture.time, detection, picture.size)
                pairs[n].emerged = any(_is_just_behind(detection.head, track) for track in self.tracks)
                self.tracks.append(pairs[n])
        return [(track, detections[n]) for n, track in pairs.items()]

    def sight(
        self, track: Track, detection: Detection, *, worth: float = 1.0, legs_hidden: bool = False
    ) -> None:
        """Correct a track by a detection that is known to be its own."""
        was_established = track.established
        track.see(detection, worth=worth, legs_hidden=legs_hidden)
        if track.established and not was_established:
            self._trace_back(track)

    def retire(self, is_scenery: Callable[[Box], bool]) -> list[Track]:
        """Remove and return the tracks that have left the picture or been lost too long."""
        ended = [track for track in self.tracks if _has_ended(track, self._pictures[-1].size, is_scenery)]
        for track in self.tracks:
            # By now it is plain whether an older track has gone on beside this one.
            is_due = track in ended or track.time - track.since > GAP + 0.3
            if is_due and track.established and not track.is_mended:
                track.is_mended = True
                mend(track, (*self.tracks, *self._gone))
        self.tracks = [track for track in self.tracks if track not in ended]
        self._gone.extend(track for track in ended if track.established)
        return ended

    def clear(self) -> list[Track]:
        ended, self.tracks = self.tracks, []
        self._pictures.clear()
        self._gone.clear()
        return ended

    def _trace_back(self, track: Track) -> None:
        """Begin a path where the person came into view, which may be well before a detector knew them."""
        start = track.path[0].time
        # The earlier steps are derived from this one as it has been corrected.
        track.path[0] = track.path[0]._replace(correction=(0.0, 0.0, 0.0))
        pictures = [picture for picture in self._pictures if 0 <= start - picture.time <= _BACK]
        others = [other for other in (*self.tracks, *self._gone) if other is not track and other.established]
        across, down, _ = track.pace or (0.0, 0.0, 0.0)
        for later, earlier in pairwise(reversed(pictures)):
            seconds, step = later.time - earlier.time, track.path[0]
            patch = x, y, width, height = track.patch(step)
            guess = Move(x + width / 2, y + height / 2, -across * seconds, -down * seconds, 1.0)
            move = _flow(track, later, earlier, patch, guess)
            if move is None:
                return
            for other in others:
                there = other.step_at(earlier.time)
                if there and share_within(move.box(patch), other.patch(there)) > 0.5:
                    return
            across, down = -move.dx / seconds, -move.dy / seconds
            track.path.insert(
                0,
                Step(
                    earlier.time,
                    move.position(step.head),
                    move.steadied(seconds).box(step.body),
                    step.by_head,
                ),
            )


def _flow(track: Track, before: Picture, after: Picture, patch: Box, guess: Move) -> Move | None:
    reach = _REACH + _REACH_A_SECOND * abs(after.time - before.time) * (1 if track.pace else 2)
    is_blind = after.time < before.time or before.time - track.seen_at > 0.15
    return follow(before, after, patch[2:], guess, reach, is_head=track.by_head, is_blind=is_blind)


def _covers(near: Track, far: Track, move: Move) -> bool:
    """Whether `far` is behind `near` once it has made this move."""
    if near.by_head and far.by_head:
        head = move.position(far.head)
        return near.head.hides(head) or near.head.coincides(head)
    return share_within(move.box(far.patch()), near.patch()) > 0.6


def _is_just_behind(head: HeadPosition, track: Track) -> bool:
    """Whether a head is at the rim of a nearer one."""
    return track.by_head and track.head.size > 1.25 * head.size and track.head.distance(head) < 1.3


def _is_last_of(gone: Track, detection: Detection, time: float) -> bool:
    """Whether a detection is what still shows of someone who has just left the picture."""
    return gone.by_head and time - gone.time < _LINGERS and gone.head.distance(detection.head) < 0.8


def _has_hidden_legs(detection: Detection, others: Sequence[Detection]) -> bool:
    if detection.body is None:
        return False
    x, y, width, height = detection.body
    below = x, y + height, width, height / 5
    return any(
        other.body and other.score >= OPEN and share_within(below, other.body) > 0.5 for other in others
    )


def _has_ended(track: Track, size: tuple[int, int], is_scenery: Callable[[Box], bool]) -> bool:
    unseen = track.time - track.seen_at
    if track.time - track.sure_at > (_UNSEEN if track.established else _UNSEEN_DOUBTFUL):
        return True
    if track.by_head and not (0 < track.head.x < size[0] and track.head.y < size[1]):
        return True
    if unseen and share_within(track.body, (0, 0, *size)) < 0.05:
        return True
    if track.followed and track.time - track.since > _UNSEEN_DOUBTFUL and is_scenery(track.body):
        return True
    return track.time - max(track.path[-1].time, track.hidden_at) > _IDLE
