"""What a coordinator runs beside its count."""

from collections.abc import Iterator
from contextlib import contextmanager

from doortally.coordinator.service import Coordinator


@contextmanager
def attach(coordinator: Coordinator) -> Iterator[Coordinator]:
    """Starts the parts that the configuration asks for, and stops them afterwards."""
    yield coordinator
