"""The measuring, in a process of its own, so that its start and its memory are those of a node.

It reads a `Job` on stdin, and prints a line of JSON for each thing it finds.
"""

import sys
import time
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from doortally.errors import DoortallyError
from doortally.lab.bench.results import Case, Clip


class Job(Struct, frozen=True):
    """Each clip repeats until it has had `seconds` of CPU time. A camera is watched for that long.

    With `pace_every`, the worker reports its speed at that interval, and repeats until it is ended.
    """

    pack: str
    clips: list[Clip] = []
    seconds: float = 0.0
    pace_every: float | None = None


class Line(Struct, frozen=True, omit_defaults=True):
    """One of: the monotonic time when it was ready, a case, its frames a second of late, or its error."""

    ready: float | None = None
    case: Case | None = None
    pace: float | None = None
    error: tuple[int, str] | None = None


def work(job: Job) -> Iterator[Line]:
    # The libraries that `doortally node` loads.
    import typer  # noqa: F401

    import doortally.node.service  # noqa: F401
    from doortally.counting.pipeline import Pipeline
    from doortally.face.pack import load_pack
    from doortally.lab.bench.timing import keep_pace, time_clip

    pack = load_pack(job.pack)
    Pipeline(pack)
    yield Line(ready=time.monotonic())
    for clip in job.clips:
        if job.pace_every:
            yield from (Line(pace=fps) for fps in keep_pace(clip, pack, job.pace_every))
        else:
            yield Line(case=time_clip(clip, pack, job.seconds))


def main() -> None:
    try:
        for line in work(msgspec.json.decode(sys.stdin.buffer.read(), type=Job)):
            print(msgspec.json.encode(line).decode(), flush=True)
    except DoortallyError as error:
        print(msgspec.json.encode(Line(error=(error.status, str(error)))).decode())


if __name__ == "__main__":
    main()
