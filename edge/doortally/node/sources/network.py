"""The driver for network cameras: RTSP, and MJPEG or another stream over HTTP."""

import errno
import re
import socket
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from doortally.config.camera_url import CameraUrl
from doortally.node.sources.base import Capture
from doortally.node.sources.live import OPEN_TIMEOUT, READ_TIMEOUT, CameraError
from doortally.node.sources.pinning import CertificatePin, tunnel
from doortally.node.sources.streams import NO_STREAM, explained, grabs_of, open_stream
from doortally.node.sources.waiting import Grab

_OPTIONS = {
    "allowed_media_types": "video",
    # Neither pictures nor passwords go through a proxy that the environment happens to name.
    "http_proxy": "",
    # Without TLS here, no redirection can lead round the check of the certificate.
    "protocol_whitelist": "tcp,udp,rtp,http",
}
# How FLV, MPEG-TS, MP4, Matroska and bare H.264 or H.265 begin.
_CONTAINERS = re.compile(rb"FLV|G.{187}G|.{4}ftyp|\x1a\x45\xdf\xa3|\x00{2,3}\x01", re.DOTALL)
# Their video may begin after some sound.
_CONTAINER_OPTIONS = {"probesize": "500000", "analyzeduration": "500000"}
# Some cameras state a length for an endless stream, and then a huge one.
_ENDLESS_BYTES = 10**9


def network_camera(
    url: CameraUrl, capture: Capture, pin: CertificatePin
) -> Generator[Grab | None, None, None]:
    with explained(), ExitStack() as stack:
        plain = stack.enter_context(tunnel(url, pin, OPEN_TIMEOUT)) if url.secure else url
        try:
            if plain.scheme == "http":
                yield from _http(plain, url.place, capture)
            else:
                yield from _rtsp(plain, "tcp" if url.secure else capture.transport, capture)
        except av.error.HTTPUnauthorizedError:
            if (digest := _digest_asked_for(plain)).startswith("SHA"):
                raise CameraError(
                    f"asks for a {digest} digest of the password, which FFmpeg cannot make; "
                    "choose MD5 as the digest algorithm on the camera",
                    refused=True,
                ) from None
            raise


def _rtsp(url: CameraUrl, transport: str | None, capture: Capture) -> Iterator[Grab | None]:
    # TCP comes first, because a lost UDP packet smears the picture until the next key frame.
    choice = {"rtsp_transport": transport} if transport else {"rtsp_flags": "prefer_tcp"}
    try:
        container = open_stream(url.with_secrets(), None, _OPTIONS | choice)
    except av.error.InvalidDataError:
        if transport:
            raise
        # FFmpeg turns to UDP if TCP is refused, but not if the camera agrees and then answers with UDP.
        yield None
        yield from _rtsp(url, "udp", capture)
    else:
        with container:
            yield from _once_begun(container, capture)


def _once_begun(container: InputContainer, capture: Capture) -> Iterator[Grab | None]:
    """Some cameras send nothing until their next key frame, so silence is no failure at first."""
    while True:
        grabs = grabs_of(container, capture)
        try:
            yield from islice(grabs, 1)
        except av.error.ExitError:
            yield None
        else:
            yield from grabs
            return


def _http(url: CameraUrl, place: str, capture: Capture) -> Iterator[Grab | None]:
    options = _OPTIONS | {"raw_packet_size": str(_Body.CHUNK), "seekable": "0"}
    if place != url.place:
        options["headers"] = f"Host: {place}\r\n"
    try:
        response = open_stream(url.with_secrets(), "data", options)
    except av.FFmpegError as error:
        # How FFmpeg refuses a protocol that is not on the list.
        if error.errno == errno.EINVAL:
            raise CameraError("redirects to an https:// address; give that address instead") from None
        raise
    with response:
        body = _Body(response)
        if _CONTAINERS.match(body.ahead):
            with open_stream(cast(BinaryIO, body), None, _CONTAINER_OPTIONS) as container:
                # A recording would be fetched, and its people counted, again and again.
                if 0 < (response.size or 0) < _ENDLESS_BYTES:
                    raise CameraError("is a recording, not a live stream; download it, and give the file")
                yield from grabs_of(container, capture)
            return
        # Many cameras get the headers between their JPEGs wrong. This format looks for the JPEGs themselves.
        with open_stream(cast(BinaryIO, body), "mjpeg", {}) as container:
            grabs = grabs_of(container, capture)
            # A snapshot, fetched again and again, would pass for a very slow stream.
            if not any(grab and grab.develop(0.0) for grab in islice(grabs, 1, 10)):
                raise CameraError(NO_STREAM)
            yield from grabs


class _Body:
    """An HTTP response as a file, with its first bytes read `ahead` to tell what it holds."""

    CHUNK = 1 << 15

    def __init__(self, response: InputContainer) -> None:
        self._chunks = map(bytes, response.demux())
        self.ahead = b""
        while len(self.ahead) < 256 and (chunk := self._next()):
            self.ahead += chunk

    def read(self, size: int) -> bytes:
        data = self.ahead or self._next()
        self.ahead = data[size:]
        return data[:size]

    def _next(self) -> bytes:
        return next(self._chunks, b"")


def _digest_asked_for(url: CameraUrl) -> str:
    """The algorithm of the camera's last digest challenge, which is the one that FFmpeg answers."""
    if url.scheme == "rtsp":
        request = f"DESCRIBE {url}{url.tail} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n"
    else:
        request = f"GET /{url.tail.removeprefix('/')} HTTP/1.0\r\nHost: {url.place}\r\n\r\n"
    algorithm = ""
    with suppress(OSError), socket.create_connection(url.socket_address, READ_TIMEOUT) as connection:
        connection.sendall(request.encode())
        with connection.makefile(encoding="latin-1") as answer:
            for _ in range(100):
                if not (line := answer.readline(2000).strip().upper()):
                    break
                if re.match(r"WWW-AUTHENTICATE:\s*DIGEST", line):
                    named = re.search(r'ALGORITHM="?([A-Z0-9-]{1,20})', line)
                    algorithm = named[1] if named else "MD5"
    return algorithm
