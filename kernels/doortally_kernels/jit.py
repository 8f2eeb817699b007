"""How every kernel is compiled, and where its machine code is kept."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from doortally_kernels.compiler_memory import release_compiler

F = TypeVar("F", bound=Callable[..., Any])

# Only the Debian package has this folder.
_PRECOMPILED = Path(__file__).with_name("precompiled")
# numba watches a kernel's own file, but not the files whose code it takes in.
_SHARED_CODE = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py"))
).digest()

if _PRECOMPILED.is_dir():
    # numba keeps code by processor model. The generic model still has NEON, and serves every board.
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    numba.config.reload_config()

# This module of numba's looks for a BLAS by importing scipy.linalg: 13 MB, for what no kernel calls.
if (_BLAS := "scipy.linalg.cython_blas") not in sys.modules:
    sys.modules[_BLAS] = cast(Any, None)
    import numba.np.arraymath

    del sys.modules[_BLAS]


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """numba's own locators refuse a folder that they cannot write, and the import then fails."""

    def get_cache_path(self) -> str:
        return str(_PRECOMPILED)

    def ensure_cache_path(self) -> None:
        pass


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (
        *(() if _PRECOMPILED.is_dir() else caching.CompileResultCacheImpl._locator_classes),
        _ReadOnlyLocator,
    )


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load its whole compiler. Code that is compiled already needs only the runtime.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # On a full or read-only disk the kernel still runs, and is compiled again at the next start.
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), _SHARED_CODE


def kernel(signature: str, *, fastmath: bool = False) -> Callable[[F], F]:
    """Compile at import for one signature, so that a cache built once covers every later call."""

    def compile_now(function: F) -> F:
        compiled = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True)(
            function
        )
        compiled._cache = _Cache(function)
        compiled.compile(signature)
        compiled.disable_compile()
        release_compiler()
        return cast(F, compiled)

    return compile_now


def inline(function: F) -> F:
    """Mark a helper that only kernels call."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
