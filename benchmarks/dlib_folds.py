"""The imported `dlib-resnet` on every fold of LFW, its scoring fitted each time without that fold's people.

    python benchmarks/dlib_folds.py [--cache build/dlib-embeddings.npz] [--out build/dlib-fair]

Faces are found in the raw photos, and a pair that lacks one counts as an error. `--out` gets the pack fitted
without folds 7 and 8, for `doortally eval`. The embeddings are kept in `--cache`: delete it to start afresh.
"""

import argparse
import shutil
from pathlib import Path

from face_data import ROOT, TEST_FOLDS, lfw  # isort: skip

import numpy as np

from doortally import load_pack
from doortally.lab.evaluation.pairs import people_of
from doortally.lab.evaluation.verification import accuracy
from doortally.lab.importing.dlib_recipe import fit_dlib_scoring
from doortally.lab.photos import person_digest, person_key, person_numbers
from doortally.lab.training.packs import embed_photos, write_pack


def name(photo):
    return f"{photo.person}/{photo.path.name}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "dlib-embeddings.npz")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "dlib-fair")
    arguments, pack = parser.parse_args(), load_pack("dlib-resnet")
    photos, pairs, located = lfw()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if not arguments.cache.exists():
        (embeddings,), used = embed_photos(pack.backends, photos)
        np.savez(arguments.cache, files=[name(photo) for photo in used], dlib=embeddings)
    with np.load(arguments.cache) as saved:
        row, embeddings = {file: i for i, file in enumerate(saved["files"])}, saved["dlib"]
    photos = [photo for photo in photos if name(photo) in row]
    people, keys = person_numbers(photos), np.array([person_key(photo.person) for photo in photos])

    def without(folds):
        rows = ~np.isin(keys, list(people_of(pairs, folds)))
        return fit_dlib_scoring(embeddings[rows], people[rows]), keys[rows].tolist()

    folds, same = np.array([pair.fold for pair in pairs]), np.array([pair.same for pair in pairs])
    rows = np.array([[row.get(name(photo), -1) for photo in pair] for pair in located])
    scores = np.full((2, len(pairs)), np.nan)
    for fold in np.unique(folds):
        scoring, chosen = without({fold})[0], (folds == fold) & (rows >= 0).all(axis=1)
        for copy in (0, 1):
            a, b = (scoring.projection([embeddings[side, copy]]) for side in rows[chosen].T)
            scores[copy, chosen] = scoring.bayes.scores(a, np.ones(len(a)), b, np.ones(len(b))).diagonal()
    for label, own in zip(("as photographed", "degraded to doorway quality"), scores, strict=True):
        found = accuracy(own, same, folds)
        print(
            f"{label}: {found.mean:.2%} ± {found.standard_error:.2%}, threshold near {found.threshold:+.1f}"
        )
    print(f"{np.isnan(scores[0]).sum()} of {len(pairs)} pairs lack a face, and count as errors")

    scoring, seen = without(TEST_FOLDS)
    shutil.copy(pack.manifest.features[0].path(pack.folder), arguments.out)
    write_pack(arguments.out, pack.manifest, scoring, set(map(person_digest, seen)))


if __name__ == "__main__":
    main()
