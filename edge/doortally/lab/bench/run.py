"""One run of the benchmark, from the footage to the verdict."""

import logging
import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice, product
from pathlib import Path
from statistics import mean

from msgspec.structs import asdict

from doortally import __version__
from doortally.errors import UsageError
from doortally.lab.bench.footage import record_footage
from doortally.lab.bench.results import SCHEMA, Case, Clip, Results, Sample, Start
from doortally.lab.bench.verdict import judge
from doortally.lab.bench.worker import measuring
from doortally.node.sources import open_source
from doortally.system.board import describe_board, read_vitals

log = logging.getLogger(__name__)

_SAMPLE_EVERY = 10.0


def run_bench(
    packs: Sequence[str], footage: Clip | Sequence[str], seconds: float, sustain_s: float, *, full: bool
) -> Results:
    """`footage` is the user's own clip, or else the resolutions at which to draw the built-in scenes."""
    name, simulated = "built-in", not isinstance(footage, Clip)
    if isinstance(footage, Clip):
        with open_source(footage.source, "--source") as source:
            name = source.name
        if source.live and sustain_s:
            raise UsageError("--sustain: a camera cannot be hurried; record a clip from it, and give that")
    board, before = describe_board(), read_vitals()
    log.info("Starting a node. The first start compiles its kernels, which takes a while")
    # That start fills the cache that the second is timed with.
    warm = min(_time_start(packs[0]) for _ in range(2))
    cases: list[Case] = []
    with tempfile.TemporaryDirectory(prefix="doortally-bench-") as folder:
        if isinstance(footage, Clip):
            sets = [[footage]]
        else:
            sets = [record_footage(Path(folder), resolution, every_scene=full) for resolution in footage]
        for clips, pack in product(sets, packs):
            log.info("Timing %s", pack)
            # A pack changes only what a passage costs, so the others are timed on the crowd alone.
            with measuring(pack, clips if pack == packs[0] else clips[-1:], seconds) as results:
                cases += [case for case, _ in islice(results, 1, None)]
        sustained = _sustain(packs[0], sets[0][-1], sustain_s, board.cores) if sustain_s else []
        after, cold = read_vitals(), None
        if full:
            log.info("Starting a node with nothing compiled")
            cold = _time_start(packs[0], NUMBA_CACHE_DIR=folder)
    hardest = [case for case in cases if case.scene == sets[0][-1].scene]
    return Results(
        schema=SCHEMA,
        version=__version__,
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        footage=name,
        board=board,
        before=before,
        after=after,
        start=Start(warm_s=warm, cold_s=cold),
        cases=cases,
        sustained=sustained,
        verdict=judge(board, hardest, sustained, simulated=simulated),
    )


def _time_start(pack: str, **environment: str) -> float:
    began = time.monotonic()
    with measuring(pack, (), 0, **environment) as results:
        return round(float(next(results)) - began, 2)


def _sustain(pack: str, clip: Clip, seconds: float, cores: int) -> list[Sample]:
    """Plays the clip again and again on every core, and takes a sample each time that all have reported."""
    every, samples = min(_SAMPLE_EVERY, seconds), list[Sample]()
    log.info("Heating %d cores", cores)
    with ExitStack() as stack:
        clips = [clip] * (math.ceil(seconds / every) + 1)
        workers = [stack.enter_context(measuring(pack, clips, every)) for _ in range(cores)]
        began = min(map(next, workers))
        while not samples or samples[-1].at_s < seconds:
            fps = round(mean(case.frames / took for case, took in map(next, workers)), 1)
            vitals, elapsed = read_vitals(), round(time.monotonic() - began, 1)
            samples.append(Sample(**asdict(vitals), at_s=elapsed, fps=fps))
            heat = "" if vitals.temperature_c is None else f", {vitals.temperature_c:.0f} C"
            log.info("%.0f s: %.0f frames a second on each core%s", elapsed, fps, heat)
    return samples
