"""The network packs that ship, and the fits behind them."""

import numpy as np
import pytest

from doortally import load_pack
from doortally.lab.photos import read_photo
from doortally.lab.training.fusion import fuse_scorings
from doortally.lab.training.packs import fit_networks

PEOPLE = np.repeat(np.arange(600), 3)


def drawn(rng, identities, empty=0):
    """(photos, one copy, k) embeddings of `PEOPLE`, with `empty` dimensions that hold next to nothing."""
    full = identities[PEOPLE] + rng.normal(size=(len(PEOPLE), identities.shape[1]))
    return np.hstack([full, rng.normal(0, 0.01, (len(PEOPLE), empty))]).astype(np.float32)[:, None]


def accuracy(scoring, embeddings):
    """At a score of 0, which is only the best threshold if the scores are true odds."""
    vectors = scoring.projection(embeddings)[:, 0]
    same, other = (scoring.bayes.paired(vectors[::3], np.roll(vectors[1::3], n, axis=0)) for n in (0, 1))
    return np.mean([same > 0, other < 0])


def test_empty_dimensions_of_a_network_stay_muted():
    rng = np.random.default_rng(0)
    seen, new = (drawn(rng, rng.normal(0, 1.5, (600, 24)), empty=40) for _ in range(2))
    scoring = fit_networks([seen], PEOPLE, [False])
    assert np.abs(scoring.projection.basis[24:]).max() < 10
    assert accuracy(scoring, [new]) > 0.97


def test_fusing_gains_from_new_evidence_and_does_not_double_the_strongest_shared_evidence():
    rng = np.random.default_rng(0)
    seen, new = ([drawn(rng, rng.normal(size=(600, 10))) for _ in range(2)] for _ in range(2))
    a, b = (fit_networks([embeddings], PEOPLE, [False]) for embeddings in seen)
    assert accuracy(fuse_scorings([a, b], seen, PEOPLE), new) > accuracy(a, new[:1]) + 0.05
    twice = fuse_scorings([a, a], [seen[0]] * 2, PEOPLE)
    # Adding the two scores would double these. Shrinking does leave weaker dimensions counted twice.
    assert twice.bayes.between[:3] == pytest.approx(a.bayes.between[:3], rel=0.15)


@pytest.mark.parametrize("name", ["cnn", "fused"])
def test_a_shipped_network_knows_people_it_never_saw(data, name):
    """ORL is grey, and no part of any pack learnt from it."""
    pack = load_pack(name)
    people = sorted(folder for folder in (data / "orl").iterdir() if folder.is_dir())
    first, second = (
        [pack.template([(read_photo(sorted(person.iterdir())[n]), None)]) for person in people]
        for n in (0, 5)
    )
    scores = np.array([[pack.score(a, b) for a in first] for b in second])
    assert np.mean(scores.argmax(axis=1) == np.arange(len(people))) >= 0.9
    assert np.median(scores.diagonal()) > 0 > np.median(scores)
