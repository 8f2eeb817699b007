"""Whether a camera can see: stalled, unplugged, slow, frozen, covered or dark, and not merely quiet."""

import cv2
import numpy as np

from doortally.counting.frames import Frame
from doortally.node.gaps import FrameGaps
from doortally.node.sources.live import LiveSource
from doortally.protocol.messages import CameraState
from doortally.system.arrays import Floats, Image

# The looks a second that a node needs to follow people who walk.
NEEDED_FPS = 10.0
# In seconds. Each fault must show within ten.
_NO_FRAME = 3.0
_COVERED = 4.0
_FROZEN = 5.0
_LOOK_EVERY = 0.5
_STARTING = 9.0
# Some frozen cameras recover when their stream is opened again.
_THAW_EVERY = 15.0

_THUMBNAIL = (32, 24)
# In grey levels of a thumbnail, whose cells average a sensor's noise away.
_MOVED = 6.0
_DARK = 45.0
_BLANK = 0.35
# A covered picture keeps less than this share of the usual detail, and no longer resembles the usual view.
_DETAIL_LEFT = 0.2
_RESEMBLANCE = 0.35
# A frozen picture that is coded again keeps this share of its textured runs of pixels exactly. A quiet scene
# keeps under half.
_REPEATED = 0.75
_RUN = 16


class Sight:
    """Watches thumbnails of a camera's frames. It has no clock but their times."""

    def __init__(self) -> None:
        self.moved_at = -np.inf
        self.hidden_since: float | None = None
        self.blank = self.dark = False
        self._due = -np.inf
        self._resting: Floats | None = None
        self._usual: Floats = np.zeros((_THUMBNAIL[1] - 2, _THUMBNAIL[0] - 2), np.float32)

    def accept_view(self) -> None:
        """Take what is seen now for the usual view."""
        if self.hidden_since is not None:
            self._usual[:] = 0

    def look(self, frame: Frame) -> None:
        if frame.time < self._due:
            return
        self._due = frame.time + _LOOK_EVERY
        thumbnail = _thumbnail(frame.gray)
        if self._resting is None or np.abs(thumbnail - self._resting).max() > _MOVED:
            self._resting, self.moved_at = thumbnail, frame.time

        # A hand or a cloth on the lens leaves smooth shading, which this takes out.
        edges = (thumbnail - cv2.blur(thumbnail, (3, 3)))[1:-1, 1:-1]
        detail, usual_detail = _detail(edges), _detail(self._usual)
        self.dark = float(np.median(thumbnail)) < _DARK
        self.blank = bool(detail[0 if self.dark else 1] < _BLANK)
        # Dimmed lights are no fault, since the picture still resembles the usual view. Nor is dusk, which is
        # slow enough for the usual view to follow.
        lost = (usual_detail > 2 * _BLANK) & (detail < np.maximum(_DETAIL_LEFT * usual_detail, _BLANK))
        if lost.any() and _resemblance(edges, self._usual) < _RESEMBLANCE:
            self.hidden_since = frame.time if self.hidden_since is None else self.hidden_since
        else:
            self.hidden_since = None
            self._usual += (edges - self._usual) * 0.25


def _thumbnail(gray: Image) -> Floats:
    width, height = _THUMBNAIL
    samples = cv2.resize(gray, (width * 6, height * 6), interpolation=cv2.INTER_NEAREST)
    return np.asarray(cv2.resize(samples.astype(np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA))


def _detail(edges: Floats) -> Floats:
    """Two percentiles of the edges. A printed clock cannot raise the lower; a plain scene has the higher."""
    return np.sort(np.abs(edges), axis=None)[[edges.size * 80 // 100, edges.size * 96 // 100]]


def _resemblance(edges: Floats, usual: Floats) -> float:
    """From -1 to 1, by the signs of the edges, so that a printed clock counts only for its area."""
    strong = np.abs(usual) > max(_detail(usual)[0] / 2, _BLANK)
    return float((np.sign(edges) * np.sign(usual))[strong].mean()) if strong.any() else 0.0


def repeated(a: Image, b: Image) -> bool:
    """Whether two samples are of one picture. An encoder's rate control keeps them from being quite equal."""
    if a.shape != b.shape or a.size < _RUN:
        return False
    a, b = (sample.ravel()[: sample.size // _RUN * _RUN].reshape(-1, _RUN) for sample in (a, b))
    same = (a == b).all(axis=1)
    # Compression wipes the noise off flat walls, and a black picture never had any.
    if same.mean() < _REPEATED / 4 or not (textured := np.ptp(a, axis=1) > 12).any():
        return False
    return bool(same[textured].mean() >= _REPEATED)


class CameraWatch:
    """The state of one live camera, and what to do about it."""

    def __init__(self, source: LiveSource, now: float) -> None:
        self._source = source
        self._sight = Sight()
        self._started = now
        # When the latest frame reached the node, and when it was taken.
        self._seen: float | None = None
        self._taken = now
        self._gaps, self._dropped = FrameGaps(), 0
        self._thaw_at = now
        self._sample: tuple[Image, float] | None = None
        self._repeating_since: float | None = None

    def saw(self, frame: Frame, now: float) -> None:
        self._seen, self._taken = now, frame.time
        dropped, self._dropped = self._dropped, self._source.dropped
        self._gaps.look(frame.time, busy=self._dropped > dropped)
        self._sight.look(frame)
        before, latest = self._sample, self._source.sample
        if latest and (before is None or latest[1] >= before[1] + _LOOK_EVERY):
            self._sample = latest
            if before is None or not repeated(before[0], latest[0]):
                self._repeating_since = None
            elif self._repeating_since is None:
                self._repeating_since = before[1]

    def saw_someone(self) -> None:
        """So the camera is not covered, though it may have been turned towards something plainer."""
        self._sight.accept_view()

    def check(self, now: float) -> tuple[CameraState, str]:
        """The state, and for a fault the end of a sentence that begins with the camera's name."""
        problem = self._source.problem
        if self._seen is None and problem is None and now - self._started < _STARTING:
            return "starting", ""
        if self._seen is None or now - self._seen > _NO_FRAME:
            # This gap is reported as `offline` or `stalled`, so it must not make the camera `slow` later.
            self._gaps = FrameGaps()
            if problem:
                return "stalled" if problem.stalled else "offline", str(problem)
            return "stalled", self._source.silence
        sight = self._sight
        if sight.hidden_since is not None and self._taken - sight.hidden_since > _COVERED:
            # A light switch and black tape look alike. The coordinator knows whether anyone is there.
            return ("dark", "") if sight.dark else ("covered", "shows nothing; uncover the lens")
        since = self._repeating_since
        if since is not None and not sight.blank and now - max(since, sight.moved_at) > _FROZEN:
            if now >= self._thaw_at:
                self._thaw_at = now + _THAW_EVERY
                self._source.reopen()
            return "frozen", "repeats one picture; restart the camera"
        return "slow" if self._gaps.problem else "ok", self._gaps.problem
