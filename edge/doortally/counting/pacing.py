"""Which of a camera's frames are looked at."""

import math
from collections.abc import Iterable, Iterator

from doortally.counting.frames import Frame

# Seconds between the frames that are looked at. Faster cameras add cost and no people.
INTERVAL = 0.1


class Pacing:
    def __init__(self) -> None:
        self._due = -math.inf

    def wants(self, time: float) -> bool:
        return time >= self._due - INTERVAL / 4

    def takes(self, time: float) -> bool:
        """Whether a frame of this time is wanted. If it is, it counts as looked at."""
        if is_wanted := self.wants(time):
            self._due = INTERVAL + (self._due if time < self._due + INTERVAL else time)
        return is_wanted


def looks(frames: Iterable[Frame]) -> Iterator[Frame]:
    pacing = Pacing()
    return (frame for frame in frames if pacing.takes(frame.time))
