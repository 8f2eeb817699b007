import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from doortally import NoFaceError, load_pack
from doortally.errors import UsageError
from doortally.face.shots import BestShots
from doortally.face.template import Template, TemplateError
from doortally.lab.evaluation.gallery import describe, seen_people
from doortally.lab.evaluation.identification import identify
from doortally.lab.photos import list_photos, read_photo


def test_one_person_scores_above_zero_and_strangers_lower(pack, portrait):
    first, second = ([pack.template([portrait(person, take)]) for person in range(6)] for take in (0, 1))
    scores = np.array([[pack.score(a, b) for b in second] for a in first])
    assert scores.argmax(axis=1).tolist() == list(range(6))
    assert scores.diagonal().min() > 0
    assert pack.score(second[1], Template.from_bytes(first[0].to_bytes())) == pytest.approx(
        scores[0, 1], abs=1e-4
    )


def test_real_strangers_are_identified(pack, data):
    photos = list_photos(data / "orl")
    assert seen_people(pack, photos) == 0
    described = describe(pack, photos)
    assert described.found.all()
    assert identify(described.scores, described.people, 40).ranks[0] > 0.92


def test_any_detectors_box_and_any_framing_give_the_same_face(pack, data):
    picture = read_photo(data / "lfw" / "Abel_Pacheco" / "Abel_Pacheco_0001.jpg")
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((93, 93), 30, 1), (192, 192))
    views = {
        "tall": (picture, (50, 25, 88, 130)),
        "loose": (picture, (20, 20, 150, 150)),
        "tight": (picture, np.array([62, 62, 66, 70])),
        "off centre": (picture, (62, 56, 100, 100)),
        "grey": (cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), None),
        "with alpha": (cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), None),
        "mirrored view": (picture[:, ::-1], None),
        "original size": (cv2.copyMakeBorder(picture, 32, 26, 32, 26, cv2.BORDER_CONSTANT), None),
        "huge": (cv2.resize(picture, None, fx=12, fy=12), None),
        "in a corner": (cv2.copyMakeBorder(picture, 0, 600, 0, 900, cv2.BORDER_CONSTANT), None),
        "cropped to the face": (picture[40:155, 45:145], None),
        "tilted": (turned, None),
        "dark": (picture // 8, None),
    }
    reference = pack.template([(picture, None)])
    scores = {name: pack.score(reference, pack.template([view])) for name, view in views.items()}
    assert min(scores.values()) > 0.5 * pack.score(reference, reference), scores


def test_no_box_means_the_face_nearest_the_centre(pack, portrait):
    row = np.hstack([portrait(person)[0] for person in (1, 2, 3)])
    found = pack.template([(row, None)])
    assert np.argmax([pack.score(found, pack.template([portrait(p, 1)])) for p in (1, 2, 3)]) == 1


def test_a_picture_without_a_face_is_an_error_unless_another_has_one(pack, portrait):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    blank = np.full((240, 320), 128, np.uint8)
    for views in ([], [(noise, None)], [(blank, None)], [(noise[:1, :1], None)], [(noise, (900, 0, 50, 50))]):
        with pytest.raises(NoFaceError):
            pack.template(views)
    assert pack.template([(blank, None), portrait(1)]).shots == 1
    assert pack.fuse(BestShots()) is None


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ((None, None), "imread"),
        ((np.zeros((99, 99)), None), "uint8"),
        (np.zeros((99, 99), np.uint8), "pairs"),
        ((np.zeros((99, 99), np.uint8), (1, 2, 3)), "four numbers"),
        ((np.zeros((99, 99), np.uint8), (1, np.nan, 30, 30)), "in pixels"),
    ],
)
def test_wrong_arguments_are_named(pack, view, message):
    with pytest.raises(UsageError, match=message):
        pack.template([view])


def test_repeating_a_frame_adds_no_evidence(pack, portrait):
    once, often = pack.template([portrait(1)]), pack.template([portrait(1)] * 20)
    assert often.shots == 1
    assert np.array_equal(once.vector, often.vector)
    assert pack.template([portrait(1, take) for take in range(4)]).shots > 2


