"""The package's code on an emulated Cortex-A53. `make test-arm` builds it and runs these."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from doortally import load_pack
from support.firmware import BUILD, KERNELS
from support.needs import ROOT, program

# Each kernel against its plain counterpart. The two that would take minutes here are left out.
KERNEL_TESTS = [
    "tests/face/test_detector.py",
    "--deselect=tests/face/test_detector.py::test_finds_opencvs_windows_in_real_pictures",
    "tests/kernels/test_lbp_kernel.py",
    "tests/occupancy/test_matching.py",
    "--deselect=tests/occupancy/test_matching.py::test_a_gallery_larger_than_the_limits_still_adds_up",
]


def run(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def on_arm(*arguments):
    return run("deploy/arm-python.sh", *arguments)


def test_a_real_clip_gives_the_same_passages_as_this_machine(data):
    script = "tests/firmware/passages.py", data / "chokepoint/entry_crowd.mp4"
    here, there = (
        [json.loads(line) for line in output.splitlines()]
        for output in (run(sys.executable, *script), on_arm(*script))
    )
    assert len(here) >= 23
    # The processors round differently, so a face on the picture's edge may be let go one frame later.
    assert [time for time, _ in there] == pytest.approx([time for time, _ in here], abs=0.11)
    # Each passage must be the same person, and boards of either kind may watch one area.
    ours, theirs = (np.array([vector for _, vector in passages]) for passages in (here, there))
    scores = load_pack("fused").bayes.scores(ours, np.ones(len(ours)), theirs, np.ones(len(theirs)))
    assert scores.argmax(0).tolist() == list(range(len(here)))


def test_the_face_network_alone_gives_the_same_templates_as_this_machine(data):
    """In `fused`, the LBP features could hide a network that computes nonsense."""
    script = """
import sys, cv2, doortally
pack = doortally.load_pack("cnn")
print([pack.template([(cv2.imread(path), None)]).vector.tolist() for path in sys.argv[1:]])
"""
    arguments = "-c", script, *sorted(data.glob("lfw/Aaron_*/*_0001.jpg"))
    here, there = (
        np.array(json.loads(output)) for output in (run(sys.executable, *arguments), on_arm(*arguments))
    )
    assert len(here) >= 6
    assert (np.linalg.norm(here - there, axis=1) < 0.2 * np.linalg.norm(here, axis=1)).all(), here - there


def test_the_haar_scan_uses_neon(tmp_path):
    (cached,) = BUILD.glob("product/doortally_kernels/precompiled/haar.scan-*.nbc")
    content = cached.read_bytes()
    (tmp_path / "scan.o").write_bytes(content[content.index(b"\x7fELF") :])
    assembly = run(program("aarch64-linux-gnu-objdump"), "--disassemble", tmp_path / "scan.o")
    # Eight windows' rectangles in one register, and their thresholds four at a time.
    for instruction in (r"sub\sv\d+\.8h", r"m(ul|la|ls)\sv\d+\.8h", r"fcmgt\sv\d+\.4s", r"fadd\sv\d+\.4s"):
        assert re.search(instruction, assembly), instruction


def test_every_kernel_is_precompiled():
    assert json.loads(on_arm("tests/firmware/kernel_cache.py")) == {"loaded": KERNELS, "compiled": 0}


def test_the_kernels_pass_their_tests():
    on_arm("-c", "import os, sys; assert (os.uname().machine, *sys.version_info[:2]) == ('aarch64', 3, 13)")
    print(
        on_arm("-m", "pytest", "-q", "-p", "no:cacheprovider", "--timeout=0", "--durations=8", *KERNEL_TESTS)
    )
