"""Runs a command that may start arm64 programs, in a chroot too: `with_arm64.py QEMU COMMAND...`

The handler is registered in a private user and mount namespace, so the host stays as it was. That needs root
and Linux 6.7 or later.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

_NEW_USER_AND_MOUNTS = 0x10000000 | 0x00020000
_BINFMT = "/proc/sys/fs/binfmt_misc"
# A 64-bit little-endian ELF executable or shared object for machine 183, which is AArch64.
_MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


def enter_namespace() -> None:
    """Only a process that stays outside may map more than one id, so a child does it."""
    unshared, announce = os.pipe()
    if (child := os.fork()) == 0:
        os.close(announce)
        if os.read(unshared, 1):
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{os.getppid()}/{name}").write_text("0 0 65536")
        os._exit(0)
    if ctypes.CDLL(None).unshare(_NEW_USER_AND_MOUNTS):
        sys.exit("cannot make a user namespace; build on a machine or container that allows them")
    os.write(announce, b".")
    os.waitpid(child, 0)


def main(qemu: str, *command: str) -> None:
    if os.geteuid():
        sys.exit("building a root file system needs root; use sudo")
    if os.uname().machine != "aarch64":
        enter_namespace()
        if subprocess.run(["mount", "-t", "binfmt_misc", "none", _BINFMT]).returncode:
            sys.exit("cannot mount a private binfmt_misc; build on Linux 6.7 or later")
        Path(_BINFMT, "register").write_text(f":arm64:M::{_MAGIC}:{_MASK}:{qemu}:POF")
    # QEMU's default processor has pointer authentication, which is very slow to emulate.
    os.execvpe(command[0], command, os.environ | {"QEMU_CPU": "cortex-a53"})


if __name__ == "__main__":
    main(*sys.argv[1:])
