"""Whether a camera sees people from the side or from above, learnt from the shape of their boxes."""

import math
from collections import deque
from collections.abc import Iterable

from doortally.counting.track.head_position import HeadPosition
from doortally.counting.track.track import Detection

# The height of a box, in widths, for someone seen from the side and from straight above.
_UPRIGHT, _SQUAT = 2.0, 1.4
# The boxes that are remembered, and the fewest that decide anything.
_KEPT, _FEWEST = 300, 5
_SURE = 0.5


class Viewpoint:
    """`stance` is how far down their box people stand: 1 from the side, and 0.5 from straight above.

    `length` is how long they usually are, in pixels.
    """

    def __init__(self) -> None:
        self._shapes: deque[float] = deque(maxlen=_KEPT)
        self._lengths: deque[float] = deque(maxlen=_KEPT)
        self.stance = 1.0
        self.length: float | None = None

    def note(self, detections: Iterable[Detection], size: tuple[int, int]) -> None:
        for body in (found.body for found in detections if found.body and found.score > _SURE):
            x, y, width, height = body
            self._lengths.append(max(width, height))
            if min(x, y, size[0] - x - width, size[1] - y - height) > 0.02 * size[1]:
                self._shapes.append(height / width)
        if len(self._lengths) >= _FEWEST:
            self.length = sorted(self._lengths)[len(self._lengths) // 2]
        if len(self._shapes) >= _FEWEST:
            # Hidden legs and long strides make boxes squat, and nothing makes them tall.
            shape = sorted(self._shapes)[2 * len(self._shapes) // 3]
            self.stance = min(max(1 - (_UPRIGHT - shape) / (_UPRIGHT - _SQUAT) / 2, 0.5), 1.0)

    def trusted(self, detection: Detection) -> Detection:
        """From above, a bag or a shoe passes for a head, and the whole body is in view anyway."""
        if self.stance > 0.75 or detection.body is None:
            return detection
        x, y, width, height = detection.body
        middle = HeadPosition(x + width / 2, y + height / 2, math.sqrt(width * height) / 3)
        return Detection(detection.body, detection.score, middle, 0.0)
