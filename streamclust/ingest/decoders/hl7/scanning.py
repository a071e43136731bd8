"""Kernels that find the segments of HL7 messages, and cut fields out of them."""

from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import (
    STRIDE,
    bytes_below,
    bytes_equal,
    copy,
    prefetch,
    trailing_zeros,
    word_at,
)

MSH = int.from_bytes(b"MSH")
# Which of the five marks after MSH parts fields, repetitions, components and theirs; and escapes.
_SEPARATORS, _ESCAPE = np.array([0, 2, 1, 4]), 3
_AHEAD = 4  # segments, which are fetched from memory meanwhile
_HEADER_BYTES = 9
_USUAL_BYTES = 32  # that segments have at least, on average
_CR, _LF, _BLOCK_START, _BLOCK_END = b"\r\n\x0b\x1c"  # the last two frame a message on a socket
_ZERO, _NINE, _A, _Z, _QUOTE, _SPACE = b'09AZ" '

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


def find_segments(bodies: Texts, limit: int) -> Segments:
    """A line that does not start like a segment goes on with the last, as text can hold breaks.

    A body that is longer than `limit` has none.
    """
    for shortest in _USUAL_BYTES, len("MSH\r"):
        found = np.empty((4, len(bodies.data) // shortest + 1), np.int64)
        if (count := _list_segments(bodies, limit, found)) >= 0:
            break
    return Segments(*found[:, :count])


@lean_kernel
def _list_segments(bodies: Texts, limit: int, found: Int64s) -> int:
    """Returns how many there are, or -1 if there is no room for them."""
    data, count = bodies.data, 0
    for body in range(len(bodies.starts) - 1):
        at, end, header = bodies.starts[body], bodies.starts[body + 1], -1
        end = end if end - at <= limit else at
        while at < end:
            stop = _next_break(data, at, end)
            name = _name(data, at) if stop - at >= 3 else 0
            if name == MSH:
                header = at if _is_header(data, at, stop) else -1
            if header >= 0 and name and (stop - at == 3 or data[at + 3] == data[header + 3]):
                if count == found.shape[1]:
                    return -1
                found[0, count], found[1, count] = name, at
                found[3, count] = np.int64(word_at(data, header) >> np.uint64(24))
                count += 1
            if header >= 0 and stop > at:
                found[2, count - 1] = stop
            at = stop + 1
    return count


@lean_kernel
def _next_break(data: Bytes, at: int, end: int) -> int:
    while at < end:
        plain = trailing_zeros(bytes_below(data, at, _SPACE) | 1 << STRIDE)
        at += plain
        if plain < STRIDE:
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


def cut(data: Bytes, segments: Segments, rows: Int64s, paths: list[Path]) -> Pieces:
    """All these pieces of each of these segments, in one pass. The paths must be in order."""
    table = np.array([(*path, -1, -1)[:4] for path in paths], np.int64)
    most_of_a_field = np.bincount(table[:, 0]).max()
    size = most_of_a_field * (segments.stops[rows] - segments.firsts[rows]).sum()
    shape = len(paths), len(rows) + 1
    spans = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    pieces = Pieces(np.empty(size + STRIDE, np.uint8), *spans, np.zeros(shape, np.bool_))
    _cut_each(data, segments, rows, table, np.empty(table[-1, 0] + 2, np.int64), pieces)
    return pieces


@lean_kernel
def _cut_each(
    data: Bytes, segments: Segments, rows: Int64s, paths: Int64s, bars: Int64s, out: Pieces
) -> None:
    to = 0
    for index in range(len(rows)):
        ahead = segments.firsts[rows[min(index + _AHEAD, len(rows) - 1)]]
        prefetch(data, ahead)
        prefetch(data, ahead + 64)
        row, marks = rows[index], segments.separators[rows[index]]
        fields = _find_bars(data, segments.firsts[row], segments.stops[row], marks, bars)
        for path in range(len(paths)):
            field = paths[path, 0]
            if field >= fields:
                break
            if bars[field] + 1 == bars[field + 1]:
                continue
            at, end = _piece(data, bars[field] + 1, bars[field + 1], marks, paths[path])
            if at < end and not (end - at == 2 and data[at] == data[at + 1] == _QUOTE):  # a null
                out.firsts[path, index], out.stops[path, index] = to, to + end - at
                out.unusual[path, index] = _copy_piece(data, at, end, marks, out.data, to)
                to += end - at


@lean_kernel
def _find_bars(data: Bytes, at: int, stop: int, marks: int, bars: Int64s) -> int:
    """The places around each of a segment's first fields. Returns how many fields that makes."""
    bars[0], count = at - 1, 1
    while at < stop and count < len(bars):
        found = bytes_equal(data, at, _separator(marks, 0)) & (1 << min(stop - at, STRIDE)) - 1
        while found and count < len(bars):
            bars[np.uint64(count)] = at + trailing_zeros(found)  # unsigned, or it is checked
            found, count = found & found - 1, count + 1
        at += STRIDE
    if count == len(bars):
        return count - 1
    bars[count] = stop
    return count


@lean_kernel
def _piece(data: Bytes, at: int, stop: int, marks: int, path: Int64s) -> tuple[int, int]:
    """Where it lies within this field."""
    level = 0
    while level < 3 and path[level + 1] >= 0:
        level += 1
        for _ in range(path[level]):
            at = _next_separator(data, at, stop, marks, level)
            if at == stop or data[at] != _separator(marks, level):
                return at, at
            at += 1
    return at, _next_separator(data, at, stop, marks, level)


@lean_kernel
def _next_separator(data: Bytes, at: int, stop: int, marks: int, level: int) -> int:
    """Of this level or a higher one."""
    size = STRIDE
    while size == STRIDE and at < stop:
        ends = 1 << STRIDE
        for each in range(1, 4):
            ends |= bytes_equal(data, at, _separator(marks, min(each, level)))
        size = trailing_zeros(ends)
        at += size
    return min(at, stop)


@lean_kernel
def _copy_piece(data: Bytes, at: int, end: int, marks: int, out: Bytes, to: int) -> bool:
    """Returns whether it is unusual."""
    odd = False
    while at < end:
        found = bytes_equal(data, at, marks >> 8 * _ESCAPE & 255) | ~bytes_below(data, at, 128)
        odd |= trailing_zeros(found) < min(end - at, STRIDE)
        if at + STRIDE <= len(data):
            copy(out, to, data, at, STRIDE)  # the next piece overwrites the excess
        else:
            copy(out, to, data, at, end - at)
        at, to = at + STRIDE, to + STRIDE
    return odd


@lean_kernel
def _separator(marks: int, level: int) -> int:
    return int(marks >> 8 * _SEPARATORS[level] & 255)
