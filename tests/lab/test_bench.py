"""`doortally bench`. No test here asserts a speed."""

import json

import msgspec
import pytest

from doortally.lab.bench.results import Case, Results, Sample
from doortally.lab.bench.verdict import judge
from doortally.system.board import Board, describe_board, read_vitals
from support.commands import doortally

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
        (crowd(100), 4, "site_file"),
        (crowd(100, memory=400), 2, "memory"),
        (crowd(20, counted=23), 4, "speed"),
        (crowd(20, counted=22), 0, "count"),
        (crowd(20, counted=9, expected=10), 0, "count"),
    ],
)
def test_to_hold_is_ten_frames_a_second_with_time_to_spare_and_the_right_count(case, cameras, limit):
    (hold,) = judge(PI, [case], [], simulated=False).holds
    assert (hold.cameras, hold.limit) == (cameras, limit)


def test_only_a_long_run_on_real_footage_with_a_known_count_is_not_provisional():
    hot = [Sample(at_s=100.0 * n, fps=fps) for n, fps in enumerate([30, 25, 16, 15], 1)]
    verdict = judge(PI, [crowd(30)], hot, simulated=False)
    assert (verdict.provisional, verdict.summary) == (False, "With lbp, this board holds 4 cameras at 480p.")
    one_core = msgspec.structs.replace(PI, cores=1)
    assert [
        judge(one_core, [crowd(30)], run, simulated=False).holds[0].cameras for run in (hot[:1], hot)
    ] == [2, 1]
    assert judge(PI, [crowd(30)], hot[:2], simulated=False).provisional
    assert judge(PI, [crowd(30)], hot, simulated=True).provisional
    assert judge(PI, [crowd(30, expected=None)], hot, simulated=False).provisional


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


def test_a_quick_run_counts_right_and_compares_with_itself(tmp_path):
    done = doortally("bench", "--quick", "--json", cwd=tmp_path)
    results = msgspec.json.decode(done.stdout, type=Results)
    assert [(case.scene, case.counted) for case in results.cases] == [
        ("empty", 0),
        ("one person", 1),
        ("crowd", 10),
    ]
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


def test_ones_own_clip_with_a_wrong_count_holds_nothing(clips):
    done = doortally("bench", "--quick", "--source", clips / "in.mp4", "--count", 5, "--sustain", 0.005)
    assert done.returncode == 0, done.stderr
    for words in ("3 of 5", "With every core at work", "no camera: the count is wrong", "too short to heat"):
        assert words in done.stdout
