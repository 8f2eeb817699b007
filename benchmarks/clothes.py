"""How well clothes match exits to entries, on people whom the model has not seen, and what a vector costs.

    PYTHONPATH=tests python benchmarks/clothes.py alone
    PYTHONPATH=tests python benchmarks/clothes.py with-faces PACK
    PYTHONPATH=tests python benchmarks/clothes.py count PACK
    PYTHONPATH=tests python benchmarks/clothes.py doors
    PYTHONPATH=tests python benchmarks/clothes.py cost

PACK must not have seen the people of LFW's folds 7 and 8.
"""

import csv
import sys
import time
from collections import defaultdict
from functools import partial
from unittest.mock import patch

from crowd import PACK, looks
from face_data import DATA, table

# isort: split
import cv2
import numpy as np

from doortally.body.clothes import greyed, load_clothes
from doortally.body.crops import BestCrops
from doortally.counting import pipeline as stages
from doortally.counting.reports import TrackClosed
from doortally.face.pack import load_pack
from doortally.lab.doors import read_doors
from doortally.lab.evaluation.site import evaluate
from doortally.lab.evaluation.site_report import as_text, people_in
from doortally.lab.photos import read_photo
from doortally.lab.simulation.day import Plan, simulate
from support.market import described, dressed, faceless, held_out

FOLDS = 3
FIGURES = ["exits with the right entry", "wrong matches", "confidence 0.9 or more", "of which right"]
warm = partial(cv2.transform, m=np.diag([0.8, 1, 1.2]))


def row(name, days, pack):
    found = evaluate(days, pack)[0].doortally
    return name, found.right, f"{found.wrong_matches:.1f}", found.sure, found.sure_and_right or ""


def alone():
    pack, folds = load_pack(scoring_only=True), [held_out(DATA, fold, FOLDS) for fold in range(FOLDS)]
    usual = [described(*fold) for fold in folds]
    warmer = [described(*fold, warm) for fold in folds]
    single = [described(model, [[crops[:1] for crops in each] for each in people]) for model, people in folds]

    def days(count, entering=usual, leaving=usual, **plan):
        for seed in range(count):
            yield dressed(faceless(seed, **plan), entering[seed % FOLDS], seed, leaving=leaving[seed % FOLDS])

    cases = {
        "a crowd of 25": days(60, visits=25, crowd=True),
        "a crowd of 100": days(30, visits=100, crowd=True),
        "100, with 20% more red and less blue at the exit": days(30, leaving=warmer, visits=100, crowd=True),
        "25, with one crop a passage": days(60, single, single, visits=25, crowd=True),
        "a day with 26 inside": days(9, visits=300),
        "the same, with 5% missed each way": days(9, visits=300, missed_in=0.05, missed_out=0.05),
    }
    table(["by clothes alone", *FIGURES], (row(name, each, pack) for name, each in cases.items()))


def with_faces(pack_name):
    pack = load_pack(pack_name)
    faces = people_in(DATA / "lfw", None, "7,8", pack)
    # A rush needs more outfits than a third of the people have.
    model, people = held_out(DATA, 0, 2)
    outfits = described(model, people)
    single = described(model, [[[crop] for crops in each for crop in crops] for each in people])
    days = [simulate(Plan(), faces, seed) for seed in range(6)]
    cases = {
        "faces alone": lambda day, _: day,
        "faces and clothes": lambda day, seed: dressed(day, outfits, seed),
        "30% leave in other clothes": lambda day, seed: dressed(day, outfits, seed, changed=0.3),
        "half wear one outfit": lambda day, seed: dressed(day, outfits[1:141] + [outfits[0]] * 140, seed),
        "all wear one outfit": lambda day, seed: dressed(day, [outfits[seed]], seed),
        "the same, with one crop a passage": lambda day, seed: dressed(day, [single[seed]], seed),
    }
    rows = (row(name, map(dress, days, range(len(days))), pack) for name, dress in cases.items())
    table(["a day with 86 inside", *FIGURES], rows)


def count(pack_name):
    """The count's error at a walk-in site that runs for 20 days with 5% missed each way."""
    pack, plan = load_pack(pack_name), Plan(missed_in=0.05, missed_out=0.05)
    faces, outfits = people_in(DATA / "lfw", None, "7,8", pack), described(*held_out(DATA, 0, 2))
    days = (dressed(simulate(plan, faces, seed), outfits, seed) for seed in range(700, 720))
    print(as_text(evaluate(days, pack, one_site=True)[0]))


