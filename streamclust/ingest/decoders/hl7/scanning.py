"""Kernels that find the segments of HL7 messages, and cut fields out of them."""

from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bytes, Int64s, kernel, lean_kernel
from streamclust.kernels.intrinsics import copy

MSH = int.from_bytes(b"MSH")
# How far into its MSH a message has the separator of fields, repetitions, components and theirs.
_SEPARATORS = (3, 5, 4, 7)
_HEADER_BYTES = 9
_CR, _LF, _BLOCK_START, _BLOCK_END = b"\r\n\x0b\x1c"  # the last two frame a message on a socket
_ZERO, _NINE, _A, _Z, _QUOTE, _PLUS, _MINUS, _SPACE = b'09AZ"+- '
_ISO = np.frombuffer(b"0000-00-00T00:00:00", np.uint8).copy()


class Segments(NamedTuple):
    """Where each segment lies in the bytes of a batch."""

    names: Int64s  # three letters as one number
    firsts: Int64s
    stops: Int64s
    headers: Int64s  # where the MSH of its message starts


@kernel
def find_segments(bodies: Texts) -> Segments:
    """A line that does not start like a segment goes on with the last, as text can hold breaks."""
    data, count = bodies.data, 0
    found = np.empty((4, len(data) // 4 + 1), np.int64)
    for body in range(len(bodies.starts) - 1):
        at, end, header = bodies.starts[body], bodies.starts[body + 1], -1
        while at < end:
            stop = at
            while stop < end and not _is_break(data[np.uint64(stop)]):
                stop += 1
            name = _name(data, at) if stop - at >= 3 else 0
            if name == MSH:
                header = at if _is_header(data, at, stop) else -1
            if header >= 0 and name and (stop - at == 3 or data[at + 3] == data[header + 3]):
                found[0, count], found[1, count], found[3, count] = name, at, header
                count += 1
            if header >= 0 and stop > at:
                found[2, count - 1] = stop
            at = stop + 1
    rows = found[:, :count].copy()
    return Segments(rows[0], rows[1], rows[2], rows[3])


@lean_kernel
def _is_break(byte: int) -> bool:
    return byte <= _BLOCK_END and byte in (_CR, _LF, _BLOCK_START, _BLOCK_END)


@lean_kernel
def _is_word(byte: int) -> bool:
    return _A <= byte <= _Z or _ZERO <= byte <= _NINE


@lean_kernel
def _name(data: Bytes, at: int) -> int:
    if _is_word(data[at]) and _is_word(data[at + 1]) and _is_word(data[at + 2]):
        return int(np.int64(data[at]) << 16 | np.int64(data[at + 1]) << 8 | np.int64(data[at + 2]))
    return 0


@lean_kernel
def _is_header(data: Bytes, at: int, stop: int) -> bool:
    if stop - at < _HEADER_BYTES:
        return False
    for place in range(at + 3, at + 8):
        if _is_word(data[place]) or not _SPACE < data[place] < 127:
            return False
    return True


@kernel
def cut(data: Bytes, segments: Segments, rows: Int64s, path: Int64s) -> Texts:
    """One piece of each of these segments, and then an empty text.

    `path` counts from 0 the field, the repetition, and perhaps the component and its own.
    """
    out = np.empty((segments.stops[rows] - segments.firsts[rows]).sum(), np.uint8)
    starts = np.zeros(len(rows) + 2, np.int64)
    _cut_each(data, segments, rows, path, out, starts)
    starts[-1] = starts[-2]
    return Texts(out[: starts[-1]], starts)


@lean_kernel
def _cut_each(
    data: Bytes, segments: Segments, rows: Int64s, path: Int64s, out: Bytes, starts: Int64s
) -> None:
    for index in range(len(rows)):
        row = rows[index]
        at, stop = segments.firsts[row], segments.stops[row]
        for level in range(len(path)):
            separator = data[segments.headers[row] + _SEPARATORS[level]]
            at, stop = _piece(data, at, stop, separator, path[level])
        if stop - at == 2 and data[at] == data[at + 1] == _QUOTE:  # HL7's null
            stop = at
        copy(out, starts[index], data, at, stop - at)
        starts[index + 1] = starts[index] + stop - at


@lean_kernel
def _piece(data: Bytes, at: int, stop: int, separator: int, number: int) -> tuple[int, int]:
    while number and at < stop:
        number -= data[np.uint64(at)] == separator  # unsigned, or each index is checked for a sign
        at += 1
    end = at
    while end < stop and data[np.uint64(end)] != separator:
        end += 1
    return at, end


@kernel
def as_iso(times: Texts, sent: Texts) -> Texts:
    """20260302, 2026030214 and so on in ISO 8601. All else stays as it is.

    A time without an offset has that of the time when its message was `sent`.
    """
    out = np.empty(len(times.data) + 32 * len(times.starts), np.uint8)
    starts = np.zeros(len(times.starts), np.int64)
    for row in range(len(starts) - 1):
        text, to = times.data[times.starts[row] : times.starts[row + 1]], starts[row]
        digits = 0
        while digits < len(text) and _ZERO <= text[digits] <= _NINE:
            digits += 1
        if digits in (8, 10, 12, 14):
            read = 0
            for place in range(len(_ISO)):
                is_digit = _ISO[place] == _ZERO and read < digits
                out[to + place] = text[read] if is_digit else _ISO[place]
                read += is_digit
            text, to = text[digits:], to + len(_ISO)
        copy(out, to, text, 0, len(text))
        to += len(text)
        default = sent.data[sent.starts[row] : sent.starts[row + 1]]
        if digits in (8, 10, 12, 14) and not _has_offset(text) and _has_offset(default):
            copy(out, to, default, len(default) - 5, 5)
            to += 5
        starts[row + 1] = to
    return Texts(out[: starts[-1]], starts)


@lean_kernel
def _has_offset(time: Bytes) -> bool:
    return len(time) >= 5 and time[len(time) - 5] in (_PLUS, _MINUS)
