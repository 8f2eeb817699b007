"""A network as a list of LiteRT's built-in operations, on floats of (1, height, width, channels)."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from doortally.system.arrays import Floats

Activation = Literal["NONE", "RELU"]
# The schema's `Padding`. Margins are an operation of their own, which XNNPACK fuses into a convolution.
_VALID = 1


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    values: NDArray[Any] | None = None  # of a constant


@dataclass(frozen=True)
class Operation:
    code: str  # a name from the schema's `BuiltinOperator`
    inputs: tuple[Tensor, ...]
    output: Tensor
    options: str | None = None  # the name of its options table, which `fields` fills
    fields: dict[str, Any] = field(default_factory=dict)
    activation: Activation = "NONE"


def constant(values: Any, dtype: type = np.float32) -> Tensor:
    array: NDArray[Any] = np.ascontiguousarray(values, dtype)
    return Tensor(array.shape, array)


class Graph:
    """Each method appends an operation and returns its result. The last one's result is the output."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        self.input = Tensor((1, height, width, channels))
        self.operations: list[Operation] = []

    def conv(
        self,
        x: Tensor,
        filters: Floats,
        bias: Floats,
        *,
        stride: int = 1,
        pad: int = 0,
        activation: Activation = "NONE",
    ) -> Tensor:
        """`filters` is (outputs, height, width, inputs). One input each, of several, makes it depthwise."""
        x = self._padded(x, pad)
        height, width = ((side - filters.shape[1]) // stride + 1 for side in x.shape[1:3])
        shape = 1, height, width, len(filters)
        fields = {"padding": _VALID, "strideW": stride, "strideH": stride}
        if filters.shape[3] == x.shape[3]:
            inputs = x, constant(filters), constant(bias)
            return self._add("CONV_2D", inputs, shape, "Conv2D", fields, activation)
        inputs = x, constant(filters.swapaxes(0, 3)), constant(bias)
        fields["depthMultiplier"] = 1
        return self._add("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", fields, activation)

    def flat(self, x: Tensor) -> Tensor:
        shape = 1, 1, 1, math.prod(x.shape)
        return self._add("RESHAPE", (x, constant(shape, np.int32)), shape)

    def prelu(self, x: Tensor, slopes: Floats) -> Tensor:
        """Multiplies the negative values of each channel by its slope."""
        return self._add("PRELU", (x, constant(slopes.reshape(1, 1, -1))), x.shape)

    def unfold(self, x: Tensor) -> Tensor:
        """Twice the height and width: each quarter of a pixel's channels becomes a pixel, row by row."""
        shape = 1, 2 * x.shape[1], 2 * x.shape[2], x.shape[3] // 4
        return self._add("DEPTH_TO_SPACE", (x,), shape, "DepthToSpace", {"blockSize": 2})

    def _padded(self, x: Tensor, margin: int) -> Tensor:
        table = np.array([(0, 0), (margin, margin), (margin, margin), (0, 0)])
        shape = tuple((x.shape + table.sum(axis=1)).tolist())
        return self._add("PAD", (x, constant(table, np.int32)), shape) if margin else x

    def add(self, a: Tensor, b: Tensor, activation: Activation = "NONE") -> Tensor:
        return self._add("ADD", (a, b), a.shape, "Add", {}, activation)

    def _add(self, code: str, inputs: tuple[Tensor, ...], shape: tuple[int, ...], *details: Any) -> Tensor:
        self.operations.append(Operation(code, inputs, Tensor(shape), *details))
        return self.operations[-1].output
