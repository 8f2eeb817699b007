"""Reads Espressif's face network from its `.espdl` file, which is an ONNX-like graph in FlatBuffers."""

from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers.table import Table
from numpy.typing import NDArray

from doortally.errors import UsageError
from doortally.face.manifest import sha256
from doortally.lab.networks.graph import Graph
from doortally.system.arrays import Floats

SIDE = 112
_FILE = "human_face_feat_mbf_s8_v1.espdl"
# Only this one file is read, so nothing in it needs checking.
_SHA256 = "566a5afedff3060a9ef24cb0c592c5fa38686ff7a1b4271e614522f7adf4975a"
_HEADER = 12
# The places of the fields in Espressif's schema.
_GRAPH, _NODES, _CONSTANTS = 18, 4, 8
_INPUTS, _OUTPUTS, _KIND, _ATTRIBUTES = 4, 6, 10, 14
_KEY, _NUMBERS = 4, 26
_SHAPE, _TYPE, _NAME, _BYTES, _EXPONENTS = 4, 6, 16, 20, 30
_INT32 = 6


class _Record:
    """A FlatBuffers table."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self._content = content
        self._table = Table(content, Table(content, 0).Indirect(pointer))

    def child(self, field: int) -> "_Record":
        return _Record(self._content, self._table.Pos + self._table.Offset(field))

    def children(self, field: int) -> list["_Record"]:
        return [_Record(self._content, pointer) for pointer in self._pointers(field)]

    def text(self, field: int) -> bytes:
        return bytes(self._table.String(self._table.Pos + self._table.Offset(field)))

    def texts(self, field: int) -> list[bytes]:
        return [self._table.String(pointer) for pointer in self._pointers(field)]

    def byte(self, field: int) -> int:
        return self._content[int(self._table.Pos + self._table.Offset(field))]

    def numbers(self, field: int, dtype: str = "<i8", count: int | None = None) -> NDArray[Any]:
        offset = self._table.Offset(field)
        count = count or self._table.VectorLen(offset)
        return np.frombuffer(self._content, dtype, count, self._table.Vector(offset))

    def _pointers(self, field: int) -> range:
        offset = self._table.Offset(field)
        return range(start := self._table.Vector(offset), start + 4 * self._table.VectorLen(offset), 4)


def read(path: Path) -> Graph:
    """The network, from an aligned RGB face of levels -1 to 1 to its 512 numbers."""
    if not path.is_file() or sha256(path) != _SHA256:
        raise UsageError(f"--cnn: {path} is not Espressif's {_FILE}; docs/models.md names the version")
    source, graph = _Record(path.read_bytes()[_HEADER:], 0).child(_GRAPH), Graph(SIDE, SIDE, 3)
    constants = {record.text(_NAME): record for record in source.children(_CONSTANTS)}
    nodes = source.children(_NODES)
    results = {nodes[0].texts(_INPUTS)[0]: graph.input}
    for node in nodes:
        first, *rest = node.texts(_INPUTS)
        x = results[first]
        # Any other kind changes only the scale or the order of the values.
        match node.text(_KIND):
            case b"Conv":
                options = {record.text(_KEY): record for record in node.children(_ATTRIBUTES)}
                stride, pad = (int(options[key].numbers(_NUMBERS)[0]) for key in (b"strides", b"pads"))
                filters, bias = _filters(constants[rest[0]]), _values(constants[rest[1]])
                x = graph.conv(x, filters, bias, stride=stride, pad=pad)
            case b"Gemm":
                planes = _filters(constants[rest[0]]).reshape(-1, x.shape[3], *x.shape[1:3])
                x = graph.conv(x, planes.transpose(0, 2, 3, 1), _values(constants[rest[1]]))
            case b"PRelu":
                x = graph.prelu(x, _values(constants[rest[0]]))
            case b"Add":
                x = graph.add(x, results[rest[0]])
        results[node.texts(_OUTPUTS)[0]] = x
    graph.flat(x)
    return graph


def _values(tensor: _Record) -> Floats:
    dtype = "<i4" if tensor.byte(_TYPE) == _INT32 else "i1"
    whole = tensor.numbers(_BYTES, dtype, int(tensor.numbers(_SHAPE).prod()))
    values: Floats = whole * 2.0 ** tensor.numbers(_EXPONENTS)[0]
    return values


def _filters(tensor: _Record) -> Floats:
    """As `Graph.conv` takes them. The file holds them in groups of 16 outputs."""
    height, width, inputs, outputs = tensor.numbers(_SHAPE)
    shape = height, width, inputs if outputs > 1 else 1
    return _values(tensor).reshape(-1, *shape, 16).transpose(0, 4, 1, 2, 3).reshape(-1, *shape)
