"""The `lbp` pack on every fold of LFW, trained afresh each time without that fold's people.

    python benchmarks/lfw_folds.py [--out build/folds]

Each fold's pack is written to disk, loaded as a user would, and given the raw photos.
"""

import argparse
from pathlib import Path

from face_data import ROOT, lfw, table  # isort: skip

import numpy as np

from doortally import load_pack
from doortally.lab.evaluation.gallery import describe, seen_people
from doortally.lab.evaluation.pairs import people_of
from doortally.lab.evaluation.verification import Tally, accuracy
from doortally.lab.photos import person_key, person_numbers
from doortally.lab.training.lbp import LbpTrainer
from doortally.lab.training.packs import choose, fit_lbp, write_lbp


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "folds")
    arguments = parser.parse_args()
    everything, pairs, located = lfw()
    photos = choose(everything)
    trainer = LbpTrainer.of(photos, choose(everything, without=people_of(pairs)))
    photos = [photos[i] for i in trainer.found]
    people, keys = person_numbers(photos), [person_key(photo.person) for photo in photos]
    folds, same = np.array([pair.fold for pair in pairs]), np.array([pair.same for pair in pairs])

    scores = np.empty(len(pairs))
    for fold in np.unique(folds):
        folder = arguments.out / f"fold-{fold}"
        rows = np.flatnonzero(~np.isin(keys, list(people_of(pairs, {fold}))))
        features, scoring = fit_lbp(trainer, rows, people)
        write_lbp(folder, "lbp", features, scoring, [photos[row] for row in rows])

        own = [located[i] for i in np.flatnonzero(folds == fold)]
        row = {photo: i for i, photo in enumerate(dict.fromkeys(photo for pair in own for photo in pair))}
        pack = load_pack(folder)
        assert seen_people(pack, list(row)) == 0
        described = describe(pack, list(row))
        scores[folds == fold] = described.paired(*np.array([(row[a], row[b]) for a, b in own]).T)

    found = accuracy(scores, same, folds)
    table(["fold", "accuracy"], enumerate(found.folds, 1))
    print(f"\nmean {found.mean:.2%} ± {found.standard_error:.2%}, at a threshold near {found.threshold:+.1f}")
    print(f"equal error rate {Tally().add(scores, same).rates().equal_error_rate:.2%}")
    print(f"{np.isnan(scores).sum()} of {len(scores)} pairs lack a face, and count as errors")


if __name__ == "__main__":
    main()
