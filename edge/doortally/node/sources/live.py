"""A live camera, which a thread drains and opens again whenever it fails."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from doortally.counting.frames import Frame
from doortally.errors import DoortallyError
from doortally.node.sources.base import Source, Wants, every_frame
from doortally.node.sources.waiting import Grab, WaitingPictures
from doortally.system.arrays import Image

log = logging.getLogger(__name__)

# In seconds. A camera's driver gives up after these, and the source then opens it again. A doorbell may take
# ten seconds to wake.
OPEN_TIMEOUT = 20.0
READ_TIMEOUT = 4.0
_RETRY_DELAYS = (0.2, 0.5, 1.0, 2.0)
# A connection that lasted this long was a good one, so the next is tried at once.
_STEADY = 20.0
# Cameras lock an account out after a few wrong passwords in quick succession.
_REFUSED_DELAY = 30.0
# Data but no picture for this long: longer than a "smart" codec's interval between key frames.
_NO_PICTURE = 90.0
# A driver that has not come back in this long ignores its time-outs. Only a new process frees it.
HUNG_AFTER = 3 * OPEN_TIMEOUT

ENDED = "ended its stream; check the camera, and that the address is of a stream"
SILENT = "does not answer; check its power and network"
NO_KEY_FRAME = (
    "answers, but sends no whole picture; "
    "set it to H.264 or H.265 with a key frame every 2 s, or try the other transport"
)


class CameraError(DoortallyError):
    """Why a camera gives no frames. The message ends a sentence that begins with the camera's name.

    After one that is `refused`, trying again soon would do harm.
    """

    def __init__(self, message: str, *, stalled: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.stalled = stalled
        self.refused = refused


# Opens a camera and yields until it fails, with `CameraError`. None stands for data that gave no picture.
Driver = Callable[[], Generator[Grab | None, None, None]]


class LiveSource(Source):
    """Frames come in order. A reader that is too slow loses some, and never falls far behind."""

    live = True

    def __init__(self, name: str, key: str, driver: Driver) -> None:
        self.name = name
        self.key = key
        # Why the last connection failed. It is None again once another gives data.
        self.problem: CameraError | None = None
        # Why no frame comes, if none does while there is no `problem`.
        self.silence = SILENT
        self.reopened = 0
        # The latest sample, and when its picture came.
        self.sample: tuple[Image, float] | None = None
        self._driver = driver
        self._waiting = WaitingPictures()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._reopen = False
        self._progress = time.monotonic()
        self._thread = threading.Thread(target=self._keep_open, name=f"camera {name}", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        """How many frames the reader wanted, but came too late for."""
        return self._waiting.dropped

    @property
    def hung(self) -> bool:
        return time.monotonic() - self._progress > HUNG_AFTER

    def expect_picture(self, stop: threading.Event | None = None, grace: float = 0.0) -> None:
        """Wait for the first picture, for commands that should fail on a wrong address rather than retry.

        Failures are overlooked for `grace` seconds, since a stream that starts with us may be a moment late.
        """
        began, told = time.monotonic(), False
        with self._changed:
            while not self._waiting.ready(now := time.monotonic()) and not (stop and stop.is_set()):
                if self.hung or (self.problem and (self.problem.refused or now > began + grace)):
                    raise DoortallyError(f"{self.key}: {self.name} {self.problem or SILENT}")
                if not told and now > began + 2 * READ_TIMEOUT:
                    told = True
                    log.warning("%s: still waiting for a picture: %s %s", self.key, self.name, self.silence)
                self._changed.wait(0.05)

    def read(self, wants: Wants = every_frame, timeout: float | None = None) -> Frame | None:
        """The next wanted frame. None after `timeout` seconds, when closed, or if the picture is damaged."""
        until = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._changed:
            self._waiting.wants = wants
            while not self._waiting.ready(now := time.monotonic()):
                if now >= until or self._closed.is_set():
                    return None
                self._changed.wait(min(until, self._waiting.clump_ends, now + 60) - now)
            grab, taken = self._waiting.take()
        return grab.develop(taken)

    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        while not self._closed.is_set():
            if frame := self.read(wants):
                yield frame

    def reopen(self) -> None:
        self._reopen = True

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        # A working camera returns within a frame. One that is stalled is not worth waiting for.
        self._thread.join(0.5)

    def _keep_open(self) -> None:
        failures = 0
        while not self._closed.is_set():
            opened = time.monotonic()
            try:
                self._drain()
            except CameraError as error:
                self._fail(error)
            except Exception as error:
                # Only its kind: a library's message may quote the URL.
                self._fail(CameraError(f"failed ({type(error).__name__}); check the camera"))
            failures = 0 if time.monotonic() - opened > _STEADY else failures + 1
            delay = _RETRY_DELAYS[min(failures, len(_RETRY_DELAYS) - 1)]
            if self.problem and self.problem.refused:
                delay = _REFUSED_DELAY
            self._progress = time.monotonic() + delay
            self._closed.wait(delay)
            self.reopened += 1

    def _drain(self) -> None:
        self._reopen = False
        pictured, last_picture = time.monotonic(), None
        with closing(self._driver()) as grabs:
            for grab in grabs:
                now = time.monotonic()
                waited, self._progress = now - self._progress, now
                if self._closed.is_set() or self._reopen:
                    return
                if last_picture and waited > READ_TIMEOUT:
                    # When FFmpeg times out it hands over the old picture that it held, which is no new frame.
                    raise CameraError(SILENT, stalled=True)
                if grab is not None:
                    pictured = last_picture = now
                    self._offer(grab, now)
                elif now - pictured > _NO_PICTURE:
                    raise CameraError(NO_KEY_FRAME, stalled=True)
                elif now - pictured > 1:
                    self.problem, self.silence = None, NO_KEY_FRAME
        raise CameraError(ENDED)

    def _offer(self, grab: Grab, now: float) -> None:
        if grab.sample is not None:
            self.sample = (grab.sample, now)
        with self._changed:
            self.problem, self.silence = None, SILENT
            self._waiting.put(grab, now)
            if grab.stamp is None or self._waiting.ready(now):
                self._changed.notify_all()

    def _fail(self, error: CameraError) -> None:
        with self._changed:
            self.problem = error
            self._changed.notify_all()
