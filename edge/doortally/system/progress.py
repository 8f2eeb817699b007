"""Progress of long jobs, on stderr: a bar on a terminal, and one line a job elsewhere."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn, track

log = logging.getLogger(__name__)

T = TypeVar("T")
# Takes the stage that a transfer is at, and how many bytes are done.
Meter = Callable[[str, int], None]


def progress(items: Collection[T], description: str) -> Iterator[T]:
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, description, console=console)
    else:
        log.info("%s (%d)", description, len(items))
        yield from items


@contextmanager
def bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that is told how much is done. With no terminal, it logs a line every half minute."""
    console, began = Console(stderr=True), time.monotonic()
    with Progress(console=console, disable=not console.is_terminal, transient=True) as bars:
        task, told = bars.add_task(description, total=total), began

        def show(done: float) -> None:
            nonlocal told
            bars.update(task, completed=done)
            if not console.is_terminal and 0 < done < total and (now := time.monotonic()) > told + 30:
                told, left = now, timedelta(seconds=round((now - began) * (total / done - 1)))
                log.info("%s: %d%%, %s left", description, 100 * done / total, left)

        yield show


@contextmanager
def meters() -> Iterator[Callable[[str, int], Meter]]:
    """Yields a function that adds a bar, from a name and a size in bytes. Elsewhere each stage is a line."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def add(name: str, size: int) -> Meter:
            task, stages = bars.add_task(name, total=size), set()

            def show(stage: str, done: int) -> None:
                bars.update(task, description=f"{name}: {stage}", completed=done)
                if not console.is_terminal and stage not in stages:
                    stages.add(stage)
                    log.info("%s: %s", name, stage)

            return show

        yield add
