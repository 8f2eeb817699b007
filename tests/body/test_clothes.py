import hashlib

import cv2
import numpy as np
import pytest

from doortally.body.clothes import SHIPPED, load_clothes
from doortally.body.crops import BestCrops
from doortally.body.vectors import GREY_MODEL, MODEL, is_clothes, likeness
from doortally.counting.track.figures import view_quality
from doortally.face.template import Template
from doortally.lab.photos import read_photo
from doortally_kernels import clothes as kernels


@pytest.fixture(scope="module")
def people(data):
    """Up to four crops of each of 40 people."""
    folders = sorted((data / "market").iterdir())[:40]
    return [[read_photo(path) for path in sorted(folder.iterdir())[:4]] for folder in folders]


def test_a_changed_model_gets_a_new_name():
    """Otherwise a stored vector, or an older node's, would be compared with vectors of another kind."""
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for name, path in SHIPPED.items()}
    assert digests == {"clothes1": "a7e60ff3777c", "grey1": "0cde4589b7f6"}


def test_a_vector_is_small_and_survives_its_journey(people):
    vector = load_clothes().describe(people[0])
    arrived = Template.from_bytes(vector.to_bytes())
    assert len(vector.to_bytes()) <= 200
    assert is_clothes(arrived)
    assert np.array_equal(arrived.vector, vector.vector)
    assert not is_clothes(Template(2 * vector.vector, 1, MODEL))
    assert not is_clothes(Template(vector.vector, 1, "clothes0"))


@pytest.mark.parametrize("gains", [(0.8, 1, 1.2), (0.8, 0.7, 0.6), (0.9, 1.1, 0.9)])
def test_white_balance_and_exposure_change_little(people, gains):
    describe = load_clothes().describe
    tinted = [[cv2.transform(crop, np.diag(gains)) for crop in crops] for crops in people]
    assert np.median([likeness(describe(a), describe(b)) for a, b in zip(people, tinted, strict=True)]) > 0.95


@pytest.mark.parametrize("tint", [(1, 1, 1), (1.1, 0.9, 1.15), (0.9, 1, 0.9)])
def test_grey_and_infrared_pictures_give_a_vector_of_their_own_kind(people, tint):
    for crops in people:
        grey = [cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) for crop in crops]
        tinted = [cv2.convertScaleAbs(crop[..., None] * np.array(tint, np.float32)) for crop in grey]
        saved = [cv2.imdecode(cv2.imencode(".jpg", crop)[1], cv2.IMREAD_COLOR) for crop in tinted]
        plain, lit = load_clothes().describe(grey), load_clothes().describe(saved)
        assert (plain.pack, lit.pack, is_clothes(lit)) == (GREY_MODEL, GREY_MODEL, True)
        assert likeness(plain, lit) > 0.7
        assert load_clothes().describe(crops + saved).shots == len(crops)


def test_any_crop_gives_a_sound_vector():
    rng = np.random.default_rng(0)
    for _ in range(50):
        low, high = np.sort(rng.choice([0, 1, 40, 250, 255], 2))
        crop = rng.integers(low, high + 1, (*rng.choice([1, 2, 30, 300], 2), 3), np.uint8)
        vector = load_clothes().describe([crop[::-1]])
        assert is_clothes(vector)
    assert load_clothes().describe([]) is None


def test_the_colour_histograms_and_the_moments_are_numpys(people):
    crop = cv2.resize(people[3][0], (32, 64))
    blue, green, red = np.moveaxis(kernels.LOG[crop].astype(float), 2, 0)
    planes = np.array([(blue + green + red) / 3, 0.7 * (red - blue), 0.41 * (2 * green - red - blue)])
    y, x = np.mgrid[:64, :32]
    core = kernels.CORE * (y % 2 == 0) * (x % 2 == y // 2 % 2)
    centre = (planes * core).sum((1, 2)) / core.sum()
    for _ in range(4):
        weights = core / (0.02 + np.abs(planes[1:] - centre[1:, None, None]).sum(0))
        centre[1:] = (planes[1:] * weights).sum((1, 2)) / weights.sum()
    light, u, v = (planes - centre[:, None, None]) * np.array([1, 1, 2])[:, None, None]
    places = np.clip([2 * light, 2.6 * u / (abs(u) + 0.09), 2.6 * v / (abs(v) + 0.09)], -2, 2)
    shares = np.maximum(1 - np.abs(places[..., None] - np.arange(-2, 3)), 0)
    rows = np.einsum("yxi,yxj,yxk,x->yijk", *shares, kernels.BODY).reshape(64, -1)
    expected = np.array([rows[np.arange(64) * 12 // 64 == stripe].mean(0) for stripe in range(12)])
    found = kernels.stripe_features(crop)[: kernels.HISTOGRAMS].reshape(12, -1)[:, : kernels.EDGES_AT] ** 2
    assert np.allclose(found, expected / kernels.BODY.sum(), atol=1e-3)

    measures = np.array([np.full((64, 32), 0.5), abs(x - 15.5) / 16, (y % 8 - 3.5) / 8, light, 4 * u, 4 * v])
    moments = np.einsum(
        "iyx,jyx,x->ij", measures[:, :8], measures[:, :8], kernels.BODY / kernels.BODY.sum() / 8
    )
    factor = np.linalg.cholesky(moments + 1e-3 * np.eye(6))
    expected = np.arcsinh(factor / np.diag(factor)[:, None])
    np.fill_diagonal(expected, np.log(np.diag(factor)))
    found = kernels.stripe_features(crop)[kernels.HISTOGRAMS :][:21] / kernels.MOMENT_SCALE
    assert np.allclose(found, expected[np.tril_indices(6)], atol=2e-3)


def test_edges_and_patterns_do_not_depend_on_the_way_that_someone_faces(people):
    crop = cv2.resize(people[3][0], (32, 64))
    found, mirrored = (
        kernels.stripe_features(view)[: kernels.HISTOGRAMS].reshape(12, -1)[:, kernels.EDGES_AT :] ** 2
        for view in (crop, cv2.flip(crop, 1))
    )
    assert np.allclose(found, mirrored, atol=1e-5)
    assert np.allclose(found.sum(1), 2)


@pytest.mark.parametrize("seconds", [2, 10, 600])
def test_crops_are_spread_over_a_track_and_few_are_cut(seconds):
    crops, cuts = BestCrops(), []
    for time in np.arange(0, seconds, 0.1):
        crops.offer(time, 1.0, lambda time=time: cuts.append(time) or time)
    assert len(crops.best()) == 4
    assert np.diff(crops.best()).min() >= seconds / 12
    assert len(cuts) <= 45


def test_clear_views_replace_covered_and_cut_off_ones():
    size, box = (640, 480), (300, 100, 80, 200)
    in_front, behind, at_edge = (330, 130, 90, 230), (340, 60, 70, 170), (0, 100, 50, 200)
    assert (
        view_quality(box, [], size) > view_quality(box, [behind], size) > view_quality(box, [in_front], size)
    )
    crops = BestCrops()
    crops.offer(0, view_quality(at_edge, [], size), lambda: "cut off")
    crops.offer(1, view_quality(box, [in_front], size), lambda: "covered")
    assert "cut off" in crops.best()
    crops.offer(2, view_quality(box, [], size), lambda: "clear")
    assert crops.best() == ["clear"]
