"""ChokePoint as passages: entries from the crowd clip through the node, exits from the labelled stills."""

import csv
from collections import Counter, defaultdict

import cv2

from doortally.body.clothes import load_clothes
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.node.sources import open_source
from doortally.occupancy.inputs import Passage, SiteSettings
from doortally.occupancy.site import Site
from doortally.protocol.tracks import Verdict
from support.hall import latest_matches

FPS = 30
# The stills have no clock in common with the clip, so everyone leaves this many seconds later.
LATER = 600


def _labels(path):
    with path.open() as file:
        return [
            (row, int(row["person"]), [float(row[key]) for key in "xywh"]) for row in csv.DictReader(file)
        ]


def entries(folder, pack):
    """Each passage, with the person whose labelled box its track was on most often."""
    boxes = defaultdict(list)
    for row, person, box in _labels(folder / "entry_crowd.csv"):
        boxes[int(row["frame"])].append((person, box))
    pipeline, reports, votes = Pipeline(pack), [], defaultdict(Counter)
    for frame in open_source(folder / "entry_crowd.mp4").frames(pipeline.wants):
        reports += pipeline.process(frame)
        for track in filter(lambda track: track.face, pipeline.tracks()):
            left, top, width, height = track.face
            for person, (x, y, w, h) in boxes[round(frame.time * FPS)]:
                if x <= left + width / 2 <= x + w and y <= top + height / 2 <= y + h:
                    votes[track.track][person] += width**2
    return [
        (
            max(votes[r.track], key=votes[r.track].get, default=None),
            Passage(
                f"in{r.track}",
                "entry",
                "front",
                "in",
                r.time,
                r.template,
                area="hall",
                since=r.since,
                clothes=r.clothes,
            ),
        )
        for r in reports + pipeline.finish()
        if isinstance(r, TrackClosed) and r.verdict is Verdict.PASSED
    ]


def _figure(picture, face):
    """Where the body below a face should be. In this crowd much of it is hidden, or out of the picture."""
    x, y, width, height = face
    rows = slice(max(round(y - 0.3 * height), 0), round(y + 7 * height))
    return picture[rows, max(round(x - width), 0) : round(x + 2 * width)]


def exits(folder, pack):
    """One passage for each person, from all their stills, at the time of the last."""
    shots, times = defaultdict(list), defaultdict(list)
    pictures = {path.name: cv2.imread(str(path)) for path in (folder / "exit_stills").iterdir()}
    for row, person, box in _labels(folder / "exit_stills.csv"):
        shots[person].append((pictures[row["file"]], box))
        times[person].append(LATER + int(row["file"][3:-4]) / FPS)
    return [
        (
            p,
            Passage(
                f"out{p}",
                "exit",
                "front",
                "out",
                max(t),
                pack.template(shots[p]),
                area="hall",
                since=min(t),
                clothes=load_clothes().describe([_figure(*shot) for shot in shots[p]]),
            ),
        )
        for p, t in sorted(times.items(), key=lambda item: max(item[1]))
    ]


def replay(passages, pack):
    """Every event, and for each person who left: whose entry they were given in the end, and how surely."""
    site, events, person_of, now = Site(SiteSettings(), pack, 0.0), [], {}, 0.0
    for person, passage in passages:
        now = max(now, passage.time)
        events += site.tick(now) + site.passage(passage, now)
        for event in events:
            if event.event_type in ("entered", "exited"):
                person_of.setdefault(event.visit if event.event_type == "entered" else event.id, person)
    events += site.flush(now)
    matches = latest_matches(events).items()
    return events, {person_of[id_]: (person_of.get(match.visit), match.confidence) for id_, match in matches}
