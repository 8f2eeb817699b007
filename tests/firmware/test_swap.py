"""A service's memory is never written to swap."""

import re
import subprocess
import sys

from support.needs import ROOT

# The limit is only made to look absent, since raising it needs a privilege. The process stays small.
SCRIPT = """
import mmap, resource, sys
from doortally.system.process import keep_out_of_swap
resource.getrlimit = lambda _: (int(sys.argv[1]),) * 2
keep_out_of_swap()
picture = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)
picture.write(bytes(1 << 20))
print(open("/proc/self/smaps").read())
"""


def unlocked_writable_mappings(limit):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(limit)], capture_output=True, text=True, check=True
    )
    # A mapping is locked (lo), or dropped rather than swapped (dp).
    flags = [line.split() for line in re.findall("VmFlags:(.*)", done.stdout)]
    return sum("wr" in line and not {"lo", "dp"} & set(line) for line in flags), done.stderr


def test_the_units_lift_the_limit_and_then_all_memory_is_locked_or_the_log_says_not():
    assert "\nLimitMEMLOCK=infinity\n" in (ROOT / "systemd/doortally-.service.d/common.conf").read_text()
    unlocked, log = unlocked_writable_mappings(-1)
    assert (unlocked == 0) != ("may reach swap" in log)


def test_under_a_limit_nothing_is_locked():
    unlocked, log = unlocked_writable_mappings(8 << 20)
    assert (unlocked > 0, log) == (True, "")
