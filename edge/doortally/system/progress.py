"""Progress of long jobs, on stderr: a bar on a terminal, and one line a job elsewhere."""

import logging
from collections.abc import Collection, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

log = logging.getLogger(__name__)

T = TypeVar("T")


def progress(items: Collection[T], description: str) -> Iterator[T]:
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, description, console=console)
    else:
        log.info("%s (%d)", description, len(items))
        yield from items
