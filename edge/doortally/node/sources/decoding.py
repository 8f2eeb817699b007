"""A stream's decoder, which leaves out the pictures that nobody looks at and no other picture builds on."""

import math
from typing import Any, TypeAlias

import av

from doortally.node.sources.base import MAX_PIXELS

Packet: TypeAlias = "av.Packet[Any]"


def seconds(stamp: int | None, packet: Packet) -> float | None:
    """A time stamp of this packet's stream, in seconds."""
    base = packet.time_base
    return None if stamp is None or not base else stamp * base.numerator / base.denominator


class Decoder:
    """It always decodes the first picture of each `interval` seconds. With 0, it decodes them all."""

    def __init__(self, stream: av.VideoStream, interval: float) -> None:
        self._stream, self._codec, self._interval = stream, stream.codec_context, interval
        self._codec.thread_count = 1
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        self._origin: float | None = None
        self._last_sent: float | None = None
        self._looking_for = 0.0

    def restart(self, looking_for: float) -> None:
        """The intervals began `looking_for` seconds before the next packet."""
        self._origin, self._last_sent, self._looking_for = None, None, looking_for

    def decode(self, packet: "Packet | None", *, alone: bool = False) -> list[av.VideoFrame]:
        """A packet is `alone` if a key frame follows it, so that no picture can build on it."""
        spare = packet is not None and self._is_spare(packet)
        if packet is not None and spare and alone and packet.pts == packet.dts:
            return []
        self._codec.skip_frame = "NONREF" if spare else "DEFAULT"
        return self._stream.decode(packet)

    def _is_spare(self, packet: Packet) -> bool:
        """Packets are not in the order of showing, so this goes by the time that a picture is shown for."""
        shown, sent, last_sent = seconds(packet.pts, packet), seconds(packet.dts, packet), self._last_sent
        self._last_sent = sent
        if shown is None or not self._interval:
            return False
        if self._origin is None:
            # The pipeline takes a frame that is up to a quarter of an interval early.
            self._origin = shown - self._looking_for - self._interval / 4
        if sent is None or last_sent is None or sent <= last_sent:
            return False
        period = max(sent - last_sent, seconds(packet.duration, packet) or 0)
        since = shown - self._origin
        return math.floor(since / self._interval) == math.floor((since - period) / self._interval)
