"""The aiming view: live pictures and advice, only while it is switched on and somebody watches."""

import asyncio
import time

from doortally.node.pictures import Pace, still_of
from doortally.node.service import Node, View
from doortally.protocol.stills import Still
from doortally.web.advice import Adviser

# It switches itself off after this long, and sooner if the page stops asking for pictures.
ON_FOR_S = 600.0
UNWATCHED_S = 30.0


class Aiming:
    """Used on the server's thread. Only `_see` runs on the frame thread."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.adviser = self._new_adviser()
        self._off_at = self._watched_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._view: View | None = None
        self._still: Still | None = None
        self._pace = Pace()
        self._one_at_a_time = asyncio.Lock()

    @property
    def seconds_left(self) -> float:
        return max(self._off_at - time.monotonic(), 0)

    def switch(self, on: bool) -> None:
        if self._timer:
            self._timer.cancel()
        # A new list, because the frame thread may be halfway through the old one.
        others = [listener for listener in self._node.on_frame if listener != self._see]
        self._node.on_frame = [*others, self._see] if on else others
        self._watched_at = time.monotonic()
        self._off_at = self._watched_at + ON_FOR_S if on else 0
        if on:
            self._check()
        else:
            self._view = self._still = None
            self.adviser = self._new_adviser()

    def _new_adviser(self) -> Adviser:
        return Adviser(faces="faces" in self._node.config.match)

    def _check(self) -> None:
        left = min(self._off_at, self._watched_at + UNWATCHED_S) - time.monotonic()
        if left > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check)
        else:
            self.switch(False)

    def _see(self, view: View) -> None:
        if self._off_at:
            self._view = view
            self.adviser.see(view.frame.gray, view.tracks, time.monotonic())

    async def still(self) -> Still | None:
        """The newest picture, once the pace allows one. None if the camera has given none."""
        self._watched_at = time.monotonic()
        async with self._one_at_a_time:
            await asyncio.sleep(self._pace.wait())
            with self._pace.picture():
                view = self._view
                if view and not (self._still and self._still.time == view.frame.time):
                    self._still = still_of(view, self._node)
            return self._still
