"""Sixteen float32s that a kernel adds or multiplies at once, with another sixteen or one number.

The compiler vectorises long loops by itself, but not those over a handful of clusters. Every lane
gets the same bits as plain float32 arithmetic would, on any processor.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.datamodel import models
from numpy.typing import NDArray

from streamclust.kernels import Float32s
from streamclust.kernels.intrinsics import address, intrinsic, spread

LANES = 16
_type_callable: Any = extending.type_callable
_lower_builtin: Any = extending.lower_builtin
_FLOATS, _INTS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.IntType(32)))


class _Lanes(types.Type):
    """numba's type for a vector of sixteen floats."""

    def __init__(self) -> None:
        super().__init__("lanes")


class _Model(models.PrimitiveModel):
    """How LLVM holds such a vector."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


extending.register_model(_Lanes)(_Model)
_LANES = _Lanes()


def in_lanes(table: NDArray[Any]) -> Float32s:
    """The transpose, with its lines padded to whole lanes that each lie in one cache line."""
    width = -(-len(table) // LANES) * LANES
    room = np.zeros(table.shape[1] * width + LANES, np.float32)
    padded = room[-room.ctypes.data // 4 % LANES :][: len(room) - LANES].reshape(-1, width)
    padded[:, : len(table)] = table.T
    return padded


@intrinsic
def zeros(_: Any) -> Any:
    return _LANES(), lambda *_: _FLOATS(None)


@intrinsic
def load(_: Any, line: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address(context, builder, line, *values)
        return builder.load(builder.bitcast(start, _FLOATS.as_pointer()), align=4)

    return (_LANES(line, types.intp), generate) if line.dtype == types.float32 else None


@intrinsic
def store(_: Any, line: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address(context, builder, line, *values[:2])
        builder.store(values[2], builder.bitcast(start, _FLOATS.as_pointer()), align=4)

    return (types.void(line, types.intp, lanes), generate) if line.dtype == types.float32 else None


@intrinsic
def not_below_zero(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = builder.fcmp_ordered(">", values[0], _FLOATS(None))
        return builder.select(positive, values[0], _FLOATS(None))

    return lanes(lanes), generate


@intrinsic
def binary_parts(_: Any, number: Any) -> Any:
    """For lanes or one float32, the e and f of (1 + f) * 2**e, with f from 0 up to 1."""
    floats, ints = (_FLOATS, _INTS) if number == _LANES else (_FLOATS.element, _INTS.element)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ints)
        exponent = builder.sitofp(builder.sub(builder.ashr(bits, ints(23)), ints(127)), floats)
        mantissa = builder.or_(builder.and_(bits, ints(0x7FFFFF)), ints(127 << 23))
        fraction = builder.fsub(builder.bitcast(mantissa, floats), floats(1.0))
        return context.make_tuple(builder, signature.return_type, [exponent, fraction])

    pair = types.UniTuple(number, 2)  # type: ignore[no-untyped-call]
    return (pair(number), generate) if number in (_LANES, types.float32) else None


def _define(operation: Any, instruction: str) -> None:
    """As an instruction and not an overload, each of which would be a function to compile."""

    def typed(one: Any, other: Any) -> Any:
        if _LANES not in (one, other):
            return None
        return _LANES(*(_LANES if kind == _LANES else types.float32 for kind in (one, other)))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(spread(builder, _FLOATS, each) for each in values))

    _type_callable(operation)(lambda _: typed)
    for kinds in (_Lanes, _Lanes), (_Lanes, types.float32), (types.float32, _Lanes):
        _lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
