"""Whether a detection is of a track's person. One small fitted model answers that for the whole tracker."""

from collections.abc import Sequence

import numpy as np

from doortally.counting.fitted import Fitted
from doortally.counting.picture import Picture
from doortally.counting.track.sighting import Sighting
from doortally.counting.track.track import Track
from doortally.system.arrays import Floats
from doortally_kernels.motion import sample
from doortally_kernels.pairing import SWATCH, clues


class Pairing(Fitted):
    FILE = "pairing.npz"

    def odds(self, tracks: Sequence[Track], found: Sequence[Sighting], swatches: Floats) -> Floats:
        """For each track and each detection, the logarithm of the odds that they are one person."""
        return self.answers(clues_of(tracks, found, swatches))[..., 0]


def clues_of(tracks: Sequence[Track], found: Sequence[Sighting], swatches: Floats) -> Floats:
    places = np.array([(track.now, track.path[-1].coasted(track.now.time)) for track in tracks])
    records = np.array(
        [(track.unseen, track.alike, track.evidence, track.is_hidden, track.margin) for track in tracks]
    )
    return clues(places, records, np.array([track.swatch for track in tracks]), np.array(found), swatches)


def swatches_of(picture: Picture, found: Sequence[Sighting]) -> Floats:
    """A few greys of what each person wears, from the middle of their box, in the picture's light."""
    swatches = np.empty((len(found), SWATCH, SWATCH), np.float32)
    for person, swatch in zip(found, swatches, strict=True):
        level, pixel = picture.level(person.scale / SWATCH)
        x, y, width, height = (length / pixel for length in person.body)
        sample(level, x + width / 2, y + 0.45 * height, 0.6 * width / SWATCH, 0.8 * height / SWATCH, swatch)
    return swatches / np.float32(picture.light)
