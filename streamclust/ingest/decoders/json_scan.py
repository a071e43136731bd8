"""Finds the wanted fields in JSON objects without building them.

It is only a short cut for orjson. It checks the whole grammar, and leaves to orjson every body that
is faulty or has anything unusual on a wanted path, so the two never differ.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import word_at

_DEEPEST = 64
_NONE = -1
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'{}[]"\\,:'
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _A, _D, _E, _F, _U, _SPACE = b"-+.09adefu "
_TAB, _NEWLINE, _RETURN = b"\t\n\r"
_LOWER_CASE = 32
_TRUE, _FALSE, _NULL = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null"))
_ESCAPED = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_EACH_BYTE = 0x0101010101010101
_LONGEST_NUMBER = 19  # characters of an integer that surely fits in 64 bits


class Paths(NamedTuple):
    """The wanted paths as a tree. Node 0 is the object itself, and siblings are consecutive."""

    names: Texts
    indexes: Int64s  # a name as an index into a list, or -1
    children: Int64s  # where each node's children start, with one more entry for the end

    @staticmethod
    def of(paths: list[tuple[str, ...]]) -> "tuple[Paths, dict[tuple[str, ...], int]]":
        """The tree, and the node of each path."""
        nodes: list[tuple[str, ...]] = [()]
        children = [1]
        for node in nodes:  # which grows meanwhile
            below = (path[: len(node) + 1] for path in paths if path[: len(node)] == node)
            nodes += dict.fromkeys(path for path in below if path != node)
            children.append(len(nodes))
        names = [node[-1] if node else "" for node in nodes]
        indexes = [int(name) if name.isdecimal() and len(name) < 10 else _NONE for name in names]
        tree = Paths(Texts.of(names), np.array(indexes), np.array(children))
        return tree, {node: number for number, node in enumerate(nodes)}


class Found(NamedTuple):
    """Where each node's value lies in each body. An absent or null one stops at 0."""

    starts: Int64s  # by body and node
    stops: Int64s
    verbatim: Bools  # whether the span is the value's text, or else JSON that must be parsed
    settled: Bools  # by body; if not, its spans mean nothing


def scan(bodies: Texts, paths: Paths) -> Found:
    """Each body must end in a line feed, which stops every loop here, and be valid UTF-8."""
    shape = bodies.size, paths.names.size
    spans = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    found = Found(*spans, np.ones(shape, np.bool_), np.zeros(bodies.size, np.bool_))
    _scan_each(bodies, paths, found, np.zeros((_DEEPEST, 3), np.int64))
    return found


@lean_kernel
def _scan_each(bodies: Texts, paths: Paths, found: Found, stack: Int64s) -> None:
    for row in range(len(found.settled)):
        start, last = bodies.starts[row], bodies.starts[row + 1] - 1
        found.settled[row] = _scan(bodies.data, start, last, paths, found, row, stack)


@lean_kernel
def _scan(
    text: Bytes, at: int, last: int, paths: Paths, found: Found, row: int, stack: Int64s
) -> bool:
    """The stack has, for each open object or list: its node, its closing mark and its entries."""
    node = depth = 0
    at = _after_spaces(text, at, last)
    if text[at] != _OPEN:
        return False
    while True:
        first = text[at]
        if node > 0:
            if found.starts[row, node]:  # a repeated name
                return False
            found.starts[row, node] = at
        if first | _LOWER_CASE == _OPEN:  # or a list's [
            if depth == _DEEPEST:
                return False
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node, first + 2, 0
            depth, at = depth + 1, at + 1
        else:
            stop, verbatim = _after_string(text, at) if first == _QUOTE else _after_word(text, at)
            if stop == _NONE:
                return False
            if node > 0:
                if first == _QUOTE and paths.children[node] < paths.children[node + 1]:
                    return False  # a string may hold JSON
                trim = first == _QUOTE and verbatim
                found.starts[row, node], found.verbatim[row, node] = at + trim, verbatim
                found.stops[row, node] = 0 if first == _NULL[0] else stop - trim
            at = stop

        at = _after_spaces(text, at, last)
        while text[at] == stack[depth - 1, 1]:
            depth -= 1
            node = stack[depth, 0]
            if node > 0:
                found.stops[row, node], found.verbatim[row, node] = at + 1, False
            at = _after_spaces(text, at + 1, last)
            if depth == 0:
                return at == last

        parent, entries = stack[depth - 1, 0], stack[depth - 1, 2]
        stack[depth - 1, 2] += 1
        if entries:
            if text[at] != _COMMA:
                return False
            at = _after_spaces(text, at + 1, last)
        node = _NONE
        first_child = paths.children[parent] if parent != _NONE else 0
        stop_child = paths.children[parent + 1] if parent != _NONE else 0
        if stack[depth - 1, 1] == _CLOSE_LIST:
            for child in range(first_child, stop_child):
                if paths.indexes[child] == _NONE or (
                    paths.indexes[child] == entries and node != _NONE
                ):
                    return False  # an entry that is wanted by its name, or twice
                if paths.indexes[child] == entries:
                    node = child
        else:
            if text[at] != _QUOTE:
                return False
            stop, verbatim = _after_string(text, at)
            if stop == _NONE or (first_child < stop_child and not verbatim):
                return False
            for child in range(first_child, stop_child):
                if _is_name(text, at + 1, stop - 1, paths.names, child):
                    node = child
            at = _after_spaces(text, stop, last)
            if text[at] != _COLON:
                return False
            at = _after_spaces(text, at + 1, last)


