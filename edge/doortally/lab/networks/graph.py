"""A network as a list of LiteRT's built-in operations, on floats of (1, height, width, channels)."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from doortally.system.arrays import Floats

Activation = Literal["NONE", "RELU", "RELU6"]
# The schema's `Padding`. Margins are an operation of their own, which XNNPACK fuses into a convolution.
_SAME, _VALID = 0, 1
_MOST_JOINED = 5  # XNNPACK leaves a longer concatenation to slower code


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
        x = self.pad(x, (pad, pad), (pad, pad))
        shape = (*_slid(x, filters.shape[1], stride), len(filters))
        fields = {"padding": _VALID, "strideW": stride, "strideH": stride}
        if filters.shape[3] == x.shape[3]:
            inputs = x, constant(filters), constant(bias)
            return self._add("CONV_2D", inputs, shape, "Conv2D", fields, activation)
        inputs = x, constant(filters.swapaxes(0, 3)), constant(bias)
        fields["depthMultiplier"] = 1
        return self._add("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", fields, activation)

    def dense(self, x: Tensor, weights: Floats, bias: Floats, activation: Activation = "NONE") -> Tensor:
        """`weights` is (outputs, all of x's values in order). A convolution over the whole of x."""
        x = self._add("RESHAPE", (x, constant(flat := (1, 1, 1, weights.shape[1]), np.int32)), flat)
        return self.conv(x, weights[:, None, None], bias, activation=activation)

    def pool(
        self, x: Tensor, kind: Literal["MAX", "AVERAGE"], size: int, stride: int, *, overhang: bool = False
    ) -> Tensor:
        """With `overhang`, windows may reach past the edge, so that only the stride shrinks the picture."""
        fields = {
            "padding": _SAME if overhang else _VALID,
            "strideW": stride,
            "strideH": stride,
            "filterWidth": size,
            "filterHeight": size,
        }
        shape = (*_slid(x, 1 if overhang else size, stride), x.shape[3])
        return self._add(f"{kind}_POOL_2D", (x,), shape, "Pool2D", fields)

    def channels(self, x: Tensor, first: int, count: int) -> Tensor:
        """A run of x's channels, whatever height and width the network is later given."""
        begin, end, steps = (
            constant(v, np.int32) for v in ((0, 0, 0, first), (0, 0, 0, first + count), (1,) * 4)
        )
        whole = {"beginMask": 0b111, "endMask": 0b111}
        return self._add(
            "STRIDED_SLICE", (x, begin, end, steps), (*x.shape[:3], count), "StridedSlice", whole
        )

    def join(self, *parts: Tensor) -> Tensor:
        """The channels of all the parts, in order."""
        if len(parts) > _MOST_JOINED:
            return self.join(self.join(*parts[:2]), *parts[2:])
        shape = (*parts[0].shape[:3], sum(part.shape[3] for part in parts))
        return self._add("CONCATENATION", parts, shape, "Concatenation", {"axis": 3})

    def unfold(self, x: Tensor) -> Tensor:
        """Twice the height and width: each quarter of a pixel's channels becomes a pixel, row by row."""
        shape = 1, 2 * x.shape[1], 2 * x.shape[2], x.shape[3] // 4
        return self._add("DEPTH_TO_SPACE", (x,), shape, "DepthToSpace", {"blockSize": 2})

    def mean(self, x: Tensor) -> Tensor:
        """The mean over height and width."""
        axes = constant((1, 2), np.int32)
        return self._add("MEAN", (x, axes), (1, 1, 1, x.shape[3]), "Reducer", {"keepDims": True})

    def pad(self, x: Tensor, *margins: tuple[int, int]) -> Tensor:
        """Zeros before and after the rows, the columns and, if given, the channels."""
        table = np.array([(0, 0), *margins, (0, 0)][:4])
        shape = tuple((x.shape + table.sum(axis=1)).tolist())
        return self._add("PAD", (x, constant(table, np.int32)), shape) if table.any() else x

    def add(self, a: Tensor, b: Tensor, activation: Activation = "NONE") -> Tensor:
        return self._add("ADD", (a, b), np.broadcast_shapes(a.shape, b.shape), "Add", {}, activation)

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return self._add("MUL", (a, b), np.broadcast_shapes(a.shape, b.shape), "Mul")

    def hard_swish(self, x: Tensor) -> Tensor:
        return self._add("HARD_SWISH", (x,), x.shape)

    def _add(self, code: str, inputs: tuple[Tensor, ...], shape: tuple[int, ...], *details: Any) -> Tensor:
        self.operations.append(Operation(code, inputs, Tensor(shape), *details))
        return self.operations[-1].output


def _slid(x: Tensor, window: int, stride: int) -> tuple[int, int, int]:
    return 1, (x.shape[1] - window) // stride + 1, (x.shape[2] - window) // stride + 1
