"""Footage, and the ChokePoint crowd's labels, for the benchmarks that count. Import this before numpy."""

from collections import defaultdict

from face_data import DATA  # isort: skip

import cv2
import numpy as np

from doortally import load_pack
from doortally.counting import pacing
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.node.sources import open_source

CROWD = DATA / "chokepoint/entry_crowd.mp4"
ENTRANT = DATA / "chokepoint/one_entrant_one_passerby.mp4"
PACK = load_pack("lbp")


def read(path, every=1, colour=False):
    with open_source(str(path), key="clip") as source:
        wanted = (frame for n, frame in enumerate(source.frames()) if n % every == 0)
        return [frame.colour() if colour else frame.gray.copy() for frame in wanted]


def looks(path):
    """The frames of a clip that a node looks at."""
    with open_source(str(path), key="clip") as source:
        return list(pacing.looks(source.frames()))


def labels():
    """The boxes of each frame of the crowd."""
    boxes = defaultdict(list)
    for frame, _, *box in np.loadtxt(
        CROWD.with_suffix(".csv"), delimiter=",", skiprows=1, dtype=int
    ).tolist():
        boxes[frame].append(box)
    return boxes


def yunet(size, threshold=0.6):
    return cv2.FaceDetectorYN.create(str(DATA / "peers/yunet_n_320_320.onnx"), "", size, threshold)


def ways(pictures, fps, **options):
    """The direction of each passage that the pipeline finds in these grey pictures."""
    pipeline = Pipeline(PACK, faces=False, clothes=False, **options)
    reports = [
        report
        for n, gray in enumerate(pictures)
        for report in pipeline.process(Frame(gray, n / fps, gray.copy))
    ]
    closed = (report for report in reports + pipeline.finish() if isinstance(report, TrackClosed))
    return [report.direction for report in closed if report.direction]
