"""Whether a node looks often enough to count rightly. It has no clock but the times of the frames."""

from collections import deque

# People can be followed at four looks a second, and not at three.
LONGEST_STEP = 0.32
# Someone may pass unseen once longer steps add up to `_UNSEEN` seconds of the last `_RECENT`.
_UNSEEN = 1.5
_RECENT = 6.0


class FrameGaps:
    """`problem` ends a sentence that begins with the camera's name, or is empty."""

    def __init__(self) -> None:
        self.problem = ""
        self._last: float | None = None
        # The end and the length of each long step.
        self._gaps: deque[tuple[float, float]] = deque()

    def look(self, time: float, *, busy: bool = False) -> None:
        """`busy` says that the camera sent frames which the node had no time for."""
        if self._last is not None and time - self._last > LONGEST_STEP:
            self._gaps.append((time, time - self._last))
        self._last = time
        while self._gaps and self._gaps[0][0] < time - _RECENT:
            self._gaps.popleft()
        lengths = [length for _, length in self._gaps]
        if not lengths:
            self.problem = ""
        elif not self.problem and sum(lengths) >= _UNSEEN:
            remedy = (
                "this board is too busy, so lower the camera's size or give the board fewer cameras"
                if busy
                else "set the camera to 10 frames a second, add light, and check its network"
            )
            self.problem = (
                f"gives too few frames, with gaps of {max(lengths):.1f} s, so the count is doubtful; {remedy}"
            )
