"""What the accuracy benchmarks share: the data, its split, and tables. Import this before numpy."""

import logging
import os
import sys
from functools import cache
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

import numpy as np

from doortally.face.finder import FaceFinder
from doortally.lab.evaluation.pairs import dealt, locate, people_of, read_pairs
from doortally.lab.evaluation.verification import Tally, accuracy
from doortally.lab.photos import list_photos, person_key, person_numbers, read_photo
from doortally.system.progress import progress

logging.basicConfig(format="%(message)s", level=logging.INFO)

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("DOORTALLY_DATA", ROOT.parent / "shared" / "data"))
# Comparisons test on the people of these folds, and train on others.
TEST_FOLDS = {7, 8}


@cache
def lfw():
    """Every photo, every pair, and each pair's two photos."""
    if not DATA.is_dir():
        sys.exit(f"no test data in {DATA}: set DOORTALLY_DATA")
    photos, pairs = list_photos(DATA / "lfw"), read_pairs(DATA / "lfw" / "pairs.txt")
    return photos, pairs, locate(pairs, photos, DATA / "lfw" / "pairs.txt")


def split(most_each=30, *, singles=True):
    """Training photos, with `most_each` of a person at most, and the test people's photos."""
    photos, pairs, _ = lfw()
    tested = people_of(pairs, TEST_FOLDS)
    others = [photo for photo in photos if person_key(photo.person) not in tested]
    people = person_numbers(others)
    kept = first_few(people, most_each) & (singles | (np.bincount(people)[people] > 1))
    return [others[i] for i in np.flatnonzero(kept)], [p for p in photos if person_key(p.person) in tested]


def first_few(people, count):
    """Marks each person's first photos, in a list that keeps a person's photos together."""
    return np.arange(len(people)) - np.unique(people, return_index=True)[1][people] < count


class ListedPairs:
    """The test folds' pairs, as rows `a` and `b` of a list of photos."""

    def __init__(self, photos):
        photos_in_order, pairs, _ = lfw()
        self._pairs = dealt([pair for pair in pairs if pair.fold in TEST_FOLDS])
        row = {photo: i for i, photo in enumerate(photos)}
        self.a, self.b = np.array([(row[a], row[b]) for a, b in locate(self._pairs, photos_in_order, DATA)]).T

    def accuracy(self, scores):
        same, folds = zip(*((pair.same, pair.fold) for pair in self._pairs), strict=True)
        found = accuracy(np.asarray(scores, float), np.array(same), np.array(folds))
        return f"{found.mean:.2%} ± {found.standard_error:.2%}"


def faces_of(photos):
    """A face for each photo, or None."""
    finder = FaceFinder()
    return [finder.photo(read_photo(photo.path)) for photo in progress(photos, "Finding faces")]


def equal_error(scores, same):
    """Of scores on any scale."""
    spread = scores[np.isfinite(scores)].std()
    return (
        Tally()
        .add((scores - np.median(scores[np.isfinite(scores)])) * 20 / spread, same)
        .rates()
        .equal_error_rate
    )


def table(header, rows):
    """Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print(
            "| " + " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in row) + " |", flush=True
        )
