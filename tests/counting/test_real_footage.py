"""Counts on real doorway footage, with default settings."""

import csv
import subprocess

import cv2
import numpy as np
import pytest

from doortally.counting.detect.black_borders import BlackBorders
from doortally.counting.doorway import Doorway
from doortally.counting.frames import Frame
from doortally.counting.pipeline import Pipeline
from support.footage import noisy, pack, passages, read
from support.needs import program


@pytest.fixture(scope="module")
def crowd(data):
    return read(data / "chokepoint/entry_crowd.mp4")


@pytest.fixture(scope="module")
def entrant(data):
    return read(data / "chokepoint/one_entrant_one_passerby.mp4")


CHANGES = {
    "as filmed": (1, lambda gray: gray),
    "mirrored": (1, lambda gray: cv2.flip(gray, 1)),
    "15 frames a second": (2, lambda gray: gray),
    "640x480": (3, lambda gray: cv2.resize(gray, (640, 480), interpolation=cv2.INTER_AREA)),
    "1080p": (3, lambda gray: cv2.resize(gray, (1920, 1080))),
    "darkened": (3, lambda gray: cv2.convertScaleAbs(gray, alpha=0.4)),
    "5 frames a second": (6, lambda gray: gray),
}


@pytest.mark.parametrize(("every", "change"), CHANGES.values(), ids=CHANGES)
def test_counts_the_crowd(crowd, every, change):
    passed = passages(map(change, crowd[::every]), 30 / every)
    assert 23 <= len(passed) <= 25
    assert sum(track.template is not None for track in passed) >= 23


def test_counts_the_crowd_at_four_frames_a_second(crowd):
    assert 23 <= len(passages((crowd[round(7.5 * n)] for n in range(107)), 4)) <= 25


@pytest.mark.parametrize("band", [0, 1 / 200], ids=["pulsing", "rolling bands"])
def test_flickering_lamps_lose_nobody(crowd, band):
    def lit(n, gray):
        light = 0.85 * (1 + 0.15 * np.sin(2 * np.pi * (band * np.arange(600, dtype=np.float32) + 0.43 * n)))
        return (gray * light[:, None]).astype(np.uint8)

    assert 23 <= len(passages((lit(n, gray) for n, gray in enumerate(crowd[::3])), 10, faces=False)) <= 25


def test_a_squeezed_picture_is_widened_and_a_tall_one_is_not(crowd):
    squeezed = (cv2.resize(gray, (400, 600), interpolation=cv2.INTER_AREA) for gray in crowd[::3])
    assert 23 <= len(passages(squeezed, 10, faces=False)) <= 25
    pipeline = Pipeline(pack(), faces=False)
    for n, gray in enumerate(gray[:, 350:].copy() for gray in crowd[:225:3]):
        pipeline.process(Frame(gray, n / 10, gray.copy))
    faces = [track.face for track in pipeline.tracks() if track.face]
    assert faces
    assert all(width == height for _, _, width, height in faces)


