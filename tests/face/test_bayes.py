import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from doortally.face.bayes import JointBayes
from doortally.face.template import Template, TemplateError
from doortally.lab.training.scoring import covariances, fit_scoring

BAYES = JointBayes(np.array([5, 1, 0.3, 0], np.float32))


def test_scores_are_the_ratio_of_two_gaussians():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(5, 4)).astype(np.float32), random.normal(size=(3, 4)).astype(np.float32)
    a_shots, b_shots = [1, 2, 8, 2, 3.5], [1, 5, 1]
    between = np.diag(BAYES.between)
    scores = BAYES.scores(a, a_shots, b, b_shots)
    for i, j in np.ndindex(5, 3):
        own_a, own_b = (between + np.eye(4) * BAYES.variance(shots) for shots in (a_shots[i], b_shots[j]))
        same, apart = (
            multivariate_normal(cov=np.block([[own_a, link], [link, own_b]])).logpdf(np.r_[a[i], b[j]])
            for link in (between, 0 * between)
        )
        assert scores[i, j] == pytest.approx(same - apart, abs=1e-4)
    assert BAYES.paired(a[:1], b[:1]) == pytest.approx(scores[0, 0], abs=1e-4)
    assert BAYES.scores(a[:0], [], b, b_shots).shape == (0, 3)


def test_shots_of_one_track_are_worth_less_than_two_photos():
    assert BAYES.variance(1) == 1
    assert 0.5 < BAYES.variance(1e6) < BAYES.variance(4) < BAYES.variance(2) < 1


def population(random, count, between, within):
    people = np.repeat(np.arange(count), random.choice([1, 1, 2, 3, 9], count))
    identities = random.multivariate_normal(np.zeros(len(between)), between, count)
    noise = random.multivariate_normal(np.zeros(len(within)), within, len(people))
    return (identities[people] + noise).astype(np.float32), people


def test_em_recovers_both_covariances_where_person_means_do_not():
    between, within = np.array([[2, 0.8], [0.8, 1]]), np.array([[1, -0.5], [-0.5, 2]])
    vectors, people = population(np.random.default_rng(1), 8000, between, within)
    found = covariances(vectors, people, rounds=20)
    assert found[0] == pytest.approx(between, abs=0.1)
    assert found[1] == pytest.approx(within, abs=0.1)
    assert covariances(vectors, people, rounds=0)[0][1, 1] > 1.8


def test_copies_of_a_photo_do_not_count_as_photos():
    vectors, people = population(np.random.default_rng(2), 300, np.eye(3), np.eye(3))
    once, thrice = (fit_scoring([np.repeat(vectors[:, None], n, axis=1)], people) for n in (1, 3))
    assert thrice.bayes.between == pytest.approx(once.bayes.between, rel=1e-3)


def test_a_correction_makes_an_overfitted_model_honest_about_new_people():
    random = np.random.default_rng(3)
    (seen, who), (unseen, whom), (test, people) = (
        population(random, count, np.eye(100) * 0.4, np.eye(100)) for count in (120, 200, 300)
    )
    plain = fit_scoring([seen[:, None]], who)
    same = np.flatnonzero(people[1:] == people[:-1])

    def accepted(scoring):
        vectors = scoring.projection([test])
        return (scoring.bayes.paired(vectors[same], vectors[same + 1]) > 0).mean()

    assert accepted(plain) < 0.5
    assert accepted(plain.corrected(plain.correction([unseen[:, None]], whom))) > 0.75


def test_a_template_survives_the_wire_and_stays_out_of_logs():
    template = Template(np.array([1.5, -0.25, 7], np.float32), 2.5, "abc")
    back = Template.from_bytes(template.to_bytes())
    assert (back.vector.tolist(), back.shots, back.pack) == ([1.5, -0.25, 7], 2.5, "abc")
    assert "1.5" not in repr(template)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 17), st.binary(max_size=3), st.integers(0, 3))
def test_damaged_bytes_give_a_sound_template_or_a_clear_error(start, patch, cut):
    data = Template(np.ones(3, np.float32), 1, "abc").to_bytes()
    try:
        template = Template.from_bytes(data[:start] + patch + data[start + cut :])
    except TemplateError:
        return
    assert np.isfinite(template.vector).all()
    assert 0 < template.shots <= 1e6
