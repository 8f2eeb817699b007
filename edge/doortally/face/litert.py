"""Runs a `.tflite` model of one input on LiteRT, and says plainly what is wrong with one that cannot run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from doortally.errors import UsageError


class Model:
    """One interpreter on one thread. It keeps buffers between calls, so threads must not share it."""

    def __init__(self, content: bytes, name: str) -> None:
        """`name` is what messages call the model, usually its path."""
        _spend_greeting()
        try:
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:160]
            raise UsageError(f"{name} is not a model that LiteRT can run ({reason}): replace it") from None
        inputs = self._interpreter.get_input_details()
        if len(inputs) != 1:
            raise UsageError(f"{name} has {len(inputs)} inputs: export it with the picture as its only one")
        self.input: dict[str, Any] = inputs[0]
        self.outputs: list[dict[str, Any]] = self._interpreter.get_output_details()

    def run(self, values: NDArray[Any]) -> NDArray[Any]:
        """The first output for `values`, which have the input's own shape and type."""
        self._interpreter.set_tensor(self.input["index"], values)
        self._interpreter.invoke()
        return self.output(0)

    def output(self, number: int) -> NDArray[Any]:
        """An output of the last run, flat."""
        return np.ravel(self._interpreter.get_tensor(self.outputs[number]["index"]))


@cache
def _spend_greeting() -> None:
    """LiteRT's C++ greets on stderr once a process, and has no switch for it. Let it greet nobody."""
    from importlib.resources import files

    model = files("doortally") / "data" / "landmarks.tflite"
    if model.is_file():
        with _no_stderr():
            Interpreter(model_content=model.read_bytes(), num_threads=1).allocate_tensors()


@contextmanager
def _no_stderr() -> Iterator[None]:
    sys.stderr.flush()
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
