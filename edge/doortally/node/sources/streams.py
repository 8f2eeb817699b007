"""What the drivers that use FFmpeg share: opening a stream, decoding it, and explaining its failures."""

import errno
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from doortally.counting.frames import Frame
from doortally.node.sources.base import MAX_PIXELS, Capture
from doortally.node.sources.decoding import Decoder, Packet, seconds
from doortally.node.sources.live import ENDED, OPEN_TIMEOUT, READ_TIMEOUT, SILENT, CameraError
from doortally.node.sources.pictures import Converter, plane_of
from doortally.node.sources.waiting import Grab

NO_STREAM = "is not a live video stream; give the camera's RTSP or MJPEG address"
# How far decoding may fall behind the camera, in seconds, before it skips to the next key frame.
_MAX_BACKLOG = 2.0
_LIMIT = {"max_pixels": str(MAX_PIXELS)}
# FFmpeg would otherwise study five seconds of the stream before giving the first frame.
_OPTIONS = {"probesize": "32", "fpsprobesize": "0", **_LIMIT}
_REMEDIES = {
    errno.EACCES: "add this user to the group 'video'",
    errno.EBUSY: "stop the program that is using it",
    errno.ENOSPC: "the USB bus is full, so give no `size`, or move this camera to another board",
}


def open_stream(address: str | BinaryIO, kind: str | None, options: dict[str, str]) -> InputContainer:
    began, timeouts = time.monotonic(), (OPEN_TIMEOUT, READ_TIMEOUT)
    try:
        return av.open(address, "r", kind, _OPTIONS | options, timeout=timeouts, metadata_errors="replace")
    except av.FFmpegError:
        # RTSP reports a time-out as bad data.
        if time.monotonic() - began >= OPEN_TIMEOUT:
            raise CameraError(SILENT, stalled=True) from None
        raise


def grabs_of(container: InputContainer, capture: Capture, *, borrowed: bool = False) -> Iterator[Grab | None]:
    """With `borrowed`, packets point into the driver's buffers, which vanish when the camera is closed."""
    if not container.streams.video or not container.streams.video[0].codec_context:
        raise CameraError("holds no video; check the address")
    stream = container.streams.video[0]
    converter = Converter(stream, capture)
    packets = (packet for packet in container.demux(stream) if packet.size)
    stamped = has_stamps(container)
    if stream.codec_context.name == "mjpeg":
        return _jpegs(packets, converter, stamped)
    decoder = Decoder(stream, capture.interval)
    return _decoded(map(_copy, packets) if borrowed else packets, decoder, converter, stamped)


def has_stamps(container: InputContainer) -> bool:
    """A bare stream has no times. FFmpeg may make some up for it, at a rate that it assumes."""
    return av.format.Flags.no_timestamps not in av.format.Flags(container.format.flags)


def _copy(packet: Packet) -> Packet:
    copy: Packet = av.Packet(bytes(packet))
    copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
    copy.time_base = packet.time_base
    return copy


def _jpegs(packets: Iterator[Packet], converter: Converter, stamped: bool) -> Iterator[Grab]:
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
        stamp = seconds(packet.pts, packet) if stamped else None
        yield Grab(partial(develop, jpeg), np.frombuffer(jpeg, np.uint8)[pixels], stamp, len(jpeg))


def _decoded(
    packets: Iterator[Packet], decoder: Decoder, converter: Converter, stamped: bool
) -> Iterator[Grab | None]:
    """Pictures build on each other, so a board that is too slow for the stream must skip to a key frame."""
    backlog, skipping, last_sent = 0.0, False, None
    for packet in packets:
        sent = seconds(packet.dts, packet)
        backlog = 0.0 if sent is None or last_sent is None else max(0.0, backlog - abs(sent - last_sent))
        last_sent = sent
        skipping = backlog > _MAX_BACKLOG or (skipping and not packet.is_keyframe)
        pictures = []
        if not skipping:
            began = time.monotonic()
            with suppress(av.FFmpegError):
                pictures = decoder.decode(packet)
            backlog += time.monotonic() - began
        for picture in pictures:
            yield Grab(
                partial(converter.frame, picture),
                plane_of(picture)[::8] if picture.key_frame else None,
                seconds(picture.pts, packet) if stamped else None,
                picture.width * picture.height * 3 // 2,
            )
        if not pictures:
            yield None


@contextmanager
def explained() -> Iterator[None]:
    """Reword FFmpeg's errors, which quote the whole URL."""
    try:
        yield
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        raise CameraError("refused the login; check the user and password", refused=True) from None
    except (av.error.HTTPNotFoundError, av.error.HTTPBadRequestError):
        raise CameraError("has no such stream; check the path") from None
    except av.error.InvalidDataError:
        raise CameraError(NO_STREAM) from None
    except ssl.SSLError:
        raise CameraError("does not speak TLS on this port; check the port and the scheme") from None
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, av.error.ExitError | TimeoutError):
            raise CameraError(SILENT, stalled=True) from None
        if error.errno == errno.EIO:
            # Also how FFmpeg sees the end of an HTTP body that stated no length.
            raise CameraError(ENDED) from None
        remedy = _REMEDIES.get(error.errno or 0, "check the address and the cable")
        raise CameraError(f"cannot be read ({error.strerror}); {remedy}") from None
