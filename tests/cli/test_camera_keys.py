"""The keys that mend a camera's picture reach the source, from a site file and from `doortally run`."""

import av
import pytest

from doortally.fleet.checks import node as checks
from doortally.lab.simulation.doorway import Scene, SimulatedCamera
from doortally.node import service
from support.boards import Board, Laptop
from support.commands import doortally


@pytest.fixture
def squeezed(tmp_path):
    """An empty doorway, at two frames a second."""
    SimulatedCamera(Scene([], (240, 240)), 6, fps=2).record(tmp_path / "a.mp4")
    return tmp_path / "a.mp4"


def test_a_site_files_keys_reach_the_camera_and_the_pipeline_of_a_check(
    tmp_path, squeezed, pack, monkeypatch
):
    laptop = Laptop(tmp_path / "laptop")
    keys = {
        "source": str(squeezed),
        "aspect": "16:9",
        "transport": "UDP",
        "certificate": ":".join(["AB"] * 32),
    }
    laptop.site["devices"]["exit"]["cameras"]["front-out"] |= keys | {"match": "none"}
    laptop.run("make")
    board = Board(tmp_path / "exit", laptop.card("exit"))
    board.power_on()
    node = board.config("node-front-out").node
    assert (node.transport, node.certificate) == ("udp", ("ab" * 32,))
    made, make_pipeline = [], service.make_pipeline
    monkeypatch.setattr(service, "make_pipeline", lambda *given: made.append(given) or make_pipeline(*given))
    camera, rate = checks.try_camera(node, pack)
    assert (camera.detail, rate.level, made) == (f"{squeezed}, 427x240", "failed", [(node, pack)])


def test_the_laptop_warns_of_an_address_that_can_be_read_in_two_ways(tmp_path, caplog):
    laptop = Laptop(tmp_path / "laptop")
    laptop.site["devices"]["exit"]["cameras"]["front-out"]["source"] = "rtsp://a:12/hunter2@cam.example/a"
    laptop.run("make")
    assert "camera 'front-out' will not start" in caplog.text
    assert "hunter2" not in caplog.text


def test_run_stretches_the_picture_and_warns_once_of_too_few_frames(tmp_path, squeezed):
    film = tmp_path / "seen.mp4"
    done = doortally("run", "--entry", squeezed, "--aspect", "2:1", "--annotate", film)
    assert done.returncode == 0
    assert done.stderr.count("gives too few frames, with gaps of 0.5 s, so the count is doubtful") == 1
    with av.open(film) as container:
        stream = container.streams.video[0]
        assert stream.width / stream.height == pytest.approx(2, abs=0.02)
