"""Which detection belongs to which track."""

import math
from collections.abc import Sequence

from doortally.counting.track.boxes import clipped, overlap, share_within
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.track import Detection, Track
from doortally.system.arrays import Box

# The score that a detection needs to open a track, and to recover a lost body or head. Any score
# keeps a track that is being followed.
OPEN = 0.35
_RECOVER, _RECOVER_HEAD = 0.25, 0.4
# The misfit, in standard deviations, beyond which a detection is somebody else.
_GATE = 2.0
# By how much a detection must fit the track's old course better, for the optical flow to be overruled.
_OVERRULE = 0.5
# A head's standard deviations: of its place in faces, and of its size as a logarithm.
_PLACE, _SIZE = 0.3, 0.2
# How many times wider a lost head is looked for after a second.
_WANDER = 2.5
# Two heads nearer than this, in faces, are one.
_ONE_HEAD = 0.55
# So are two bodies that overlap this much.
_ONE_BODY = 0.6


def pair(tracks: Sequence[Track], detections: Sequence[Detection], size: tuple[int, int]) -> dict[int, Track]:
    """The track that each detection continues, by its index. The best fits choose first."""
    fits = []
    for n, track in enumerate(tracks):
        # Tracks that are sure and in plain view choose first, and so do sure detections.
        handicap = 1.5 * min(track.time - track.seen_at, 0.6) + 0.4 * (not track.established)
        reach = 1.5 * track.body[2] + 2 * track.head.size
        for m, detection in enumerate(detections):
            if abs(detection.head.x - track.head.x) > reach or not _could_continue(track, detection):
                continue
            misfit = flowed = _misfit(track, track.head, track.body, detection, size)
            if track.unflowed and 1 < flowed < 3 * _GATE:
                misfit = min(flowed, _misfit(track, *track.unflowed, detection, size) + _OVERRULE)
            if misfit < _GATE:
                fits.append((misfit + handicap + 1.5 * max(0.5 - detection.score, 0), n, m, misfit < flowed))
    pairs: dict[int, Track] = {}
    seen = [track for track in tracks if track.seen_at == track.time]
    for _, n, m, overruled in sorted(fits):
        track = tracks[n]
        if m in pairs or track in pairs.values():
            continue
        if track in seen or not any(other.by_head and _claims(other, detections[m]) for other in seen):
            pairs[m] = track
            seen.append(track)
            if overruled:
                track.undo_flow()
    return pairs


def is_somebody_new(detection: Detection, tracks: Sequence[Track], size: tuple[int, int]) -> bool:
    """A second box on someone who has just been seen is not, unless it shows a head of its own."""
    for track in tracks:
        if track.seen_at < track.time:
            continue
        if _claims(track, detection):
            return False
        if detection.body and overlap(detection.body, clipped(track.body, size)) > _ONE_BODY:
            return False
        if detection.body and min(detection.head_score, track.head_score) < 0.5:
            body = clipped(track.body, size)
            shared = max(share_within(detection.body, body), share_within(body, detection.body))
            if shared > (0.4 if track.by_head else 0.6):
                return False
    return True


def _claims(track: Track, detection: Detection) -> bool:
    """Whether a detection's head is this track's, or would be hidden by it."""
    if track.head.distance(detection.head) < _ONE_HEAD:
        return True
    return track.by_head and track.established and track.head.hides(detection.head)


def _could_continue(track: Track, detection: Detection) -> bool:
    if detection.face:
        return track.face.landmarks is None
    if track.by_head and not track.followed:
        # A head that was only glimpsed before it was hidden may have been nobody's.
        is_known = track.established or track.hidden_at <= track.seen_at
        return is_known and detection.score >= _RECOVER_HEAD and detection.head_score > 0
    return track.followed or detection.score >= _RECOVER


def _misfit(
    track: Track, head: HeadPosition, body: Box, detection: Detection, size: tuple[int, int]
) -> float:
    """In standard deviations. Large heads tell people apart in a crowd, and bodies do where none shows."""
    other, lost = detection.head, min(track.time - track.path[-1].time, 0.8)
    spread = (_PLACE * (head.size + other.size) / 2 + 0.01 * min(size)) * (1 + _WANDER * lost)
    resized = math.log(head.size / other.size) / _SIZE / (1 + lost / 2)
    of_heads = math.hypot((head.x - other.x) / spread, (head.y - other.y) / spread, resized)
    if detection.body is None or not track.has_body:
        return of_heads / (2 - track.head_score)
    (x, y, width, height), (u, v, across, down) = clipped(body, size), detection.body
    length = max(height + down, width + across) / 2
    of_bodies = math.hypot(
        (x + width / 2 - u - across / 2) / (0.18 * (width + across)),
        (y - v) / (0.2 * length),
        # Legs are often hidden.
        (y + height - v - down) / (0.35 * length),
        math.log(width / across) / 0.5,
    )
    trust = min(track.head_score, detection.head_score) * min(12 * head.size / min(size), 0.9)
    return trust * of_heads + (1 - trust) * of_bodies / (1 + lost)
