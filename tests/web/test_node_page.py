"""A node's page and pictures, on the real pipeline."""

import base64
import subprocess
import sys

import cv2
import numpy as np
import pytest

from doortally import Detector
from doortally.counting.doorway import Doorway
from doortally.node import pictures
from doortally.protocol.tracks import Verdict
from doortally.web import aiming, walk
from support.broker import wait_for
from support.door import hall
from support.pages import filming, real_pack, served
from support.site import coordinator, reasons

LINE, ZONE = ((0.0, 0.7), (1.0, 0.7)), ((0.0, 0.0), (0.2, 0.0), (0.2, 0.2))
DRAWING = {"line": LINE, "ignore": [ZONE]}


def picture(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def test_a_drawing_survives_a_restart_until_the_configuration_changes(broker, tmp_path):
    state = tmp_path / "state"
    with filming(broker, state_dir=state) as node:
        node.page.json("/page/drawing", DRAWING)
        assert node.doorway == Doorway(LINE, (ZONE,))
        for wrong in ({"line": [[0, 0], [0, 0]]}, {"line": [[0, 0], [640, 480]]}, {"ignore": [ZONE] * 17}):
            assert node.page.ask("/page/drawing", DRAWING | wrong).status == 400
    with filming(broker, state_dir=state, web=None) as node:
        assert node.doorway == Doorway(LINE, (ZONE,))
    typed = ((0.0, 0.5), (1.0, 0.5))
    with filming(broker, state_dir=state, web=None, line=typed) as node:
        assert node.doorway == Doorway(typed)


def test_a_drawing_of_version_1_opens_and_a_damaged_one_is_reported(broker, tmp_path, caplog):
    stored = (
        '{"version":1,"drawn":{"line":[[0,0.7],[1,0.7]],"ignore":[]},"configured":{"line":null,"ignore":[]}}'
    )
    for text, doorway in ((stored, Doorway(LINE)), (stored[:40], Doorway())):
        (tmp_path / "doorway.json").write_text(text)
        with filming(broker, state_dir=tmp_path, web=None) as node:
            assert node.doorway == doorway
    assert "doorway.json cannot be used" in caplog.text


def test_a_node_that_has_lost_its_drawing_makes_the_count_doubtful(broker, tmp_path):
    (tmp_path / "doorway.json").write_text("{")
    with coordinator(broker, pack=real_pack()) as service, filming(broker, state_dir=tmp_path) as node:
        wait_for(lambda: reasons(service) == ("front-in: drawing lost",))
        assert any("draw the line" in problem for problem in node.page.json("/page/state")["problems"])
        node.page.json("/page/drawing", DRAWING)
        wait_for(lambda: hall(service).reasons[0].endswith("now over"))


@pytest.mark.parametrize("limit", ["ON_FOR_S", "UNWATCHED_S"])
def test_the_aiming_view_switches_itself_off(broker, monkeypatch, limit):
    with filming(broker) as node:
        assert (node.page.ask("/page/still").status, node.on_frame) == (409, [])
        node.page.json("/page/aiming", {"on": True})
        still = wait_for(lambda: node.page.json("/page/still"))
        assert picture(base64.b64decode(still["jpeg"])).shape == (480, 640)

        monkeypatch.setattr(aiming, limit, 0.2)
        node.page.json("/page/aiming", {"on": True})
        wait_for(lambda: node.on_frame == [])
        assert node.page.ask("/page/still").status == 409


def test_the_aiming_view_stays_on_until_its_last_viewer_hides_it(broker):
    with filming(broker) as node:
        for viewer, on, status in (("a", True, 200), ("b", True, 200), ("b", False, 200), ("a", False, 409)):
            node.page.json("/page/aiming", {"on": on, "viewer": viewer})
            assert node.page.ask("/page/still?viewer=a").status == status


def test_a_slow_picture_waits_in_proportion(monkeypatch):
    clocks = {"monotonic": 100.0, "thread_time": 0.0}
    monkeypatch.setattr(pictures, "time", type("Clocks", (), {k: lambda k=k: clocks[k] for k in clocks}))
    pace = pictures.Pace()
    with pace.picture():
        clocks["thread_time"] += 0.04
    assert pace.wait() == pytest.approx(0.04 / pictures.CPU_SHARE)


def test_a_node_with_no_page_imports_no_server():
    code = "import sys, doortally.app.node; print({'starlette', 'uvicorn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_streams_and_thumbnails_reach_the_coordinator_and_go_with_the_visit(broker, tmp_path):
    on = {"thumbnails": True, "streams": True}
    with (
        served(broker, tmp_path / "coordinator", pack=real_pack(), **on) as site,
        filming(broker, state_dir=tmp_path / "node", web=None, **on) as node,
    ):
        assert node.uplink.wait_ready(60)
        assert not node.uplink.watched
        node.walk()
        (visit,) = wait_for(lambda: site.page.json("/page/areas/hall")["visits"])
        path = f"/page/thumbnails/{visit['visit']}"
        assert len(Detector().detect(picture(site.page.ask(path).body))) == 1
        still = wait_for(lambda: site.page.json("/page/stills/front-in"))
        assert picture(base64.b64decode(still["jpeg"])).shape == (480, 640)

        site.page.json("/page/areas/hall/command", {"id": "r", "command": "reset"})
        assert site.page.ask(path).status == 404
        assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"JFIF" in file.read_bytes()]


def test_every_rejection_has_its_own_explanation():
    explanations = {walk.explain(verdict) for verdict in Verdict if verdict is not Verdict.PASSED}
    assert len(explanations) == len(Verdict) - 1
    assert not [text for text in explanations if text.startswith("The verdict was")]
