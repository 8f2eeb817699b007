"""Black bars, with which a camera or a recorder pads its picture. People leave at the picture's own edges."""

from dataclasses import dataclass, replace

from doortally.counting.doorway import Doorway, Point
from doortally.counting.frames import Frame
from doortally.counting.reports import TrackView
from doortally.system.arrays import Box, Image

# A bar is no brighter than this anywhere. Video's black is 16.
_BLACK = 24
# A bar ends in a step of so many grey levels within a few pixels, where a dark wall fades.
_STEP, _RINGING = 8, 6
_LINES = 24  # that are sampled


@dataclass(frozen=True, slots=True)
class BlackBorders:
    """In a frame of this `size`, each side bar is `across` pixels wide, and the other two `down` high."""

    size: tuple[int, int] = 0, 0
    across: int = 0
    down: int = 0

    @classmethod
    def of(cls, gray: Image) -> "BlackBorders":
        return cls((gray.shape[1], gray.shape[0]), _bar(gray), _bar(gray.T))

    def crop(self, frame: Frame) -> Frame:
        if not (self.across or self.down):
            return frame
        width, height = self.size
        return frame.part((self.across, self.down, width - 2 * self.across, height - 2 * self.down))

    def within(self, doorway: Doorway) -> Doorway:
        """What was drawn on the whole frame, as it lies on the cropped one."""
        if not (self.across or self.down):
            return doorway
        line, floor_line = (
            ends and (self._point(ends[0]), self._point(ends[1]))
            for ends in (doorway.line, doorway.floor_line)
        )
        ignore = tuple(tuple(map(self._point, zone)) for zone in doorway.ignore)
        return Doorway(line, ignore, floor_line, doorway.inside and self._point(doorway.inside))

    def around(self, view: TrackView) -> TrackView:
        """A track of the cropped frame, as it lies on the whole one."""
        path = tuple((x + self.across, y + self.down) for x, y in view.path)
        return replace(view, box=self._box(view.box), path=path, face=view.face and self._box(view.face))

    def _box(self, box: Box) -> Box:
        left, top, width, height = box
        return left + self.across, top + self.down, width, height

    def _point(self, point: Point) -> Point:
        (x, y), (width, height) = point, self.size
        return (
            (x * width - self.across) / (width - 2 * self.across),
            (y * height - self.down) / (height - 2 * self.down),
        )


def _bar(gray: Image) -> int:
    """The width of the two equal bars left and right, or 0."""
    lines = gray[:: max(len(gray) // _LINES, 1)]
    if lines[:, 0].max() > _BLACK:
        return 0
    lit = lines.max(axis=0) > _BLACK
    left, right = int(lit.argmax()), int(lit[::-1].argmax())
    width = min(left, right)
    if abs(left - right) > _RINGING or not _RINGING < width < 0.4 * len(lit):
        return 0
    inside, outside = (lines[:, [at, -1 - at]].mean() for at in (width + _RINGING, width - _RINGING))
    return max(left, right) if inside - outside > _STEP else 0
