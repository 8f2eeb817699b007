"""`doortally count`, as a user types it, on a real door."""

import csv
import re
import shutil
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import av
import cv2
import pytest

from doortally.app.recordings import counter
from doortally.app.recordings.survey import find_files, survey
from doortally.app.standalone.door import door_camera
from doortally.node.sources import Capture
from support.commands import doortally, json_lines, started
from support.needs import program

LINE = "--floor-line", "0.05,0.6,0.95,0.6", "--inside", "0.5,0.1"
BEGAN = datetime(2026, 5, 1, 9, 59, 50)


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-nostdin", "-v", "error", *map(str, arguments)], check=True)


def named(seconds, suffix="mp4"):
    return f"ch01_{BEGAN + timedelta(seconds=seconds):%Y%m%d%H%M%S}.{suffix}"


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    """Fifteen seconds in which three people pass, with a key frame in each."""
    path = tmp_path_factory.mktemp("whole") / named(0)
    ffmpeg("-i", data / "doors/pavement_overhead.mp4", "-t", 15, "-r", 25, "-g", 25, "-sc_threshold", 0, path)
    return path


def cut(whole, folder, *spans, suffix="mp4"):
    folder.mkdir(exist_ok=True)
    for start, end in spans:
        ffmpeg(
            "-ss",
            start,
            "-i",
            whole,
            "-frames:v",
            25 * (end - start),
            "-c",
            "copy",
            folder / named(start, suffix),
        )
    return folder


def count(tmp_path, *arguments, status=0):
    """The rows, the passages and the messages."""
    listed = tmp_path / "passages.csv"
    done = doortally("count", *arguments, *LINE, "--time-zone", "Europe/Lisbon", "--passages", listed)
    assert done.returncode == status, done.stderr
    return done.stdout.splitlines(), list(csv.reader(listed.read_text().splitlines())), done.stderr


@pytest.fixture(scope="module")
def expected(whole):
    return count(whole.parent, whole)


def test_totals_are_by_period_of_the_local_clock(expected):
    rows, passages, said = expected
    assert rows == [
        "start,end,entries,exits,filmed_s",
        "2026-05-01T09:00:00+01:00,2026-05-01T10:00:00+01:00,2,0,10",
        "2026-05-01T10:00:00+01:00,2026-05-01T11:00:00+01:00,0,1,5",
    ]
    assert [direction for _, direction in passages] == ["direction", "in", "in", "out"]
    assert re.fullmatch(r"2026-05-01T09:59:5[234]\.\d{3}\+01:00", passages[1][0])
    assert said == "Watched 0:00:15 of footage.\nCounted 2 in and 1 out.\n"


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_cuts_and_shared_time_change_nothing(whole, expected, tmp_path, suffix):
    folder = cut(whole, tmp_path / "week", (0, 3), (3, 5), (5, 12), (9, 15), suffix=suffix)
    (folder / "copies").mkdir()
    shutil.copy(folder / named(3, suffix), folder / "copies")
    for litter in ("index.bin", f"._{named(0)}", "still.jpg"):
        (folder / litter).write_text("no video")
    assert count(tmp_path, folder, folder / named(0, suffix))[:2] == expected[:2]


def test_a_gap_is_unfilmed_and_a_damaged_file_is_named(whole, tmp_path):
    shutil.copy(whole, tmp_path / named(10))
    (tmp_path / named(1000)).write_bytes(whole.read_bytes()[:50_000])
    ffmpeg(
        "-i", whole, "-c", "copy", "-metadata", "creation_time=2026-05-01T09:30:00Z", tmp_path / "IMG_1.MOV"
    )
    chart, film = tmp_path / "totals.png", tmp_path / ".seen.mp4"
    rows, _, said = count(
        tmp_path, tmp_path, "--interval", "15m", "--plot", chart, "--annotate", film, status=1
    )
    assert [row.split(",", 2)[2] for row in rows[1:]] == ["2,1,15", ",,0", "2,1,15"]
    assert f"{named(1000)} is not a video" in said
    assert cv2.imread(str(chart)).std() > 10
    with av.open(film) as container:
        assert 10 < container.duration / av.time_base < 35


