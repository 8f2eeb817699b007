"""One camera that counts both ways across a floor line, on real doors."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed, TrackOpened
from doortally.lab.doors import Door, read_doors
from doortally.node.sources import open_source
from doortally.protocol.tracks import Verdict
from support.footage import closed, looks, noisy, pack, passages, read

# The errors that docs/counting.md reports. A change may only lower them.
TRAIN_MOST, CHECK_MOST = 6, 18


def ways(pictures, doorway, fps=10, direction="both"):
    passed = passages(pictures, fps, doorway, direction=direction, faces=False, clothes=False)
    return [track.direction for track in passed]


def counted(door):
    with open_source(str(door.file), key="clip") as source:
        pipeline = Pipeline(pack(), door.doorway, direction="both", clothes=False)
        reports = [report for frame in source.frames(pipeline.wants) for report in pipeline.process(frame)]
    ended = (report for report in reports + pipeline.finish() if isinstance(report, TrackClosed))
    return [(track.time, track.direction) for track in ended if track.direction]


@pytest.mark.parametrize(
    ("use", "passages", "most"), [("train", 153, TRAIN_MOST), ("check", 124, CHECK_MOST)]
)
def test_each_labelled_passage_is_counted(data, use, passages, most):
    doors = [door for door in read_doors(data) if door.use == use]
    errors = {door.name: door.errors(counted(door)) for door in doors}
    assert sum(len(door.sure) for door in doors) == passages
    assert np.sum(list(errors.values())) <= most, errors


def test_a_miss_and_a_false_count_do_not_cancel():
    door = Door("", None, "", "", "", "", Doorway(), 2.5, sure=[(10, "in"), (13, "in")], unsure=[(12, "in")])
    assert door.errors([(8, "in"), (12, "in")]) == door.errors([(8, "in"), (11, "in"), (14, "in")]) == (0, 0)
    assert door.errors([(10, "out"), (13, "in")]) == door.errors([(10, "in"), (20, "in")]) == (1, 1)
    assert door.errors([]) == (2, 0)


def test_the_doors_are_counted_when_mirrored_backwards_and_slow(data):
    wrong = {}
    for door in read_doors(data):
        if door.file.parent.name == "doors" and door.scene != "metro":
            start, end, inside = ((1 - x, y) for x, y in (*door.doorway.floor_line, door.doorway.inside))
            pictures = (cv2.flip(gray, 1) for gray in looks(door.file)[::-2])
            found, true = (
                ways(pictures, Doorway(floor_line=(start, end), inside=inside), 5),
                [way for _, way in door.sure],
            )
            wrong[door.name] = abs(found.count("in") - true.count("out")) + abs(
                found.count("out") - true.count("in")
            )
    assert len(wrong) == 10
    assert sum(wrong.values()) <= 4, wrong


@pytest.mark.parametrize("pace", [1.5, 2])
def test_people_who_hurry_under_a_low_camera_are_counted(data, pace):
    pictures = read(data / "doors/watershed_overhead.mp4")
    chosen = (pictures[int(n)] for n in np.arange(0, len(pictures), 2.5 * pace))
    assert sorted(ways(chosen, Doorway(floor_line=((0.1, 0.5), (0.9, 0.5)), inside=(0.5, 0.9)))) == 2 * [
        "in"
    ] + 2 * ["out"]


@pytest.mark.parametrize("line", [((0.28, 0.765), (0.52, 0.95)), ((0.24, 0.78), (0.48, 0.98))])
def test_a_line_on_the_sill_of_a_sliding_door_counts_people_and_no_leaves(data, line):
    found = ways(looks(data / "doors/shop_door_side.mp4"), Doorway(floor_line=line, inside=(0.5, 0.7)))
    assert sorted(found) == 4 * ["in"] + ["out"]


@pytest.mark.parametrize("flakes", [15, 150])
def test_snow_under_infrared_is_nobody(walk, flakes):
    rng, pictures = np.random.default_rng(flakes), []
    places, near = rng.random((flakes, 2)) * (640, 480), rng.random(flakes) ** 3
    steps = np.column_stack([10 + 30 * near, 20 + 120 * near])
    for n in range(100):
        lit, places = np.zeros_like(walk[0]), (places + steps) % (640, 480)
        for place, step, size in zip(places, steps, near, strict=True):
            cv2.line(lit, place.astype(int), (place + step / 3).astype(int), 170, int(1 + 7 * size))
        pictures.append(noisy(cv2.add(walk[-1] // 2, cv2.blur(lit, (3, 3))), 2, n))
    assert ways(pictures, DOOR) == []


@pytest.fixture(scope="module")
def walk(data):
    """One woman comes through a door. Her feet are on the line in picture `ON`, and past it in `PAST`."""
    return looks(data / "doors/wisenet_3.avi")[120:175]


ON, PAST = 24, 31
DOOR = Doorway(floor_line=((0.2, 0.6), (0.8, 0.6)), inside=(0.5, 0.9))


def test_the_inside_point_decides_the_direction_and_the_order_of_the_ends_does_not(walk):
    assert ways(walk, DOOR) == ways(walk, replace(DOOR, floor_line=DOOR.floor_line[::-1])) == ["in"]
    assert ways(walk, replace(DOOR, inside=(0.5, 0.1))) == ways(walk[::-1], DOOR) == ["out"]


def test_a_camera_for_one_direction_reports_only_that(walk):
    assert ways(walk, DOOR, direction="in") == ["in"]
    assert ways(walk[::-1], DOOR, direction="out") == ["out"]
    verdicts = [track.verdict for track in closed(walk, 10, DOOR, direction="out")]
    assert Verdict.OTHER_WAY in verdicts
    assert Verdict.PASSED not in verdicts


@pytest.mark.parametrize("turn", [ON - 4, ON, PAST])
def test_someone_who_turns_back_adds_nothing(walk, turn):
    assert ways(walk[:turn] + walk[turn::-1], DOOR) == []


def test_someone_who_waits_on_the_line_for_a_minute_counts_only_if_they_go_on(walk):
    waiting = walk[:ON] + [noisy(walk[ON], 2, n) for n in range(600)]
    assert ways(waiting + walk[ON::-1], DOOR) == []
    assert ways(waiting + walk[ON:], DOOR) == ["in"]


def test_someone_who_loiters_on_the_line_counts_once_and_only_if_they_go_on(walk):
    loitering = walk[: ON - 2] + (walk[ON - 2 : ON + 2] + walk[ON + 2 : ON - 2 : -1]) * 8
    assert ways(loitering + walk[ON - 2 :], DOOR) == ["in"]
    assert ways(loitering + walk[ON - 2 :: -1], DOOR) == []


def test_someone_who_stops_just_inside_is_counted_within_two_seconds_and_again_on_leaving(walk):
    standing = [noisy(walk[PAST], 2, n) for n in range(60)]
    pipeline, reported, still_open = Pipeline(pack(), DOOR, direction="both"), [], set()
    for n, gray in enumerate(walk[:PAST] + standing + walk[PAST::-1] + walk[:1] * 30):
        for report in pipeline.process(Frame(gray, n / 10, gray.copy)):
            (still_open.add if isinstance(report, TrackOpened) else still_open.remove)(report.track)
            if isinstance(report, TrackClosed) and report.direction:
                reported.append((report.direction, n))
    assert [way for way, _ in reported] == ["in", "out"]
    assert reported[0][1] - PAST <= 20
    assert still_open == set()


def test_someone_who_goes_round_the_end_of_the_line_adds_nothing(walk):
    assert ways(walk, replace(DOOR, floor_line=((0.05, 0.6), (0.25, 0.6)))) == []


@pytest.mark.parametrize(("left", "right", "count"), [(0.3, 0.6, 0), (0.0, 0.25, 1)])
def test_nobody_counts_who_crosses_inside_an_ignore_zone(walk, left, right, count):
    zone = (left, 0.55), (right, 0.55), (right, 0.65), (left, 0.65)
    assert len(ways(walk, replace(DOOR, ignore=(zone,)))) == count


def test_a_shadow_that_crosses_the_line_adds_nothing(walk):
    pictures = [walk[-1]] * 5
    for y in range(100, 560, 15):
        light = np.ones(walk[-1].shape, np.float32)
        cv2.ellipse(light, ((330, y), (90, 190), 0), 0.5, -1)
        cv2.circle(light, (330, y - 115), 28, 0.5, -1)
        pictures.append((walk[-1] * cv2.blur(light, (25, 25))).astype(np.uint8))
    assert ways(pictures, DOOR) == []


def test_a_door_that_is_small_in_a_wide_view_is_counted(walk):
    wide = [
        cv2.copyMakeBorder(gray, 720, 720, 960, 960, cv2.BORDER_CONSTANT, value=90)[::2, ::2] for gray in walk
    ]
    start, end, inside = ((0.375 + x / 4, 0.375 + y / 4) for x, y in (*DOOR.floor_line, DOOR.inside))
    assert ways(wide, Doorway(floor_line=(start, end), inside=inside)) == ["in"]
