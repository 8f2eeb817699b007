"""What decoding costs a node, in milliseconds of CPU time for each look, at ten looks a second.

    python benchmarks/decoding.py

"All" decodes every picture and converts each one that is looked at to colour, as a plain reader does. "Node"
leaves out what it can, and converts three person-sized patches a look. A figure is the least of three runs.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

from doortally.counting.pacing import INTERVAL
from doortally.node.sources import Capture, open_source

DATA = Path(os.environ.get("DOORTALLY_DATA", Path(__file__).parents[2] / "shared/data"))
CROWD = DATA / "chokepoint/entry_crowd.mp4"
# The first ten seconds of the crowd, as cameras code it.
CODINGS = {
    "H.264 with no B-frames, 10 a second": "-r 10 -c:v libx264 -preset veryfast -bf 0 -b:v 1M",
    "H.264 with no B-frames, 30 a second": "-c:v libx264 -preset veryfast -bf 0 -b:v 1M",
    "H.264 with B-frames, 30 a second": "-c:v libx264 -preset veryfast -bf 2 -b_strategy 0 -b:v 1M",
    "MJPEG, 30 a second": "-c:v mjpeg -q:v 5",
}


def play(path, interval, convert):
    """CPU seconds, and looks."""
    looks, began = [], time.thread_time()
    with open_source(path, capture=Capture(interval=interval)) as source:
        for frame in source.frames(lambda at: at >= (len(looks) - 0.25) * INTERVAL):
            convert(frame)
            looks.append(frame.time)
    return time.thread_time() - began, len(looks)


def patches(frame):
    height, width = frame.gray.shape
    for place in range(3):
        frame.patch((place * width / 4, height / 4, width / 5, height / 2), (32, 64))


def report(name, paths):
    costs = []
    for way in ((0, lambda frame: frame.colour()), (INTERVAL, patches)):
        runs = [min(play(path, *way) for _ in range(3)) for path in paths]
        costs.append(1000 * sum(seconds for seconds, _ in runs) / sum(looks for _, looks in runs))
    print(f"| {name} | {costs[0]:.2f} | {costs[1]:.2f} |", flush=True)


def main():
    print("| footage | all, ms | node, ms |\n|---|---|---|")
    report("the door clips", [path for path in (DATA / "doors").iterdir() if path.suffix != ".csv"])
    report("the crowd clip, which has no B-frames", [CROWD])
    with tempfile.TemporaryDirectory() as folder:
        for name, coding in CODINGS.items():
            path = Path(folder) / "clip.mkv"
            command = ["ffmpeg", "-v", "error", "-y", "-t", "10", "-i", CROWD, *coding.split(), path]
            subprocess.run(command, check=True)
            report(name, [path])


if __name__ == "__main__":
    main()
