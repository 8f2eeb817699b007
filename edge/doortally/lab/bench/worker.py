"""The measuring, in a process of its own, so that its start and its memory are those of a node."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from doortally.errors import DoortallyError
from doortally.lab.bench.results import Clip


@contextmanager
def measuring(
    pack: str, clips: Sequence[Clip] = (), seconds: float = 0.0, **environment: str
) -> Iterator[Iterator[Any]]:
    """Yields what `_work` yields in the new process, and raises its errors."""
    command = [sys.executable, "-P", "-m", __name__]
    # In a process group of its own, Ctrl-C reaches only us, and we end it.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment, process_group=0
    ) as process:
        try:
            assert process.stdin
            # The job goes by stdin, where other users cannot read a camera's password.
            with process.stdin:
                pickle.dump((pack, clips, seconds), process.stdin)
            yield _results(process)
        finally:
            process.kill()


def _results(process: subprocess.Popen[bytes]) -> Iterator[Any]:
    assert process.stdout
    while process.stdout.peek():  # type: ignore[attr-defined]
        if isinstance(result := pickle.load(process.stdout), DoortallyError):
            raise result
        yield result
    if status := process.wait():
        raise DoortallyError(f"the measuring process ended with status {status}; check the free memory")


def _work(name: str, clips: Sequence[Clip], seconds: float) -> Iterator[object]:
    """First the monotonic time at which a node would be ready. Then each clip's case and its wall seconds."""
    # The libraries that `doortally node` loads.
    import typer  # noqa: F401

    import doortally.node.service  # noqa: F401
    from doortally.counting.pipeline import Pipeline
    from doortally.face.pack import load_pack
    from doortally.lab.bench.timing import time_clip

    try:
        Pipeline(pack := load_pack(name))
        yield time.monotonic()
        for clip in clips:
            began = time.monotonic()
            yield time_clip(clip, pack, seconds), time.monotonic() - began
    except DoortallyError as error:
        yield error


if __name__ == "__main__":
    for found in _work(*pickle.load(sys.stdin.buffer)):
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.buffer.flush()
