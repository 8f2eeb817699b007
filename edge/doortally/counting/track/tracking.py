"""The tracker: optical flow carries each person forward, and detections correct them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from doortally.counting.picture import Picture
from doortally.counting.track.boxes import share_within
from doortally.counting.track.flow import follow
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.pairing import Pairing, swatches_of
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.system.arrays import Box, Floats

# The logarithm of the odds above which a detection is taken for a track's person.
_SAME = -0.6
# What a detection's score adds to those odds when tracks choose. An established track adds 1.
_SCORED = 3
# Seconds that a track lasts with no sighting: behind someone, in the open, and if it has left the picture or
# was never established.
_HIDDEN, _LOST, _GONE = 2.0, 0.85, 0.25
# A head is hidden when this share of it lies in a nearer person's box.
_COVERED = 0.3
# Seconds after a sighting for which optical flow is believed.
_BLIND = 0.45
_MOST_TRACKS = 40


class Tracker:
    def __init__(self, numbers: Iterator[int], pairing: Pairing) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._pairing = numbers, pairing

    def carry(self, before: Picture, picture: Picture, moves: Callable[[Box], bool]) -> None:
        """Move every track to this picture. Where nothing `moves`, a person stays put, at no cost."""
        for track in self.tracks:
            if track.unseen > _BLIND or not track.alike:
                track.coast(picture.time)
            elif track.has_walked and not moves(track.now.body):
                track.hold(picture.time)
            else:
                track.follow(picture.time, *follow(before, picture, track.now))

    def admit(
        self, picture: Picture, found: Sequence[Sighting], may_open: Callable[[Sighting], bool]
    ) -> dict[Track, Sighting]:
        """Give each detection, surest first, to the track that it fits best or to a new one."""
        if not found:
            return {}
        tracks, swatches = list(self.tracks), swatches_of(picture, found)
        odds = self._pairing.odds(tracks, found, swatches) if tracks else np.empty((0, len(found)))
        # The top of a head may still show after its face has left the picture.
        leaving = [track.path[-1].head for track in tracks if track.has_left]
        for row, track in zip(odds, tracks, strict=True):
            row[[not track.could_be(person) for person in found]] = -np.inf
        fits = np.exp(odds / 4)  # poor odds too are worth telling apart
        takers, taken = self._matched(odds, found), dict[Track, Sighting]()
        # For each detection, the odds that it is a second box on someone who has been seen more surely.
        doubled, opened = np.full(len(found), -np.inf), []
        for d, person in enumerate(found):
            if doubled[d] > _SAME:
                continue
            rivals = [t for t, track in enumerate(tracks) if track.established and t != takers.get(d)]
            score = person.score / (1 + math.exp(doubled[d] - _SAME))
            person = person._replace(score=score, rival=float(fits[rivals, d].max(initial=0)))
            if d in takers:
                track = tracks[takers[d]]
                track.see(person, swatches[d])
                taken[track], doubled = person, np.maximum(doubled, odds[takers[d]])
            elif person.evidence and len(self.tracks) < _MOST_TRACKS and may_open(person):
                if any(_is_last_of(head, person, picture.size) for head in leaving):
                    continue
                self.tracks.append(track := Track(next(self._numbers), person, swatches[d], picture.size))
                lost = [t for t in rivals if t not in takers.values()]
                track.forebear, taken[track] = fits[lost, d].max(initial=0), person
                is_awaited = any(tracks[t].is_hidden for t in lost)
                track.emerged = is_awaited or any(_covers(other, person) for other in found)
                opened.append(d)
        for track, row in zip(tracks, fits, strict=True):
            if track not in taken:
                track.is_hidden |= any(_covers(other, track.now) for other in taken.values())
                track.rival, track.heir = row.max(initial=track.rival), row[opened].max(initial=track.heir)
        return taken

    def _matched(self, odds: Floats, found: Sequence[Sighting]) -> dict[int, int]:
        """The track that takes each detection. Likely pairs, sure detections and sure tracks choose first."""
        merits = odds + [_SCORED * person.score for person in found]
        merits += np.array([track.established for track in self.tracks])[:, None]
        takers: dict[int, int] = {}
        for t, d in sorted(np.argwhere(odds > _SAME).tolist(), key=lambda pair: -merits[*pair]):
            if d not in takers and t not in takers.values():
                takers[d] = t
        return takers

    def retire(self) -> list[Track]:
        """Remove and return the tracks that have left the picture or been lost too long."""
        ended = [track for track in self.tracks if _has_ended(track)]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def clear(self) -> list[Track]:
        ended, self.tracks = self.tracks, []
        return ended


def _is_last_of(head: HeadPosition, person: Sighting, size: tuple[int, int]) -> bool:
    is_cut = share_within(person.head.box, (0, 0, *size)) < 1 - _COVERED
    return is_cut and head.distance(person.head) < 2


def _covers(near: Sighting, far: Sighting) -> bool:
    return near.head_size > far.head_size and share_within(far.head.box, near.body) > _COVERED


def _has_ended(track: Track) -> bool:
    lasts = _HIDDEN if track.is_hidden else _LOST
    is_gone = track.unseen > _GONE and not (track.established and track.margin > 0)
    return is_gone or track.now.time - track.sure_at > lasts
