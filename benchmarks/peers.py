"""doortally beside its peers: the same frames, one thread, CPU time, one run.

    python benchmarks/peers.py [doors] [crowd] [sizes] [--dlib PYTHON]

`doors` needs `pip install onnxruntime supervision==0.26.1`.
`--dlib` names an interpreter that has dlib and numpy.
Everything is timed on the ten frames a second that a node looks at. Only the recipe is charged for resizing
and converting them.
"""

import argparse
import json
import logging
import os
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

from crowd import CROWD, PACK, labels, looks, yunet  # isort: skip

import cv2
import numpy as np
from face_data import DATA, table

from doortally import Detector
from doortally.app.standalone.door import AREA, door_camera
from doortally.app.standalone.replay import Replay
from doortally.app.standalone.station import open_station
from doortally.config.services import AreaConfig, CoordinatorConfig
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.track.head_position import HeadPosition
from doortally.face.cascade import stock_cascade
from doortally.lab.doors import read_doors
from doortally.node.sources import Source
from doortally.system.clock import ManualClock

EVERY = 3  # of the crowd's frames is looked at
REPEATS = 5


def timed(job, *arguments, **options):
    start = time.process_time()
    result = job(*arguments, **options)
    return time.process_time() - start, result


class Decoded(Source):
    def __init__(self, frames):
        self.name, self._frames = "a decoded clip", frames

    def frames(self, wants=None):
        return iter(self._frames)


def whole_node(frames, direction, **settings):
    """The CPU seconds and the events of all that `doortally run` does after starting, but for decoding."""
    site = CoordinatorConfig(areas={AREA: AreaConfig()}, home_assistant=False, web=None)
    camera, clock, events = door_camera(direction, "clip", **settings), ManualClock(1.8e9), []
    with open_station(site, [camera], PACK, events.append, clock=clock) as station:
        seconds, _ = timed(Replay(station, clock).play, [Decoded(frames)], PACK, threading.Event())
    return seconds, [event.event_type for event in events]


def at_doors(options):
    """The node and the recipe take turns, so that both meet the same load."""
    import recipe

    peer, results = recipe.FastestDet(), defaultdict(int)
    for door in read_doors(DATA):
        frames, drawn = (
            looks(door.file),
            {"floor_line": door.doorway.floor_line, "inside": door.doorway.inside},
        )
        # Detection costs the same on every frame, so a sample of them is enough.
        alone = np.mean([timed(peer.cells, peer.prepared(frame.colour()))[0] for frame in frames[::20]])
        node, theirs = (
            whole_node(frames, "both", **drawn)[0],
            timed(recipe.count, peer, frames, door)[0],
        )
        for name in (door.scene, "all"):
            results[name] += np.array([len(frames), node, theirs, alone * len(frames)])
    rows = [
        [
            name,
            int(count),
            *(f"{1e3 * seconds / count:.2f}" for seconds in times),
            f"{times[0] / times[1]:.2f}",
        ]
        for name, (count, *times) in sorted(results.items())
    ]
    table(
        [
            "scene",
            "looks",
            "the whole node, ms a look",
            "the recipe",
            "FastestDet alone",
            "share of the recipe",
        ],
        rows,
    )


def run_yunet(frames):
    network = yunet((320, 240))
    smalls = [cv2.resize(frame.colour(), (320, 240), interpolation=cv2.INTER_AREA) for frame in frames]
    network.detect(smalls[0])
    results = (timed(network.detect, small) for small in smalls)
    return [(seconds, [] if faces is None else faces[:, :4] * 2.5) for seconds, (_, faces) in results]


def run_haars(grays):
    """OpenCV's scan and ours by turns, so that both meet the same load."""
    theirs, ours = cv2.CascadeClassifier(str(stock_cascade())), Detector(min_neighbors=0)
    ours.detect(grays[0])
    pairs = [
        (timed(theirs.detectMultiScale, g, 1.15, 0, minSize=(40, 40)), timed(ours.detect, g)) for g in grays
    ]
    return zip(*pairs, strict=True)


