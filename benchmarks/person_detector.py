"""The person detector beside FastestDet: accuracy on photos that training leaves out, and CPU time.

python benchmarks/person_detector.py DATA [NETWORK.tflite]

FastestDet sees colour at 352x352, and ours sees grey with a longer side of 256 or 352. Timing the peer needs
`pip install onnxruntime`.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from doortally.counting.detect.people import LEAST_SCORE, PersonDetector
from doortally.lab.training.people.photos import fastestdet_people, overlaps, read_boxes


def average_precision(found, truths):
    """At an overlap of a half. `found` has rows of corners and score for each photo, best first."""
    verdicts = []
    for rows, boxes in zip(found, truths, strict=True):
        corners, free = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), np.ones(len(boxes))
        for row in rows:
            fits = overlaps(row[:4], corners) * free
            verdicts.append((row[4], fits.max() >= 0.5))
            free[fits.argmax()] *= fits.max() < 0.5
    hits = np.array([hit for _, hit in sorted(verdicts, key=lambda verdict: -verdict[0])])
    precision = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return precision[hits].sum() / sum(map(len, truths))


def ours(detector, bgr, side):
    scale = side / max(bgr.shape)
    grey = cv2.resize(
        cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    rows = detector.detect(grey)
    return np.column_stack([rows[:, :2] / scale, (rows[:, :2] + rows[:, 2:4]) / scale, rows[:, 4]])


def milliseconds(job):
    times = []
    for _ in range(200):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * np.median(times)


def main(data, *network):
    cv2.setNumThreads(1)
    detector, peer_file = PersonDetector(*network), str(data / "peers" / "FastestDet.onnx")
    peer = cv2.dnn.readNetFromONNX(peer_file)
    held_out = read_boxes(data / "people", held_out=True)
    for folder in ("pennfudan", "web"):
        truths = {path: boxes for path, boxes in held_out.items() if path.parent.name == folder}
        photos = [cv2.imread(str(path)) for path in truths]
        for name, find in (
            ("ours at 256", lambda bgr: ours(detector, bgr, 256)),
            ("ours at 352", lambda bgr: ours(detector, bgr, 352)),
            ("FastestDet", lambda bgr: fastestdet_people(peer, bgr, LEAST_SCORE)),
        ):
            precision = average_precision(map(find, photos), truths.values())
            print(f"{folder}, {len(photos)} photos, {name}: average precision {precision:.2f}")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(peer_file, options)
    feed = {session.get_inputs()[0].name: cv2.dnn.blobFromImage(photos[0], 1 / 255, (352, 352))}
    print(f"FastestDet's network at 352x352: {milliseconds(lambda: session.run(None, feed)):.2f} ms")
    for width, height in ((128, 96), (256, 192), (640, 480)):
        grey = cv2.resize(photos[0][..., 1], (width, height))
        print(f"ours at {width}x{height}: {milliseconds(lambda grey=grey: detector.detect(grey)):.2f} ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
