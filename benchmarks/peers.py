"""doortally beside its peers on the ChokePoint crowd: the same frames, one thread, CPU time, one run.

    python benchmarks/peers.py [--dlib PYTHON]

`--dlib` names an interpreter that has dlib and numpy. Peers are timed on every third frame, the ones that a
node looks at, and are not charged for resizing or converting them.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crowd import CROWD, PACK, count, labels, read, yunet  # isort: skip

import cv2
import numpy as np
from face_data import table

from doortally import Detector
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.track.face_position import FacePosition
from doortally.face.cascade import stock_cascade
from doortally.node.sources import open_source

FRAMES, FPS, EVERY = 806, 30, 3
REPEATS = 5


def timed(job, *arguments, **options):
    start = time.process_time()
    result = job(*arguments, **options)
    return time.process_time() - start, result


def run_yunet(grays):
    network = yunet((320, 240))
    smalls = [
        cv2.resize(bgr, (320, 240), interpolation=cv2.INTER_AREA) for bgr in read(CROWD, EVERY, colour=True)
    ]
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
        any(FacePosition.of(box).coincides(FacePosition.of(face)) for box in boxes)
        for n, boxes in enumerate(found)
        for face in truth[n * EVERY]
        if face[2] >= 40
    ]
    return np.mean(hits)


def behind_our_gate(grays, results):
    """The node's CPU seconds and count, with a peer's recorded work in place of the Haar search."""
    spent = []

    def search(picture, moving, tracked):
        seconds, boxes = results[round(picture.frame.time * FPS / EVERY)]
        spent.append(seconds)
        return [FacePosition.of(box) for box in boxes]

    seconds, passages = timed(count, grays, FPS / EVERY, search=search)
    return seconds + sum(spent), passages


def tracked_boxes(grays):
    pipeline = Pipeline(PACK)
    for n, gray in enumerate(grays):
        pipeline.process(Frame(gray, n * EVERY / FPS, None))
        yield [track.box for track in pipeline.tracks()]


def command(source):
    """The CPU seconds of `doortally run`, and its number of `entered` events."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    lines = subprocess.check_output(
        [sys.executable, "-m", "doortally", "run", "--entry", source], stderr=subprocess.DEVNULL
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), lines.count(b'"entered"')


def decode():
    with open_source(str(CROWD), key="clip") as source:
        for _ in source.frames(lambda time: False):
            pass


def whole_node(grays):
    """`doortally run` less its start-up (a run on two empty frames) and decoding: the median of five."""
    with tempfile.TemporaryDirectory() as empty:
        for n in range(2):
            cv2.imwrite(f"{empty}/{n}.jpg", grays[0])
        runs = [(*command(CROWD), command(empty)[0], timed(decode)[0]) for _ in range(REPEATS)]
    whole, entered, start_up, decoding = map(statistics.median, zip(*runs, strict=True))
    print(f"doortally run: {whole:.2f} s, of which start-up {start_up:.2f} s and decoding {decoding:.2f} s\n")
    return whole - start_up - decoding, entered


def look_times(grays):
    """The milliseconds of each frame that the pipeline looks at."""
    pipeline = Pipeline(PACK)
    return [timed(pipeline.process, Frame(gray, n / 10, None))[0] * 1e3 for n, gray in enumerate(grays)]


def resolutions(grays):
    """The median of five passes, with the sizes taking turns so that all meet the same load."""
    sizes = (640, 480), (1280, 720), (1920, 1080)
    clips = [[cv2.resize(gray, size) for gray in grays] for size in sizes]
    medians = np.median([[look_times(clip) for clip in clips] for _ in range(REPEATS)], axis=0)
    rows = []
    for size, clip, times in zip(sizes, clips, medians, strict=True):
        # The first hundred frames are empty. The very first sets things up.
        cells = times[1 : 100 // EVERY].mean(), times.mean(), np.percentile(times, 99)
        rows.append(["{}x{}".format(*size), *(f"{cell:.2f}" for cell in cells), count(clip, 10)])
    table(["frames", "empty doorway, ms a look", "crowd, ms a look", "99th percentile", "count"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dlib", metavar="PYTHON")
    arguments = parser.parse_args()
    # On several cores, `doortally run` would decode in threads, at another cost than is subtracted.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    grays = read(CROWD, EVERY)

    node, entered = whole_node(grays)
    peers = {"YuNet, 320x240": run_yunet(grays)}
    peers["OpenCV Haar"], peers["doortally Detector"] = run_haars(grays)
    if arguments.dlib:
        peers["dlib HOG"] = run_dlib(grays, arguments.dlib)

    ours = timed(count, grays, FPS / EVERY)[0]
    rows = [
        [
            "whole doortally node",
            f"{node / FRAMES * 1e3:.2f}",
            "1",
            f"{recall(tracked_boxes(grays)):.2f}",
            f"{ours / FRAMES * 1e3:.2f}",
            entered,
        ]
    ]
    for name, results in peers.items():
        each = np.mean([seconds for seconds, _ in results])
        gated, passages = behind_our_gate(grays, results)
        found = recall(boxes for _, boxes in results)
        rows.append(
            [
                name,
                f"{each * 1e3:.2f}",
                f"{each * FRAMES / node:.1f}",
                f"{found:.2f}",
                f"{gated / FRAMES * 1e3:.2f}",
                passages,
            ]
        )
    table(["", "ms a frame", "times the node", "recall", "in our pipeline, ms a frame", "count"], rows)

    theirs, same, extra = 0, 0, 0
    for (_, a), (_, b) in zip(peers["OpenCV Haar"], peers["doortally Detector"], strict=True):
        a, b = ({tuple(box) for box in np.asarray(boxes).tolist()} for boxes in (a, b))
        theirs, same, extra = theirs + len(a), same + len(a & b), extra + len(b - a)
    print(f"Of OpenCV's {theirs} raw windows, Detector finds {same} and adds {extra}.\n")
    resolutions(grays)


if __name__ == "__main__":
    main()
