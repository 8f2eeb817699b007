"""What a node computes, and what a site publishes, under each choice of `match`."""

import pytest

from doortally.body.clothes import ClothesModel
from doortally.config.services import NodeConfig
from doortally.counting.reports import TrackClosed
from doortally.face.pack import Pack
from doortally.node.service import make_pipeline
from doortally.node.sources import open_source
from support.commands import doortally, json_lines


@pytest.mark.parametrize("match", [("faces", "clothes"), ("faces",), ("clothes",), ()])
def test_only_what_the_site_chose_is_ever_computed(clips, pack, monkeypatch, match):
    for trait, maker in (("faces", Pack), ("clothes", ClothesModel)):
        if trait not in match:
            monkeypatch.delattr(maker, "describe")
    node = NodeConfig(id="in", area="hall", door="front", source="none", direction="in", match=match)
    pipeline = make_pipeline(node, pack)
    frames = open_source(clips / "in.mp4").frames(pipeline.wants)
    reports = [report for frame in frames for report in pipeline.process(frame)] + pipeline.finish()
    passed = [report for report in reports if isinstance(report, TrackClosed) and report.direction]
    made = [(bool(report.template), bool(report.clothes)) for report in passed]
    assert made == [("faces" in match, "clothes" in match)] * 3


def test_with_no_vectors_the_count_is_right_and_no_dwell_is_guessed(clips):
    done = doortally("run", "--entry", clips / "in.mp4", "--exit", clips / "out.mp4", "--match", "none")
    events = json_lines(done.stdout)
    assert [event["count"] for event in events if event["delta"]] == [1, 2, 1, 2, 1]
    assert [event["dwell_s"] for event in events if event.get("final")] == [None, None]


def test_two_who_walk_away_are_known_by_their_clothes_when_they_come_back(data):
    """By the labels, they are gone for 52.5 s and 41.5 s. Two more leave who were never seen to enter."""
    clip = data / "doors" / "caviar_assistant1_corridor.mp4"
    done = doortally("run", "--both", clip, "--floor-line", "0.1,0.88,0.85,0.88", "--inside", "0.5,0.1")
    events = json_lines(done.stdout)
    first, second = [event["visit"] for event in events if event["event_type"] == "entered"][:2]
    matches = [event for event in events if event.get("final") and event["visit"]]
    # The second comes back first, which times alone would not suggest.
    assert [match["visit"] for match in matches] == [second, first]
    assert [match["dwell_s"] for match in matches] == pytest.approx([41.5, 52.5], abs=2)
