"""A video file."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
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
# Some encoders send only one key frame. A stretch ends at this many bytes even without another.
_LARGEST_STRETCH = 32 << 20
# It also ends where the camera recorded nothing for this many seconds.
_GAP = 3.0
# With more decoding threads than this, the pipeline is what everything waits for.
_MOST_THREADS = 4


@dataclass(slots=True)
class Stretch:
    """The packets from one key frame to the next. `start` and `end` are seconds into the file.

    After a pause in the recording, a stretch may begin with no key frame. It then builds on the one `before`.
    """

    start: float
    end: float
    packets: list[Packet] = field(default_factory=list)
    before: "Stretch | None" = None
    is_last: bool = False
    # It is one packet and a key frame follows, so no picture builds on it.
    is_alone: bool = False


class VideoFile(Source):
    """Plays once. A file that was cut short yields what it has, then raises `UsageError`."""

    def __init__(self, path: Path, key: str, capture: Capture) -> None:
        self.name, self.capture = str(path), capture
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
        self.stream, self.metadata = streams[0], self._container.metadata
        # A bare stream has no time stamps. Its codec may state a rate, but the user knows better.
        bare, stated = not has_stamps(self._container), self.stream.codec_context.framerate
        self._given_fps = capture.fps if bare else None
        rates = (float(rate) for rate in (stated, self.stream.guessed_rate) if rate and 1 <= rate <= 240)
        self.period = 1 / (self._given_fps or next(rates, ASSUMED_FPS))
        if bare and not (stated or capture.fps):
            say_rate_is_assumed(key, path)
        # With no stamps, time is told by counting the pictures, so none may be left out.
        self._decoder = Decoder(self.stream, 0 if bare else capture.interval)
        self._converter = Converter(self.stream, capture)
        # How many seconds have been read, and whether the last packet was incomplete.
        self._reached, self._torn = 0.0, False
        # The time of the last picture, and the stamp that stands for time 0.
        self._time = -self.period
        self._origin: float | None = None
        # After `resume`, pictures with a stamp under this are from the time before.
        self._resumed_at = -math.inf
        self._decoded_last: Stretch | None = None
        self.pictures = self.damaged = 0

    @property
    def stated_length(self) -> float:
        """In seconds, or 0 if the file has no index to trust."""
        is_stated = self._container.format.name.startswith(_STATES_LENGTH)
        return (self._container.duration or 0) / av.time_base if is_stated else 0.0

    @property
    def played(self) -> float:
        """The time at which the last decoded picture ends."""
        return self._time + self.period

    def frames(self, wants: Wants = every_frame) -> Iterator[Frame]:
        for stretch in self.stretches():
            yield from self.frames_of(stretch, wants)
        self.check()
        if self.damaged:
            log.warning(
                "%s: %s has %d damaged frames, which were skipped", self._key, self.name, self.damaged
            )

    def stretches(self, since: float = 0.0) -> Iterator[Stretch]:
        """The file, undecoded. If it has an index, this begins at the last key frame before `since`."""
        stretch, size, origin = Stretch(0.0, 0.0), 0, None
        if since > 0 and self.stated_length and self.stream.time_base:
            first = self.stream.start_time or 0
            with suppress(av.FFmpegError):
                self._container.seek(first + int(since / self.stream.time_base), stream=self.stream)
            origin = float(first * self.stream.time_base)
        for packet in self._packets():
            stamp = seconds(packet.dts if packet.pts is None else packet.pts, packet)
            is_late = stamp is not None and origin is not None and stamp - origin > stretch.end + _GAP
            if stretch.packets and (packet.is_keyframe or is_late or size > _LARGEST_STRETCH):
                stretch.is_alone = packet.is_keyframe and len(stretch.packets) == 1
                yield stretch
                before = None if packet.is_keyframe or size > _LARGEST_STRETCH else stretch
                stretch, size = Stretch(stretch.end, stretch.end, before=before), size if before else 0
            if stamp is None or self._given_fps:
                stretch.end += self.period
            elif not packet.is_discard:
                # Stamps begin again where recordings were joined end to end.
                if origin is None or (packet.is_keyframe and stamp - origin < stretch.start - 1):
                    origin = stamp - stretch.end
                if not stretch.packets:
                    stretch.start = stamp - origin
                shown = seconds(packet.duration, packet) or self.period
                stretch.end = max(stretch.end, stamp - origin + (shown if shown <= 1 else self.period))
            stretch.packets.append(packet)
            size += packet.size
        stretch.is_last = True
        yield stretch

    def frames_of(self, stretch: Stretch, wants: Wants) -> Iterator[Frame]:
        """Stretches must come in order. After one that was left out or not finished, call `resume` first."""
        for picture in self._decoded(stretch):
            self.pictures += 1
            stamp = None if picture.pts is None or self._given_fps else picture.time
            if stamp is not None and stamp < self._resumed_at:
                continue
            self._resumed_at = -math.inf
            if stamp is not None and self._origin is not None and stamp - self._origin > self._time:
                self._time = stamp - self._origin
            else:
                # The first picture, a stream without stamps, or recordings joined end to end.
                self._time += self.period
                if stamp is not None and (self._origin is None or stamp - self._origin < self._time - 1):
                    self._origin = stamp - self._time
            if wants(self._time):
                yield self._converter.frame(picture, self._time)

    def resume(self, stretch: Stretch, looking_for: float) -> None:
        """Gets ready to decode from here on. The looks began `looking_for` seconds before this stretch."""
        # The first pictures may fail to decode, so the clock is set by the first packet.
        stamp = seconds(stretch.packets[0].pts, stretch.packets[0]) if stretch.packets else None
        self._time = stretch.start - self.period
        self._origin = None if stamp is None else stamp - stretch.start
        self._resumed_at = -math.inf if stamp is None else stamp - self.period / 2
        # The decoder must first see what this stretch builds on, unless it has just decoded that.
        needed: list[Stretch] = []
        while stretch.before and stretch.before is not self._decoded_last:
            needed.append(stretch := stretch.before)
        if stretch.before is None:
            self.stream.codec_context.flush_buffers()
        for earlier in reversed(needed):
            deque(self._decoded(earlier), maxlen=0)
        self._decoder.restart(looking_for)

    def check(self, *, decoded: bool = True) -> None:
        """After the last stretch, raises `UsageError` if the file was not whole."""
        if decoded and not self.pictures:
            raise self._error("has no frame that can be decoded; export it again, at 8K or less")
        if self._container.format.name.startswith(_STATES_LENGTH) and (
            self._torn or self._reached < self.stated_length - _LENGTH_SLACK - self.period
        ):
            raise self._error(f"is truncated after {self._reached:.1f} s; copy or export it again")

    def hurry(self, threads: int) -> None:
        self.stream.codec_context.thread_type = "FRAME"
        self.stream.codec_context.thread_count = min(threads, _MOST_THREADS)

    def close(self) -> None:
        self._container.close()

    def _decoded(self, stretch: Stretch) -> Iterator[av.VideoFrame]:
        self._decoded_last = None
        # None makes the decoder give up the pictures that it still holds.
        for packet in [*stretch.packets, None] if stretch.is_last else stretch.packets:
            try:
                yield from self._decoder.decode(packet, alone=stretch.is_alone)
            except av.FFmpegError:
                self.damaged += 1
        self._decoded_last = stretch

    def _packets(self) -> Iterator[Packet]:
        """Those of the video. Every stream is read, because the stated length is that of the longest."""
        try:
            for packet in self._container.demux():
                if packet.size:
                    self._torn = packet.is_corrupt
                    if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                        end = seconds(stamp + (packet.duration or 0), packet)
                        self._reached = max(self._reached, end or 0)
                    if packet.stream is self.stream:
                        yield packet
        except av.FFmpegError:
            self._torn = True

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self._key}: {self.name} {problem}")
