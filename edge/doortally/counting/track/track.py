"""One person, followed from frame to frame."""

import math
from dataclasses import dataclass, field

from doortally.body.crops import BestCrops
from doortally.counting.track.flow import patch_of
from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.sighting import SURE, Move, Sighting
from doortally.face.landmarks import Landmarks
from doortally.face.shots import BestShots
from doortally.system.arrays import Floats

# A longer path keeps both its ends, and loses every other step between them.
_LONGEST_PATH, _END = 160, 24
# The evidence, in sure sightings, that makes a track probably a person.
_ENOUGH = 1.5
# How far a sighting pulls a track. If optical flow has carried a head, its size feels only a share of that.
_PULL, _RESIZE = 0.6, 0.35
# How far one look changes a track's pace and its swatch.
_NIMBLE = 0.4
# The correlation of a patch before and after, below which something else has taken its place.
_ALIKE = 0.6
# Heads whose sizes differ by more than this factor belong to two people.
_UNLIKE = 1.4


@dataclass(slots=True)
class FaceRecord:
    """What is known of a track's face."""

    shots: BestShots = field(default_factory=BestShots)
    # The last reading, while the face is in view.
    landmarks: Landmarks | None = None
    tried_at: float = -math.inf
    # The looks at which it was surely a face.
    sightings: int = 0


class Track:
    """`now` is where the person is thought to be, even while hidden. `path` is where they were seen."""

    def __init__(self, number: int, first: Sighting, swatch: Floats, size: tuple[int, int]) -> None:
        self.number, self.since, self.size = number, first.time, size
        self.now, self.path, self.swatch = first, [first], swatch
        self.evidence = first.evidence
        # How alike optical flow found the person at the last look, or 0 if it has lost them.
        self.alike = 1.0
        # Whether the path begins where the person came into sight.
        self.appeared = True
        # How well its first sighting fitted a track that had lost its person.
        self.forebear = 0.0
        # Since it lost its own person, how well it has fitted the sightings of other tracks, and of new ones.
        self.rival = self.heir = 0.0
        # Whether someone else has been in front of the head since it was last seen.
        self.is_hidden = False
        # When the person was last known to be there, and whether they were first seen behind someone.
        self.sure_at, self.emerged = first.time, False
        # Whether a face has measured the head.
        self.by_face = False
        self.face, self.crops = FaceRecord(), BestCrops()

    @property
    def established(self) -> bool:
        return self.evidence >= _ENOUGH

    @property
    def has_walked(self) -> bool:
        """Whether it is a person who has come here, and no poster or coat stand."""
        walked = math.hypot(self.now.walked_x, self.now.walked_y), math.dist(self.now.feet, self.path[0].feet)
        return self.established and 4 * max(walked) > self.now.scale

    @property
    def has_left(self) -> bool:
        return self.by_face and self.margin < 0

    @property
    def unseen(self) -> float:
        """The seconds since the last sighting."""
        return self.now.time - self.path[-1].time

    @property
    def margin(self) -> float:
        """The pixels from the part that is followed to the picture's edge. Outside, they are negative."""
        (x, y, width, height), _ = patch_of(self.now, self.size)
        x, y = x + width / 2, y + height / 2
        return min(x, y, self.size[0] - x, self.size[1] - y)

    def could_be(self, seen: Sighting) -> bool:
        """A face that has left the picture is gone, and a head that is in view keeps to its size."""
        if self.has_left:
            return False
        before, last = self.path[-2:][0], self.path[-1]
        sizes = last.head_size, last.head_size**3 / before.head_size**2
        # The detector measures a head far less well than a face does, and people move on while unseen.
        slack = _UNLIKE ** (self.unseen + (1 if self.by_face else 2))
        is_alike = min(sizes) / slack < seen.head_size < max(sizes) * slack
        return is_alike or not (seen.has_head and last.has_head)

    def sure_path(self) -> list[Sighting]:
        """The path less its faint end, which was probably a door or someone else."""
        return [step for step in self.path if step.time <= self.sure_at] or self.path

    def follow(self, time: float, move: Move, alike: float) -> None:
        """Go with the optical flow, unless it has lost the person."""
        if alike < _ALIKE:
            return self.coast(time)
        seconds, self.now, self.alike = time - self.now.time, self.now.moved(time, move), alike
        self._pace(move.dx, move.dy, seconds)

    def coast(self, time: float) -> None:
        kept = 1 / (1 + time - self.now.time)  # nobody keeps a course for long
        now = self.now.coasted(time)
        self.now, self.alike = now._replace(across=kept * now.across, down=kept * now.down), 0.0

    def hold(self, time: float) -> None:
        """An unchanged picture says that the person is still there, but is no new evidence."""
        self.sure_at += time - self.now.time
        self.now = self.now._replace(time=time, across=0.0, down=0.0)
        self._record(self.now._replace(score=0.0))

    def see(self, seen: Sighting, swatch: Floats) -> None:
        if self.alike:  # optical flow measures a head's growth better than the detector does
            seen = seen._replace(
                head_size=self.now.head_size + _RESIZE * (seen.head_size - self.now.head_size)
            )
        self.now = self.now.towards(seen, _PULL)
        if not self.alike:
            last = self.path[-1]
            self._pace(self.now.head_x - last.head_x, self.now.head_y - last.head_y, self.unseen)
        self.swatch = self.swatch + _NIMBLE * (swatch - self.swatch)
        self.evidence += seen.evidence
        self.alike = self.alike or _ALIKE
        self._record(self.now._replace(score=seen.score))

    def see_face(self, face: HeadPosition) -> None:
        """A face places a head better than the detector does, and may show where that has found nobody."""
        if not self.unseen:
            self.evidence -= self.path.pop().evidence
        self.now = self.now._replace(score=SURE, head_x=face.x, head_y=face.y, head_size=face.size, shows=1.0)
        self.evidence, self.alike = self.evidence + 1, self.alike or _ALIKE
        self.by_face = self.face.sightings > 0
        self._record(self.now)

    def renew(self, number: int) -> None:
        """Go on as a new track from here, because the walk so far has been reported."""
        self.number, self.since, self.path, self.appeared = number, self.now.time, self.path[-1:], False
        self.forebear = 0.0
        self.face.shots, self.crops = BestShots(), BestCrops()

    def _pace(self, dx: float, dy: float, seconds: float) -> None:
        now, share = self.now, max(_NIMBLE, 1 / len(self.path))
        across, down = (
            now.across + share * (dx / seconds - now.across),
            now.down + share * (dy / seconds - now.down),
        )
        self.now = now._replace(across=across, down=down)

    def _record(self, step: Sighting) -> None:
        self.path.append(step)
        if step.evidence:
            self.sure_at, self.is_hidden, self.rival, self.heir = step.time, False, 0.0, 0.0
        if len(self.path) > _LONGEST_PATH:
            del self.path[_END:-_END:2]
