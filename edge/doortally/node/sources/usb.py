"""The driver for USB cameras, and whatever else Video4Linux offers."""

from collections.abc import Generator

import av

from doortally.node.sources.base import CAMERA_SIZE, Capture
from doortally.node.sources.streams import explained, grabs_of, open_stream
from doortally.node.sources.waiting import Grab

# Enough for ten looks a second. Left alone, a camera sends 30.
_DEFAULT_FPS = 15.0


def usb_camera(device: str, capture: Capture) -> Generator[Grab | None, None, None]:
    width, height = capture.size or CAMERA_SIZE
    options = {"video_size": f"{width}x{height}", "framerate": f"{capture.fps or _DEFAULT_FPS:g}"}
    with explained():
        try:
            container = open_stream(device, "v4l2", options | {"input_format": "mjpeg"})
        except av.FFmpegError:
            # For JPEGs many cameras reserve half of a USB 2 bus, so a second camera is refused. For bare
            # pixels the driver reserves only what they need, given the option that the package sets.
            container = open_stream(device, "v4l2", options)
        with container:
            yield from grabs_of(container, capture, borrowed=True)
