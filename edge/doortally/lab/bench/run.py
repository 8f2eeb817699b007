"""One run of the benchmark, from the footage to the verdict."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import mean

import msgspec
from msgspec.structs import asdict

from doortally.counting.doorway import Doorway
from doortally.errors import DoortallyError, UsageError
from doortally.lab.bench.footage import CROWD, record_footage
from doortally.lab.bench.results import SCHEMA, Case, Clip, Results, Sample, Start
from doortally.lab.bench.verdict import judge
from doortally.lab.bench.worker import Job, Line
from doortally.node.sources import open_source
from doortally.system.board import describe_board, read_vitals

_OWN = "your footage"
_SAMPLE_EVERY = 10.0


@dataclass(frozen=True, slots=True)
class Plan:
    """With a `source`, that takes the place of the built-in footage and its `resolutions`."""

    packs: Sequence[str]
    resolutions: Sequence[str]
    seconds: float
    full: bool
    sustain_s: float
    source: str | None
    count: int | None
    doorway: Doorway


def run_bench(plan: Plan, say: Callable[[str], None]) -> Results:
    """`say` is told what is going on."""
    footage = "built-in"
    if plan.source is not None:
        with open_source(plan.source, "--source") as source:
            footage = source.name
            if source.live and plan.sustain_s:
                raise UsageError(
                    "--sustain: a camera cannot be hurried; record a clip from it, and give that"
                )
    board, before = describe_board(), read_vitals()
    say("Starting a node. The first start compiles its kernels, which takes a while")
    # That start fills the cache that the second is timed with.
    warm = min(_time_start(plan.packs[0]) for _ in range(2))
    cases: list[Case] = []
    crowds: list[Clip] = []
    with tempfile.TemporaryDirectory(prefix="doortally-bench-") as folder:
        for clips in _footage(plan, Path(folder), say):
            crowds.append(clips[-1])
            for number, pack in enumerate(plan.packs):
                say(f"Timing {pack}")
                # A pack changes only what a passage costs, so the others are timed on the crowd alone.
                with _worker(Job(pack, clips[-1:] if number else clips, plan.seconds)) as lines:
                    cases += [line.case for line in lines if line.case]
        sustained = _sustain(plan, crowds[0], board.cores, say) if plan.sustain_s else []
        after, cold = read_vitals(), None
        if plan.full:
            say("Starting a node with nothing compiled")
            cold = _time_start(plan.packs[0], cache=folder)
    hardest = [case for case in cases if case.scene in (CROWD, _OWN)]
    return Results(
        schema=SCHEMA,
        version=version("doortally"),
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        footage=footage,
        board=board,
        before=before,
        after=after,
        start=Start(warm_s=warm, cold_s=cold),
        cases=cases,
        sustained=sustained,
        verdict=judge(board, hardest, sustained, simulated=plan.source is None),
    )


def _footage(plan: Plan, folder: Path, say: Callable[[str], None]) -> Iterator[list[Clip]]:
    """The clips of each resolution, the crowd last."""
    if plan.source is not None:
        yield [Clip(_OWN, plan.source, plan.count, plan.doorway)]
        return
    for resolution in plan.resolutions:
        say(f"Drawing the footage at {resolution}")
        try:
            yield record_footage(folder, resolution, every_scene=plan.full)
        except OSError as error:
            raise DoortallyError(f"cannot write to {folder} ({error.strerror}); set TMPDIR") from None


def _time_start(pack: str, cache: str | None = None) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache} if cache else None
    began = time.monotonic()
    with _worker(Job(pack), environment) as lines:
        return next(round(line.ready - began, 2) for line in lines if line.ready)


def _sustain(plan: Plan, clip: Clip, cores: int, say: Callable[[str], None]) -> list[Sample]:
    job = Job(plan.packs[0], [clip], pace_every=min(_SAMPLE_EVERY, plan.sustain_s))
    samples: list[Sample] = []
    say(f"Heating {cores} cores")
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker(job)) for _ in range(cores)]
        began = min(next(lines).ready or 0.0 for lines in workers)
        while not samples or samples[-1].at_s < plan.sustain_s:
            fps = round(mean(next(lines).pace or 0.0 for lines in workers), 1)
            vitals, elapsed = read_vitals(), round(time.monotonic() - began, 1)
            samples.append(Sample(**asdict(vitals), at_s=elapsed, fps=fps))
            heat = "" if vitals.temperature_c is None else f", {vitals.temperature_c:.0f} C"
            say(f"{elapsed:.0f} s: {fps:.0f} frames a second on each core{heat}")
    return samples


@contextmanager
def _worker(job: Job, environment: dict[str, str] | None = None) -> Iterator[Iterator[Line]]:
    """The job goes by stdin, where other users cannot read a camera's password."""
    command = [sys.executable, "-P", "-m", "doortally.lab.bench.worker"]
    # In a process group of its own, Ctrl-C reaches only us, and we end it.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0
    ) as process:
        try:
            assert process.stdin
            process.stdin.write(msgspec.json.encode(job))
            process.stdin.close()
            yield _lines(process)
        finally:
            process.kill()


def _lines(process: subprocess.Popen[bytes]) -> Iterator[Line]:
    assert process.stdout
    for text in process.stdout:
        line = msgspec.json.decode(text, type=Line)
        if line.error:
            status, message = line.error
            raise (UsageError if status == UsageError.status else DoortallyError)(message)
        yield line
    if status := process.wait():
        raise DoortallyError(
            f"the measuring process ended with status {status}; check the board's free memory"
        )