@pytest.mark.parametrize(("top", "least"), [(0.52, 23), (0.1, 21)], ids=["masked", "blanked"])
def test_hidden_faces_are_counted(crowd, data, top, least):
    pictures = [gray.copy() for gray in crowd[::3]]
    labels = np.loadtxt(data / "chokepoint/entry_crowd.csv", delimiter=",", skiprows=1, dtype=int)
    for frame, _, x, y, width, height in labels[labels[:, 0] % 3 == 0].tolist():
        skin = float(np.median(crowd[frame][max(y, 0) : y + height, max(x, 0) : x + width]))
        oval = (x + width / 2, y + (1 + top) / 2 * height), (width, (1 - top) * height), 0
        cv2.ellipse(pictures[frame // 3], oval, skin * (1 + top), -1)
    assert least <= len(passages(pictures, 10, faces=False)) <= 25


def test_a_camera_for_both_ways_counts_the_crowd_out_when_it_is_played_backwards(crowd):
    ways = [track.direction for track in passages(crowd[::3][::-1], 10, direction="both", faces=False)]
    assert 21 <= len(ways) <= 25
    assert set(ways) == {"out"}


def padded(gray, across=133, down=0):
    return cv2.copyMakeBorder(gray, down, down, across, across, cv2.BORDER_CONSTANT, value=16)


@pytest.mark.parametrize(("across", "down"), [(133, 0), (0, 100)])
def test_black_bars_change_nothing(crowd, across, down):
    def drawn(*points):
        return tuple(
            ((800 * x + across) / (800 + 2 * across), (600 * y + down) / (600 + 2 * down)) for x, y in points
        )

    line, clip = ((0.3, 0.45), (1.0, 0.33)), crowd[:450:3]
    for plain, on_bars in ((None, None), (Doorway(line), Doorway(drawn(*line)))):
        expected = [track.time for track in passages(clip, 10, plain)]
        found = passages((padded(gray, across, down) for gray in clip), 10, on_bars)
        assert [track.time for track in found] == expected != []


def test_black_bars_are_found_when_the_light_comes_on(crowd):
    night = [padded(np.full_like(crowd[0], 16))] * 10
    assert len(passages(night + [padded(gray) for gray in crowd[::3]], 10)) == 24


def test_a_picture_that_fades_to_black_has_no_bars(crowd):
    fade = np.clip(1.3 - np.abs(np.linspace(-1.6, 1.6, 800)), 0, 1)
    assert BlackBorders.of((crowd[0] * fade).astype(np.uint8)) == BlackBorders((800, 600), 0, 0)


def test_each_passage_is_timed_as_a_labelled_person_leaves(crowd, data):
    with (data / "chokepoint/entry_crowd.csv").open() as file:
        last_seen = {row["person"]: int(row["frame"]) / 30 for row in csv.DictReader(file)}
    times = np.array([track.time for track in passages(crowd, 30)])
    assert sum(np.abs(times - leaves).min() < 0.35 for leaves in last_seen.values()) >= 23


def test_a_line_counts_the_crowd_that_crosses_it(crowd):
    assert 23 <= len(passages(crowd[::3], 10, Doorway(line=((0.3, 0.45), (1.0, 0.33))))) <= 25


@pytest.mark.parametrize("doorway", [Doorway(), Doorway(line=((0, 0.6), (1, 0.6)))], ids=["edges", "line"])
def test_people_who_go_away_do_not_count(crowd, doorway):
    assert passages(crowd[::-3], 10, doorway) == []


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_entrant_counts_and_the_passer_by_does_not(entrant, mirrored):
    (passage,) = passages((cv2.flip(gray, 1) if mirrored else gray for gray in entrant), 20)
    assert passage.time == pytest.approx(4.0, abs=0.3)


def test_someone_who_turns_back_does_not_count(entrant):
    assert passages(entrant[:68] + entrant[68::-1], 20) == []


def test_someone_still_in_the_doorway_when_the_frames_stop_does_not_count(entrant):
    assert passages(entrant[:74], 20) == []


@pytest.mark.parametrize(("clip", "every"), [("bottles.mp4", 3), ("people_from_behind.mp4", 1)])
def test_footage_in_which_nobody_comes_through_gives_nothing(data, clip, every):
    assert passages(read(data / "intel" / clip, every), 10) == []


def test_a_still_face_with_sensor_noise_and_changing_light_gives_nothing(data):
    poster = cv2.imread(str(data / "bioid/BioID_0000.jpg"), cv2.IMREAD_GRAYSCALE)
    light = 0.8 + 0.3 * np.sin(np.arange(150) / 6) - 0.3 * (np.arange(150) % 50 > 40)
    pictures = (noisy(cv2.convertScaleAbs(poster, alpha=gain), 6, n) for n, gain in enumerate(light))
    assert passages(pictures, 10) == []


def test_equal_frames_give_equal_passages(entrant):
    (first,), (second,) = passages(entrant, 20), passages(entrant, 20)
    assert first.time == second.time
    assert first.template.to_bytes() == second.template.to_bytes()


def test_a_bottle_whose_box_shrinks_across_a_floor_line_gives_nothing(data):
    doorway = Doorway(floor_line=((0, 0.6), (1, 0.6)), inside=(0.5, 0.9))
    assert passages(read(data / "intel/bottles.mp4", 3), 10, doorway, direction="both") == []


def test_someone_who_leaves_behind_a_nearer_person_is_counted(data, tmp_path):
    """At this rate, one of the crowd is last seen well short of the picture's edge."""
    coding = ["-vf", "fps=15", "-threads", "1", "-preset", "ultrafast", "-crf", "20", "-g", "30"]
    crowd, clip = data / "chokepoint/entry_crowd.mp4", tmp_path / "slow.mp4"
    subprocess.run([program("ffmpeg"), "-nostdin", "-v", "error", "-i", crowd, *coding, clip], check=True)
    assert len(passages(read(clip), 15)) == 24
