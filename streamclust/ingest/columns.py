"""Operations on whole columns of text. An empty text is a missing value."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.columns.byte_strings import Lines
from streamclust.columns.ragged import starts_of, take_spans
from streamclust.columns.texts import Texts
from streamclust.ingest.arrow import bools_from, strings_from, texts_from
from streamclust.kernels import Bools, Bytes, Float64s, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy

_FIRST_BEYOND_ASCII = 0x80
_FIRST_COMBINING_BYTE = 0xCC  # no character below U+0300 changes
_ZERO, _NINE, _POINT = b"09."
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"


def repeated(text: str, size: int) -> Texts:
    encoded = bytearray(text.encode())
    return Texts(np.frombuffer(encoded * size, np.uint8), np.arange(size + 1) * len(encoded))


def sizes(texts: Texts) -> Int64s:
    return texts.starts[1:] - texts.starts[:-1]


def present(texts: Texts) -> Bools:
    return sizes(texts) > 0


def where(condition: Bools, chosen: Texts, otherwise: Texts) -> Texts:
    count = np.count_nonzero(condition)
    if count in (0, len(condition)):
        return chosen if count else otherwise
    data = np.empty(len(chosen.data) + len(otherwise.data), np.uint8)
    starts = np.empty(len(condition) + 1, np.int64)
    return Texts(data[: _interleave(condition, chosen, otherwise, data, starts)], starts)


@lean_kernel
def _interleave(
    condition: Bools, chosen: Texts, otherwise: Texts, data: Bytes, starts: Int64s
) -> int:
    starts[0] = row = 0
    while row < len(condition):
        texts, first = chosen if condition[row] else otherwise, row
        shift = starts[first] - texts.starts[first]
        while row < len(condition) and condition[row] == condition[first]:
            row += 1
            starts[row] = texts.starts[row] + shift
        copy(data, starts[first], texts.data, texts.starts[first], starts[row] - starts[first])
    return int(starts[-1])


def only(condition: Bools, texts: Texts) -> Texts:
    return where(condition, texts, Texts.blank(texts.size))


def without(texts: Texts, value: bytes) -> Texts:
    kept = np.empty(texts.size, np.bool_)
    return only(kept, texts) if _differing(texts, _bytes_of(value), kept) < len(kept) else texts


@functools.cache
def _bytes_of(value: bytes) -> Bytes:
    return np.frombuffer(bytearray(value), np.uint8)


@lean_kernel
def _differing(texts: Texts, value: Bytes, differs: Bools) -> int:
    count = 0
    for row in range(len(differs)):
        start, same = texts.starts[row], 0
        fits = texts.starts[row + 1] - start == len(value)
        while fits and same < len(value) and texts.data[start + same] == value[same]:
            same += 1
        differs[row] = not fits or same < len(value)
        count += differs[row]
    return count


def spans(data: Bytes, starts: Int64s, stops: Int64s) -> Texts:
    """A span that stops before its start is empty."""
    if not stops.any():
        return Texts.blank(len(stops))
    return Texts(*take_spans(data, starts, stops))


def put(texts: Texts, rows: Int64s, others: Texts) -> Texts:
    """The texts, with the others in these ascending rows."""
    if len(rows) == texts.size:
        return others
    if not len(texts.data) and not len(others.data):
        return texts
    order = np.arange(texts.size)
    order[rows] = texts.size + np.arange(len(rows))
    return Texts.join([texts, others]).take(order)


def ended_lines(bodies: Sequence[bytes | None]) -> Texts:
    """Each with a line feed after it."""
    if isinstance(bodies, Lines):
        return bodies.texts
    present = [body or b"" for body in bodies]
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    return Texts(
        np.frombuffer(bytearray(b"\n").join([*present, b""]), np.uint8), starts_of(lengths + 1)
    )


def valid_utf8(texts: Texts) -> Bools:
    try:
        if texts.data.max(initial=0) >= _FIRST_BEYOND_ASCII:
            strings_from(texts).validate(full=True)
    except pa.ArrowInvalid:
        return np.array(
            [text.decode(errors="ignore").encode() == text for text in texts.to_bytes()]
        )
    return np.ones(texts.size, np.bool_)


def composed(texts: Texts) -> Texts:
    """In Unicode's form NFC, so that an accented word has one spelling."""
    if not len(texts.data) or texts.data.max() < _FIRST_COMBINING_BYTE:
        return texts
    return each_distinct(texts, functools.partial(unicodedata.normalize, "NFC"))


def side_by_side(parts: list[Texts]) -> Texts:
    """Each row's texts, joined."""
    if len(parts) == 1:
        return parts[0]
    starts = functools.reduce(np.add, [part.starts - part.starts[0] for part in parts])
    data, cursors = np.empty(starts[-1], np.uint8), starts[:-1].copy()
    for part in parts:
        _append_each(data, cursors, part)
    return Texts(data, starts)


@lean_kernel
def _append_each(data: Bytes, cursors: Int64s, texts: Texts) -> None:
    for row in range(len(cursors)):
        length = texts.starts[row + 1] - texts.starts[row]
        copy(data, cursors[row], texts.data, texts.starts[row], length)
        cursors[row] += length


