"""Finds the wanted fields in JSON objects without building them.

It is only a short cut for orjson. It checks the whole grammar, and leaves to orjson every body that
is faulty or has anything unusual on a wanted path, so the two never differ.
"""

from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts, is_text
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import STRIDE, bytes_below, bytes_equal, trailing_zeros

_DEEPEST = 64
_NONE = -1
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'{}[]"\\,:'
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _A, _D, _E, _F, _N, _T, _U, _SPACE = b"-+.09adefntu "
_TAB, _NEWLINE, _RETURN = b"\t\n\r"
_LOWER_CASE = 32
_TRUE, _FALSE, _NULL = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null"))
_ESCAPED = np.isin(np.arange(256), list(b'"\\/bfnrt'))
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

    starts: Int64s  # by node and body
    stops: Int64s
    unparsed: Bools  # whether the span is JSON that must be parsed, and not the value's text
    met: Bools  # by node: whether any body has it
    settled: Bools  # by body; if not, its spans mean nothing


def scan(bodies: Texts, paths: Paths) -> Found:
    """Each body must end in a line feed, which stops every loop here, and be valid UTF-8."""
    shape = paths.names.size, bodies.size
    spans = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
    found = Found(*spans, np.zeros(paths.names.size, np.bool_), np.zeros(bodies.size, np.bool_))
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
    """`parent` is the node of the innermost open object or list, `closing` its closing mark and
    `entries` its entries so far. The stack has the same of those around it."""
    node = depth = closing = entries = first_child = stop_child = 0
    parent = _NONE
    at = _after_spaces(text, at, last)
    if _byte(text, at) != _OPEN:
        return False
    while True:
        first, place = _byte(text, at), (np.uint64(node), np.uint64(row))
        if node > 0:
            if found.starts[place]:  # a repeated name
                return False
            found.starts[place], found.met[place[0]] = at, True
        if first | _LOWER_CASE == _OPEN:  # or a list's [
            if depth == _DEEPEST:
                return False
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, closing, entries
            parent, closing, entries, depth, at = node, first + 2, 0, depth + 1, at + 1
            first_child, stop_child = _children(paths, parent)
        else:
            stop, verbatim = _after_string(text, at) if first == _QUOTE else _after_word(text, at)
            if stop == _NONE:
                return False
            if node > 0:
                below, end = _children(paths, node)
                if first == _QUOTE and below < end:
                    return False  # a string may hold JSON
                trim = first == _QUOTE and verbatim
                found.starts[place], found.unparsed[place] = at + trim, not verbatim
                found.stops[place] = 0 if first == _N else stop - trim
            at = stop

        at = _after_spaces(text, at, last)
        while _byte(text, at) == closing:
            if parent > 0:
                found.stops[parent, row], found.unparsed[parent, row] = at + 1, True
            at, depth = _after_spaces(text, at + 1, last), depth - 1
            if depth == 0:
                return at == last
            parent, closing, entries = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            first_child, stop_child = _children(paths, parent)

        if entries:
            if _byte(text, at) != _COMMA:
                return False
            at = _after_spaces(text, at + 1, last)
        node = _NONE
        if closing == _CLOSE_LIST:
            for child in range(first_child, stop_child):
                if paths.indexes[child] == _NONE or (
                    paths.indexes[child] == entries and node != _NONE
                ):
                    return False  # an entry that is wanted by its name, or twice
                if paths.indexes[child] == entries:
                    node = child
        else:
            if _byte(text, at) != _QUOTE:
                return False
            stop, verbatim = _after_string(text, at)
            if stop == _NONE or (first_child < stop_child and not verbatim):
                return False
            for child in range(first_child, stop_child):
                if is_text(text, at + 1, stop - 1, paths.names, child):
                    node = child
                    break
            at = _after_spaces(text, stop, last)
            if _byte(text, at) != _COLON:
                return False
            at = _after_spaces(text, at + 1, last)
        entries += 1


@lean_kernel
def _byte(text: Bytes, at: int) -> int:
    return int(np.int64(text[np.uint64(at)]))  # unsigned, or numba would allow for a negative index


@lean_kernel
def _children(paths: Paths, node: int) -> tuple[int, int]:
    if node == _NONE:
        return 0, 0
    return paths.children[np.uint64(node)], paths.children[np.uint64(node + 1)]


@lean_kernel
def _after_spaces(text: Bytes, at: int, last: int) -> int:
    while _byte(text, at) <= _SPACE and at < last:
        byte = _byte(text, at)
        if byte != _SPACE and byte != _TAB and byte != _NEWLINE and byte != _RETURN:
            break
        at += 1
    return at


@lean_kernel
def _after_string(text: Bytes, at: int) -> tuple[int, bool]:
    """Where the string that opens here has ended, and whether it was free of escapes."""
    at, verbatim = at + 1, True
    while True:
        plain = STRIDE
        while plain == STRIDE and at + STRIDE <= len(text):
            marks = bytes_equal(text, at, _QUOTE) | bytes_equal(text, at, _BACKSLASH)
            plain = trailing_zeros(marks | bytes_below(text, at, _SPACE) | 1 << STRIDE)
            at += plain
        byte = _byte(text, at)
        if byte == _QUOTE:
            return at + 1, verbatim
        if byte < _SPACE:
            return _NONE, False
        if byte == _BACKSLASH:
            at, verbatim = at + 1, False
            if not _ESCAPED[text[at]] and not _is_character_code(text, at):
                return _NONE, False
        at += 1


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
    first = _byte(text, start)
    if first > _NINE:
        word, same = _TRUE if first == _T else _NULL if first == _N else _FALSE, 0
        while same < len(word) and _byte(text, start + same) == word[same]:
            same += 1
        return start + same if same == len(word) else _NONE, True
    digits = start + int(first == _MINUS)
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
    while _ZERO <= _byte(text, at) <= _NINE:
        at += 1
    return at
