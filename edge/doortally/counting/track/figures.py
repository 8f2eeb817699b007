"""Cuts out the whole figures of tracked people, from which their clothes are described."""

from collections.abc import Iterable, Mapping
from functools import partial

from doortally.counting.frames import Frame
from doortally.counting.track.boxes import share_within
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.system.arrays import Box

# The width and height at which a figure is cut.
_SIZE = (64, 128)


def offer_figures(frame: Frame, sightings: Mapping[Track, Sighting]) -> None:
    """Offer each track the view of its person in this frame."""
    size = frame.gray.shape[1], frame.gray.shape[0]
    for track, seen in sightings.items():
        others = (other.body for other in sightings.values() if other is not seen)
        quality = seen.score * view_quality(seen.body, others, size)
        track.crops.offer(frame.time, quality, partial(frame.patch, seen.body, _SIZE))


def view_quality(box: Box, others: Iterable[Box], frame_size: tuple[int, int]) -> float:
    """How much a person's box shows of their own clothes, from 0 to 1. `others` are other people's boxes."""
    x, y, width, height = box
    if min(width, height) < 8:
        return 0.0
    # Whoever's feet are higher in the picture stands behind, and only changes the background.
    covered = sum(
        share_within(box, other) * (0.3 if other[1] + other[3] < y + 0.95 * height else 1) for other in others
    )
    gap = min(x, y, frame_size[0] - x - width, frame_size[1] - y - height)
    whole = 0.4 if gap < 0.01 * max(frame_size) else 1
    return max(1 - covered, 0.0) ** 3 * whole * min(height / _SIZE[1], 1)
