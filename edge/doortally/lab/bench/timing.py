"""Times the pipeline on one source."""

import time
from collections.abc import Iterator

import numpy as np

from doortally.counting.frames import Frame
from doortally.counting.pacing import INTERVAL
from doortally.counting.pipeline import Pipeline, Report
from doortally.counting.reports import TrackClosed
from doortally.errors import DoortallyError
from doortally.face.pack import Pack
from doortally.lab.bench.results import Case, Clip, Spread
from doortally.node.sources import Capture, LiveSource, Source, open_source
from doortally.protocol.tracks import Verdict
from doortally.system.board import peak_memory_mb

_KEY = "--source"
# A camera needs time for someone to walk past it.
_LEAST_WATCH = 10.0


def time_clip(clip: Clip, pack: Pack, seconds: float) -> Case:
    """Plays the whole clip until it has had `seconds` of CPU time. A camera is watched for that long.

    Rates come from CPU time, which other programs disturb least. Percentiles come from the wall clock.
    """
    timings: dict[str, list[float]] = {"decode": [], "frame": []}
    counts: list[int] = []
    total = processing = 0.0
    while True:
        with open_source(clip.source, _KEY, Capture(interval=INTERVAL)) as source:
            pipeline = Pipeline(pack, clip.doorway, timings=timings)
            frames = _frames(source, pipeline, max(seconds, _LEAST_WATCH))
            reports: list[Report] = []
            began, asked = time.process_time(), time.perf_counter()
            for frame in frames:
                got, cpu = time.perf_counter(), time.thread_time()
                reports += pipeline.process(frame)
                processing += time.thread_time() - cpu
                # A camera's decoder runs on another thread, and the time here is mostly waiting.
                if not source.live:
                    timings["decode"].append(got - asked)
                asked = time.perf_counter()
                timings["frame"].append(asked - got)
                height = min(frame.gray.shape)
            total += time.process_time() - began
            reports += pipeline.finish()
        counts.append(sum(isinstance(r, TrackClosed) and r.verdict is Verdict.PASSED for r in reports))
        if source.live or total >= seconds:
            break
    looked = len(timings["frame"])
    return Case(
        scene=clip.scene,
        resolution=f"{height}p",
        pack=pack.name,
        frames=looked,
        fps=round(looked / total, 1),
        decode_ms=round(1000 * (total - processing) / looked, 3),
        process_ms=round(1000 * processing / looked, 3),
        stages={name: _spread(calls) for name, calls in timings.items() if calls},
        counted=counts[0],
        expected=clip.expected,
        peak_memory_mb=peak_memory_mb(),
    )


def _frames(source: Source, pipeline: Pipeline, seconds: float) -> Iterator[Frame]:
    if not isinstance(source, LiveSource):
        return source.frames(pipeline.wants)
    source.expect_picture()
    return _watch(source, pipeline, time.monotonic() + seconds)


def _watch(source: LiveSource, pipeline: Pipeline, until: float) -> Iterator[Frame]:
    seen = False
    while time.monotonic() < until:
        if frame := source.read(pipeline.wants, 1.0):
            seen = True
            yield frame
        elif source.problem:
            raise DoortallyError(f"{_KEY}: {source.name} {source.problem}")
    if not seen:
        raise DoortallyError(f"{_KEY}: {source.name} gives no picture that can be decoded; check its codec")


def _spread(seconds: list[float]) -> Spread:
    median, p99 = np.percentile(np.multiply(seconds, 1000), [50, 99]).round(3).tolist()
    return Spread(calls=len(seconds), median_ms=median, p99_ms=p99)