@lean_kernel
def _after_spaces(text: Bytes, at: int, last: int) -> int:
    while text[at] <= _SPACE and at < last:
        if text[at] != _SPACE and text[at] != _TAB and text[at] != _NEWLINE and text[at] != _RETURN:
            break
        at += 1
    return at


@lean_kernel
def _is_name(text: Bytes, start: int, stop: int, names: Texts, node: int) -> bool:
    first = names.starts[node]
    if names.starts[node + 1] - first != stop - start:
        return False
    same = 0
    while start + same < stop and text[start + same] == names.data[first + same]:
        same += 1
    return start + same == stop


@lean_kernel
def _after_string(text: Bytes, at: int) -> tuple[int, bool]:
    """Where the string that opens here has ended, and whether it was free of escapes."""
    at, verbatim = at + 1, True
    while True:
        while at + 8 <= len(text):
            marks = _quotes_escapes_and_controls(word_at(text, at))
            if marks:
                at += int(np.int64(trailing_zeros(marks))) >> 3  # type: ignore[call-arg]
                break
            at += 8
        if text[at] == _QUOTE:
            return at + 1, verbatim
        if text[at] < _SPACE:
            return _NONE, False
        if text[at] == _BACKSLASH:
            at, verbatim = at + 1, False
            if not _ESCAPED[text[at]] and not _is_character_code(text, at):
                return _NONE, False
        at += 1


@lean_kernel
def _quotes_escapes_and_controls(word: np.uint64) -> np.uint64:
    """The lowest bit that is set lies in the first such byte of the eight."""
    ones = np.uint64(_EACH_BYTE)
    quotes, escapes = word ^ ones * np.uint64(_QUOTE), word ^ ones * np.uint64(_BACKSLASH)
    borrowed = (quotes - ones) | (escapes - ones) | (word - ones * np.uint64(_SPACE))
    return borrowed & ~word & ones * np.uint64(0x80)


@lean_kernel
def _is_character_code(text: Bytes, at: int) -> bool:
    """A u and four hexadecimal digits. Those from d000 on may be half of a pair, and are left."""
    if text[at] != _U or text[at + 1] | _LOWER_CASE == _D:
        return False
    stop = at + 1
    while _ZERO <= text[stop] <= _NINE or _A <= text[stop] | _LOWER_CASE <= _F:
        stop += 1
    return stop > at + 4


@lean_kernel
def _after_word(text: Bytes, start: int) -> tuple[int, bool]:
    """Where a number, true, false or null has ended, and whether orjson would spell it so."""
    for word in (_TRUE, _FALSE, _NULL):
        same = 0
        while same < len(word) and text[start + same] == word[same]:
            same += 1
        if same == len(word):
            return start + same, True
    digits = start + int(text[start] == _MINUS)
    at = whole = _after_digits(text, digits)
    if at == digits or (text[digits] == _ZERO and at > digits + 1) or at - start > _LONGEST_NUMBER:
        return _NONE, False
    if text[at] == _POINT:
        at = _after_digits(text, at + 1)
        if at == whole + 1:
            return _NONE, False
    if text[at] | _LOWER_CASE == _E:
        exponent = at + 1 + int(text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        at = _after_digits(text, exponent)
        if text[exponent - 1] != _MINUS or not 0 < at - exponent <= 2:  # it may be huge
            return _NONE, False
    return at, at == whole and (digits == start or text[digits] != _ZERO)


@lean_kernel
def _after_digits(text: Bytes, at: int) -> int:
    while _ZERO <= text[at] <= _NINE:
        at += 1
    return at
