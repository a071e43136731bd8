"""Kernels that find the segments of HL7 messages, and cut fields out of them."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Bytes, Int64s, kernel, lean_kernel
from streamclust.kernels.intrinsics import copy, popcount, prefetch, word_at

MSH = int.from_bytes(b"MSH")
# Which of the five marks after MSH parts fields, repetitions, components and theirs; and escapes.
_SEPARATORS, _ESCAPE = (0, 2, 1, 4), 3
_AHEAD = 4  # segments, which are fetched from memory meanwhile
_HEADER_BYTES = 9
_EACH_BYTE = 0x0101010101010101
_CR, _LF, _BLOCK_START, _BLOCK_END = b"\r\n\x0b\x1c"  # the last two frame a message on a socket
_ZERO, _NINE, _A, _Z, _QUOTE, _PLUS, _MINUS, _SPACE = b'09AZ"+- '
_ISO = np.frombuffer(b"0000-00-00T00:00:00", np.uint8).copy()
_ISO_DIGITS = np.flatnonzero(_ISO == _ZERO)

Path = tuple[int, ...]  # from 0: a field, its repetition, and perhaps a component and its own


class Segments(NamedTuple):
    """Where each segment lies in the bytes of a batch."""

    names: Int64s  # three letters as one number
    firsts: Int64s
    stops: Int64s
    separators: Int64s  # the five marks of its message, as a little-endian number


class Pieces(NamedTuple):
    """Texts that were cut out, by path and segment. An empty one follows each path's last."""

    data: Bytes
    firsts: Int64s
    stops: Int64s
    unusual: Bools  # it has an escape, or more than ASCII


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
                found[0, count], found[1, count] = name, at
                found[3, count] = np.int64(word_at(data, header) >> np.uint64(24))
                count += 1
            if header >= 0 and stop > at:
                found[2, count - 1] = stop
            at = stop + 1
    return Segments(found[0, :count], found[1, :count], found[2, :count], found[3, :count])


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
def _first_marked(marks: np.uint64) -> int:
    return int(np.int64(trailing_zeros(marks))) >> 3  # type: ignore[call-arg]


def cut(data: Bytes, segments: Segments, rows: Int64s, paths: list[Path]) -> Pieces:
    """All these pieces of each of these segments, in one pass. The paths must be in order."""
    table = np.array([(*path, -1, -1)[:4] for path in paths], np.int64)
    most_of_a_field = np.bincount(table[:, 0]).max()
    size = most_of_a_field * (segments.stops[rows] - segments.firsts[rows]).sum()
    shape = len(paths), len(rows) + 1
    spans = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    pieces = Pieces(np.empty(size, np.uint8), *spans, np.zeros(shape, np.bool_))
    _cut_each(data, segments, rows, table, pieces)
    return pieces


@lean_kernel
def _cut_each(data: Bytes, segments: Segments, rows: Int64s, paths: Int64s, out: Pieces) -> None:
    to = 0
    for index in range(len(rows)):
        ahead = segments.firsts[rows[min(index + _AHEAD, len(rows) - 1)]]
        prefetch(data, ahead)
        prefetch(data, ahead + 64)
        row, field = rows[index], 0
        first, stop, marks = segments.firsts[row], segments.stops[row], segments.separators[row]
        bar, escape = _separator(marks, 0), marks >> 8 * _ESCAPE & 255
        for path in range(len(paths)):
            first = _after_fields(data, first, stop, bar, paths[path, 0] - field)
            field, at, end, start = paths[path, 0], first, stop, to
            if first == stop:
                break
            if max(paths[path, 1], paths[path, 2], paths[path, 3]) > 0:
                at, end = _piece(data, at, end, bar, 0)
                for level in range(1, 4):
                    if paths[path, level] >= 0:
                        at, end = _piece(
                            data, at, end, _separator(marks, level), paths[path, level]
                        )
            # A first piece ends at the first separator of its own level or a higher one.
            repeat, odd = _separator(marks, 1), False
            component = _separator(marks, 2) if paths[path, 2] >= 0 else bar
            part = _separator(marks, 3) if paths[path, 3] >= 0 else bar
            while at < end:
                byte = data[np.uint64(at)]  # unsigned, or each index is checked for a sign
                if (byte == bar) | (byte == repeat) | (byte == component) | (byte == part):
                    break
                odd |= (byte > 127) | (byte == escape)
                out.data[np.uint64(to)] = byte
                at, to = at + 1, to + 1
            if to - start == 2 and out.data[start] == out.data[start + 1] == _QUOTE:  # HL7's null
                to = start
            if to > start:
                out.firsts[path, index], out.stops[path, index] = start, to
                out.unusual[path, index] = odd


@lean_kernel
def _separator(marks: int, level: int) -> int:
    return marks >> 8 * _SEPARATORS[level] & 255


@lean_kernel
def _after_fields(data: Bytes, at: int, stop: int, bar: int, count: int) -> int:
    """Past so many separators, eight bytes at a time."""
    ones = np.uint64(_EACH_BYTE)
    low = ones * np.uint64(0x7F)
    while count and at + 8 <= stop:
        word = word_at(data, at) ^ ones * np.uint64(bar)
        marks = ~((word & low) + low | word | low)  # a bit in each byte that is 0
        found = int(np.int64(popcount(marks)))
        if found >= count:
            for _ in range(count - 1):
                marks &= marks - np.uint64(1)
            return at + _first_marked(marks) + 1
        at, count = at + 8, count - found
    return _piece(data, at, stop, bar, count)[0] if count else at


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
        number -= data[np.uint64(at)] == separator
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
