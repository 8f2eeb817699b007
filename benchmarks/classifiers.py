"""Joint Bayesian against other ways to judge a pair, on the same features.

    python benchmarks/classifiers.py PACK...

Each pack must have been trained without the people of folds 7 and 8, which are the test. The classifiers
learn from pairs of the other people, each given as the differences and products of 100 principal components.
"""

import sys
import time

from face_data import ListedPairs, faces_of, split, table  # isort: skip

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.svm import SVC

from doortally import load_pack
from doortally.face.features import join, unit
from doortally.lab.evaluation.gallery import seen_people
from doortally.lab.photos import person_numbers
from doortally.lab.training.scoring import fit_scoring

PAIRS_OF_EACH_KIND = 5000
CLASSIFIERS = {
    "RBF support vector machine": lambda: SVC(C=1),
    "boosted trees": lambda: HistGradientBoostingClassifier(max_iter=300, random_state=0),
    "random forest": lambda: RandomForestClassifier(150, min_samples_leaf=3, max_samples=0.5, random_state=0),
}


def training_pairs(people):
    """Same-person pairs come from people drawn evenly, so that the famous do not dominate."""
    random = np.random.default_rng(0)
    own = [rows for person in np.unique(people) if len(rows := np.flatnonzero(people == person)) > 1]
    same = [
        random.choice(own[i], 2, replace=False) for i in random.integers(len(own), size=PAIRS_OF_EACH_KIND)
    ]
    pairs = np.vstack([same, random.integers(len(people), size=(PAIRS_OF_EACH_KIND, 2))])
    return *pairs.T, people[pairs[:, 0]] == people[pairs[:, 1]]


def embedded(pack, faces):
    """An array for each back end, with zeros where there is no face."""
    one = np.ones(1, np.float32)
    return [
        np.array([b.embed([face], one) if face else np.zeros(b.dimensions, np.float32) for face in faces])
        for b in pack.backends
    ]


def judges(pack, train, people, test):
    """Each way's name, and a function that scores two lists of rows of `test`."""
    units = pack.project.units
    scoring = fit_scoring([part[:, None] for part in train], people, units)
    for name, project, bayes in (
        ("Joint Bayesian, as in the pack", pack.project, pack.bayes),
        ("Joint Bayesian, on these photos", scoring.projection, scoring.bayes),
    ):
        yield name, lambda a, b, v=project(test), model=bayes: model.paired(v[a], v[b])  # noqa: B008

    centres = [part.mean(axis=0) for part in train]
    train, test = join(train, centres, units), join(test, centres, units)
    yield "cosine", lambda a, b: (unit(test[a]) * unit(test[b])).sum(axis=1)
    pca = PCA(min(100, train.shape[1]), whiten=True, random_state=0).fit(train)
    train, white = unit(pca.transform(train)), unit(pca.transform(test))
    yield "cosine, whitened", lambda a, b: (white[a] * white[b]).sum(axis=1)

    def pair_features(x, y):
        # Trees cannot add up 100 products themselves, so they are given the sum too.
        return np.hstack([np.abs(x - y), x * y * 5, (x * y).sum(axis=1, keepdims=True)])

    first, second, same = training_pairs(people)
    for name, make in CLASSIFIERS.items():
        model = make().fit(pair_features(train[first], train[second]), same)
        decide = getattr(model, "decision_function", lambda rows, m=model: m.predict_proba(rows)[:, 1])
        yield name, lambda a, b, decide=decide: decide(pair_features(white[a], white[b]))


def main():
    packs = [load_pack(name) for name in sys.argv[1:]] or sys.exit(__doc__)
    train_photos, test_photos = split(most_each=10, singles=False)
    if any(seen_people(pack, test_photos) for pack in packs):
        sys.exit(__doc__)
    pairs = ListedPairs(test_photos)
    train_faces, test_faces = faces_of(train_photos), faces_of(test_photos)
    people = person_numbers(train_photos)[[face is not None for face in train_faces]]
    found = np.array([face is not None for face in test_faces])

    def rows():
        for pack in packs:
            train, test = embedded(pack, list(filter(None, train_faces))), embedded(pack, test_faces)
            for name, score in judges(pack, train, people, test):
                start = time.process_time()
                scores = np.where(found[pairs.a] & found[pairs.b], score(pairs.a, pairs.b), np.nan)
                cost = (time.process_time() - start) / len(scores) * 1e6
                yield pack.name, name, pairs.accuracy(scores), f"{cost:.1f}"

    print(f"trained on {len(people)} photos of {len(set(people))} people")
    table(["features", "judge", "accuracy", "µs a pair"], rows())


if __name__ == "__main__":
    main()