def test_threads_share_a_pack(pack, portrait):
    views = [portrait(person) for person in range(4)] * 4
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda view: pack.template([view]).to_bytes(), views))
    assert together == [pack.template([view]).to_bytes() for view in views]


def test_a_template_of_another_pack_is_refused(pack, portrait):
    ours = pack.template([portrait(1)])
    with pytest.raises(TemplateError, match="same pack"):
        pack.score(ours, Template(ours.vector, 1, "another"))


def test_scoring_alone_loads_no_feature_library():
    program = (
        "import sys; from doortally import load_pack; load_pack('lbp', scoring_only=True).bayes;"
        "print(*{'numba', 'cv2', 'ai_edge_litert', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_the_shipped_pack_is_small_and_has_a_card(pack):
    assert sum(file.stat().st_size for file in pack.folder.iterdir()) < 15e6
    assert "Labeled Faces in the Wild" in (pack.folder / "README.md").read_text()


def resave(path, **changes):
    with np.load(path) as arrays:
        kept = dict(arrays)
    np.savez(path, **kept | changes)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def unsigned(folder):
    edit(folder / "pack.yaml", "  sha256", "  # sha256")
    return folder / "lbp.npz"


@pytest.fixture
def copy(pack, tmp_path):
    return shutil.copytree(pack.folder, tmp_path / "copy")


def test_the_fingerprint_follows_the_numbers_and_not_the_name(pack, copy):
    edit(copy / "pack.yaml", "name: lbp", "name: mine")
    assert load_pack(str(copy)).fingerprint == pack.fingerprint
    resave(copy / "scoring.npz", shared=0.5)
    assert load_pack(copy).fingerprint != pack.fingerprint


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "lbp.npz").write_bytes(b"PK"), "lbp.npz is damaged"),
        (lambda f: (f / "lbp.npz").unlink(), "cannot read .*lbp.npz"),
        (lambda f: (f / "scoring.npz").write_bytes(b""), "scoring.npz is damaged"),
        (lambda f: (f / "scoring.npz").unlink(), "doortally train"),
        (lambda f: (f / "pack.yaml").unlink(), "holds no pack.yaml"),
        (lambda f: edit(f / "pack.yaml", "kind", "knid"), "did you mean 'kind'"),
        (lambda f: edit(f / "pack.yaml", "format: 1", "format: 2"), "format"),
        (lambda f: resave(f / "scoring.npz", between=np.ones(3)), "wrongly shaped"),
        (lambda f: resave(f / "scoring.npz", shared=np.nan), "no numbers"),
        (lambda f: resave(f / "scoring.npz", mean=np.array([print])), "damaged"),
        (lambda f: resave(unsigned(f), shape=np.ones((5, 2))), "wrongly shaped"),
        (lambda f: resave(unsigned(f), format=2), "upgrade"),
        (lambda f: resave(unsigned(f), face_basis=np.ones((3584, 7))), "give 7 numbers"),
    ],
)
def test_a_bad_pack_fails_on_loading_with_one_line(copy, damage, message):
    damage(copy)
    with pytest.raises(UsageError, match=message) as error:
        load_pack(copy)
    assert "\n" not in str(error.value)


def test_packs_load_by_name_from_the_users_folder(copy, monkeypatch):
    with pytest.raises(UsageError, match=r"no pack 'copy'.*lbp"):
        load_pack("copy")
    monkeypatch.setenv("DOORTALLY_PACKS", str(copy.parent))
    assert load_pack("copy", scoring_only=True).folder == copy


@pytest.mark.parametrize(("name", "most"), [("lbp", 8)])
def test_a_pack_describes_no_more_shots_than_it_needs(name, most, portrait, monkeypatch):
    pack, described = load_pack(name), []
    monkeypatch.setattr(pack, "describe", lambda faces, _: described.extend(faces))
    shots = pack.finder.best_shots(portrait(person) for person in range(12))
    pack.fuse(shots)
    assert (len(shots), len(described)) == (8, most)
