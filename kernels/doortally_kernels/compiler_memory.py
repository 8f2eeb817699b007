"""Gives back the memory that LLVM's own code takes up. It is needed to load a kernel, but not to run one.

Without this a node peaks 50 MB higher, which is over its limit of 220 MB.
"""

import ctypes
import mmap
import sys
from functools import cache
from pathlib import Path


@cache
def _code() -> list[tuple[ctypes.c_void_p, ctypes.c_size_t]]:
    """The start and length of each executable part of the library. Nothing ever writes to those."""
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    spans = (line.split()[0].split(b"-") for line in lines if b" r-xp " in line and b"libllvmlite" in line)
    return [
        (ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(int(end, 16) - int(start, 16)))
        for start, end in spans
    ]


def release_compiler() -> None:
    """Linux reads the pages from the library's file again if they are used later."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        for span in _code():
            # A service locks its pages to keep them out of swap, and locked pages cannot be given back.
            libc.munlock(*span)
            libc.madvise(*span, mmap.MADV_DONTNEED)
