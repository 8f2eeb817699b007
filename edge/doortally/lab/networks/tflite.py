"""Writes a `Graph` as a `.tflite` file, in floats or in 8-bit integers. Input and output stay floats."""

from collections.abc import Iterable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from doortally.lab.networks.graph import Graph, Operation, Tensor
from doortally.system.arrays import Floats
from doortally.system.litert import Model

_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}
# The axis of the filters that runs over output channels, each of which gets its own scale.
_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3}
# These only move values, and LiteRT needs their output on the scale of their input.
_SAME_SCALE = {"PAD", "RESHAPE", "DEPTH_TO_SPACE"}


def write_quantised(graph: Graph, calibration: Sequence[tuple[float, int]], description: str) -> bytes:
    """The network in 8-bit arithmetic, on the scales that `calibrate` gave.

    The last operation stays in floats: 256 levels are too few for a coordinate.
    """
    *body, last = graph.operations
    scales = dict(zip([graph.input, *(step.output for step in graph.operations)], calibration, strict=True))
    file = _File()
    source = file.tensor(graph.input)
    numbers = {graph.input: file.convert("QUANTIZE", source, file.tensor(graph.input, *scales[graph.input]))}
    for operation in body:
        x = operation.inputs[0]
        if operation.code in _CHANNEL_AXIS:
            _, filters, bias = operation.inputs
            numbers[filters], steps = _filters(file, operation)
            steps = steps * scales[x][0]
            whole = np.rint(np.clip(np.asarray(bias.values) / steps, -(2**30), 2**30)).astype(np.int32)
            numbers[bias] = file.tensor(Tensor(bias.shape, whole), steps)
        elif operation.code in _SAME_SCALE:
            scales[operation.output] = scales[x]
        numbers[operation.output] = file.tensor(operation.output, *scales[operation.output])
        if operation.code == "PRELU":
            # XNNPACK has this operation only in floats, and LiteRT's own 8-bit one is ten times as slow.
            floats = {x: file.convert("DEQUANTIZE", numbers[x], file.tensor(x))}
            file.operation(operation, floats)
            file.convert("QUANTIZE", floats[operation.output], numbers[operation.output])
        else:
            file.operation(operation, numbers)
    x = last.inputs[0]
    numbers[x] = file.convert("DEQUANTIZE", numbers[x], file.tensor(x))
    file.operation(last, numbers)
    return file.finish(source, [numbers[last.output]], description)


def write_floats(graph: Graph, outputs: list[Tensor]) -> bytes:
    file = _File()
    numbers = {graph.input: file.tensor(graph.input)}
    for operation in graph.operations:
        file.operation(operation, numbers)
    return file.finish(0, [numbers[tensor] for tensor in outputs], "")


def calibrate(graph: Graph, samples: Iterable[Floats], clipped: float = 0.02) -> list[tuple[float, int]]:
    """The step and zero point that suit the input and each result, for (height, width, channels) samples.

    The extreme values of a share of the samples are `clipped`, for finer steps on all the others.
    """
    tensors = [operation.output for operation in graph.operations]
    model = Model(write_floats(graph, tensors), "the float network")
    extremes = []
    for sample in samples:
        model.run(sample[None].astype(np.float32))
        extremes.append(
            [(-float(v.min()), v.max()) for v in (sample, *map(model.output, range(len(tensors))))]
        )
    below, above = np.maximum(np.quantile(extremes, 1 - clipped, axis=0), 0).T
    steps = np.maximum(below + above, 1e-6) / 255
    return list(zip(steps.tolist(), (np.rint(below / steps) - 128).astype(int).tolist(), strict=True))


def _filters(file: "_File", operation: Operation) -> tuple[int, Floats]:
    """Adds the operation's filters as bytes. Returns their number, and the step of each output channel."""
    axis, filters = _CHANNEL_AXIS[operation.code], np.asarray(operation.inputs[1].values)
    peaks = np.abs(filters).max(axis=tuple(a for a in range(4) if a != axis), keepdims=True)
    steps = np.maximum(peaks, 1e-4 * peaks.max() + 1e-12) / 127
    whole = Tensor(filters.shape, np.rint(filters / steps).astype(np.int8))
    return file.tensor(whole, steps.ravel(), axis=axis), steps.ravel()


class _Aligned(schema.BufferT):  # type: ignore[misc]
    """LiteRT's vector kernels read constants in place, and the generated code aligns them to no boundary."""

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _File:
    """The schema's tables, filled one tensor and one operation at a time."""

    def __init__(self) -> None:
        self._graph = schema.SubGraphT(tensors=[], operators=[])
        self._buffers = [schema.BufferT()]  # buffer 0 means "computed"
        self._codes: list[str] = []

    def tensor(self, tensor: Tensor, step: float | Floats | None = None, zero: int = 0, axis: int = 0) -> int:
        """Adds a tensor, quantised if it has a step, and returns its number."""
        values: NDArray[Any] | None = tensor.values
        dtype = values.dtype.name if values is not None else "float32" if step is None else "int8"
        table = schema.TensorT(shape=list(tensor.shape), type=_TYPES[dtype])
        if values is not None:
            table.buffer = len(self._buffers)
            self._buffers.append(_Aligned(data=np.frombuffer(values.tobytes(), np.uint8)))
        if step is not None:
            steps = np.atleast_1d(step).astype(np.float32)
            zeros = np.full(len(steps), zero, np.int64)
            table.quantization = schema.QuantizationParametersT(
                scale=steps, zeroPoint=zeros, quantizedDimension=axis
            )
        self._graph.tensors.append(table)
        return len(self._graph.tensors) - 1

    def operation(self, operation: Operation, numbers: dict[Tensor, int]) -> None:
        """Adds an operation, and to `numbers` whichever of its tensors are not there yet."""
        for tensor in (*operation.inputs, operation.output):
            if tensor not in numbers:
                numbers[tensor] = self.tensor(tensor)
        table = self._operator(
            operation.code, [numbers[t] for t in operation.inputs], numbers[operation.output]
        )
        if operation.options:
            table.builtinOptionsType = getattr(schema.BuiltinOptions, f"{operation.options}Options")
            table.builtinOptions = getattr(schema, f"{operation.options}OptionsT")(**operation.fields)
            table.builtinOptions.fusedActivationFunction = getattr(
                schema.ActivationFunctionType, operation.activation
            )

    def convert(self, code: str, source: int, target: int) -> int:
        self._operator(code, [source], target)
        return target

    def finish(self, source: int, outputs: list[int], description: str) -> bytes:
        self._graph.inputs, self._graph.outputs = [source], outputs
        numbers = [getattr(schema.BuiltinOperator, code) for code in self._codes]
        codes = [schema.OperatorCodeT(deprecatedBuiltinCode=min(n, 127), builtinCode=n) for n in numbers]
        model = schema.ModelT(
            version=3,
            operatorCodes=codes,
            subgraphs=[self._graph],
            description=description,
            buffers=self._buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _operator(self, code: str, inputs: list[int], output: int) -> Any:
        if code not in self._codes:
            self._codes.append(code)
        self._graph.operators.append(
            schema.OperatorT(opcodeIndex=self._codes.index(code), inputs=inputs, outputs=[output])
        )
        return self._graph.operators[-1]
