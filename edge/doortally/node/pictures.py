"""The pictures that a node makes for pages, and what they may cost it. They exist in memory only."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from doortally.counting.frames import Frame
from doortally.counting.reports import TrackClosed
from doortally.node.delivery.uplink import Uplink
from doortally.node.service import Node, View
from doortally.protocol import messages
from doortally.protocol.sealing import seal
from doortally.protocol.stills import Mark, Still
from doortally.protocol.tracks import Verdict
from doortally.system.arrays import Box, Image
from doortally.system.process import in_background

# The share of one core that pictures may take, however many people watch.
CPU_SHARE = 0.08
# The pipeline looks at no more frames than this.
_MOST_A_SECOND = 10
_LONGEST_SIDE = 640
_PATH_POINTS = 24
_THUMBNAIL_SIDE = 112
_THUMBNAIL_MARGIN = 1.5
_IDLE_S = 0.5


def _jpeg(picture: Image, quality: int) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def still_of(view: View, node: Node) -> Still:
    height, width = view.frame.gray.shape
    picture = view.frame.colour()
    # Halving first averages, where one long step would alias.
    while (shrink := _LONGEST_SIDE / max(picture.shape)) < 1:
        step = max(shrink, 0.5)
        picture = cv2.resize(picture, None, fx=step, fy=step)

    def share(x: float, y: float) -> tuple[float, float]:
        return round(float(x) / width, 3), round(float(y) / height, 3)

    marks = tuple(
        Mark(
            track.track,
            (*share(*track.box[:2]), *share(*track.box[2:])),
            tuple(share(*point) for point in track.path[-_PATH_POINTS:]),
        )
        for track in view.tracks
    )
    return Still(
        time=float(view.frame.time),
        jpeg=_jpeg(picture, 70),
        tracks=marks,
        line=node.doorway.floor_line or node.doorway.line,
    )


class Pace:
    """Spaces one thread's pictures out, so that a slow board sends fewer and goes on counting."""

    def __init__(self) -> None:
        self._cpu: float | None = None
        self._due = 0.0

    def wait(self) -> float:
        """Seconds until the next picture."""
        return max(self._due - time.monotonic(), 0)

    @contextmanager
    def picture(self) -> Iterator[None]:
        """Its cost is all that the thread has done since the last one, sending that included."""
        began = time.monotonic()
        if self._cpu is None or began > self._due + 1:
            self._cpu = time.thread_time()
        yield
        cost, self._cpu = time.thread_time() - self._cpu, time.thread_time()
        self._due = began + min(max(cost / CPU_SHARE, 1 / _MOST_A_SECOND), 2)


def send_picture(uplink: Uplink, picture: bytes) -> None:
    if uplink.watched and (key := uplink.outbox.public_key):
        sealed = seal(picture, key, uplink.node.id, "picture")
        uplink.link.publish(uplink.topics.from_node(uplink.node.id, "picture"), sealed, qos=0)


@contextmanager
def streaming(node: Node) -> Iterator[None]:
    """Sends pictures to the coordinator whenever somebody watches this camera there."""
    stop, pace, latest = threading.Event(), Pace(), deque[View](maxlen=1)
    node.on_frame.append(latest.append)

    def stream() -> None:
        while not stop.wait(max(pace.wait(), 0.02) if node.uplink.watched else _IDLE_S):
            # It is taken even if nobody watches, or a camera that fails would later show this picture.
            view = latest.pop() if latest else None
            if view and node.uplink.watched:
                with pace.picture():
                    send_picture(node.uplink, messages.encode(still_of(view, node)))

    with in_background("stream", stream, stop.set, 2):
        yield


class Thumbnails:
    """Remembers the best frame of each open track, and cuts the face out only for a passage."""

    def __init__(self) -> None:
        self._best: dict[int, tuple[float, Frame, Box]] = {}

    def see(self, view: View) -> None:
        height, width = view.frame.gray.shape
        for track in view.tracks:
            if track.face is None:
                continue
            x, y, size, _ = track.face
            margin = (_THUMBNAIL_MARGIN - 1) / 2 * size
            whole = min(x, y, width - x - size, height - y - size) >= margin
            merit = size * (1 if whole else 0.1) / (1 + (track.yaw / 30) ** 2 + (track.pitch / 30) ** 2)
            if track.track not in self._best or merit > self._best[track.track][0]:
                self._best[track.track] = merit, view.frame, track.face

    def of(self, track: TrackClosed) -> bytes | None:
        """Call it for every track that closes, since this is what lets go of its frame."""
        best = self._best.pop(track.track, None)
        if best is None or track.verdict is not Verdict.PASSED:
            return None
        _, frame, (x, y, size, _) = best
        picture = frame.colour()
        zoom = picture.shape[1] / frame.gray.shape[1]
        side = round(_THUMBNAIL_MARGIN * size * zoom)
        face = cv2.getRectSubPix(picture, (side, side), ((x + size / 2) * zoom, (y + size / 2) * zoom))
        return _jpeg(cv2.resize(face, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA), 80)
