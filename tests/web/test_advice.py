"""The aiming view's advice, on real footage of a well-placed camera and on spoilt copies of it."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackView
from doortally.node.sources import Capture, open_source
from doortally.web.advice import Adviser
from support.pages import real_pack


@pytest.fixture(scope="module")
def views(data):
    """Each frame of one person's approach, with its tracks."""
    pipeline, seen = Pipeline(real_pack()), []
    with open_source(str(data / "chokepoint/one_entrant_one_passerby.mp4"), "clip", Capture()) as source:
        for frame in source.frames(pipeline.wants):
            pipeline.process(frame)
            seen.append((frame.gray.copy(), frame.time, tuple(pipeline.tracks())))
    return seen


def walk_past(adviser, views, start=0.0):
    """Returns the time at which the walk is over."""
    for number, (gray, tracks) in enumerate(views):
        adviser.see(gray, tracks, now := start + number / 10)
    adviser.see(gray, (), now + 2)
    return now + 2


def faults(findings):
    assert findings
    return [finding.advice.partition(".")[0] for finding in findings if finding.advice]


def advice(views, **options):
    adviser = Adviser(**options)
    return faults(adviser.findings(walk_past(adviser, views)))


def tracked(pictures):
    pipeline = Pipeline(real_pack())
    for gray, time in pictures:
        pipeline.process(Frame(gray, time, gray.copy))
        yield gray, tuple(pipeline.tracks())


def against_a_window(gray, tracks):
    """A camera exposes for the window, and leaves the face dim."""
    lit = np.full_like(gray, 245)
    for face in filter(None, (track.face for track in tracks)):
        x, y, size, _ = (max(round(value), 0) for value in face)
        lit[y : y + size, x : x + size] = gray[y : y + size, x : x + size] // 2
    return lit


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda gray: gray, []),
        (
            lambda gray: cv2.resize(gray, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA),
            ["Faces are too small"],
        ),
        (lambda gray: cv2.GaussianBlur(gray, (0, 0), 3.5), ["Faces are blurred"]),
        (lambda gray: gray // 5, ["The picture is too dark"]),
    ],
    ids=["as filmed", "small", "blurred", "dark"],
)
def test_a_spoilt_picture_gets_the_one_advice_that_mends_it(views, spoil, expected):
    found = advice(tracked((spoil(gray), time) for gray, time, _ in views))
    assert found == expected


def test_backlight_is_told_from_darkness(views):
    assert advice((against_a_window(gray, tracks), tracks) for gray, _, tracks in views) == [
        "Faces are backlit"
    ]


def test_a_camera_thirty_degrees_higher_is_too_high(views):
    higher = (
        (gray, [replace(track, pitch=track.pitch + 30) for track in tracks]) for gray, _, tracks in views
    )
    assert advice(higher) == ["Faces are seen from too high"]


def test_nothing_is_said_of_someone_who_is_still_far(views):
    adviser = Adviser()
    for gray, time, tracks in [view for view in views if view[2]][:10]:
        adviser.see(gray, tracks, time)
    assert adviser.findings(time) == []


def test_advice_is_on_the_latest_walk_and_gives_its_age(views):
    adviser = Adviser()
    over = walk_past(adviser, ((cv2.GaussianBlur(gray, (0, 0), 3.5), tracks) for gray, _, tracks in views))
    assert faults(adviser.findings(over)) == ["Faces are blurred"]
    over = walk_past(adviser, ((gray, tracks) for gray, _, tracks in views), over)
    assert faults(adviser.findings(over)) == []
    ages = [[finding.ago_s for finding in adviser.findings(over + later)] for later in (0, 60)]
    assert [age + 60 for age in ages[0]] == ages[1]


