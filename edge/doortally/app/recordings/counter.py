"""Counts the passages in recordings, a part of them on each core."""

import math
import multiprocessing
import signal
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from ctypes import Array, c_double
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, pairwise

from doortally.app.recordings.footage import Footage
from doortally.app.recordings.survey import Recording
from doortally.app.standalone.annotation import Annotator
from doortally.config.services import NodeConfig
from doortally.counting.reports import TrackClosed
from doortally.errors import DoortallyError
from doortally.face.pack import load_pack
from doortally.node.service import View, make_pipeline
from doortally.node.sources import Capture
from doortally.system.process import usable_cores
from doortally_kernels.jit import prepare_kernels

# In seconds. The footage is counted in parts of about this length, whatever the number of cores, so that
# every machine gives the same answer. Each part also watches a margin on both sides, to see whole walks.
_PART, _MARGIN = 600.0, 20.0

Span = tuple[float, float]

# Shared with the workers: the seconds that each part has counted, and last, whether to stop.
_board: "Array[c_double]"
_pack = cache(load_pack)


@dataclass(slots=True)
class Tally:
    """Times are Unix times. `seen` counts the people who were followed, whether they passed or not."""

    passages: list[tuple[float, str]] = field(default_factory=list)
    filmed: list[Span] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    seen: int = 0
    slow: float = 0.0


def count_passages(
    recordings: Sequence[Recording],
    camera: NodeConfig,
    capture: Capture,
    stop: threading.Event,
    show: Callable[[float], None],
    annotator: Annotator | None = None,
) -> Tally:
    """After `stop`, this returns what has been counted so far. `show` is told the seconds that are done."""
    parts, cores = _parts(recordings), usable_cores()
    workers = 1 if annotator else min(cores, len(parts))
    threads = cores // workers
    context = multiprocessing.get_context("spawn")
    board = context.RawArray(c_double, len(parts) + 1)
    pool: Executor = ThreadPoolExecutor(1, "count", _join, (board,))
    if workers > 1:
        # Otherwise each process would compile them for itself.
        prepare_kernels()
        # Windows allows no more processes in one pool.
        pool = ProcessPoolExecutor(min(workers, 61), context, _join, (board,))
    with pool:
        jobs = [
            pool.submit(_count, n, *part, camera, capture, threads, annotator) for n, part in enumerate(parts)
        ]
        try:
            for job in jobs:
                while wait([job], 0.2).not_done and not stop.is_set():
                    show(sum(board[:-1]))
                board[-1] = stop.is_set()
                job.result()
        except BrokenProcessPool:
            raise DoortallyError("a worker was killed; check that the machine has memory to spare") from None
        finally:
            board[-1] = True
    total = Tally()
    for tally in (job.result() for job in jobs):
        total.passages += sorted(tally.passages)
        total.filmed += tally.filmed
        total.problems += tally.problems
        total.seen += tally.seen
        total.slow += tally.slow
    return total


def _parts(recordings: Sequence[Recording]) -> list[tuple[Span, Sequence[Recording]]]:
    """The span that each part answers for, and the recordings that it needs."""
    cuts = [recordings[0].start]
    for recording in recordings:
        last = recording.end - _MARGIN if recording.has_index else recording.start
        while (cut := max(cuts[-1] + _PART, recording.start)) <= max(last, recording.start):
            cuts.append(cut)
    starts = [recording.start for recording in recordings]
    ends = list(accumulate((recording.end for recording in recordings), max))
    return [
        (
            (since, until),
            recordings[bisect_right(ends, since - _MARGIN) : bisect_left(starts, until + _MARGIN)],
        )
        for since, until in pairwise([-math.inf, *cuts[1:], math.inf])
    ]


def _join(board: "Array[c_double]") -> None:
    global _board
    _board = board
    if multiprocessing.parent_process():
        # Ctrl-C reaches every process. The first one tells the others when to stop.
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _count(
    number: int,
    span: Span,
    recordings: Sequence[Recording],
    camera: NodeConfig,
    capture: Capture,
    threads: int,
    annotator: Annotator | None,
) -> Tally:
    if _board[-1]:
        return Tally()
    since, until = span
    footage = Footage(recordings, capture, (since - _MARGIN, until + _MARGIN), threads=threads)
    pipeline, tally = make_pipeline(camera, _pack("lbp")), Tally()

    def goes_on() -> bool:
        spans = ((max(start, since), min(end, until)) for start, end in footage.filmed)
        tally.filmed = [(start, end) for start, end in spans if start < end]
        _board[number] = sum(end - start for start, end in tally.filmed)
        return not _board[-1]

    for frame, reports in footage.play(pipeline, goes_on):
        for track in (report for report in reports if isinstance(report, TrackClosed)):
            if since <= (time := footage.unix_time(track.time)) < until:
                tally.seen += 1
                if track.direction:
                    tally.passages.append((time, track.direction))
                if annotator:
                    annotator.close(0, track)
        if annotator and frame and since <= (time := footage.unix_time(frame.time)) < until:
            annotator.see(0, View(frame, tuple(pipeline.tracks())), time)
    tally.problems, tally.slow = footage.problems, footage.slow
    return tally
