"""How well clothes match exits to entries, on people whom the model has not seen, and what a vector costs.

    PYTHONPATH=tests python benchmarks/clothes.py alone
    PYTHONPATH=tests python benchmarks/clothes.py with-faces PACK
    PYTHONPATH=tests python benchmarks/clothes.py count PACK
    PYTHONPATH=tests python benchmarks/clothes.py cost

PACK must not have seen the people of LFW's folds 7 and 8.
"""

import sys
import time
from functools import partial

from face_data import DATA, table

# isort: split
import cv2
import numpy as np

from doortally.body.clothes import load_clothes
from doortally.face.pack import load_pack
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
    {"alone": alone, "with-faces": with_faces, "count": count, "cost": cost}[sys.argv[1]](*sys.argv[2:])