def test_a_good_walk_is_not_praised_under_a_black_picture(views):
    adviser = Adviser()
    over = walk_past(adviser, ((gray, tracks) for gray, _, tracks in views))
    adviser.see(views[0][0] // 20, (), over)
    assert [finding.value for finding in adviser.findings(over)] == ["dark"]


def test_a_missing_face_matters_only_where_faces_are_matched(views):
    backs = [(gray, [replace(track, face=None) for track in tracks]) for gray, _, tracks in views]
    assert (advice(backs), advice(backs, faces=False)) == (["No face was seen"], [])


def test_a_walk_that_shows_no_face_replaces_the_face_rows_of_the_walk_before(views):
    adviser = Adviser()
    over = walk_past(adviser, ((gray, tracks) for gray, _, tracks in views))
    backs = ((gray, [replace(track, face=None) for track in tracks]) for gray, _, tracks in views)
    findings = adviser.findings(walk_past(adviser, backs, over))
    assert [finding.topic for finding in findings] == ["Person size", "Face"]


@pytest.mark.parametrize("faces", [True, False])
def test_a_nearly_black_picture_stays_too_dark_when_someone_walks_through_it(views, faces):
    found = advice(((gray // 12, tracks) for gray, _, tracks in views), faces=faces)
    assert found[:1] == ["The picture is too dark"]


def crossing(x, side):
    """Someone well lit, and `side` pixels long, walks down a dark floor of 400 by 300."""
    for y in range(0, 300, 10):
        gray, top = np.full((300, 400), 20, np.uint8), max(y - side // 2, 0)
        gray[top : y + side // 2, x - side // 2 : x + side // 2] = 150
        yield gray, [TrackView(1, (x - side / 2, top, side, min(y + side / 2, 300) - top), ((x, y),), 0, 0)]


@pytest.mark.parametrize(
    ("x", "side", "line", "expected"),
    [
        (200, 80, ((0.3, 0.5), (0.7, 0.5)), []),
        (200, 220, ((0.3, 0.5), (0.7, 0.5)), ["People fill the picture at the line"]),
        (200, 80, ((0.3, 0.97), (0.7, 0.97)), ["People at the line are cut by the picture's bottom edge"]),
        (40, 80, ((0.0, 0.5), (0.7, 0.5)), ["People at the line are cut by the picture's left edge"]),
        (310, 80, ((0.3, 0.5), (0.7, 0.5)), ["People walk round the line's right end, uncounted"]),
        (90, 80, ((0.7, 0.5), (0.3, 0.5)), ["People walk round the line's left end, uncounted"]),
        # A passer-by who is nowhere near the door.
        (350, 60, ((0.1, 0.5), (0.4, 0.5)), []),
    ],
)
def test_the_advice_says_what_to_move_for_a_floor_line(x, side, line, expected):
    adviser = Adviser(faces=False)
    assert faults(adviser.findings(walk_past(adviser, crossing(x, side)), line)) == expected


@pytest.mark.parametrize(("name", "speaks"), [("bus_door", True), ("caviar_corridor_1", False)])
def test_the_view_is_faulted_at_a_real_bus_door_and_not_in_a_corridor(data, name, speaks):
    with (data / "passages/doors.csv").open() as table:
        door = next(row for row in csv.DictReader(table) if row["door"] == name)
    x1, y1, x2, y2, *inside = map(float, f"{door['floor_line']},{door['inside']}".split(","))
    doorway, adviser = Doorway(floor_line=((x1, y1), (x2, y2)), inside=tuple(inside)), Adviser(faces=False)
    pipeline, said = Pipeline(real_pack(), doorway, direction="both", faces=False, clothes=False), []
    with open_source(str(data / door["file"]), "clip", Capture()) as source:
        for frame in source.frames(pipeline.wants):
            pipeline.process(frame)
            adviser.see(frame.gray, pipeline.tracks(), frame.time)
            findings = adviser.findings(frame.time, doorway.floor_line)
            said += [bool(each.advice) for each in findings if each.topic == "View of the line"]
    assert np.mean(said) == pytest.approx(float(speaks), abs=0.25)
