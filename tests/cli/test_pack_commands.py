import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import doortally.cli.compare
import doortally.cli.eval
import doortally.cli.train
from doortally import NoFaceError, load_pack
from doortally.errors import UsageError
from doortally.lab.photos import list_photos, read_photo
from doortally.lab.simulation.doorway import SimulatedCamera
from support.commands import doortally as in_a_process
from support.commands import scene


def run(*arguments):
    result = CliRunner().invoke(doortally.cli.app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def trained(faces, portrait, tmp_path_factory):
    """A pack from a folder as untidy as real ones are, without the people of fold 3."""
    root = tmp_path_factory.mktemp("training")
    untidy = shutil.copytree(faces, root / "faces")
    (untidy / "Zoë B" / "holiday").mkdir(parents=True)
    (untidy / "nobody").mkdir()
    for number, name in enumerate(["a.PNG", "b.webp", "c.bmp", "holiday/d.tif"]):
        cv2.imencode(name[-5:].lower().lstrip("abcd"), portrait(50, number)[0])[1].tofile(
            untidy / "Zoë B" / name
        )
    for stray in (".DS_Store", "._P_0_0001.jpg", "Thumbs.db", "notes.txt", "broken.jpg", "phone.heic"):
        (untidy / "P_0" / stray).write_bytes(b"no picture")
    cv2.imwrite(str(untidy / "P_1" / "wall.jpg"), np.full((99, 99), 200, np.uint8))
    result = in_a_process("train", untidy, "--out", root / "mine", "--without-folds", "3")
    assert result.returncode == 0, result.stderr
    return root / "mine", result


def test_train_uses_what_it_can_and_says_what_it_left_out(trained):
    folder, result = trained
    assert f"({load_pack(folder).fingerprint}), from 28 photos of 9 people" in result.stdout
    assert "broken.jpg and 1 more; left out" in result.stderr
    assert "wall.jpg; left out" in result.stderr
    assert "people are few" in result.stderr


def test_eval_says_whether_the_pack_has_seen_the_people(trained, faces):
    (fair,) = json.loads(run("eval", "verify", faces, "--folds", "3", "--pack", trained[0], "--json"))[
        "results"
    ]
    assert (fair["photos"], fair["people_in_training"]) == (12, 0)
    assert fair["all_pairs"]["equal_error_rate"] < 0.25
    assert "trained on 8 of these people" in run("eval", "verify", faces, "--pack", trained[0])


def test_fusing_packs_gives_one_that_can_be_moved_alone(trained, faces, portrait, tmp_path):
    run("train", faces, "--features", "lbp", "--features", trained[0], "--out", tmp_path / "both")
    pack = load_pack(shutil.move(tmp_path / "both", tmp_path / "moved"))
    assert [feature.path(pack.folder).parent for feature in pack.manifest.features] == [pack.folder] * 2
    a, b, c = (pack.template([portrait(*take)]) for take in ((2, 7), (2, 8), (3, 7)))
    assert pack.score(a, b) > pack.score(a, c)


def test_train_refuses_before_the_work(trained, faces, tmp_path):
    for person in ("a", "b"):
        (tmp_path / "outer" / "singles" / person).mkdir(parents=True)
        shutil.copy(faces / "P_0" / "P_0_0001.jpg", tmp_path / "outer" / "singles" / person)
    out = ("--out", tmp_path / "new")
    for arguments, message in [
        ((faces, "--out", trained[0]), "already holds a pack"),
        ((tmp_path / "absent", *out), "cannot be read"),
        ((faces / "P_0", *out), "no subfolder holds a photo"),
        ((tmp_path / "outer", *out), "holds only singles"),
        ((tmp_path / "outer" / "singles", *out), "two or more photos"),
        ((faces, "--without-folds", "4", *out), "from 1 to 3"),
        ((faces, "--steps", "4", *out), "add --cnn"),
        ((faces, "--cnn", faces / "pairs.txt", *out), "is not Espressif's"),
        ((faces, "--cnn", "timm/resnet18.a1_in1k", *out), "is not Espressif's"),
    ]:
        with pytest.raises(UsageError, match=message):
            run("train", *arguments)
    assert not (tmp_path / "new").exists()


def test_eval_gives_figures_curves_and_plots(faces, tmp_path):
    (result,) = json.loads(run("eval", "verify", faces, "--json", "--plot", tmp_path / "roc.png"))["results"]
    assert result["accuracy"]["mean"] > 0.9
    assert len(result["accuracy"]["folds"]) == 3
    assert (result["all_pairs"]["same_pairs"], result["all_pairs"]["different_pairs"]) == (36, 594)
    assert read_photo(tmp_path / "roc.png").std() > 10
    text = run("eval", "identify", faces, "--plot", tmp_path / "ranks.svg")
    assert "18 of those people, 9 of strangers" in text
    assert "<svg" in (tmp_path / "ranks.svg").read_text()
    with pytest.raises(UsageError, match="only 12 people"):
        run("eval", "identify", faces, "--gallery", 13)


def score(a, b):
    return json.loads(run("compare", a, b, "--json"))["score"]


def test_compare_takes_photos_and_clips(portrait, tmp_path):
    SimulatedCamera(scene([1], [0]), 10).record(tmp_path / "walk.mp4")
    (tmp_path / "still").mkdir()
    for path, take in [
        ("1.png", (1, 0)),
        ("2.png", (2, 0)),
        ("still/1.png", (2, 1)),
        ("still/2.png", (2, 1)),
    ]:
        cv2.imwrite(str(tmp_path / path), portrait(*take)[0])
    one, two = tmp_path / "1.png", tmp_path / "2.png"
    assert score(tmp_path / "walk.mp4", one) > max(score(tmp_path / "walk.mp4", two), 0)
    assert score(tmp_path / "still", two) > max(score(tmp_path / "still", one), 0)
    assert run("compare", one, one).endswith("probably the same person\n")


def test_compare_names_the_file_at_fault(faces, tmp_path):
    good = list_photos(faces)[0].path
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((99, 99), 200, np.uint8))
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(NoFaceError, match=r"wall\.png: no face"):
        run("compare", good, tmp_path / "wall.png")
    for path in (
        tmp_path / "empty.jpg",
        tmp_path / "absent.jpg",
        tmp_path / "absent.mp4",
        faces / "pairs.txt",
    ):
        with pytest.raises(UsageError, match=path.name):
            run("compare", good, path)


def test_photos_are_read_upright_and_as_8_bits(portrait, tmp_path):
    picture = portrait(1)[0]
    exif = Image.Exif()
    exif[0x0112] = 6  # held sideways
    Image.fromarray(np.rot90(picture[..., ::-1])).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    cv2.imwrite(str(tmp_path / "deep.png"), picture.astype(np.uint16) * 257)
    for name in ("phone.jpg", "deep.png"):
        assert np.abs(read_photo(tmp_path / name).astype(int) - picture).mean() < 2
