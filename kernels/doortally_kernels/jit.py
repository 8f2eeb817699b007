"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(signature: str, *, fastmath: bool = False) -> Callable[[F], F]:
    """Compile at import for one signature, so that a cache built once covers every later call."""
    compiler = numba.njit(signature, cache=True, nogil=True, fastmath=fastmath, error_model="numpy")
    return cast(Callable[[F], F], compiler)


def inline(function: F) -> F:
    """Mark a helper that only kernels call."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