def test_a_recorder_that_pauses_within_a_file_leaves_that_time_unfilmed(whole, tmp_path):
    ffmpeg("-i", whole, "-vf", "setpts='PTS+gte(T,8)*3600/TB'", "-vsync", "vfr", tmp_path / named(0, "mkv"))
    rows = count(tmp_path, tmp_path)[0]
    assert [row.split(",", 2)[2] for row in rows[1:]] == ["2,0,8", "0,0,2", "0,1,5"]


def test_parts_on_several_cores_give_the_passages_of_one(whole, monkeypatch):
    monkeypatch.setattr(counter, "_PART", 5.0)
    monkeypatch.setattr(counter, "_MARGIN", 4.0)
    monkeypatch.setattr(counter, "usable_cores", lambda: 2)
    capture = Capture(interval=0.1)
    recordings, _ = survey(find_files([whole]), capture, UTC, None, 0.0, lambda _: None)
    camera = door_camera("both", "x", floor_line=((0.05, 0.6), (0.95, 0.6)), inside=(0.5, 0.1), match=())
    tally = counter.count_passages(recordings, camera, capture, threading.Event(), lambda _: None)
    assert [direction for _, direction in tally.passages] == ["in", "in", "out"]
    assert tally.filmed == [(0, 5), (5, 10), (10, pytest.approx(15))]


def test_ctrl_c_prints_what_has_been_counted(whole, tmp_path):
    for number in range(100):
        (tmp_path / named(15 * number)).hardlink_to(whole)
    with started("count", tmp_path, *LINE, "--annotate", (film := tmp_path / ".seen.mp4")) as process:
        while process.poll() is None and not (film.exists() and film.stat().st_size > 1000):
            threading.Event().wait(0.05)
        process.send_signal(signal.SIGINT)
        rows, said = process.communicate()
    assert (process.returncode, said.startswith("Stopped after")) == (130, True)
    assert 0 < sum(int(row["filmed_s"]) for row in csv.DictReader(rows.splitlines())) < 1500


def test_with_no_line_one_is_proposed_that_counts_everyone(whole, tmp_path):
    done = doortally("count", shutil.copy(whole, tmp_path / "door.mp4"), cwd=tmp_path)
    assert cv2.imread(str(tmp_path / "proposed-line.png")).shape == (540, 540, 3)
    offers = [line.split() for line in done.stdout.splitlines() if "--floor-line" in line]
    totals = {doortally("count", whole, *offer).stderr.splitlines()[-1] for offer in offers}
    assert totals == {"Counted 2 in and 1 out.", "Counted 1 in and 2 out."}


def test_two_cameras_files_are_not_taken_for_shared_time(whole, data, tmp_path):
    other = shutil.copy(data / "passages/threshold_1.mp4", tmp_path / named(2).replace("ch01", "ch02"))
    done = doortally("count", whole, other, *LINE)
    assert (done.returncode, done.stdout) == (2, "")
    assert "give one camera's files at a time" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["door.mp4"], "add --start"),
        (["rtsp://admin:hunter2@127.0.0.1/stream"], "a SOURCE is no file or folder"),
        (["door.mp4", "--time-zone", "Lisbon"], "such as Europe/Lisbon"),
        (["door.mp4", "--passages", "door.mp4"], "is the footage itself"),
    ],
)
def test_wrong_usage_gives_one_line(whole, tmp_path, arguments, message):
    shutil.copy(whole, tmp_path / "door.mp4")
    done = doortally("count", *arguments, *LINE, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_run_carries_people_and_trust_across_cuts_and_counts_no_file_twice(whole, tmp_path):
    spans, state = [(0, 3), (3, 5), (5, 15)], tmp_path / "state"
    folder, events = cut(whole, tmp_path / "parts", *spans), []

    def run(start):
        began = (BEGAN + timedelta(seconds=start)).isoformat()
        return doortally(
            "run", "--both", folder / named(start), *LINE, "--state-dir", state, "--start", began
        )

    for start, _ in spans:
        events += json_lines(run(start).stdout)
    assert [event["count"] for event in events if event["event_type"] != "revised"] == [1, 2, 1]
    totals = doortally("export", "totals", "--state-dir", state, "--until", "2026-05-01T10:00Z").stdout
    last = list(csv.DictReader(totals.splitlines()))[-1]
    assert (last["entries"], last["doubtful"].lower()) == ("2", "false")
    again = run(3)
    assert (again.returncode, again.stdout, "counted into this folder already" in again.stderr) == (
        2,
        "",
        True,
    )
