"""`doortally run` and `doortally demo`, as a user types them."""

import json
import os
import pkgutil
import re
import signal
import subprocess
import sys
from datetime import datetime
from importlib import import_module
from importlib.metadata import version

import av
import numpy as np
import pytest
import typer

from doortally import cli
from doortally.lab.simulation.doorway import SimulatedCamera
from support.boards import site_file
from support.commands import doortally, json_lines, scene, started
from support.streams import Lens, MjpegCamera, RtspCamera

RANDOM = {"id", "epoch", "visit", "revises"}
START = "2026-05-01T11:00:00+02:00"


def events(*arguments, **options):
    done = doortally("run", *arguments, **options)
    assert done.returncode == 0, done.stderr
    lines = json_lines(done.stdout)
    kinds = [event["event_type"] for event in lines]
    assert done.stderr == f"Counted {kinds.count('entered')} in and {kinds.count('exited')} out.\n"
    return lines


def passages(lines):
    return [event for event in lines if event["event_type"] in ("entered", "exited")]


def test_two_files_share_one_clock_and_give_the_same_events_on_any_machine(clips, tmp_path):
    arguments = "--entry", clips / "in.mp4", "--exit", clips / "out.mp4", "--start", START
    lines = events(
        *arguments, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    )
    first, _, left, third, last = passed = passages(lines)
    assert [event["count"] for event in passed] == [1, 2, 1, 2, 1]
    assert (left["visit"], last["visit"]) == (first["visit"], third["visit"])
    assert (left["dwell_s"], last["dwell_s"]) == pytest.approx((3, 3), abs=0.8)
    assert [event["seq"] for event in lines] == list(range(1, len(lines) + 1))
    seconds = [
        (datetime.fromisoformat(e["time"]) - datetime.fromisoformat(START)).total_seconds() for e in passed
    ]
    assert seconds == pytest.approx([3.8, 5.0, 6.8, 8.3, 11.3], abs=0.7)
    assert {e["revises"] for e in lines if e["event_type"] == "revised" and e["final"]} == {
        left["id"],
        last["id"],
    }
    assert not list(tmp_path.iterdir())

    one_core = {min(os.sched_getaffinity(0))}
    again = events(*arguments, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert [{k: v for k, v in e.items() if k not in RANDOM} for e in again] == [
        {k: v for k, v in e.items() if k not in RANDOM} for e in lines
    ]


def test_a_state_folder_carries_the_count_into_the_next_run(clips, tmp_path):
    first, second = (
        events("--entry", clips / name, "--state-dir", tmp_path) for name in ("out.mp4", "in.mp4")
    )
    assert second[0]["epoch"] == first[0]["epoch"]
    assert second[0]["seq"] == first[-1]["seq"] + 1
    assert len(passages(second)) == 3


def test_a_truncated_file_gives_its_events_and_then_one_line(clips, tmp_path):
    whole = tmp_path / "whole.mkv"
    SimulatedCamera(scene([1, 2], [0, 7]), 12).record(whole)
    (cut := tmp_path / "cut.mkv").write_bytes(whole.read_bytes()[: whole.stat().st_size * 6 // 10])
    os.utime(cut, (1_800_000_000, 1_800_000_000))
    done = doortally("run", "--entry", cut)
    (event,) = json_lines(done.stdout)
    assert event["time"].startswith("2027-01-15T08:00:0")
    assert done.returncode == 2
    assert done.stderr.startswith(f"doortally: --entry: {cut} is truncated after ")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--exit", "nowhere.mp4"], 2, "--exit: nowhere.mp4 does not exist"),
        (["--exit", ""], 2, "--exit: is empty"),
        (["--start", "yesterday"], 2, "--start: 'yesterday' is not a time"),
        (["--fps", "nan"], 2, "--fps: nan is out of range"),
        (["--both", "x.mp4"], 2, "--both: counts both ways by itself"),
        (["--entry", "x.mp4"], 2, "--entry: takes one source; for several files of one camera, use"),
        (["--inside", "0.5,0.9"], 2, "--floor-line: is missing"),
        (["--floor-line", "0,0.5,1,0.5"], 2, "--inside: is missing"),
        (["--floor-line", "0,240,640,240"], 2, "--floor-line: '240' is not a share of the picture"),
        (["--match", "hats"], 2, "--match: 'hats' is not a choice"),
        (["--annotate", "nowhere/seen.mp4"], 2, "--annotate: nowhere/seen.mp4 cannot be written"),
        (["--pack", "lpb"], 2, "there is no pack 'lpb'"),
        (["--exit", "/dev/video99"], 1, "--exit: /dev/video99 cannot be read"),
    ],
)
def test_wrong_usage_gives_one_line(clips, arguments, status, message):
    done = doortally("run", "--entry", clips / "in.mp4", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr


def test_annotated_footage_shows_both_cameras_and_changes_no_event(clips, tmp_path):
    film = tmp_path / "seen.mp4"
    lines = passages(events("--entry", clips / "in.mp4", "--exit", clips / "out.mp4", "--annotate", film))
    assert [event["count"] for event in lines] == [1, 2, 1, 2, 1]
    with av.open(film) as container:
        frames = list(container.decode(video=0))
    assert (frames[0].width, frames[0].height, frames[-1].time) == (1280, 480, pytest.approx(14, abs=0.2))
    green = [
        (np.abs(frame.to_ndarray(format="bgr24") - np.array([90, 230, 90])).max(axis=2) < 20).sum()
        for frame in frames[::10]
    ]
    assert (green[0], max(green) > 1000) == (0, True)


def test_people_who_are_seen_and_not_counted_bring_advice(clips):
    done = doortally("run", "--both", clips / "in.mp4", "--floor-line", "0,0.01,0.05,0.01", "--inside", "0,1")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith(
        "Counted 0 in and 0 out.\nPeople were seen, but nobody crossed the floor line."
    )


def test_annotating_never_overwrites_the_footage(clips):
    before = (clips / "in.mp4").read_bytes()
    done = doortally("run", "--both", clips / "in.mp4", "--annotate", clips / "in.mp4")
    assert (done.returncode, (clips / "in.mp4").read_bytes()) == (2, before)


def test_a_closed_pipe_ends_the_run_quietly(clips):
    with started("run", "--entry", clips / "in.mp4") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_two_live_streams_at_once_until_ctrl_c(tmp_path):
    lenses = [Lens(scene([], []).draw, (640, 480)) for _ in range(2)]
    with (
        RtspCamera(tmp_path, lenses[0], login="admin:hunter2") as entry,
        MjpegCamera(lenses[1]) as exit_,
        started(
            "run", "--entry", entry.url.replace("//", "//admin:hunter2@"), "--exit", exit_.url
        ) as process,
    ):
        log = [process.stderr.readline() for _ in range(2)]
        assert all("camera ok" in line for line in log), log
        lenses[0].show, lenses[1].show = scene([1, 2], [0, 1.2]).draw, scene([2], [3]).draw
        lines = [json.loads(process.stdout.readline()) for _ in range(3)]
        process.send_signal(signal.SIGINT)
        lines += json_lines(process.stdout.read())
        assert (process.wait(), process.stderr.read()) == (0, "Counted 2 in and 1 out.\n")
    assert [(e["event_type"], e["count"]) for e in lines] == [
        ("entered", 1),
        ("entered", 2),
        ("exited", 1),
        ("revised", 1),
    ]
    assert lines[-1]["visit"] == lines[1]["visit"]
    assert "hunter2" not in "".join(log)


def test_a_file_beside_a_camera_plays_in_real_time(clips):
    with (
        MjpegCamera() as camera,
        started("run", "--entry", clips / "in.mp4", "--exit", camera.url) as process,
    ):
        event = json.loads(process.stdout.readline())
        assert datetime.fromisoformat(event["time"]) < datetime.now().astimezone()
        process.terminate()
        assert (event["event_type"], process.wait()) == ("entered", 0)


def test_the_demo_counts_and_matches_its_visitors(tmp_path):
    done = doortally("demo", "--fast", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "6 in, 6 out, 0 inside" in done.stdout
    assert "6 of 6 exits" in done.stdout
    assert (done.stdout.count("entered"), done.stdout.count("exited")) == (6, 6)


@pytest.mark.parametrize(
    "command",
    [
        "demo --fast",
        "run --entry {0}/in.mp4 --state-dir state",
        "count {0}/in.mp4 --start 2026-05-01 --floor-line 0,0.9,1,0.9 --inside 0.5,1",
    ],
)
def test_a_laptop_needs_no_module_or_call_that_windows_lacks(clips, tmp_path, command):
    program = """
import os, sys, types
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "syslog"]))
from doortally_kernels import jit
# The compiler asks for sysconf on Linux alone, so it keeps the whole module.
jit.os = types.SimpleNamespace(**vars(os))
del os.sysconf, os.fchown, os.chown, os.sync, os.posix_fallocate, os.O_NOFOLLOW
from doortally.cli import main
main()
"""
    arguments = [sys.executable, "-c", program, *command.format(clips).split()]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", [["demo"], ["bench"], ["run", "--entry", "x"], ["node", "--config", "x"]])
def test_a_32_bit_python_is_refused(command):
    program = "import sys; from doortally.cli import main; sys.maxsize = 2**31 - 1; main()"
    done = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "install the 64-bit" in done.stderr


def test_without_litert_a_site_can_be_made_and_counting_says_why_not(tmp_path):
    def without_litert(*arguments):
        program = "import sys; sys.modules.update(ai_edge_litert=None, fcntl=None); import doortally.__main__"
        return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)

    (tmp_path / "site.yaml").write_text(json.dumps(site_file()))
    assert without_litert("site", "make", tmp_path / "site.yaml").returncode == 0
    assert "no build for Intel Macs" in without_litert("demo").stderr


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "doortally", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "doortally.cli" in imported
    assert not imported & {
        "numpy",
        "cv2",
        "av",
        "numba",
        "scipy",
        "paho",
        "amqtt",
        "starlette",
        "cryptography",
    }


def test_help_lists_every_command_in_a_group():
    for module in pkgutil.iter_modules(cli.__path__):
        import_module(f"doortally.cli.{module.name}")
    listed = re.findall(r"^  ([a-z]+) ", doortally("--help").stdout.partition("To try it:")[2], re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(cli.app).commands)


def test_the_version_is_the_installed_one():
    assert doortally("--version").stdout == f"doortally {version('doortally')}\n"
