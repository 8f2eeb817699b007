"""One camera that counts both ways across a floor line, on real doors."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed, TrackOpened, Verdict
from support.footage import closed, looks, noisy, pack, passages


def doorway_of(row, mirrored=False):
    points = np.array(f"{row['floor_line']},{row['inside']}".split(","), float).reshape(3, 2)
    start, end, inside = ((1 - x if mirrored else x, y) for x, y in points.tolist())
    return Doorway(floor_line=(start, end), inside=inside)


def ways(pictures, doorway, fps=10, direction="both"):
    passed = passages(pictures, fps, doorway, direction=direction, faces=False, clothes=False)
    return [track.direction for track in passed]


def errors(found, entries, exits):
    return abs(found.count("in") - int(entries)) + abs(found.count("out") - int(exits))


@pytest.fixture(scope="module")
def doors(data):
    with (data / "doors/doors.csv").open() as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def test_the_doors_are_counted_as_filmed_and_when_mirrored_backwards_and_slow(data, doors):
    filmed, changed = {}, {}
    for name, row in doors.items():
        if row["view"] != "dense":
            clip = looks(data / "doors" / name)
            filmed[name] = errors(ways(clip, doorway_of(row)), row["entries"], row["exits"])
            found = ways((cv2.flip(gray, 1) for gray in clip[::-2]), doorway_of(row, mirrored=True), 5)
            changed[name] = errors(found, row["exits"], row["entries"])
    assert len(filmed) == 10
    assert sum(filmed.values()) <= 2, filmed
    assert sum(changed.values()) <= 4, changed


def test_a_dense_crowd_is_counted_from_above(data, doors):
    found = ways(looks(data / "doors/metro_door_c.mp4"), doorway_of(doors["metro_door_c.mp4"]))
    assert errors(found, 28, 0) <= 3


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
