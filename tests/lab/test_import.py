"""`doortally models`: the user's own network, from a folder or a hub."""

import hashlib
import json
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from doortally.errors import UsageError
from doortally.face.pack import load_pack
from doortally.lab.importing.packs import import_own
from doortally.lab.simulation.faces import FaceModel
from support.commands import doortally
from support.networks import MANIFEST, tiny_model


@pytest.fixture(autouse=True)
def packs(tmp_path, monkeypatch):
    monkeypatch.setenv("DOORTALLY_PACKS", str(tmp_path / "packs"))
    return tmp_path / "packs"


@contextmanager
def serving(files):
    """A web server on loopback, with the headers that the hub's client expects of a hub."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Three photos each of eight invented people."""
    folder, model = tmp_path_factory.mktemp("faces"), FaceModel.load()
    for person in range(8):
        head = model.head(np.random.default_rng(person)).picture[..., :3]
        (folder / str(person)).mkdir()
        for photo in range(3):
            picture = np.pad(head, ((20, 20), (20 + photo, 20), (0, 0)), "edge")
            cv2.imwrite(
                str(folder / str(person) / f"{photo}.jpg"), cv2.convertScaleAbs(picture, alpha=1 - photo / 5)
            )
    return folder


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "model.tflite").write_bytes(tiny_model())
    (folder / "pack.yaml").write_text(MANIFEST)
    return folder


def tells_people_apart(pack, faces):
    a, again, b = (
        pack.template([(cv2.imread(str(faces / f"{name}.jpg")), None)]) for name in ("0/0", "0/1", "1/0")
    )
    return pack.score(a, again) > max(pack.score(a, b), 0)


def test_an_own_model_is_fitted_listed_and_guarded(source, faces, packs):
    fingerprint = load_pack(import_own("mine", str(source), faces=faces)).fingerprint
    assert tells_people_apart(load_pack("mine"), faces)
    listed = {row["name"]: row for row in json.loads(doortally("models", "list", "--json").stdout)}
    assert listed["mine"]["fingerprint"] == fingerprint

    # A finished pack needs no faces, and is the same pack under another name.
    assert load_pack(import_own("copy", str(packs / "mine"))).fingerprint == fingerprint

    (source / "model.tflite").write_bytes(tiny_model(seed=1))
    with pytest.raises(UsageError, match="--replace"):
        import_own("mine", str(source), faces=faces)
    assert load_pack("mine").fingerprint == fingerprint
    assert load_pack(import_own("mine", str(source), faces=faces, overwrite=True)).fingerprint != fingerprint

    # A valid model of the right shape, but not the one that the scores were fitted to.
    shutil.copy(source / "model.tflite", packs / "copy")
    with pytest.raises(UsageError, match="not the model that pack copy was fitted to"):
        load_pack("copy")
    done = doortally("models")
    assert done.returncode == 1
    assert [line.split()[0] for line in done.stdout.splitlines() if "DAMAGED" in line] == ["copy"]


def test_a_hub_model_takes_a_local_manifest(source, faces, tmp_path):
    manifest = (source / "pack.yaml").rename(tmp_path / "mine.yaml")
    with serving({"/someone/net/resolve/v2/model.tflite": tiny_model()}) as address:
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = "models", "import", "mine", "hf://someone/net@v2", "--faces", faces
        assert "has no pack.yaml" in doortally(*command, env=env).stderr
        done = doortally(*command, "--manifest", manifest, env=env)
    assert done.returncode == 0, done.stderr
    assert tells_people_apart(load_pack("mine"), faces)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("lbp", "", "", "shipped pack"),
        ("../up", "", "", "cannot name a pack"),
        ("mine", "model.tflite", "other.tflite", "has no other.tflite"),
        ("mine", "model.tflite", "../source/model.tflite", "leads out"),
        ("mine", "model.tflite", "pack.yaml", "source/pack.yaml is not a model"),
        ("mine", "rgb", "gray", "source/model.tflite takes an input of shape"),
        ("mine", "    options", "    sha256: abc\n    options", "is damaged"),
    ],
)
def test_a_wrong_import_leaves_nothing_behind(source, faces, packs, name, old, new, words):
    (source / "pack.yaml").write_text(MANIFEST.replace(old, new))
    with pytest.raises(UsageError, match=words):
        import_own(name, str(source), faces=faces)
    assert not list(packs.glob("*"))


def test_a_model_without_scoring_asks_for_faces(source):
    with pytest.raises(UsageError, match="--faces"):
        import_own("mine", str(source))
