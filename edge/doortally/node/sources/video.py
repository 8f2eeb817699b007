"""A video file."""

import logging
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import av

from doortally.counting.frames import Frame
from doortally.errors import UsageError
from doortally.node.sources.base import ASSUMED_FPS, MAX_PIXELS, Capture, Source, Wants, every_frame
from doortally.node.sources.decoding import Decoder, Packet, seconds
from doortally.node.sources.folder import PICTURE_SUFFIXES, say_rate_is_assumed
from doortally.node.sources.pictures import Converter
from doortally.node.sources.streams import has_stamps

log = logging.getLogger(__name__)

# FFmpeg renders text files as video, and follows playlists to other files.
_NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "sdp"}
# Containers whose header states their length. The others only estimate it from what is left of the file.
_STATES_LENGTH = ("mov", "matroska", "avi")
# How much shorter than stated a whole file may be, in seconds: muxers round, and audio starts early.
_LENGTH_SLACK = 0.5


class VideoFile(Source):
    """Plays once. A file that was cut short yields what it has, then raises `UsageError`."""

    def __init__(self, path: Path, key: str, capture: Capture) -> None:
        self.name = str(path)
        self._key = key
        if path.suffix.lower() in PICTURE_SUFFIXES:
            raise self._error("is one picture, not a video; give a video or a folder of numbered frames")
        # The rate is for formats that hold no times, such as JPEGs one after another.
        options = {"max_pixels": str(MAX_PIXELS), "framerate": f"{capture.fps or ASSUMED_FPS:g}"}
        try:
            # Without the prefix, "cam:1.mp4" would name a protocol.
            self._container = av.open(f"file:{path}", options=options, metadata_errors="replace")
        except PermissionError:
            raise self._error("cannot be read; check its permissions") from None
        except av.FFmpegError:
            raise self._error("is not a video, or is truncated; copy or export it again") from None
        streams = [
            stream
            for stream in self._container.streams.video
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams or self._container.format.name in _NOT_VIDEO:
            self.close()
            raise self._error("holds no video; give a video file, a folder of frames or a camera")
        self._stream = streams[0]
        # A bare stream has no time stamps. Its codec may state a rate, but the user knows better.
        bare, stated = not has_stamps(self._container), self._stream.codec_context.framerate
        self._given_fps = capture.fps if bare else None
        rates = (float(rate) for rate in (stated, self._stream.guessed_rate) if rate and 1 <= rate <= 240)
        self._period = 1 / (self._given_fps or next(rates, ASSUMED_FPS))
        if bare and not (stated or capture.fps):
            say_rate_is_assumed(key, path)
        # With no stamps, time is told by counting the pictures, so none may be left out.
        self._decoder = Decoder(self._stream, 0 if bare else capture.interval)
        self._converter = Converter(self._stream, capture)
        # How many seconds have been read, and whether the last packet was incomplete.
        self._reached, self._torn = 0.0, False

    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        time = -self._period
        origin = None
        for picture in self._pictures():
            stamp = None if picture.pts is None or self._given_fps else picture.time
            if stamp is not None and origin is not None and stamp - origin > time:
                time = stamp - origin
            else:
                # The first picture, a stream without stamps, or recordings joined end to end.
                time += self._period
                if stamp is not None and (origin is None or stamp - origin < time - 1):
                    origin = stamp - time
            if wants(time):
                yield self._converter.frame(picture, time)

    def hurry(self, threads: int) -> None:
        self._stream.codec_context.thread_type = "FRAME"
        self._stream.codec_context.thread_count = threads

    def close(self) -> None:
        self._container.close()

    def _pictures(self) -> Iterator[av.VideoFrame]:
        pictures = damaged = 0
        for packet, following in pairwise(chain(self._packets(), [None])):
            assert packet is not None
            try:
                decoded = self._decoder.decode(packet, following)
            except av.FFmpegError:
                damaged += 1
                continue
            pictures += len(decoded)
            yield from decoded
        if not pictures:
            raise self._error("has no frame that can be decoded; export it again, at 8K or less")
        stated = (self._container.duration or 0) / av.time_base
        if self._container.format.name.startswith(_STATES_LENGTH) and (
            self._torn or self._reached < stated - _LENGTH_SLACK - self._period
        ):
            raise self._error(f"is truncated after {self._reached:.1f} s; copy or export it again")
        if damaged:
            log.warning("%s: %s has %d damaged frames, which were skipped", self._key, self.name, damaged)

    def _packets(self) -> Iterator[Packet]:
        """Those of the video. Every stream is read, because the stated length is that of the longest."""
        try:
            for packet in self._container.demux():
                if packet.size:
                    self._torn = packet.is_corrupt
                    if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                        end = seconds(stamp + (packet.duration or 0), packet)
                        self._reached = max(self._reached, end or 0)
                if packet.stream is self._stream:
                    yield packet
        except av.FFmpegError:
            self._torn = True

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self._key}: {self.name} {problem}")
