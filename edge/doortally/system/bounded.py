"""Dictionaries that must not grow without end."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(held: dict[K, V], key: K, value: V, limit: int) -> None:
    """Stores a value, and forgets the key that was added first if there are then more than `limit`."""
    held[key] = value
    if len(held) > limit:
        del held[next(iter(held))]
