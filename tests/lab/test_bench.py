"""`doortally bench`. No test here asserts a speed."""

import json
import os
import shutil
import subprocess
import sys

import msgspec
import pytest

from doortally.lab.bench.footage import record_footage
from doortally.lab.bench.results import Case, Results, Sample
from doortally.lab.bench.timing import time_clip
from doortally.lab.bench.verdict import judge
from doortally.system.board import Board, describe_board, read_vitals
from support.commands import doortally
from support.needs import ROOT

PI = Board(
    model="Pi", architecture="aarch64", cores=4, memory_mb=1000, max_clock_mhz=1200, system="", python=""
)


def crowd(fps, counted=24, expected=24, memory=100):
    sizes = {"frames": 1, "decode_ms": 1, "process_ms": 1, "peak_memory_mb": memory}
    return Case(
        scene="crowd",
        resolution="480p",
        pack="lbp",
        fps=fps,
        stages={},
        counted=counted,
        expected=expected,
        **sizes,
    )


@pytest.mark.parametrize(
    ("case", "cameras", "limit"),
    [
        (crowd(14.2), 0, "speed"),
        (crowd(14.3), 4, "speed"),
        (crowd(28), 4, "speed"),
        (crowd(50, memory=50), 12, "speed"),
        (crowd(100), 8, "memory"),
        (crowd(100, memory=400), 2, "memory"),
        (crowd(20, counted=0), 4, "speed"),
    ],
)
def test_to_hold_is_ten_frames_a_second_with_time_to_spare(case, cameras, limit):
    (hold,) = judge(PI, [case], [], simulated=False).holds
    assert (hold.cameras, hold.limit) == (cameras, limit)


@pytest.mark.parametrize("fps", [5, 50])
@pytest.mark.parametrize(
    ("counted", "expected", "wrong"), [(23, 24, False), (22, 24, True), (9, 10, True), (3, None, False)]
)
def test_too_slow_and_miscounted_are_told_apart(fps, counted, expected, wrong):
    verdict = judge(PI, [crowd(fps, counted, expected)], [], simulated=False)
    assert verdict.miscounted == ("miscounted" in verdict.summary) == wrong
    assert ("too slow" in verdict.summary) == (fps == 5)


def test_only_a_long_run_on_real_footage_is_not_provisional():
    hot = [Sample(at_s=100.0 * n, fps=fps) for n, fps in enumerate([30, 25, 16, 15], 1)]
    verdict = judge(PI, [crowd(30)], hot, simulated=False)
    assert not verdict.provisional
    assert verdict.summary == "With lbp at 480p, this board holds 4 cameras, as many as its speed allows."
    one_core = msgspec.structs.replace(PI, cores=1)
    assert [
        judge(one_core, [crowd(30)], run, simulated=False).holds[0].cameras for run in (hot[:1], hot)
    ] == [2, 1]
    assert judge(PI, [crowd(30)], hot[:2], simulated=False).provisional
    assert judge(PI, [crowd(30)], hot, simulated=True).provisional


def test_a_raspberry_pi_is_read(tmp_path):
    for name, text in {
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1000000\n",
        "sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq": "1800000\n",
        "sys/class/thermal/thermal_zone0/temp": "81300\n",
        "sys/devices/platform/soc/soc:firmware/get_throttled": "50004\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    board = describe_board(tmp_path)
    assert (board.model, board.max_clock_mhz) == ("Raspberry Pi 4 Model B Rev 1.4", 1800)
    assert msgspec.structs.astuple(read_vitals(tmp_path)) == (
        1000,
        81.3,
        ["under-voltage since boot", "throttled"],
    )


def test_the_default_run_counts_right_and_compares_with_itself(tmp_path):
    done = doortally("bench", "--json", cwd=tmp_path)
    results = msgspec.json.decode(done.stdout, type=Results)
    assert [(*case.key, case.counted) for case in results.cases] == [("crowd", "480p", "lbp", 10)]
    assert results.start.cold_s is None
    busiest = results.cases[-1]
    assert {"decode", "gate", "track", "detect", "features", "frame"} <= set(busiest.stages)
    assert 1000 / busiest.fps == pytest.approx(busiest.decode_ms + busiest.process_ms, rel=0.01)
    assert (results.schema, results.verdict.provisional) == (1, True)
    assert not list(tmp_path.iterdir())

    (a := tmp_path / "a.json").write_text(done.stdout)
    faster = json.loads(done.stdout)
    faster["cases"][-1]["fps"] *= 2
    (b := tmp_path / "b.json").write_text(json.dumps(faster | {"added later": 1}))
    assert [
        line.split()[5]
        for line in doortally("bench", "--compare", a, b).stdout.splitlines()
        if "crowd" in line
    ] == ["2.00"]
    for text, problem in (
        (json.dumps(faster | {"schema": 2}), "newer doortally"),
        ("Board  Pi", "not a benchmark"),
    ):
        b.write_text(text)
        done = doortally("bench", "--compare", a, b)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert problem in done.stderr


def test_the_full_footage_adds_an_empty_door_and_one_person(tmp_path, pack):
    *quiet, busy = record_footage(tmp_path, "480p", every_scene=True)
    cases = [time_clip(clip, pack, 0) for clip in quiet]
    assert [(case.scene, case.counted) for case in cases] == [("empty", 0), ("one person", 1)]
    assert busy.scene == "crowd"


def test_ones_own_clip_with_a_wrong_count_is_no_fault_of_the_board(clips):
    done = doortally("bench", "--quick", "--source", clips / "in.mp4", "--count", 5, "--sustain", 0.005)
    assert done.returncode == 0, done.stderr
    for words in (
        "3 of 5",
        "With every core at work",
        "miscounted, with 3 entries for 5",
        "too short to heat",
    ):
        assert words in done.stdout


def test_a_door_seen_from_the_side_is_counted_at_its_floor_line(data):
    door = "--floor-line", "0.2,0.2,0.2,1.0", "--inside", "0.4,0.7"
    done = doortally("bench", "--source", data / "doors/shop_door_side.mp4", "--count", 4, *door, "--json")
    results = msgspec.json.decode(done.stdout, type=Results)
    assert (results.cases[0].counted, results.verdict.miscounted) == (4, False)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--inside 0.5,0.9", "give --source too"),
        ("--source x --floor-line 0,0.5,1,0.5", "--inside: is missing"),
    ],
)
def test_a_floor_line_needs_footage_and_an_inside(options, problem):
    done = doortally("bench", *options.split())
    assert (done.returncode, done.stderr.count("\n"), problem in done.stderr) == (2, 1, True)


def test_a_board_has_what_bench_and_demo_need_and_says_what_it_lacks(tmp_path):
    shutil.copytree(ROOT / "edge/doortally", tmp_path / "doortally")
    subprocess.run([ROOT / "deploy/trim-lab.sh", tmp_path], check=True)
    as_a_board = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    needed = "import doortally.app.standalone.demo, doortally.lab.bench.run, doortally.lab.bench.timing"
    subprocess.run([sys.executable, "-c", needed], check=True, **as_a_board)
    assert doortally("models", **as_a_board).returncode == 0
    done = doortally("eval", "verify", tmp_path, **as_a_board)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "boards do not have this command" in done.stderr