def filled_in(words: list[Bytes], parts: list[Texts], wanted: Bools) -> Texts:
    """In the wanted rows where every part has a value, those with a word before and after each."""
    complete, starts = wanted.copy(), np.zeros(len(wanted) + 1, np.int64)
    for part in parts:
        _measure(part, complete, starts)
    data = np.empty(_add_up(complete, sum(map(len, words)), starts), np.uint8)
    if len(data):
        ends = starts[:-1].copy()
        before = words[0]
        for part, after in zip(parts, words[1:], strict=True):
            _paste(before, part, after, complete, data, ends)
            before = before[:0]
    return Texts(data, starts)


@lean_kernel
def _measure(part: Texts, complete: Bools, sizes: Int64s) -> None:
    for row in range(len(complete)):
        size = part.starts[row + 1] - part.starts[row]
        complete[row] &= size > 0
        sizes[row + 1] += size


@lean_kernel
def _add_up(complete: Bools, extra: int, starts: Int64s) -> int:
    for row in range(len(complete)):
        starts[row + 1] = starts[row] + complete[row] * (starts[row + 1] + extra)
    return int(starts[-1])


@lean_kernel
def _paste(
    before: Bytes, part: Texts, after: Bytes, rows: Bools, data: Bytes, ends: Int64s
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            at, size = ends[row] + len(before), part.starts[row + 1] - part.starts[row]
            _write_word(data, ends[row], before)
            copy(data, at, part.data, part.starts[row], size)
            _write_word(data, at + size, after)
            ends[row] = at + size + len(after)


@lean_kernel
def _write_word(data: Bytes, at: int, word: Bytes) -> None:
    if len(word) == 1:  # as most are, which then take no call
        copy(data, at, word, 0, 1)
    elif len(word):
        copy(data, at, word, 0, len(word))


def one_of(texts: Texts, words: Texts) -> Bools:
    """Which are one of these words in any letter case. The words are ASCII, in lower case."""
    found = np.zeros(texts.size, np.bool_)
    _find_words(texts, words, found)
    return found


@lean_kernel
def _find_words(texts: Texts, words: Texts, found: Bools) -> None:
    for word in range(len(words.starts) - 1):
        letters = words.data[words.starts[word] : words.starts[word + 1]]
        for row in range(len(found)):
            start, at = texts.starts[row], 0
            if texts.starts[row + 1] - start == len(letters):
                while at < len(letters) and _LOWER[texts.data[start + at]] == letters[at]:
                    at += 1
                found[row] |= at == len(letters)


def distinct(texts: Texts) -> tuple[Texts, NDArray[Any]]:
    """The different texts, and which each row has, so that slow work is done once for each."""
    encoded = pc.dictionary_encode(strings_from(texts))
    return texts_from(encoded.dictionary), np.from_dlpack(encoded.indices)


def each_distinct(texts: Texts, change: Callable[[str], str]) -> Texts:
    values, which = distinct(texts)
    return Texts.of(map(change, values.to_list())).take(which)


def matching(texts: Texts, regex: str) -> Bools:
    """Patterns are RE2's, which take linear time whatever the text."""
    return bools_from(pc.match_substring_regex(strings_from(texts), regex))


def replaced(texts: Texts, regex: str, replacement: str) -> Texts:
    return texts_from(pc.replace_substring_regex(strings_from(texts), regex, replacement))


def numbers(texts: Texts) -> Float64s:
    """NaN for all that is not a finite decimal number."""
    values = np.empty(texts.size)
    _read_short_decimals(texts, values)
    if not len(rows := np.flatnonzero(np.isnan(values) & present(texts))):
        return values
    rows = rows[matching(texts.take(rows), _NUMBER)]
    values[rows] = np.from_dlpack(strings_from(texts.take(rows)).cast(pa.float64()))
    return np.where(np.isfinite(values), values, np.nan)


@lean_kernel
def _read_short_decimals(texts: Texts, values: Float64s) -> None:
    """Up to 15 digits and a power of ten are exact as floats, so their quotient is the nearest."""
    for row in range(len(values)):
        whole, digits, scale = 0, 0, 0
        for byte in texts.data[texts.starts[row] : texts.starts[row + 1]]:
            if _ZERO <= byte <= _NINE and digits < 15:
                whole, digits, scale = 10 * whole + (byte - _ZERO), digits + 1, 10 * scale
            elif byte == _POINT and not scale:
                scale = 1
            else:
                digits = 0
                break
        values[row] = whole / max(scale, 1) if digits else np.nan


def sortable(texts: Texts) -> Texts:
    """Texts whose bytes sort as people would: nothing, then numbers by size, then words.

    Each ends in a byte that sorts first, so that those of several fields can be joined.
    """
    values, which = distinct(texts)
    amounts = numbers(values)
    bits = amounts.view(np.int64)
    # As unsigned integers, floats are in order once negatives are inverted and the sign flipped.
    ranks = (bits ^ ((bits >> 63) | np.int64(-1 << 63))).astype(">i8")
    digits = np.frombuffer(bytearray(ranks.tobytes().hex().encode()), np.uint8)
    rank = where(
        np.isnan(amounts), repeated("z", values.size), Texts(digits, 16 * np.arange(len(bits) + 1))
    )
    # The text follows its rank, as integers past 2**53 can share a float.
    return side_by_side([only(present(values), rank), values, repeated("\1", values.size)]).take(
        which
    )
