"""Real clips and photos as frames for the pipeline, changed as other cameras would show them."""

from functools import cache

import cv2
import numpy as np

from doortally import load_pack
from doortally.counting import pacing
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.node.sources import open_source
from doortally.protocol.tracks import Verdict

# As in a node. Tests run side by side, and OpenCV's threads would only fight over the cores.
cv2.setNumThreads(1)


@cache
def pack():
    return load_pack("lbp")


def read(path, every=1):
    """Every nth grey picture of a clip."""
    with open_source(str(path), key="clip") as source:
        return [frame.gray.copy() for n, frame in enumerate(source.frames()) if n % every == 0]


def looks(path):
    """The grey pictures of a clip that a node looks at: ten a second."""
    with open_source(str(path), key="clip") as source:
        return [frame.gray.copy() for frame in pacing.looks(source.frames())]


def closed(pictures, fps, doorway=None, **options):
    """The tracks of these grey pictures."""
    pipeline = Pipeline(pack(), doorway, **options)
    reports = [
        report
        for n, gray in enumerate(pictures)
        for report in pipeline.process(Frame(gray, n / fps, gray.copy))
    ]
    return [report for report in reports + pipeline.finish() if isinstance(report, TrackClosed)]


def passages(pictures, fps, doorway=None, **options):
    return [track for track in closed(pictures, fps, doorway, **options) if track.verdict is Verdict.PASSED]


def noisy(gray, deviation, seed):
    noise = np.empty(gray.shape, np.int16)
    cv2.setRNGSeed(seed)
    cv2.randn(noise, 0, deviation)
    return cv2.add(gray, noise, dtype=cv2.CV_8U)


def pasted(background, photo, x, y, face):
    """An LFW photo over a background, with its face `face` pixels wide at x, y."""
    scale = face / 112
    matrix = np.array([[scale, 0, x - 93 * scale], [0, scale, y - 93 * scale]])
    size = background.shape[::-1]
    return cv2.warpAffine(photo, matrix, size, background.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def walk(background, photo, *waypoints, fps=10):
    """A photo moving through waypoints of (seconds, x, y, face size), with an empty second on each side."""
    times, *columns = np.array(waypoints, float).T
    moments = np.arange(times[0], times[-1], 1 / fps)
    places = zip(*(np.interp(moments, times, column) for column in columns), strict=True)
    return [background] * fps + [pasted(background, photo, *place) for place in places] + [background] * fps
