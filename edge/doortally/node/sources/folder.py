"""A folder of numbered frames."""

import logging
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from doortally.counting.frames import Frame
from doortally.errors import UsageError
from doortally.node.sources.base import ASSUMED_FPS, Capture, Source, Wants, every_frame
from doortally.node.sources.pictures import Orientation, stretched
from doortally.system.arrays import Image

log = logging.getLogger(__name__)

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp"})
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".dav", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".ps"}
    | {".flv", ".asf", ".wmv", ".3gp", ".264", ".h264", ".265", ".h265", ".hevc", ".mjpg", ".mjpeg"}
)


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts frame9 before frame10."""
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def say_rate_is_assumed(key: str, path: Path) -> None:
    log.info("%s: playing %s at %g frames a second; for true times, give its fps", key, path, ASSUMED_FPS)


class FrameFolder(Source):
    """Pictures in the order of their numbers, evenly spaced in time. An unwanted one is never read."""

    def __init__(self, path: Path, key: str, capture: Capture) -> None:
        self.name = str(path)
        self._key = key
        self._fps = capture.fps or ASSUMED_FPS
        self._turn = Orientation.clockwise(capture.rotate)
        self._aspect = capture.aspect
        try:
            # Hidden files are what a desktop leaves behind, such as macOS's ._0001.jpg.
            found = [p for p in path.iterdir() if p.suffix.lower() in PICTURE_SUFFIXES and p.name[0] != "."]
        except OSError as error:
            raise UsageError(
                f"{key}: {path} cannot be read ({error.strerror}); check its permissions"
            ) from None
        if not found:
            raise UsageError(
                f"{key}: {path} holds no frames; give a folder of numbered JPEG or PNG pictures, "
                "or for a folder of videos use `doortally count`"
            )
        self._paths = sorted(found, key=natural_order)
        if not capture.fps:
            say_rate_is_assumed(key, path)

    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        for index, path in enumerate(self._paths):
            if wants(time := index / self._fps):
                colour = cache(partial(self._read, path, cv2.IMREAD_COLOR))
                yield Frame(self._read(path, cv2.IMREAD_GRAYSCALE), time, colour)

    def _read(self, path: Path, mode: int) -> Image:
        try:
            image = cv2.imdecode(np.fromfile(path, np.uint8), mode)
        except (OSError, cv2.error):
            image = None
        if image is None:
            raise UsageError(f"{self._key}: {path} is not a picture, or is truncated; replace or remove it")
        return self._turn(stretched(image, self._aspect))
