"""Where frames come from: a video file, a folder of frames, or a live camera."""

import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from doortally.errors import UsageError
from doortally.node.sources.base import Capture, Source
from doortally.node.sources.folder import FrameFolder
from doortally.node.sources.live import LiveSource
from doortally.node.sources.picamera import pi_camera
from doortally.node.sources.streams import SCHEMES, network_camera, v4l2_camera
from doortally.node.sources.urls import is_url, redact
from doortally.node.sources.video import VideoFile

__all__ = ["Capture", "LiveSource", "Source", "open_source", "redact"]


def open_source(source: str | Path, key: str = "source", capture: Capture | None = None) -> Source:
    """Open a source. `key` is the option or setting that named it, for error messages.

    A file that is wrong raises `UsageError`. A camera that is absent does not, as it may yet be plugged in.
    """
    capture = capture or Capture()
    source = str(source)
    name = redact(source)
    if source.startswith("picamera:"):
        if not re.fullmatch(r"picamera:[0-9]{1,2}", source):
            raise UsageError(f"{key}: {name} names no camera; write picamera:0 for the first")
        if find_spec("picamera2") is None:
            raise UsageError(f"{key}: {name} needs Picamera2; run `sudo apt install python3-picamera2`")
        return LiveSource(name, key, partial(pi_camera, int(source.partition(":")[2]), capture))
    if source.startswith(("/dev/video", "/dev/v4l/")):
        return LiveSource(name, key, partial(v4l2_camera, source, capture))
    if is_url(source):
        if name.partition(":")[0] not in SCHEMES:
            raise UsageError(f"{key}: {name} is no kind of camera; use rtsp://, http:// or a file's path")
        return LiveSource(name, key, partial(network_camera, source, capture))
    if not source:
        raise UsageError(f"{key} is empty; give a video file, a folder of frames or a camera")
    try:
        path = Path(source).expanduser()
        path.stat()
    except FileNotFoundError:
        raise UsageError(f"{key}: {name} does not exist; check the path") from None
    except (OSError, ValueError, RuntimeError):
        raise UsageError(f"{key}: {name} cannot be read; check the path and its permissions") from None
    return (FrameFolder if path.is_dir() else VideoFile)(path, key, capture)
