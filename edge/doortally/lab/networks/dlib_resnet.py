"""Converts Davis King's public-domain face network from dlib's own serialisation, with no dlib installed."""

import math
from collections.abc import Iterator

import numpy as np

from doortally.lab.networks.graph import Activation, Graph, Tensor
from doortally.system.arrays import Floats

FILE = "dlib_face_recognition_resnet_model_v1.dat"
SHA256 = "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30"
SIDE = 150
# The file names its layers but not how they are wired. These are the residual blocks at each resolution.
_BLOCKS = (3, 4, 3, 3, 1)


class _Reader:
    """dlib's encodings. Only a file of the right checksum gets here, so nothing is checked twice."""

    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def seek(self, layer: str) -> None:
        """Moves past the next layer's name, skipping the empty training buffers that lie between layers."""
        name = bytes((1, len(layer))) + layer.encode()
        self._at = self._content.index(name, self._at) + len(name)

    def integers(self, count: int) -> Iterator[int]:
        """Each is one byte of sign and length, then its magnitude."""
        for _ in range(count):
            control = self._content[self._at]
            start, self._at = self._at + 1, self._at + 1 + (control & 15)
            magnitude = int.from_bytes(self._content[start : self._at], "little")
            yield -magnitude if control & 128 else magnitude

    def real(self) -> float:
        mantissa, exponent = self.integers(2)
        return math.ldexp(mantissa, exponent)

    def tensor(self) -> Floats:
        _version, *shape = self.integers(5)
        values = np.frombuffer(self._content, "<f4", math.prod(shape), self._at)
        self._at += values.nbytes
        return values


def convert(content: bytes) -> Graph:
    """The network, from a 150x150 RGB face of levels 0 to 255 to its 128 numbers."""
    file, graph = _Reader(content), Graph(SIDE, SIDE, 3)

    def layer(x: Tensor, activation: Activation, levels: Floats | None = None) -> Tensor:
        file.seek("con_4")
        values = file.tensor()
        count, rows, columns, stride, _, pad, _ = file.integers(7)
        filters = values[:-count].reshape(count, -1, rows, columns).transpose(0, 2, 3, 1)
        bias = values[-count:]
        if levels is not None:
            # dlib feeds (pixel - mean) / 256. The first layer pads nothing, so it can take that over exactly.
            filters = filters / 256
            bias = bias - (filters @ levels).sum(axis=(1, 2))
        file.seek("affine_")
        gain, offset = file.tensor().reshape(2, count)
        filters, bias = filters * gain[:, None, None, None], bias * gain + offset
        return graph.conv(x, filters, bias, stride=stride, pad=pad, activation=activation)

    file.seek("input_rgb_image_sized")
    x = layer(graph.input, "RELU", np.array([file.real() for _ in range(3)]))
    x = graph.pool(x, "MAX", 3, 2)
    for level, blocks in enumerate(_BLOCKS):
        for block in range(blocks):
            branch = layer(layer(x, "RELU"), "NONE")
            if level and not block:
                x = graph.pool(x, "AVERAGE", 2, 2)
            # dlib adds tensors of different shapes as if the smaller ended in zeros.
            shape = np.maximum(x.shape, branch.shape)
            a, b = (graph.pad(t, *((0, n) for n in (shape - t.shape)[1:])) for t in (x, branch))
            x = graph.add(a, b, "RELU")
    file.seek("fc_2")
    outputs, inputs = file.integers(2)
    graph.dense(graph.mean(x), file.tensor().reshape(inputs, outputs).T, np.zeros(outputs))
    return graph
