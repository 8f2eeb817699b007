import numpy as np
import pytest
from sklearn.metrics import roc_curve

from doortally.errors import UsageError
from doortally.face.bayes import JointBayes
from doortally.lab.evaluation.gallery import Described
from doortally.lab.evaluation.identification import identify
from doortally.lab.evaluation.pairs import locate, parse_folds, people_of, read_pairs
from doortally.lab.evaluation.verification import Tally, accuracy
from doortally.lab.photos import list_photos

PAIRS = "2\t1\nAnn_Lee\t1\t2\nAnn_Lee\t1\tBo\t3\nCy\t4\t5\nCy\t4\tDi\t1\n"


def crowd(people=150, each=4, noise=1.0, size=8):
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(people), each)
    vectors = (
        2 * random.normal(size=(people, size))[who] + noise * random.normal(size=(len(who), size))
    ).astype("f4")
    return Described(vectors, who, np.ones(len(who), bool), JointBayes(np.full(size, 4.0)))


def test_a_fold_is_judged_at_the_threshold_of_the_others():
    scores = np.array([1, -1, 1, -1, 10, 8.0])
    found = accuracy(scores, np.tile([True, False], 3), np.repeat([1, 2, 3], 2))
    assert found.folds == [1, 1, 0.5]
    assert found.standard_error == pytest.approx(1 / 6)


def test_a_missing_face_is_an_error_in_either_kind_of_pair():
    scores = np.array([1, -1, 1, -1, np.nan, np.nan])
    assert accuracy(scores, np.tile([True, False], 3), np.repeat([1, 2, 3], 2)).folds == [1, 1, 0]


def test_rates_over_all_pairs_are_scikit_learns():
    photos = crowd()
    rows, columns = np.triu_indices(len(photos.people), 1)
    same = photos.people[rows] == photos.people[columns]
    false, true, _ = roc_curve(same, photos.paired(rows, columns), drop_intermediate=False)
    rates = Tally().add_all_pairs(photos).rates()
    assert (rates.same_pairs, rates.different_pairs) == (900, len(rows) - 900)
    assert rates.rate_at_0_1_percent == pytest.approx(true[false <= 1e-3][-1], abs=0.005)
    assert rates.equal_error_rate == pytest.approx(false[np.abs(false + true - 1).argmin()], abs=0.002)


def test_missing_faces_lower_every_rate():
    photos = crowd(noise=0.01, size=64)
    assert identify(photos.scores, photos.people).rank_1_at_1_percent == 1
    photos.found[photos.people < 75] = False
    assert Tally().add_all_pairs(photos).rates().rate_at_0_1_percent == 0.5
    assert identify(photos.scores, photos.people, 150).ranks[-1] == 0.5


def test_identification_by_chance_and_by_ties():
    people, random = np.repeat(np.arange(200), 5), np.random.default_rng(0)
    chance = identify(lambda a, b: random.random((len(a), len(b))), people, 20)
    assert (chance.known_probes, chance.stranger_probes) == (80, 900)
    assert chance.ranks == pytest.approx(np.arange(1, 21) / 20, abs=0.05)
    assert chance.rank_1_at_1_percent < 0.005
    assert identify(lambda a, b: np.zeros((len(a), len(b))), people, 20).ranks[:19] == [0] * 19


def test_rates_that_the_data_cannot_show_are_withheld():
    photos = crowd(people=6)
    assert Tally().add_all_pairs(photos).rates().rate_at_0_1_percent is None
    assert identify(photos.scores, photos.people).rank_1_at_1_percent is None


def pairs_of(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    return read_pairs(tmp_path / "pairs.txt")


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "\ufeff" + PAIRS.replace("\n", "\r\n\r\n"),
        PAIRS.replace("\t", "   "),
        "My pairs\n# made by hand\n" + PAIRS.replace("\t", ";").replace("\n", ";;\n"),
        "name,first,other,second\n" + PAIRS.replace("\t", ", ").replace("Ann_Lee", '"ANN LEE"'),
        PAIRS.replace("\t4", "\t0004").replace("\t5", "\t5.0"),
    ],
)
def test_pairs_files_as_people_save_them(tmp_path, text):
    pairs = pairs_of(tmp_path, text)
    assert [(p.a, p.b, p.fold, p.same) for p in pairs] == [
        (("ann_lee", 1), ("ann_lee", 2), 1, True),
        (("ann_lee", 1), ("bo", 3), 1, False),
        (("cy", 4), ("cy", 5), 2, True),
        (("cy", 4), ("di", 1), 2, False),
    ]
    assert people_of(pairs, parse_folds("2", pairs, "--folds")) == {"cy", "di"}


def test_without_folds_each_dealt_fold_has_both_kinds(tmp_path):
    pairs = pairs_of(tmp_path, "30\n" + "A 1 2\n" * 30 + "A 1 B 2\n" * 30)
    assert sorted((p.fold, p.same) for p in pairs) == sorted(
        [(f, s) for f in range(1, 11) for s in (0, 1)] * 3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs two pairs"),
        (PAIRS + "Cy\t4\n", "pairs.txt:6: .* is no pair"),
        (PAIRS.replace("Lee\t1\t2", "Lee\tone\t2"), "pairs.txt:2: .* is no pair"),
        (PAIRS + "Cy\t4\t6\n", "promises 4 pairs but there are 5"),
    ],
)
def test_a_wrong_pairs_file_names_its_fault(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        pairs_of(tmp_path, text)


def test_a_pair_that_names_no_photo_is_an_error(tmp_path, faces):
    with pytest.raises(UsageError, match=r"pairs.txt:2: the folder has no photo 1 of 'ann_lee'"):
        locate(pairs_of(tmp_path, PAIRS), list_photos(faces), tmp_path / "pairs.txt")


@pytest.mark.parametrize("text", ["", "0", "3", "2-1", "one"])
def test_folds_out_of_range_are_refused(tmp_path, text):
    with pytest.raises(UsageError, match="from 1 to 2"):
        parse_folds(text, pairs_of(tmp_path, PAIRS), "--folds")
