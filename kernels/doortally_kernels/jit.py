"""How every kernel is compiled, and where its machine code is kept."""

import contextlib
import gc
import hashlib
import logging
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from doortally_kernels.compiler_memory import release_compiler

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("doortally.kernels")

# Only the Debian package has this folder.
_PRECOMPILED = Path(__file__).with_name("precompiled")
# numba watches a kernel's own file, but not the files whose code it takes in.
_SHARED_CODE = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py"))
).digest()

# None until `defer_kernels` is called.
_deferred: "list[_Kernel] | None" = None
# Each module's compilation on another core. None until a kernel is missing from the cache.
_helpers: dict[str, Future[Any]] | None = None

# A PC fills that folder itself, for its own processor.
if _PRECOMPILED.is_dir() and platform.machine() == "aarch64":
    # numba keeps code by processor model. The generic model still has NEON, and serves every board.
    os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    numba.config.reload_config()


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
        return self._load_overload(signature, context) or self._load_from_helper(signature, context)

    def _load_from_helper(self, signature: Any, context: Any) -> Any:
        """None leaves the kernel to this process, because no helper has begun on it or the helper failed."""
        global _helpers
        module = self._py_func.__module__
        if _helpers is None:
            _helpers = _start_helpers(module)
        if (helper := _helpers.pop(module, None)) and not helper.cancel():
            helper.result()
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # On a full or read-only disk the kernel still runs, and is compiled again at the next start.
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), _SHARED_CODE


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function with one signature, whatever the types that Python or another kernel first passes to it."""

    def __init__(self, function: Callable[..., Any], signature: str, fastmath: bool) -> None:
        options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options | {"fastmath": fastmath})
        self._cache, self._signature = _Cache(function), signature

    def prepare(self) -> None:
        with global_compiler_lock:
            if not self.overloads:
                # The compiler makes so many objects that collecting them as it goes adds a sixth to its time.
                gc.disable()
                try:
                    self.compile(self._signature)
                finally:
                    gc.enable()
                self.disable_compile()
                release_compiler()

    def _compile_for_args(self, *_: Any) -> "_Kernel":
        self.prepare()
        return self

    def get_call_template(self, args: Any, kws: Any) -> Any:
        self.prepare()
        return super().get_call_template(args, kws)


def _start_helpers(first: str) -> dict[str, Future[Any]]:
    """Has the other cores fill the cache for every deferred module but `first`."""
    log.info("Compiling code for this processor. This takes a while, and it is kept for later runs.")
    cores = numba.config.NUMBA_DEFAULT_NUM_THREADS
    if sys.platform == "linux":
        # A compiler takes about 300 MB, which a small board cannot spare for each core.
        cores = min(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**29)
    if cores < 2:
        return {}
    pool, quietly = ThreadPoolExecutor(cores - 1), partial(subprocess.call, stderr=subprocess.DEVNULL)
    modules = dict.fromkeys(one.__module__ for one in _deferred or [] if one.__module__ != first)
    return {module: pool.submit(quietly, [sys.executable, "-Pc", f"import {module}"]) for module in modules}


def defer_kernels() -> None:
    """From now on, an imported kernel is loaded or compiled only when it is first called."""
    global _deferred
    _deferred = _deferred or []


def prepare_kernels(module: str = "") -> None:
    """Load or compile the deferred kernels, or those of one module, ahead of work that must not pause."""
    # The helpers begin at the other end.
    for one in reversed(_deferred or []):
        if one.__module__.endswith(module):
            one.prepare()


def kernel(signature: str, *, fastmath: bool = False) -> Callable[[F], F]:
    """Compile for one signature, at import unless deferred, so that a cache built once covers every call."""

    def decorate(function: F) -> F:
        compiled = _Kernel(function, signature, fastmath)
        if _deferred is None:
            compiled.prepare()
        else:
            _deferred.append(compiled)
        return cast(F, compiled)

    return decorate


def inline(function: F) -> F:
    """Mark a helper that only kernels call."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
