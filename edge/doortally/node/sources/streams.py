"""Drivers for the cameras that FFmpeg reads: RTSP, MJPEG over HTTP, and V4L2."""

import errno
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer

from doortally.counting.frames import Frame
from doortally.node.sources.base import CAMERA_SIZE, MAX_PIXELS, Capture
from doortally.node.sources.live import ENDED, OPEN_TIMEOUT, READ_TIMEOUT, SILENT, CameraError, Grab
from doortally.node.sources.pictures import Converter, plane_of
from doortally.node.sources.urls import escaped

_Packets: TypeAlias = "Iterator[av.Packet[Any]]"

SCHEMES = ("rtsp", "rtsps", "http", "https")
# How far decoding may fall behind the camera, in seconds, before it skips to the next key frame.
_MAX_BACKLOG = 1.0
_NO_STREAM = "is not a live video stream; give the camera's RTSP or MJPEG address"
_LIMIT = {"max_pixels": str(MAX_PIXELS)}
_OPTIONS = {
    # FFmpeg would otherwise study five seconds of the stream before giving the first frame.
    "probesize": "32",
    "fpsprobesize": "0",
    **_LIMIT,
}
_NETWORK_OPTIONS = {
    # A lost UDP packet smears the picture until the next key frame.
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    # Neither pictures nor passwords go through a proxy that the environment happens to name.
    "http_proxy": "",
    "protocol_whitelist": "tcp,udp,rtp,tls,http,https",
}


def network_camera(url: str, capture: Capture) -> Generator[Grab | None, None, None]:
    url = escaped(url)
    # Many cameras get the headers between their JPEGs wrong. This format looks for the JPEGs themselves.
    kind = "mjpeg" if url.startswith("http") else None
    with _explained(), _open(url, kind, _OPTIONS | _NETWORK_OPTIONS) as container:
        grabs = _grabs(container, capture)
        if kind and not _goes_on(grabs):
            raise CameraError(_NO_STREAM)
        yield from grabs


def _goes_on(grabs: Iterator[Grab | None]) -> bool:
    """A snapshot, fetched again and again, would pass for a very slow stream."""
    return any(grab and grab.develop(0.0) for grab in islice(grabs, 1, 10))


def v4l2_camera(device: str, capture: Capture) -> Generator[Grab | None, None, None]:
    width, height = capture.size or CAMERA_SIZE
    options = _OPTIONS | {"video_size": f"{width}x{height}"}
    if capture.fps:
        options["framerate"] = f"{capture.fps:g}"
    with _explained():
        try:
            # USB 2 carries larger pictures at full rate only when they are compressed.
            compressed = {"input_format": "mjpeg"} if width * height > 640 * 480 else {}
            container = _open(device, "v4l2", options | compressed)
        except av.FFmpegError:
            container = _open(device, "v4l2", options)
        with container:
            yield from _grabs(container, capture, borrowed=True)


def _open(address: str, kind: str | None, options: dict[str, str]) -> InputContainer:
    began, timeouts = time.monotonic(), (OPEN_TIMEOUT, READ_TIMEOUT)
    try:
        return av.open(address, "r", kind, options, timeout=timeouts, metadata_errors="replace")
    except av.FFmpegError:
        # RTSP reports a time-out as bad data.
        if time.monotonic() - began >= OPEN_TIMEOUT:
            raise CameraError(SILENT, stalled=True) from None
        raise


def _grabs(container: InputContainer, capture: Capture, *, borrowed: bool = False) -> Iterator[Grab | None]:
    """With `borrowed`, packets point into the driver's buffers, which vanish when the camera is closed."""
    if not container.streams.video or not container.streams.video[0].codec_context:
        raise CameraError("holds no video; check the address")
    stream = container.streams.video[0]
    converter = Converter(stream, capture.rotate)
    packets = (packet for packet in container.demux(stream) if packet.size)
    if stream.codec_context.name == "mjpeg":
        return _jpegs(packets, converter)
    return _decoded((av.Packet(bytes(p)) for p in packets) if borrowed else packets, stream, converter)


def _jpegs(packets: _Packets, converter: Converter) -> Iterator[Grab]:
    """Each picture stands alone, so only those that are looked at are decoded."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    decoder.options = dict(_LIMIT)

    def develop(jpeg: bytes, time: float) -> Frame | None:
        try:
            pictures = decoder.decode(av.Packet(jpeg))
        except av.FFmpegError:
            return None
        return converter.frame(pictures[0], time) if pictures else None

    for packet in packets:
        jpeg = bytes(packet)
        # The headers may hold a time stamp, so the sample is only the pixels.
        pixels = slice(jpeg.rfind(b"\xff\xda"), jpeg.rfind(b"\xff\xd9"))
        yield Grab(partial(develop, jpeg), np.frombuffer(jpeg, np.uint8)[pixels])


def _decoded(packets: _Packets, stream: av.VideoStream, converter: Converter) -> Iterator[Grab | None]:
    """Each picture builds on the last, so all are decoded, unless the board is too slow for the stream."""
    stream.codec_context.thread_count = 1
    stream.codec_context.options = dict(_LIMIT)
    backlog, skipping, last_stamp = 0.0, False, None
    for packet in packets:
        if packet.dts is None or last_stamp is None or packet.time_base is None:
            backlog = 0.0
        else:
            backlog = max(0.0, backlog - abs(packet.dts - last_stamp) * float(packet.time_base))
        last_stamp = packet.dts
        skipping = backlog > _MAX_BACKLOG or (skipping and not packet.is_keyframe)
        pictures = []
        if not skipping:
            began = time.monotonic()
            with suppress(av.FFmpegError):
                pictures = stream.decode(packet)
            backlog += time.monotonic() - began
        for picture in pictures:
            yield Grab(
                partial(converter.frame, picture), plane_of(picture)[::8] if picture.key_frame else None
            )
        if not pictures:
            yield None


@contextmanager
def _explained() -> Iterator[None]:
    """Reword FFmpeg's errors, which quote the whole URL."""
    try:
        yield
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        raise CameraError("refused the login; check the user and password", refused=True) from None
    except (av.error.HTTPNotFoundError, av.error.HTTPBadRequestError):
        raise CameraError("has no such stream; check the path") from None
    except av.error.InvalidDataError:
        raise CameraError(_NO_STREAM) from None
    except av.FFmpegError as error:
        if isinstance(error, av.error.ExitError) or error.errno == errno.ETIMEDOUT:
            raise CameraError(SILENT, stalled=True) from None
        if error.errno == errno.EIO:
            # Also how FFmpeg sees the end of an HTTP body that stated no length.
            raise CameraError(ENDED) from None
        remedy = {
            errno.EACCES: "add this user to the group 'video'",
            errno.EBUSY: "stop the program that is using it",
        }.get(error.errno or 0, "check the address and the cable")
        raise CameraError(f"cannot be read ({error.strerror}); {remedy}") from None
