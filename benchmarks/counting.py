"""Passages counted with no line, on real footage as other cameras would show it, and with the faces hidden.

python benchmarks/counting.py
"""

from crowd import CROWD, ENTRANT, labels, read, ways, yunet  # isort: skip

import cv2
import numpy as np
from face_data import DATA, table

RANDOM = np.random.default_rng(0)


def resized(*size):
    return lambda gray: cv2.resize(gray, size, interpolation=cv2.INTER_AREA)


def compressed(gray):
    return cv2.imdecode(cv2.imencode(".jpg", gray, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], cv2.IMREAD_GRAYSCALE)


# How many frames make one, the rate at which those play, and what is done to each.
CHANGES = {
    "as filmed": (1, 30, np.asarray),
    "mirrored": (1, 30, lambda gray: cv2.flip(gray, 1)),
    "7.5 frames a second": (4, 7.5, np.asarray),
    "5 frames a second": (6, 5, np.asarray),
    "4.3 frames a second": (7, 30 / 7, np.asarray),
    "walking 1.5 times as fast": (1, 45, np.asarray),
    "640x480": (1, 30, resized(640, 480)),
    "400x300": (1, 30, resized(400, 300)),
    "squeezed to 400x600": (1, 30, resized(400, 600)),
    "brightness 40%": (1, 30, lambda gray: cv2.convertScaleAbs(gray, alpha=0.4)),
    "noise of 5 grey levels": (
        1,
        30,
        lambda gray: cv2.add(gray, RANDOM.normal(0, 5, gray.shape), dtype=cv2.CV_8U),
    ),
    "JPEG quality 25": (1, 30, compressed),
    "black bars at the sides": (
        1,
        30,
        lambda gray: cv2.copyMakeBorder(gray, 0, 0, 133, 133, cv2.BORDER_CONSTANT),
    ),
}


def covered(grays, known=()):
    """The frames with every face blanked, and with every nose and mouth under a pale mask."""
    network = yunet((400, 300), 0.5)
    blanked, masked = [gray.copy() for gray in grays], [gray.copy() for gray in grays]
    for n, gray in enumerate(grays):
        faces = network.detect(cv2.cvtColor(cv2.resize(gray, (400, 300)), cv2.COLOR_GRAY2BGR))[1]
        found = [] if faces is None else (faces[:, :4] * 2).astype(int).tolist()
        for x, y, width, height in found + (known[n] if known else []):
            if (face := gray[max(y, 0) : y + height, max(x, 0) : x + width]).size:
                skin, middle = float(np.median(face)), x + width / 2
                cv2.ellipse(blanked[n], ((middle, y + 0.55 * height), (width, 0.9 * height), 0), skin, -1)
                cv2.ellipse(
                    masked[n], ((middle, y + 0.76 * height), (0.9 * width, height / 2), 0), 1.6 * skin, -1
                )
    return blanked, masked


def main():
    crowd = read(CROWD)
    rows = []
    for name, (every, fps, change) in CHANGES.items():
        # A node looks at one frame in three, so each starting frame shows it different pictures.
        rows.append(
            [name, ", ".join(str(len(ways(map(change, crowd[first::every]), fps))) for first in range(3))]
        )
    table(["the crowd of 24", "passages, from frame 0, 1 and 2"], rows)

    crowd, entrant, truth = crowd[::3], read(ENTRANT, 2), labels()
    crowd_blanked, crowd_masked = covered(crowd, [truth[3 * n] for n in range(len(crowd))])
    entrant_blanked, entrant_masked = covered(entrant)
    clips = [
        ("crowd", 24, crowd),
        ("crowd, masks drawn on", 24, crowd_masked),
        ("crowd, faces blanked", 24, crowd_blanked),
        ("crowd, played backwards", 0, crowd[::-1]),
        ("one entrant", 1, entrant),
        ("one entrant, mask drawn on", 1, entrant_masked),
        ("one entrant, face blanked", 1, entrant_blanked),
        ("people from behind", 0, read(DATA / "intel/people_from_behind.mp4")),
        ("bottles", 0, read(DATA / "intel/bottles.mp4", 3)),
    ]
    rows = []
    for name, true, clip in clips:
        both = ways(clip, 10, direction="both")
        one_way = (len(ways(clip, 10, hidden_faces=hidden)) for hidden in (True, False))
        rows.append([name, true, *one_way, f"{both.count('in')}, {both.count('out')}"])
    table(["footage", "come towards the camera", "in", "in, without hidden_faces", "both: in, out"], rows)


if __name__ == "__main__":
    main()
