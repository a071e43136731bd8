"""Kernels that find the segments of HL7 messages, and cut fields out of them."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Bytes, Int64s, kernel, lean_kernel
from streamclust.kernels.intrinsics import copy, word_at

MSH = int.from_bytes(b"MSH")
# How far into its MSH a message has the separator of fields, repetitions, components and theirs.
_SEPARATORS = (3, 5, 4, 7)
ESCAPE = 6  # likewise
_HEADER_BYTES = 9
_EACH_BYTE = 0x0101010101010101
_CR, _LF, _BLOCK_START, _BLOCK_END = b"\r\n\x0b\x1c"  # the last two frame a message on a socket
_ZERO, _NINE, _A, _Z, _QUOTE, _PLUS, _MINUS, _SPACE = b'09AZ"+- '
_ISO = np.frombuffer(b"0000-00-00T00:00:00", np.uint8).copy()
_ISO_DIGITS = np.flatnonzero(_ISO == _ZERO)


class Segments(NamedTuple):
    """Where each segment lies in the bytes of a batch."""

    names: Int64s  # three letters as one number
    firsts: Int64s
    stops: Int64s
    headers: Int64s  # where the MSH of its message starts


@kernel
def find_segments(bodies: Texts, limit: int) -> Segments:
    """A line that does not start like a segment goes on with the last, as text can hold breaks.

    A body that is longer than `limit` has none.
    """
    data, count = bodies.data, 0
    found = np.empty((4, len(data) // 4 + 1), np.int64)
    for body in range(len(bodies.starts) - 1):
        at, end, header = bodies.starts[body], bodies.starts[body + 1], -1
        end = end if end - at <= limit else at
        while at < end:
            stop = _next_break(data, at, end)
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
def _next_break(data: Bytes, at: int, end: int) -> int:
    ones = np.uint64(_EACH_BYTE)
    while at < end:
        while at + 8 < end:
            word = word_at(data, at)  # whose first control character sets the lowest of the marks
            marks = (word - ones * np.uint64(_SPACE)) & ~word & ones * np.uint64(0x80)
            if marks:
                at += _first_marked(marks)
                break
            at += 8
        if _is_break(data[at]):
            break
        at += 1
    return at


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


@lean_kernel
def find_fields(data: Bytes, segments: Segments, rows: Int64s, bounds: Int64s) -> None:
    """In one pass over each of these segments, where its first fields start, by field and row.

    A field ends a byte before the next one starts. One that is absent ends before it starts.
    """
    ones = np.uint64(_EACH_BYTE)
    low = ones * np.uint64(0x7F)
    for index in range(len(rows)):
        at, stop = segments.firsts[rows[index]], segments.stops[rows[index]]
        separator, found = data[segments.headers[rows[index]] + _SEPARATORS[0]], 1
        bounds[0, index] = at
        while at < stop and found < len(bounds):
            if at + 8 <= stop:
                word = word_at(data, at) ^ ones * np.uint64(separator)
                marks, step = ~((word & low) + low | word | low), 8  # a bit in each byte that is 0
            else:
                marks, step = np.uint64(data[at] == separator), 1
            while marks and found < len(bounds):
                bounds[found, index] = at + _first_marked(marks) + 1
                marks, found = marks & (marks - np.uint64(1)), found + 1
            at += step
        for field in range(found, len(bounds)):
            bounds[field, index] = stop + 1


@lean_kernel
def _first_marked(marks: np.uint64) -> int:
    return int(np.int64(trailing_zeros(marks))) >> 3  # type: ignore[call-arg]


@kernel
def cut(
    data: Bytes, firsts: Int64s, nexts: Int64s, headers: Int64s, path: Int64s
) -> tuple[Texts, Bools]:
    """One piece of each of these fields and then an empty text, and which have more than ASCII or
    an escape. `path` counts from 0 the repetition, and perhaps the component and its own."""
    size = 0
    for row in range(len(firsts)):
        size += max(nexts[row] - 1 - firsts[row], 0)
    texts = Texts(np.empty(size, np.uint8), np.zeros(len(firsts) + 2, np.int64))
    unusual = np.zeros(len(firsts), np.bool_)
    if size:
        _cut_each(data, firsts, nexts, headers, path, texts, unusual)
    return Texts(texts.data[: texts.starts[-1]], texts.starts), unusual


@lean_kernel
def _cut_each(
    data: Bytes,
    firsts: Int64s,
    nexts: Int64s,
    headers: Int64s,
    path: Int64s,
    out: Texts,
    unusual: Bools,
) -> None:
    to, levels = 0, len(path)
    while levels and not path[levels - 1]:
        levels -= 1
    for row in range(len(firsts)):
        at, stop, header, start = firsts[row], nexts[row] - 1, headers[row], to
        for level in range(levels):
            at, stop = _piece(data, at, stop, data[header + _SEPARATORS[level + 1]], path[level])
        # What is left to cut off ends at the first separator of any of the levels.
        one, two = data[header + _SEPARATORS[1]], data[header + _SEPARATORS[min(len(path), 2)]]
        three, escape, odd = data[header + _SEPARATORS[len(path)]], data[header + ESCAPE], False
        while at < stop:
            byte = data[np.uint64(at)]
            if (byte == one) | (byte == two) | (byte == three):
                break
            odd |= (byte > 127) | (byte == escape)
            out.data[np.uint64(to)] = byte
            at, to = at + 1, to + 1
        if to - start == 2 and out.data[start] == out.data[start + 1] == _QUOTE:  # HL7's null
            to = start
        out.starts[row + 1], unusual[row] = to, odd
    out.starts[-1] = to


@lean_kernel
def find_sources(rows: Int64s, scopes: Int64s, anchors: Int64s, which: Int64s) -> None:
    """For each anchor, the latest of these segments up to it, or else the first after it, if that
    is in its scope; and otherwise their count."""
    after = 0
    for record in range(len(anchors)):
        anchor, which[record] = anchors[record], len(rows)
        while after < len(rows) and rows[after] <= anchor:
            after += 1
        for near in range(max(after - 1, 0), min(after + 1, len(rows)) if anchor >= 0 else 0):
            if scopes[rows[near]] == scopes[anchor]:
                which[record] = near
                break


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
def as_iso(times: Texts, sent: Texts, messages: Int64s) -> Texts:
    """20260302, 2026030214 and so on in ISO 8601. All else stays as it is.

    A time without an offset has that of the time when its one of the `messages` was `sent`.
    """
    out = np.empty(len(times.data) + 32 * len(times.starts), np.uint8)
    starts = np.zeros(len(times.starts), np.int64)
    _respell(times, sent, messages, out, starts)
    return Texts(out[: starts[-1]], starts)


@lean_kernel
def _respell(times: Texts, sent: Texts, messages: Int64s, out: Bytes, starts: Int64s) -> None:
    for row in range(len(starts) - 1):
        text, to = times.data[times.starts[row] : times.starts[row + 1]], starts[row]
        digits = 0
        while digits < len(text) and _ZERO <= text[digits] <= _NINE:
            digits += 1
        if digits in (8, 10, 12, 14):
            copy(out, to, _ISO, 0, len(_ISO))
            for read in range(digits):
                out[np.uint64(to + _ISO_DIGITS[read])] = text[read]
            text, to = text[digits:], to + len(_ISO)
        copy(out, to, text, 0, len(text))
        to += len(text)
        default = sent.data[sent.starts[messages[row]] : sent.starts[messages[row] + 1]]
        if digits in (8, 10, 12, 14) and not _has_offset(text) and _has_offset(default):
            copy(out, to, default, len(default) - 5, 5)
            to += 5
        starts[row + 1] = to


@lean_kernel
def _has_offset(time: Bytes) -> bool:
    return len(time) >= 5 and time[len(time) - 5] in (_PLUS, _MINUS)
