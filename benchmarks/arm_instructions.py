"""How many arm64 instructions doortally and its peers take for the same work, on an emulated Cortex-A53.

    python benchmarks/arm_instructions.py [haar] [lbp] [node] [doors]

Instructions are not time: they leave out caches and stalls, and one NEON instruction counts as one. But they
repeat from run to run whatever the machine is doing, and they show whether tuning on x86-64 also serves ARM.
It runs the code that the Debian package holds, and needs gcc besides what `make test-arm` needs.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("DOORTALLY_DATA", ROOT.parent / "shared/data")).resolve()
FPS = 30
RUN_UP, COUNTED = 12, 30  # looks at each door


def count(name, work, repeats=1):
    """The plugin prints its total at each getppid(). The line after those two says what lay between."""
    os.getppid()
    found = work()
    os.getppid()
    print(json.dumps([name, repeats, found]), flush=True)


def haar(frames):
    """a frame of 800x600, at factor 1.15 from 40 px"""
    from doortally import Detector
    from doortally.face.cascade import stock_cascade

    theirs, ours = cv2.CascadeClassifier(str(stock_cascade())), Detector(min_neighbors=0)
    chosen = np.array(frames[200::200])
    for name, detect in (
        ("cv2.CascadeClassifier", lambda gray: theirs.detectMultiScale(gray, 1.15, 0, minSize=(40, 40))),
        ("Detector", ours.detect),
    ):
        detect(chosen[0])
        count(name, lambda d=detect: f"{sum(len(d(gray)) for gray in chosen)} windows", len(chosen))


def lbp(frames):
    """one aligned face: every scale and landmark"""
    from skimage.feature import local_binary_pattern

    from doortally.face.landmarks import NAMES
    from doortally.face.lbp import SCALES, SIDE
    from doortally_kernels.lbp import BINS, GRID, add_histograms

    picture = np.array(frames[400][200 : 200 + SIDE, 300 : 300 + SIDE])
    points = np.random.default_rng(0).integers(45, SIDE - 45, (len(NAMES), 2))

    def theirs():
        sums = []
        for radius, cell, _ in SCALES:
            bins = local_binary_pattern(picture, 8, radius, "nri_uniform").astype(np.intp)
            cells = np.arange(GRID * GRID).reshape(GRID, GRID).repeat(cell, 0).repeat(cell, 1) * BINS
            for x, y in points - GRID * cell // 2 + 1:
                patch = bins[y : y + GRID * cell, x : x + GRID * cell] + cells
                sums.append(np.sqrt(np.bincount(patch.ravel(), minlength=GRID * GRID * BINS) / cell**2))
        return f"sum {np.sum(sums):.0f}"

    def ours():
        sums = np.zeros((len(SCALES), len(points), GRID * GRID, BINS), np.float32)
        for out, (radius, cell, _) in zip(sums, SCALES, strict=True):
            add_histograms(picture.astype(np.float32), radius, cell, points.astype(np.float32), 1, out)
        return f"sum {sums.sum():.0f}"

    for name, work in (("scikit-image", theirs), ("add_histograms", ours)):
        work()
        count(name, work)


def node(frames):
    """a look at the crowd clip, without decoding"""
    from doortally import load_pack
    from doortally.counting.frames import Frame
    from doortally.counting.pacing import INTERVAL
    from doortally.counting.pipeline import Pipeline
    from doortally.counting.reports import TrackClosed
    from doortally.protocol.tracks import Verdict

    yunet = cv2.FaceDetectorYN.create(str(DATA / "peers/yunet_n_320_320.onnx"), "", (320, 240))
    chosen = [cv2.cvtColor(cv2.resize(gray, (320, 240)), cv2.COLOR_GRAY2BGR) for gray in frames[200::200]]
    yunet.detect(chosen[0])
    count("YuNet, 320x240", lambda: f"{len([yunet.detect(bgr) for bgr in chosen])} frames", len(chosen))

    pipeline = Pipeline(load_pack("lbp"))

    def ours():
        reports = []
        for number, gray in enumerate(frames):
            if pipeline.wants(number / FPS):
                reports += pipeline.process(Frame(gray, number / FPS, gray.copy))
        closed = [report for report in reports + pipeline.finish() if isinstance(report, TrackClosed)]
        return f"{sum(report.verdict is Verdict.PASSED for report in closed)} passages"

    count("whole node", ours, len(frames) / (FPS * INTERVAL))


def doors(clips):
    """a look at the door clips, over three seconds in the middle of each scene, without decoding"""
    sys.path.append(os.environ["PEER"])
    import onnxruntime

    from doortally import load_pack
    from doortally.counting.frames import Frame
    from doortally.counting.pacing import INTERVAL
    from doortally.counting.pipeline import Pipeline

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(DATA / "peers/FastestDet.onnx", settings)
    blob = {session.get_inputs()[0].name: cv2.dnn.blobFromImage(clips[0][2][0][1], 1 / 255, (352, 352))}
    session.run(None, blob)
    count("FastestDet", lambda: f"{session.run(None, blob)[0].size} outputs")

    pack = load_pack("lbp")
    for name, doorway, pictures in clips:
        pipeline = Pipeline(pack, doorway, direction="both")

        def look(numbers, pipeline=pipeline, pictures=pictures):
            for number in numbers:
                gray, colour = pictures[number]
                pipeline.process(Frame(gray, number * INTERVAL, colour.view))
            return ""

        look(range(RUN_UP))
        count(name, partial(look, range(RUN_UP, len(pictures))), len(pictures) - RUN_UP)


def door_clips():
    """One door of each scene: its doorway, and the middle of its clip in grey and in colour."""
    from crowd import looks

    from doortally.lab.doors import read_doors

    for scene, door in {door.scene: door for door in read_doors(DATA)}.items():
        frames = looks(door.file)
        middle = frames[max(len(frames) // 2 - RUN_UP - COUNTED // 2, 0) :][: RUN_UP + COUNTED]
        yield scene, door.doorway, [(frame.gray.copy(), frame.colour()) for frame in middle]


JOBS = {job.__name__: job for job in (haar, lbp, node, doors)}


def main(names):
    from crowd import CROWD, read

    with tempfile.NamedTemporaryFile() as file:
        # Decoded here, since the emulator would take minutes over it.
        clips = list(door_clips())
        pickle.dump((read(CROWD), clips), file)
        file.flush()
        command = ["benchmarks/arm/python.sh", __file__, "--guest", file.name, *names]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as guest:
            for name in names:
                report(name, guest.stdout, len(clips) if name == "doors" else 1)


def report(name, lines, ours):
    costs = []
    for _ in range(1 + ours):
        before, after, (label, repeats, found) = (
            json.loads(next(lines, None) or sys.exit(1)) for _ in range(3)
        )
        if not costs:
            print(f"{name}: {JOBS[name].__doc__}")
        costs.append((after - before) / repeats)
        print(
            f"  {label:22} {costs[-1] / 1e6:8.2f} million  {costs[-1] / costs[0]:6.3f}x  {found}", flush=True
        )
    if ours > 1:
        print(f"  {'mean':22} {np.mean(costs[1:]) / 1e6:8.2f} million  {np.mean(costs[1:]) / costs[0]:6.3f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--guest"]:
        crowd, clips = pickle.loads(Path(sys.argv[2]).read_bytes())
        for job in sys.argv[3:]:
            JOBS[job](clips if job == "doors" else crowd)
    elif set(sys.argv[1:]) <= JOBS.keys():
        main(sys.argv[1:] or list(JOBS))
    else:
        sys.exit(__doc__)
