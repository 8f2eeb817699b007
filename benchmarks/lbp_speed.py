"""The LBP kernel beside scikit-image, and what shots, templates and scores cost. CPU time, one thread.

python benchmarks/lbp_speed.py [PACK]
"""

import sys
import time
import warnings

import face_data  # isort: skip

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

from doortally import load_pack
from doortally.face.lbp import SCALES, SIDE
from doortally.face.shots import MAX_SHOTS, BestShots
from doortally.lab.photos import read_photo
from doortally_kernels.lbp import BINS, GRID, add_histograms


def milliseconds(job, repeats):
    """The best of five batches."""
    job()
    batches = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(repeats):
            job()
        batches.append((time.process_time() - start) / repeats * 1e3)
    return min(batches)


def ours(pictures, points):
    out = np.zeros((len(SCALES), len(points), GRID * GRID, BINS), np.float32)
    for sums, picture, (radius, cell, _) in zip(out, pictures, SCALES, strict=True):
        add_histograms(picture, radius, cell, points, 1, sums)
    return out


def patterns(pictures):
    scales = zip(pictures, SCALES, strict=True)
    return [local_binary_pattern(picture, 8, radius, "nri_uniform") for picture, (radius, _, _) in scales]


def theirs(pictures, points):
    """One `bincount` a scale, the quickest way that numpy offers."""
    out = []
    for bins, (_, cell, _) in zip(patterns(pictures), SCALES, strict=True):
        side = GRID * cell
        left, top = np.floor(points - side / 2 + 1).astype(int).T
        patches = np.lib.stride_tricks.sliding_window_view(bins.astype(np.int32), (side, side))[top, left]
        cells = np.arange(len(points) * GRID * GRID).reshape(-1, GRID, 1, GRID, 1) * BINS
        counts = np.bincount(
            (patches.reshape(-1, GRID, cell, GRID, cell) + cells).ravel(), None, cells.size * BINS
        )
        out.append(np.sqrt(counts / cell**2).reshape(len(points), -1, BINS))
    return np.array(out)


def kernel(gray):
    aligned = cv2.GaussianBlur(cv2.resize(gray, (SIDE, SIDE)).astype(np.float32), (0, 0), 0.4)
    pictures = [cv2.GaussianBlur(aligned, (0, 0), blur) if blur else aligned for _, _, blur in SCALES]
    points = load_pack("lbp").backends[0].shape
    differing = np.abs(ours(pictures, points) ** 2 - theirs(pictures, points) ** 2).sum(axis=-1).mean() / 2
    fast = milliseconds(lambda: ours(pictures, points), 200)
    yield "our kernel", f"{fast:.3f}", f"{differing:.4%} of pixels fall in another bin"
    for name, job in (
        ("and numpy's histograms", lambda: theirs(pictures, points)),
        ("alone", lambda: patterns(pictures)),
    ):
        slow = milliseconds(job, 5)
        yield f"scikit-image's patterns {name}", f"{slow:.2f}", f"{slow / fast:.0f}× ours"


def templates(pack, pictures):
    finder = pack.finder
    grays = [cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) for picture in pictures]
    marks = [finder.central(gray) for gray in grays]
    views = [(picture, landmarks.box) for picture, landmarks in zip(pictures, marks, strict=True)]
    for count in (1, MAX_SHOTS):
        shots = finder.best_shots(views[:count])
        for name, job in (
            ("fuse", lambda s=shots: pack.fuse(s)),
            ("template", lambda n=count: pack.template(views[:n])),
        ):
            cost = milliseconds(job, 20)
            yield f"`{name}`, {len(shots)} shots", f"{cost:.2f}", f"{cost / len(shots):.2f} a shot"
    yield "`template`, no box", f"{milliseconds(lambda: pack.template([(pictures[0], None)]), 20):.2f}", ""
    held = BestShots()
    held.offer(grays[0], marks[0])
    yield (
        "`offer`, judged and refused",
        f"{milliseconds(lambda: held.offer(grays[0], marks[0]), 500):.3f}",
        "",
    )
    yield "`offer`, kept", f"{milliseconds(lambda: BestShots().offer(grays[0], marks[0]), 500):.3f}", ""
    random = np.random.default_rng(0)
    gallery, shots = (
        random.standard_normal((10_000, pack.dimensions), np.float32),
        random.integers(1, 6, 10_000),
    )
    yield (
        "1 × 10,000 scores",
        f"{milliseconds(lambda: pack.bayes.scores(gallery[:1], [3], gallery, shots), 10):.2f}",
        "",
    )


def main():
    warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
    pictures = [read_photo(photo.path) for photo in face_data.lfw()[0][:MAX_SHOTS]]
    pack = load_pack(*sys.argv[1:2])
    rows = [*kernel(cv2.cvtColor(pictures[0], cv2.COLOR_BGR2GRAY)), *templates(pack, pictures)]
    face_data.table(["job", "ms", ""], rows)


if __name__ == "__main__":
    main()
