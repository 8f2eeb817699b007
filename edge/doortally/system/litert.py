"""Runs a `.tflite` model of one input on LiteRT, and says plainly what is wrong with one that cannot run."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from doortally.errors import UsageError

_greeting = threading.Lock()  # taken by the first model, and never given back


class Model:
    """One interpreter on one thread. It keeps buffers between calls, so threads must not share it."""

    def __init__(self, content: bytes, name: str, shape: tuple[int, ...] | None = None) -> None:
        """`name` is what messages call the model, usually its path. `shape` replaces that of its input."""
        self._name = name
        if content.startswith(b"version https://git-lfs"):
            raise UsageError(f"{name} is a Git LFS pointer and not the model: run `git lfs pull`")
        try:
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            if shape:
                self._interpreter.resize_tensor_input(
                    self._interpreter.get_input_details()[0]["index"], shape
                )
            with _no_greeting():
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise self._broken(error) from None
        inputs = self._interpreter.get_input_details()
        if len(inputs) != 1:
            raise UsageError(f"{name} has {len(inputs)} inputs: export it with the picture as its only one")
        self.input: dict[str, Any] = inputs[0]
        self.outputs: list[dict[str, Any]] = self._interpreter.get_output_details()

    def run(self, values: NDArray[Any]) -> NDArray[Any]:
        """The first output for `values`, which have the input's own shape and type."""
        self._interpreter.set_tensor(self.input["index"], values)
        try:
            self._interpreter.invoke()
        except RuntimeError as error:
            raise self._broken(error) from None
        return self.output(0)

    def output(self, number: int) -> NDArray[Any]:
        """An output of the last run, flat."""
        return np.ravel(self._interpreter.get_tensor(self.outputs[number]["index"]))

    def _broken(self, error: Exception) -> UsageError:
        reason = " ".join(str(error).split())[:160]
        return UsageError(f"{self._name} is not a model that LiteRT can run ({reason}): replace it")


@contextmanager
def _no_greeting() -> Iterator[None]:
    """LiteRT's C++ greets on stderr once a process, and has no switch for that."""
    if not _greeting.acquire(blocking=False):
        yield
        return
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