def passages(door):
    """Each counted passage, with every view that its track was offered."""
    views, offer_figures = defaultdict(list), stages.offer_figures

    def note(frame, sightings):
        offers = []
        with patch.object(BestCrops, "offer", lambda _, *offer: offers.append(offer)):
            offer_figures(frame, sightings)
        for track, (when, quality, cut) in zip(sightings, offers, strict=True):
            views[track.number].append((when, quality, cut()))

    pipeline = stages.Pipeline(PACK, door.doorway, direction="both", faces=False)
    with patch.object(stages, "offer_figures", note):
        reports = [report for frame in looks(door.file) for report in pipeline.process(frame)]
    closed = (one for one in reports + pipeline.finish() if isinstance(one, TrackClosed))
    return [(one, views[one.track]) for one in closed if one.direction]


def vector(views, change=np.asarray):
    crops = BestCrops()
    for when, quality, crop in views:
        crops.offer(when, quality, partial(change, crop))
    return load_clothes().describe(crops.best())


def likenesses(rows, columns):
    """Vectors of two models are not compared, and so never come first."""
    return np.array([[a.vector @ b.vector if a.pack == b.pack else -1 for b in columns] for a in rows])


def doors():
    """At real doors: each track's views past the line against every track's of that scene before the line."""
    # Where two lines cross one clip, the second would bring the same people again.
    found = {door.name: (door, passages(door)) for door in read_doors(DATA) if door.name != "pets_2"}
    scenes, totals = defaultdict(list), defaultdict(int)
    for door, passed in found.values():
        for one, views in passed:
            sides = [[view for view in views if (view[0] < one.time) == early] for early in (True, False)]
            if all(map(vector, sides)):
                scenes[door.scene, door.use, door.view == "overhead"].append(sides)
    for (_, use, overhead), tracks in scenes.items():
        if len(tracks) > 1:
            row = [len(tracks), 1]
            for change in (np.asarray, greyed):
                scores = likenesses(*([vector(sides[n], change) for sides in tracks] for n in (0, 1)))
                row.append(np.sum(scores.argmax(axis=0) == np.arange(len(tracks))))
            totals[f"{use}, {'overhead' if overhead else 'level or oblique'}"] += np.array(row)
    rows = (
        (name, n, count, colour / n, grey / n) for name, (n, count, colour, grey) in sorted(totals.items())
    )
    table(["views", "tracks", "scenes", "own track first", "the same, in grey"], rows)
    table(["the same people in and out", "pairs counted", "most alike"], returning(found))


def returning(found):
    """Clips in which two people both enter and leave. Each exit chooses between the two entries."""
    with (DATA / "passages" / "passages.csv").open() as file:
        labels = [row for row in csv.DictReader(file) if row["person"]]
    for name in dict.fromkeys(row["door"] for row in labels):
        (door, passed), seen = found[name], {"in": {}, "out": {}}
        for row in (row for row in labels if row["door"] == name):
            near = [(abs(one.time - float(row["time"])), views) for one, views in passed
                    if one.direction == row["direction"]]  # fmt: skip
            gap, views = min(near, key=lambda pair: pair[0], default=(np.inf, None))
            if gap <= min(door.slack, 1.5):
                seen[row["direction"]][row["person"]] = vector(views)
        both = [person for person in seen["in"] if person in seen["out"]]
        if len(both) > 1:
            scores = likenesses(*([seen[way][person] for person in both] for way in seen))
            yield name, len(both), int(np.sum(scores.argmax(axis=0) == np.arange(len(both))))


def cost():
    crops = [read_photo(path) for path in sorted((DATA / "market").glob("*/*.jpg"))[:2000]]
    model, seconds = load_clothes(), []
    for first in range(0, len(crops), 4):
        start = time.thread_time()
        vector = model.describe(crops[first : first + 4])
        seconds.append(time.thread_time() - start)
    median, high = 1000 * np.percentile(seconds, [50, 99])
    print(f"four crops: {median:.2f} ms, {high:.2f} at the 99th percentile; {len(vector.to_bytes())} bytes")


if __name__ == "__main__":
    {"alone": alone, "with-faces": with_faces, "count": count, "doors": doors, "cost": cost}[sys.argv[1]](
        *sys.argv[2:]
    )
