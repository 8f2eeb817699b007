"""The aiming view: live pictures, advice and totals, only while it is switched on and somebody watches."""

import asyncio
import threading
import time

from doortally.counting.reports import TrackClosed
from doortally.node.pictures import Pace, still_of
from doortally.node.proposal import Path, Paths, Proposal, propose
from doortally.node.service import Node, View
from doortally.protocol.stills import Still
from doortally.protocol.tracks import WAYS
from doortally.system.bounded import remember
from doortally.web.advice import Adviser

# It switches itself off after this long, and sooner if no page asks for pictures.
ON_FOR_S = 600.0
UNWATCHED_S = 30.0
_MOST_VIEWERS = 100


class Aiming:
    """Used on the server's thread. Only `_see` and `_count` run on the frame thread."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._off_at = 0.0
        # When each page last asked for a picture.
        self._viewers: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._view: View | None = None
        self._still: Still | None = None
        self._pace = Pace()
        self._one_at_a_time, self._paths_lock = asyncio.Lock(), threading.Lock()
        self._forget()
        node.on_closed.append(self._count)

    @property
    def seconds_left(self) -> float:
        return max(self._off_at - time.monotonic(), 0)

    def switch(self, viewer: str, on: bool) -> None:
        """The view stays on for the other viewers when one of them switches it off."""
        self._viewers.pop(viewer, None)
        if on:
            remember(self._viewers, viewer, time.monotonic(), _MOST_VIEWERS)
            self._off_at = time.monotonic() + ON_FOR_S
        self._check()

    async def still(self, viewer: str) -> Still | None:
        """The newest picture, once the pace allows one. None if the camera has given none."""
        remember(self._viewers, viewer, time.monotonic(), _MOST_VIEWERS)
        async with self._one_at_a_time:
            await asyncio.sleep(self._pace.wait())
            with self._pace.picture():
                view = self._view
                if view and not (self._still and self._still.time == view.frame.time):
                    self._still = still_of(view, self._node)
            return self._still

    def proposal(self) -> tuple[Proposal | None, list[Path]]:
        """A floor line, and the paths that it was fitted to. It is slow, so call it on a worker thread."""
        with self._paths_lock:
            view, paths = self._view, self._paths.all()
        height, width = view.frame.gray.shape if view else (1, 1)
        return propose(paths, width / height), paths

    def _check(self) -> None:
        if self._timer:
            self._timer.cancel()
        left = min(self._off_at, max(self._viewers.values(), default=-UNWATCHED_S) + UNWATCHED_S)
        left -= time.monotonic()
        # A new list, because the frame thread may be halfway through the old one.
        others = [listener for listener in self._node.on_frame if listener != self._see]
        self._node.on_frame = [*others, self._see] if left > 0 else others
        if left > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check)
        else:
            self._off_at, self._viewers = 0, {}
            self._forget()

    def _forget(self) -> None:
        self.adviser = Adviser(faces="faces" in self._node.config.match)
        self.totals = dict.fromkeys(WAYS, 0)
        self._paths = Paths()
        self._view = self._still = None

    def _see(self, view: View) -> None:
        if self._off_at:
            self._view, (height, width) = view, view.frame.gray.shape
            self.adviser.see(view.frame.gray, view.tracks, time.monotonic())
            with self._paths_lock:
                self._paths.see(view.tracks, (width, height))

    def _count(self, track: TrackClosed) -> None:
        if self._off_at and track.direction:
            self.totals[track.direction] += 1
