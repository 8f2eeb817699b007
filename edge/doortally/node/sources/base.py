"""What every source offers, and how one is named in messages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from doortally.config.values import RtspTransport
from doortally.counting.frames import Frame

# Whether the frame of this time will be looked at. A source does as little as it can for the others.
Wants = Callable[[float], bool]

# 8K. A larger picture is refused before its pixels are allocated.
MAX_PIXELS = 7680 * 4320
# What a local camera is asked for, unless the configuration says otherwise.
CAMERA_SIZE = (640, 480)
# For a recording that does not say its rate. At this one, footage of 10 to 30 frames a second counts right.
ASSUMED_FPS = 15.0


def every_frame(time: float) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Capture:
    """What a source cannot find out for itself.

    `size` is asked of a local camera. `fps` is too, and is the rate of a recording that has no time stamps.
    `aspect` is the true width of a squeezed picture, divided by its height. `rotate` then turns the picture
    clockwise by 0, 90, 180 or 270 degrees. `transport` is what RTSP must use. `interval` is the seconds
    between the frames that are looked at, so that others need not be decoded.
    """

    size: tuple[int, int] | None = None
    fps: float | None = None
    rotate: int = 0
    aspect: float | None = None
    transport: RtspTransport | None = None
    interval: float = 0.0


class Source(ABC):
    """Frames from a file, a folder or a camera. `name` is safe to show: it holds no password."""

    name: str
    live = False

    @abstractmethod
    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        """The wanted frames, in order. A recording's clock starts at 0; a camera's is `time.monotonic`."""

    def hurry(self, threads: int) -> None:  # noqa: B027 - only a video file can
        """Decode on this many threads. It costs a little more CPU time in all, so a service never asks."""

    def close(self) -> None:  # noqa: B027 - a folder holds nothing open
        """Let go of the file or the camera."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
