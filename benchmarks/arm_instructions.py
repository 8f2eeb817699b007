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
from itertools import islice
from pathlib import Path

os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("DOORTALLY_DATA", ROOT.parent / "shared/data")).resolve()
FPS = 30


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


def doors(files):
    """a look at the first 15 s of each scene's first clip, without decoding"""
    sys.path.append(os.environ["PEER"])
    import onnxruntime

    from doortally import load_pack
    from doortally.counting.frames import Frame
    from doortally.counting.pipeline import Pipeline

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(DATA / "peers/FastestDet.onnx", settings)
    blob = {session.get_inputs()[0].name: np.zeros((1, 3, 352, 352), np.float32)}
    session.run(None, blob)
    count("FastestDet", lambda: f"{session.run(None, blob)[0].size} outputs")

    pack = load_pack("lbp")
    for file in files:
        doorway, times, grays = pickle.loads(file.read_bytes())
        pipeline = Pipeline(pack, doorway, direction="both")
        frames = [Frame(gray, at, cv2.merge([gray] * 3).view) for at, gray in zip(times, grays, strict=True)]
        pipeline.process(frames.pop(0))
        count(file.stem, lambda p=pipeline, f=frames: f"{len(list(map(p.process, f)))} looks", len(frames))


def decode(folder):
    """Decoded here, since the emulator would take hours over it."""
    from crowd import CROWD, looks, read

    from doortally.lab.doors import read_doors

    (folder / "crowd").write_bytes(pickle.dumps(read(CROWD)))
    for door in {door.scene: door for door in read_doors(DATA)[::-1]}.values():
        frames = islice(looks(door.file), 150)
        times, grays = zip(*((frame.time, frame.gray.copy()) for frame in frames), strict=True)
        (folder / f"{door.scene}.door").write_bytes(pickle.dumps((door.doorway, times, grays)))


JOBS = {job.__name__: job for job in (haar, lbp, node, doors)}


def main(names):
    with tempfile.TemporaryDirectory() as folder:
        decode(Path(folder))
        command = ["benchmarks/arm/python.sh", __file__, "--guest", folder, *names]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as guest:
            for name in names:
                report(name, guest.stdout, len(list(Path(folder).glob("*.door"))) if name == "doors" else 1)


def report(name, lines, ours):
    costs, weights = [], []
    for _ in range(1 + ours):
        before, after, (label, repeats, found) = (
            json.loads(next(lines, None) or sys.exit(1)) for _ in range(3)
        )
        if not costs:
            print(f"{name}: {JOBS[name].__doc__}")
        costs.append((after - before) / repeats)
        weights.append(repeats)
        print(
            f"  {label:22} {costs[-1] / 1e6:8.2f} million  {costs[-1] / costs[0]:6.3f}x  {found}", flush=True
        )
    if ours > 1:
        mean = np.average(costs[1:], weights=weights[1:])
        print(f"  {'all looks':22} {mean / 1e6:8.2f} million  {mean / costs[0]:6.3f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--guest"]:
        folder = Path(sys.argv[2])
        for job in sys.argv[3:]:
            if job == "doors":
                doors(sorted(folder.glob("*.door")))
            else:
                JOBS[job](pickle.loads((folder / "crowd").read_bytes()))
    elif set(sys.argv[1:]) <= JOBS.keys():
        main(sys.argv[1:] or list(JOBS))
    else:
        sys.exit(__doc__)