def run_dlib(grays, python):
    with tempfile.TemporaryDirectory() as folder:
        np.save(frames := Path(folder, "frames.npy"), np.stack(grays))
        return json.loads(subprocess.check_output([python, Path(__file__).with_name("dlib_hog.py"), frames]))


def recall(found):
    """The share of labelled faces, 40 px wide or more, with a box of about their size centred on them."""
    truth = labels()
    hits = [
        any(HeadPosition.of(box).coincides(HeadPosition.of(face)) for box in boxes)
        for n, boxes in enumerate(found)
        for face in truth[n * EVERY]
        if face[2] >= 40
    ]
    return np.mean(hits)


def tracked_faces(frames):
    pipeline = Pipeline(PACK)
    for frame in frames:
        pipeline.process(frame)
        yield [track.face for track in pipeline.tracks() if track.face]


def in_the_crowd(options):
    frames = looks(CROWD)
    grays = [np.ascontiguousarray(frame.gray) for frame in frames]
    turns = [(whole_node(frames, "in"), run_yunet(frames)) for _ in range(REPEATS)]
    node = np.median([seconds for (seconds, _), _ in turns]) / len(frames)
    print(f"The node counted {turns[0][0][1].count('entered')} of 24.")
    peers = {"YuNet, 320x240": sorted((results for _, results in turns), key=mean_seconds)[REPEATS // 2]}
    peers["OpenCV Haar"], peers["doortally Detector"] = run_haars(grays)
    if options.dlib:
        peers["dlib HOG"] = run_dlib(grays, options.dlib)

    rows = [["whole doortally node", f"{node * 1e3:.2f}", "1", f"{recall(tracked_faces(frames)):.2f}"]]
    for name, results in peers.items():
        each, found = mean_seconds(results), recall(boxes for _, boxes in results)
        rows.append([name, f"{each * 1e3:.2f}", f"{each / node:.1f}", f"{found:.2f}"])
    table(["", "ms a look", "times the node's", "recall"], rows)

    theirs, same, extra = 0, 0, 0
    for (_, a), (_, b) in zip(peers["OpenCV Haar"], peers["doortally Detector"], strict=True):
        a, b = ({tuple(box) for box in np.asarray(boxes).tolist()} for boxes in (a, b))
        theirs, same, extra = theirs + len(a), same + len(a & b), extra + len(b - a)
    print(f"Of OpenCV's {theirs} raw windows, Detector finds {same} and adds {extra}.\n")


def mean_seconds(results):
    return np.mean([seconds for seconds, _ in results])


def look_times(grays):
    """The milliseconds of each frame that the pipeline looks at."""
    pipeline = Pipeline(PACK)
    frames = (Frame(gray, n / 10, lambda gray=gray: gray) for n, gray in enumerate(grays))
    return [timed(pipeline.process, frame)[0] * 1e3 for frame in frames]


def at_sizes(options):
    """The median of five passes, with the sizes taking turns so that all meet the same load."""
    sizes, frames = ((640, 480), (1280, 720), (1920, 1080)), looks(CROWD)
    clips = [[cv2.resize(frame.gray, size) for frame in frames] for size in sizes]
    medians = np.median([[look_times(clip) for clip in clips] for _ in range(REPEATS)], axis=0)
    rows = []
    for size, times in zip(sizes, medians, strict=True):
        # The first hundred frames are empty. The very first sets things up.
        cells = times[1 : 100 // EVERY].mean(), times.mean(), np.percentile(times, 99)
        rows.append(["{}x{}".format(*size), *(f"{cell:.2f}" for cell in cells)])
    table(["frames", "empty doorway, ms a look", "crowd, ms a look", "99th percentile"], rows)


PARTS = {"doors": at_doors, "crowd": in_the_crowd, "sizes": at_sizes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--dlib", metavar="PYTHON")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
