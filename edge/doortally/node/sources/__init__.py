"""Where frames come from: a video file, a folder of frames, or a live camera."""

import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from doortally.config.camera_url import is_url, parse_url, resembles_url
from doortally.errors import UsageError
from doortally.node.sources.base import Capture, Source
from doortally.node.sources.folder import FrameFolder
from doortally.node.sources.live import LiveSource
from doortally.node.sources.network import network_camera
from doortally.node.sources.picamera import pi_camera
from doortally.node.sources.pinning import CertificatePin
from doortally.node.sources.usb import usb_camera
from doortally.node.sources.video import VideoFile

__all__ = ["Capture", "CertificatePin", "LiveSource", "Source", "open_source"]


def open_source(
    source: str | Path,
    key: str = "source",
    capture: Capture | None = None,
    pin: CertificatePin | None = None,
) -> Source:
    """Open a source. `key` is the option or setting that named it, for error messages.

    A file that is wrong raises `UsageError`. A camera that is absent does not, as it may yet be plugged in.
    """
    capture = capture or Capture()
    source = str(source)
    if source.startswith("picamera:"):
        if not re.fullmatch(r"picamera:[0-9]{1,2}", source):
            raise UsageError(f"{key}: {source} names no camera; write picamera:0 for the first")
        if find_spec("picamera2") is None:
            raise UsageError(f"{key}: {source} needs Picamera2; run `sudo apt install python3-picamera2`")
        return LiveSource(source, key, partial(pi_camera, int(source.partition(":")[2]), capture))
    if source.startswith(("/dev/video", "/dev/v4l/")):
        return LiveSource(source, key, partial(usb_camera, source, capture))
    if is_url(source):
        try:
            url = parse_url(source)
        except ValueError as error:
            raise UsageError(f"{key}: the address {error}") from None
        if url.secure and capture.transport == "udp":
            raise UsageError(f"{key}: {url} would lose its encryption over UDP; leave the transport out")
        return LiveSource(str(url), key, partial(network_camera, url, capture, pin or CertificatePin()))
    return _recording(source, key, capture)


def _recording(source: str, key: str, capture: Capture) -> Source:
    if not source:
        raise UsageError(f"{key} is empty; give a video file, a folder of frames or a camera")
    try:
        path = Path(source).expanduser()
        path.stat()
    except (OSError, ValueError, RuntimeError) as error:
        if resembles_url(source):
            raise UsageError(
                f"{key}: there is no such file; if it is a camera's address, begin it with rtsp:// or http://"
            ) from None
        if isinstance(error, FileNotFoundError):
            raise UsageError(f"{key}: {source} does not exist; check the path") from None
        raise UsageError(f"{key}: {source} cannot be read; check the path and its permissions") from None
    return (FrameFolder if path.is_dir() else VideoFile)(path, key, capture)
