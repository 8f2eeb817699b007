"""Arithmetic on eight neighbouring windows at once.

numba does not vectorise a cascade by itself. These intrinsics emit generic LLVM vectors, which become NEON
on ARM and SSE or AVX on x86-64. They can be called from kernels only, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8

_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name=name)


_shorts, _floats = _Lanes("short lanes"), _Lanes("float lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _SHORTS if lanes == _shorts else _FLOATS)


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function of an IR builder and IR values into an intrinsic. Arrays arrive as pointers."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *unpacked)

        typed = result(*arguments), generate
        # numba reads the number of arguments from the typing function.
        by_count: list[Callable[..., Any]] = [
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        ]
        return intrinsic(by_count[len(arguments) - 1])

    return declare


def _load(builder: Any, pointer: Any, at: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer()), align=2)


def _splat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_operation(_shorts, types.uint16[::1], types.intp, types.uint32[:, ::1], types.intp)
def rectangle(builder: Any, integral: Any, at: Any, corners: Any, index: Any) -> Any:
    """The pixel sums, modulo 65,536, of rectangle `index` in the windows from `at` on."""
    window = builder.gep(integral, [at])
    first = builder.gep(corners, [builder.mul(index, index.type(4))])
    offsets = (builder.load(builder.gep(first, [index.type(corner)])) for corner in range(4))
    a, b, c, d = (_load(builder, window, builder.zext(offset, at.type), _SHORTS) for offset in offsets)
    return builder.sub(builder.add(a, d), builder.add(b, c))


@_operation(_floats, _shorts, types.int16, _shorts)
def contrast(builder: Any, part: Any, weight: Any, whole: Any) -> Any:
    """`part * weight - whole`, which must fit in a signed 16-bit number."""
    return builder.sitofp(builder.sub(builder.mul(part, _splat(builder, weight, _SHORTS)), whole), _FLOATS)


@_operation(_floats, _shorts)
def widen(builder: Any, sums: Any) -> Any:
    return builder.uitofp(sums, _FLOATS)


@_operation(_floats, types.float32[::1], types.intp)
def load(builder: Any, array: Any, at: Any) -> Any:
    return _load(builder, array, at, _FLOATS)


@_operation(_floats, types.float32)
def splat(builder: Any, value: Any) -> Any:
    return _splat(builder, value, _FLOATS)


@_operation(_floats, _floats, _floats)
def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@_operation(_floats, _floats, _floats)
def multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_operation(_floats, _floats, _floats, types.float32, types.float32)
def choose(builder: Any, value: Any, limit: Any, below: Any, otherwise: Any) -> Any:
    """`below` in the lanes where `value < limit`, and `otherwise` in the rest."""
    options = (_splat(builder, option, _FLOATS) for option in (below, otherwise))
    return builder.select(builder.fcmp_ordered("<", value, limit), *options)


@_operation(types.intp, _floats, types.float32)
def reaching(builder: Any, value: Any, limit: Any) -> Any:
    """One bit for each lane, set where `value >= limit`."""
    bits = builder.fcmp_ordered(">=", value, _splat(builder, limit, _FLOATS))
    return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))
