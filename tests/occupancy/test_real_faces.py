"""The decision with real faces, through the node's pipeline."""

import json
from dataclasses import replace

import numpy as np
import pytest

from doortally import load_pack
from doortally.lab.evaluation.pairs import people_of, read_pairs
from doortally.lab.photos import list_photos, person_key
from support import chokepoint
from support.commands import doortally
from support.shuffle import run_shuffled


@pytest.fixture(scope="module")
def pack():
    return load_pack("lbp")


@pytest.fixture(scope="module")
def entries(data, pack):
    return chokepoint.entries(data / "chokepoint", pack)


def test_chokepoint_exits_end_with_the_right_entry(data, pack, entries):
    events, matches = chokepoint.replay(entries + chokepoint.exits(data / "chokepoint", pack), pack)
    assert matches.pop(49)[0] is None
    assert sum(person == entrant for person, (entrant, _) in matches.items()) >= 23
    sure = [person == entrant for person, (entrant, confidence) in matches.items() if confidence >= 0.9]
    assert len(sure) >= 12
    assert np.mean(sure) >= 0.9
    assert events[-1].count <= 1


def test_fused_counts_the_whole_crowd_and_matches_every_exit(data):
    """Two of the entrants' templates are far more alike than strangers' usually are."""
    pack = load_pack("fused")
    entries, exits = (
        chokepoint.entries(data / "chokepoint", pack),
        chokepoint.exits(data / "chokepoint", pack),
    )
    assert chokepoint.replay(entries, pack)[0][-1].count == 24
    _, matches = chokepoint.replay(entries + exits, pack)
    assert matches.pop(49)[0] is None
    assert [entrant for entrant, _ in matches.values()] == list(matches)

    # Most are still known again if they come back in, although the stills are another camera's.
    again = [(person, replace(passage, camera="entry", direction="in")) for person, passage in exits]
    events, _ = chokepoint.replay(entries + again, pack)
    assert sum(event.event_type == "expired" for event in events) > 12


def test_a_real_crowd_is_never_merged(pack, entries):
    events, _ = chokepoint.replay(entries, pack)
    assert [(event.event_type, event.delta) for event in events] == [("entered", 1)] * len(entries)


@pytest.mark.parametrize(("camera", "later", "kinds"), [("entry", 40, 2), ("second", 1.5, 1)])
def test_the_same_crowd_again_does_not_raise_the_count(pack, entries, camera, later, kinds):
    again = [
        (person, replace(p, id=p.id + "again", camera=camera, time=p.time + later, since=p.since + later))
        for person, p in entries
    ]
    events, _ = chokepoint.replay(sorted(entries + again, key=lambda entry: entry[1].time), pack)
    assert events[-1].count == len(entries)
    assert len({event.event_type for event in events}) == kinds


def test_people_who_leave_in_shuffled_order_are_matched_through_run(data, tmp_path):
    """A system test. The shipped pack has seen these people, so it is no measure of accuracy."""
    right, count = run_shuffled(data / "lfw", tmp_path, people=10)
    assert right >= 9
    assert count <= 1


def test_eval_site_reports_all_three_methods(data, tmp_path):
    wanted = people_of(read_pairs(data / "lfw" / "pairs.txt"), {7})
    folders = [p.path.parent for p in list_photos(data / "lfw") if person_key(p.person) in wanted]
    for folder in sorted({folder for folder in folders if folders.count(folder) == 2})[:20]:
        (tmp_path / folder.name).symlink_to(folder)
    plot = tmp_path / "day.png"
    done = doortally("eval", "site", tmp_path, "--visits", 40, "--days", 2, "--json", "--plot", plot)
    report = json.loads(done.stdout)
    assert report["doortally"]["right"] >= report["best_match"]["right"] > 0.5
    assert report["counter"]["count_error"] > 0
    assert plot.read_bytes().startswith(b"\x89PNG")
    running = json.loads(
        doortally("eval", "site", tmp_path, "--visits", 40, "--days", 2, "--json", "--one-site").stdout
    )
    assert running["counter"] == report["counter"]
    assert running["doortally"]["right"] >= running["best_match"]["right"]
    refused = doortally("eval", "site", tmp_path, "--visits", 100, "--crowd")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "too few people" in refused.stderr
