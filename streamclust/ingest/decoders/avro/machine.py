"""The kernel that rewrites Avro as MessagePack, leaving out what is not wanted.

Python's Avro readers take ten microseconds for a small record and read every field. This takes a
fraction of one, and a library then makes the objects of a whole batch in one call.
"""

from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

# An instruction is an operation, whether its value is kept, and two operands, a and b.
CONSTANT = 0  # write b bytes of the constants, from a on
BOOLEAN = 1
LONG = 2
REAL = 3  # of a bytes
STRING = 4
BINARY = 5  # of a bytes, or with its own length if a is -1; written as the extension b
TIME = 6  # a long that is a / b microseconds; with `kept` as one of the three forms below
BRANCH = 7  # read a number below a, and go that many instructions further than the next
JUMP = 8  # to a
CALL = 9  # the routine at a
RETURN = 10
OPEN = 11  # an array or a map, whose marker in MessagePack is a
NEXT = 12  # go on to its next entry, or close it and jump to a
DATE, LOCAL, UTC = 1, 2, 3

FAILED, FULL = -1, -2
STACK = 1024
_STEPS_A_BYTE = 64  # nulls take no bytes, so a short message can claim any number of them
_DAY = 86_400_000_000
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999
_TIME = np.frombuffer(b"0000-00-00T00:00:00.000000+00:00", np.uint8).copy()
_INFINITY = np.frombuffer(b"\xa8infinity", np.uint8).copy()


class Program(NamedTuple):
    """What reads one schema. It starts at its first instruction."""

    instructions: Int64s  # four numbers each
    constants: Bytes


@lean_kernel
def transcode(program: Program, bodies: Texts, stack: Int64s, out: Bytes, starts: Int64s) -> bool:
    """Write a value for each body, nil for a bad one. Returns whether `out` was large enough.

    Each body must end in a line feed, which is no part of it.
    """
    for row in range(len(starts) - 1):
        body = bodies.data[bodies.starts[row] : bodies.starts[row + 1] - 1]
        end = _run(program, body, stack, out, starts[row])
        if end == FULL:
            return False
        if end == FAILED:
            end = _put(out, starts[row], 0xC0, 0, 0)
        starts[row + 1] = end
    return True


@lean_kernel
def _run(program: Program, body: Bytes, stack: Int64s, out: Bytes, to: int) -> int:
    """Where the output ends. Reading may run past the body, and is found out at the next step."""
    code, at, step, depth = program.instructions, 0, 0, 0
    for _ in range(_STEPS_A_BYTE * len(body) + len(code)):
        operation, kept, a, b = code[step], code[step + 1], code[step + 2], code[step + 3]
        step += 4
        if to + len(body) + len(program.constants) + 64 > len(out):
            return FULL
        if at > len(body) or depth + 3 > len(stack):
            return FAILED
        if operation == CONSTANT:
            copy(out, to, program.constants, a, b)
            to += b
        elif operation in (STRING, BINARY):
            size = a
            if size < 0:
                size, at = _long(body, at)
            if not 0 <= size <= len(body) - at:
                return FAILED
            if kept:
                to = _put(out, to, 0xDB if operation == STRING else 0xC9, size, 4)
                to = to if operation == STRING else _put(out, to, b, 0, 0)
                copy(out, to, body, at, size)
                to += size
            at += size
        elif operation == BRANCH:
            value, at = _long(body, at)
            if not 0 <= value < a:
                return FAILED
            step += 4 * value
        elif operation == JUMP:
            step = 4 * a
        elif operation == LONG:
            value, at = _long(body, at)
            to = _put(out, to, 0xD3, value, 8) if kept else to
        elif operation == TIME:
            value, at = _long(body, at)
            days = value // (_DAY * b // a)
            to = _put_time(out, to, days, value % (_DAY * b // a) * a // b, kept)
        elif operation == BOOLEAN:
            if at == len(body) or body[at] > 1:
                return FAILED
            to, at = _put(out, to, 0xC2 + body[at], 0, 0) if kept else to, at + 1
        elif operation == REAL:
            if kept and at + a <= len(body):
                out[to] = 0xCA if a == 4 else 0xCB
                for byte in range(a):
                    out[to + a - byte] = body[at + byte]
                to += 1 + a
            at += a
        elif operation == CALL:
            stack[depth], step, depth = step, 4 * a, depth + 1
        elif operation == RETURN:
            if depth == 0:
                return to if at == len(body) else FAILED
            step, depth = stack[depth - 1], depth - 1
        elif operation == OPEN:  # where its count goes, that count, and what its block has left
            stack[depth], stack[depth + 1], stack[depth + 2], depth = to, 0, 0, depth + 3
            to = _put(out, to, a, 0, 4) if kept else to
        else:
            if stack[depth - 1] == 0:
                value, at = _long(body, at)
                stack[depth - 1] = abs(value)
                at = _long(body, at)[1] if value < 0 else at  # then the block's size follows
            if stack[depth - 1] == 0:
                step, depth = 4 * a, depth - 3
                if kept:
                    _put(out, stack[depth], out[stack[depth]], stack[depth + 1], 4)
            else:
                stack[depth - 1] -= 1
                stack[depth - 2] += 1
    return FAILED


@lean_kernel
def _long(body: Bytes, at: int) -> tuple[int, int]:
    """A zigzag number and where it ends, which is past the body's end if it has none."""
    bits = np.uint64(0)
    for place in range(at, min(at + 10, len(body))):
        bits |= np.uint64(body[place] & 0x7F) << np.uint64(7 * (place - at))
        if body[place] < 0x80:
            return int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))), place + 1
    return 0, len(body) + 1


@lean_kernel
def _put(out: Bytes, to: int, marker: int, value: int, size: int) -> int:
    out[to] = marker
    for byte in range(size):
        out[to + size - byte] = (value >> (8 * byte)) & 0xFF
    return to + 1 + size


@lean_kernel
def _put_time(out: Bytes, to: int, days: int, microseconds: int, form: int) -> int:
    """As Python's `isoformat` spells it. Databases write their infinity as a time out of range."""
    if not _FIRST_DAY <= days <= _LAST_DAY:
        for byte in range(len(_INFINITY)):
            out[to + byte] = _INFINITY[byte]
        return to + len(_INFINITY)
    # Counting years from March puts the leap day last.
    era, day = divmod(days + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5 - 1
    date = (400 * era + year + (month >= 10)) * 10_000 + ((month + 2) % 12 + 1) * 100 + day
    seconds, fraction = divmod(microseconds, 1_000_000)
    clock = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
    text = out[to + 2 :]
    _fill(text, 0, 10, date)
    _fill(text, 10, 26, clock * 1_000_000 + fraction)
    size = 10 if form == DATE else 26 if fraction else 19
    if form == UTC:
        for byte in range(6):
            text[size + byte] = _TIME[26 + byte]
        size += 6
    return _put(out, to, 0xD9, size, 1) + size


@lean_kernel
def _fill(text: Bytes, first: int, stop: int, digits: int) -> None:
    for place in range(stop - 1, first - 1, -1):
        text[place] = _TIME[place]
        if _TIME[place] == _TIME[0]:
            text[place] += digits % 10
            digits //= 10
