"""Whether a camera sees people from the side or from above, learnt from the shape of their boxes."""

import math
from collections import deque
from collections.abc import Iterable

from doortally.counting.track.spot import Spot
from doortally.counting.track.track import Detection

# The height of a box, in widths, for someone seen from the side and from straight above.
_UPRIGHT, _SQUAT = 2.0, 1.4
# The boxes that are remembered, and how many new ones make it worth thinking again.
_KEPT, _FEWEST = 300, 5
_SURE = 0.5


class Viewpoint:
    """`stance` is how far down their box people stand: 1 from the side, and 0.5 from straight above.

    `length` is how long they usually are, in pixels.
    """

    def __init__(self) -> None:
        self._shapes: deque[tuple[float, float]] = deque(maxlen=_KEPT)
        self.stance = 1.0
        self.length: float | None = None
        self._noted = 0

    def note(self, detections: Iterable[Detection], size: tuple[int, int]) -> None:
        for body in (found.body for found in detections if found.body and found.score > _SURE):
            x, y, width, height = body
            if min(x, y, size[0] - x - width, size[1] - y - height) > 0.02 * size[1]:
                self._shapes.append((height / width, max(width, height)))
                self._noted += 1
        if self._noted >= _FEWEST:
            self._noted = 0
            # Hidden legs and long strides make boxes squat, and nothing makes them tall.
            shapes, lengths = map(sorted, zip(*self._shapes, strict=True))
            shape, self.length = shapes[2 * len(shapes) // 3], lengths[len(lengths) // 2]
            self.stance = min(max(1 - (_UPRIGHT - shape) / (_UPRIGHT - _SQUAT) / 2, 0.5), 1.0)

    def trusted(self, detection: Detection) -> Detection:
        """From above, a bag or a shoe passes for a head, and the whole body is in view anyway."""
        if self.stance > 0.75 or detection.body is None:
            return detection
        x, y, width, height = detection.body
        middle = Spot(x + width / 2, y + height / 2, math.sqrt(width * height) / 3)
        return Detection(detection.body, detection.score, middle, 0.0)
