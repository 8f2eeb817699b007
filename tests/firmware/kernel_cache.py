"""Run on arm64: imports every kernel, and prints how many were loaded and how many compiled."""

import importlib
import json
import pkgutil

from numba.core.dispatcher import Dispatcher

import doortally_kernels

kernels = {
    value
    for module in pkgutil.iter_modules(doortally_kernels.__path__)
    for value in vars(importlib.import_module(f"doortally_kernels.{module.name}")).values()
    if isinstance(value, Dispatcher)
}
loaded = sum(bool(kernel.stats.cache_hits) for kernel in kernels)
compiled = sum(bool(kernel.stats.cache_misses) for kernel in kernels)
print(json.dumps({"loaded": loaded, "compiled": compiled}))
