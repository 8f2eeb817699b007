"""Two cameras side by side, made by cutting a real clip in two, against one camera on the whole clip.

    python benchmarks/side_by_side.py [DOOR ...]

Each view has half of the floor line, and sees a tenth of the picture past the seam. The door says
`views: side_by_side`, and the coordinator restarts half way through. The doors are those of
`passages/doors.csv` in the test data.
"""

import csv
import sys

from face_data import DATA, table  # isort: skip

import numpy as np

from doortally.config.services import AreaConfig
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.face.pack import load_pack
from doortally.node.sources import open_source
from doortally.occupancy.inputs import Passage, SiteSettings
from doortally.occupancy.site import Site

WIDE = ["metro_1", "yard_1", "threshold_1", "pavement_overhead", "hall_overhead", "roof_1", "mall_1"]
OVERLAP = 0.1
# Seconds between the frames that a node looks at.
INTERVAL = 0.1


def views(row):
    """Each one's left and right edge, as shares of the picture's width, and its doorway."""
    start, end, inside = np.array(f"{row['floor_line']},{row['inside']}".split(","), float).reshape(3, 2)
    seam = (start + end) / 2
    parts = {"whole": (0, 1, start, end), "left": (0, seam[0] + OVERLAP, start, seam)}
    parts["right"] = (seam[0] - OVERLAP, 1, seam, end)
    for name, (left, right, *line) in parts.items():
        points = (np.array([*line, (np.mean(line, 0)[0], inside[1])]) - (left, 0)) / (right - left, 1)
        first, second, inner = map(tuple, points.tolist())
        yield name, left, right, Doorway(floor_line=(first, second), inside=inner)


def passages(row, pack):
    """By view, its passages."""
    cameras = [(*view, Pipeline(pack, doorway, direction="both"), []) for *view, doorway in views(row)]
    with open_source(str(DATA / row["file"]), key="clip") as source:
        due = 0
        for frame in source.frames():
            if frame.time >= due - INTERVAL / 4:
                due, colour = max(due + INTERVAL, frame.time), frame.colour()
                for _, left, right, pipeline, reports in cameras:
                    gray, part = (
                        picture[:, round(left * picture.shape[1]) : round(right * picture.shape[1])].copy()
                        for picture in (frame.gray, colour)
                    )
                    reports += pipeline.process(Frame(gray, frame.time, part.copy))
    return {
        name: [
            each for each in reports + pipeline.finish() if isinstance(each, TrackClosed) and each.direction
        ]
        for name, _, _, pipeline, reports in cameras
    }


def counted(tracks, pack):
    """How many passages a coordinator makes of these cameras' tracks."""
    settings, store, total = SiteSettings({"hall": AreaConfig()}, views={"door": "side_by_side"}), {}, 0
    site = Site(settings, pack, 0.0)
    seen = sorted(((camera, track) for camera in tracks for track in tracks[camera]), key=lambda p: p[1].time)
    for number, (camera, track) in enumerate(seen):
        if number == len(seen) // 2:
            site = Site(settings, pack, track.time, store)
        looks = {"template": track.template, "clothes": track.clothes, "along": track.along}
        passage = Passage(
            str(number), camera, "door", track.direction, track.time, area="hall", since=track.since, **looks
        )
        total += sum(event.event_type in ("entered", "exited") for event in site.passage(passage, track.time))
        store = {key: value for key, value in (store | site.changes().records).items() if value is not None}
    return total


def main():
    with (DATA / "passages/doors.csv").open() as file:
        doors = {row["door"]: row for row in csv.DictReader(file)}
    pack, rows = load_pack("lbp"), []
    for name in sys.argv[1:] or WIDE:
        tracks = passages(doors[name], pack)
        whole = len(tracks.pop("whole"))
        rows.append((name, whole, len(tracks["left"]), len(tracks["right"]), counted(tracks, pack)))
    total = ("all", *np.sum([row[1:] for row in rows], axis=0).tolist())
    table(["door", "the whole clip", "left view", "right view", "side by side"], [*rows, total])


if __name__ == "__main__":
    main()
