"""A live camera: always its newest frame, and opened again whenever it fails."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

from doortally.counting.frames import Frame
from doortally.errors import DoortallyError
from doortally.node.sources.base import Source, Wants, every_frame
from doortally.system.arrays import Image

# In seconds. A camera's driver gives up after these, and the source then opens it again.
OPEN_TIMEOUT = 8.0
READ_TIMEOUT = 4.0
_RETRY_DELAYS = (0.2, 0.5, 1.0, 2.0)
# Cameras lock an account out after a few wrong passwords in quick succession.
_REFUSED_DELAY = 30.0
# Data but no picture for this long: longer than any camera's interval between key frames.
_NO_PICTURE = 20.0
# A driver that has not come back in this long ignores its time-outs. Only a new process frees it.
HUNG_AFTER = 3 * OPEN_TIMEOUT

ENDED = "ended its stream; check the camera, and that the address is of a stream"
SILENT = "does not answer; check its power and network"


class CameraError(DoortallyError):
    """Why a camera gives no frames. The message ends a sentence that begins with the camera's name."""

    def __init__(self, message: str, *, stalled: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.stalled = stalled
        self.refused = refused


@dataclass(frozen=True, slots=True)
class Grab:
    """A captured picture that may not be decoded yet.

    `develop` makes its frame, given the time, or None if it is damaged. `sample` is some of its bytes, for
    telling a frozen camera. A predicted picture has none, as it repeats exactly whenever the scene is quiet.
    """

    develop: Callable[[float], Frame | None]
    sample: Image | None


# Opens a camera and yields until it fails, with `CameraError`. None stands for data that gave no picture.
Driver = Callable[[], Generator[Grab | None, None, None]]


class LiveSource(Source):
    """A thread drains the camera, so a slow reader skips frames instead of falling behind."""

    live = True

    def __init__(self, name: str, key: str, driver: Driver) -> None:
        self.name = name
        self.key = key
        self.problem: CameraError | None = None
        # Wanted frames that a newer one replaced before the reader came back.
        self.dropped = 0
        self.reopened = 0
        # The latest sample, and when its picture came.
        self.sample: tuple[Image, float] | None = None
        self._driver = driver
        self._wants: Wants | None = None
        self._newest: tuple[Grab, float] | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._reopen = False
        self._progress = time.monotonic()
        self._thread = threading.Thread(target=self._keep_open, name=f"camera {name}", daemon=True)
        self._thread.start()

    @property
    def hung(self) -> bool:
        return time.monotonic() - self._progress > HUNG_AFTER

    def expect_picture(self, stop: threading.Event | None = None, grace: float = 0.0) -> None:
        """Wait for the first picture, for commands that should fail on a wrong address rather than retry.

        Failures are overlooked for `grace` seconds, since a stream that starts with us may be a moment late.
        """
        patient_until = time.monotonic() + grace
        with self._changed:
            while not self._newest and not (stop and stop.is_set()):
                if self.hung or (self.problem and (self.problem.refused or time.monotonic() > patient_until)):
                    raise DoortallyError(f"{self.key}: {self.name} {self.problem or SILENT}")
                self._changed.wait(0.2)

    def read(self, wants: Wants = every_frame, timeout: float | None = None) -> Frame | None:
        """The newest frame not yet read, once one is wanted. None after `timeout` seconds, or when closed."""
        with self._changed:
            self._wants = wants
            self._changed.wait_for(
                lambda: self._closed.is_set() or (self._newest and wants(self._newest[1])), timeout
            )
            newest, self._newest = self._newest, None
        return newest[0].develop(newest[1]) if newest and wants(newest[1]) else None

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
            failures = 0 if time.monotonic() - opened > _NO_PICTURE else failures + 1
            delay = _RETRY_DELAYS[min(failures, len(_RETRY_DELAYS) - 1)]
            if self.problem and self.problem.refused:
                delay = _REFUSED_DELAY
            self._progress = time.monotonic() + delay
            self._closed.wait(delay)
            self.reopened += 1

    def _drain(self) -> None:
        self._reopen = False
        pictured = time.monotonic()
        with closing(self._driver()) as grabs:
            for index, grab in enumerate(grabs):
                now = time.monotonic()
                waited, self._progress = now - self._progress, now
                if self._closed.is_set() or self._reopen:
                    return
                if index and waited > READ_TIMEOUT:
                    # A parser that times out lets go of the old picture that it was holding.
                    raise CameraError(SILENT, stalled=True)
                if grab is None:
                    if now - pictured > _NO_PICTURE:
                        raise CameraError("sends data that cannot be decoded; check its codec", stalled=True)
                    continue
                pictured = now
                if grab.sample is not None:
                    self.sample = (grab.sample, now)
                self._offer(grab, now)
        raise CameraError(ENDED)

    def _offer(self, grab: Grab, now: float) -> None:
        with self._changed:
            self.problem = None
            if self._newest and self._wants and self._wants(self._newest[1]):
                self.dropped += 1
            self._newest = (grab, now)
            if self._wants is None or self._wants(now):
                self._changed.notify_all()

    def _fail(self, error: CameraError) -> None:
        with self._changed:
            self.problem = error
            self._changed.notify_all()
