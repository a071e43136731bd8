"""Single machine operations that numba has no name for. Only kernels can call them.

They take contiguous arrays, and like all compiled code here they check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

AHEAD = 12  # rounds of a short loop that a fetch from memory takes
STRIDE = 32  # bytes that are compared at once

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
_BYTES, _INT = ir.IntType(8).as_pointer(), ir.IntType(32)
_STRETCH = ir.VectorType(ir.IntType(8), STRIDE)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def word_at(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes as one number. Every platform that numba runs on is little-endian."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address(context, builder, data, *values)
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


@intrinsic
def copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to:][:count] = source[start:][:count]`, less numba's slow check for overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ends = (
            address(context, builder, target, *values[:2]),
            address(context, builder, source, *values[2:4]),
        )
        size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        cgutils.raw_memcpy(builder, *ends, values[4], size)  # type: ignore[no-untyped-call]

    return types.void(target, types.intp, source, types.intp, types.intp), generate


@intrinsic
def find_byte(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """Where the byte is next, from `at` on. It must be there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = context.get_value_type(types.intp)
        kind = ir.FunctionType(_BYTES, [_BYTES, _INT, size])
        search = builder.module.declare_intrinsic("memchr", (), kind)
        array, start = values[0], address(context, builder, data, *values[:2])
        rest = builder.sub(context.make_array(data)(context, builder, array).nitems, values[1])
        found = builder.call(search, [start, values[2], rest])
        return builder.add(
            values[1], builder.sub(*(builder.ptrtoint(p, size) for p in (found, start)))
        )

    return types.intp(data, types.intp, types.int32), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), generate


def _stretch(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    """STRIDE bytes, with zeros for those past the end."""
    start = address(context, builder, kind, array, at)
    rest = builder.sub(context.make_array(kind)(context, builder, array).nitems, at)
    usual, padded = builder.block, cgutils.alloca_once(builder, _STRETCH)  # type: ignore[no-untyped-call]
    with builder.if_then(builder.icmp_signed("<", rest, rest.type(STRIDE)), likely=False):
        builder.store(_STRETCH(None), padded)
        cgutils.raw_memcpy(builder, padded, start, rest, 1)  # type: ignore[no-untyped-call]
        near_end, copied = builder.block, builder.bitcast(padded, _BYTES)
    source = builder.phi(_BYTES)
    source.add_incoming(start, usual)
    source.add_incoming(copied, near_end)
    return builder.load(builder.bitcast(source, _STRETCH.as_pointer()), align=1)


def _comparing(relation: str) -> Callable[..., Any]:
    def marks(_: Any, data: Any, at: Any, byte: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            stretch = _stretch(context, builder, data, *values[:2])
            wanted = spread(builder, _STRETCH, values[2])
            found = builder.icmp_unsigned(relation, stretch, wanted)
            return builder.zext(builder.bitcast(found, ir.IntType(STRIDE)), ir.IntType(64))

        return types.int64(data, types.intp, types.uint8), generate

    return intrinsic(marks)


# Given (data, at, byte), a bit for each of the STRIDE bytes from there that compares so with it.
bytes_equal, bytes_below = _comparing("=="), _comparing("<")


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching `array[at]` into the cache, without waiting. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [_BYTES], kind)
        to_read, keep_near, as_data = _INT(0), _INT(3), _INT(1)
        start = address(context, builder, array, *values)
        builder.call(function, [start, to_read, keep_near, as_data])

    return types.void(array, types.intp), generate


def spread(builder: Any, kind: Any, value: Any) -> Any:
    """A vector with the value in every place, unless it is a vector already."""
    if value.type == kind:
        return value
    first = builder.insert_element(kind(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, kind.count)(None))


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    if kind.layout != "C":
        raise TypeError("the array must be contiguous")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _BYTES)
