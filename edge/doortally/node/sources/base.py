"""What every source offers, and how one is named in messages."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from doortally.node.frames import Frame

# Whether the frame of this time will be looked at. A source does as little as it can for the others.
Wants = Callable[[float], bool]

# 8K. A larger picture is refused before its pixels are allocated.
MAX_PIXELS = 7680 * 4320


def every_frame(time: float) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Capture:
    """What a source cannot find out for itself.

    `size` is asked of a local camera. `fps` is too, and is the rate of a folder of frames. `rotate` turns the
    picture clockwise by 0, 90, 180 or 270 degrees, for a camera that is not mounted upright.
    """

    size: tuple[int, int] | None = None
    fps: float | None = None
    rotate: int = 0


class Source(ABC):
    """Frames from a file, a folder or a camera. `name` is safe to show: it holds no password."""

    name: str
    live = False

    @abstractmethod
    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        """The wanted frames, in order. A recording's clock starts at 0; a camera's is `time.monotonic`."""

    def close(self) -> None:  # noqa: B027 - a folder holds nothing open
        """Let go of the file or the camera."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def redact(source: str) -> str:
    """A source without its secrets.

    Cameras take passwords before the host, in the query and even in the path, and people paste them
    unescaped. So of a URL only the scheme, the host and a path of plain words are kept.
    """
    scheme, is_url, rest = source.partition("//")
    if not is_url or not scheme.endswith(":"):
        return source
    before, at, rest = rest.rpartition("@")
    if at and "=" in before:
        # This @ may be inside a password in the query, and then what follows is the rest of that password.
        return f"{scheme}//***"
    host, path = re.findall(r"(?s)([^/?#]*)(.*)", rest)[0]
    if not re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d+)?", host):
        return f"{scheme}//***"
    return f"{scheme}//{host}{path if re.fullmatch(r'[a-zA-Z0-9/._-]*', path) else '/***'}"
