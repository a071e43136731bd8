"""Finds the traces, events and attributes in XES, several times as fast as an XML parser.

It checks that tags are well formed and match. Text between tags means nothing in XES.
"""

from typing import NamedTuple

import numpy as np

from streamclust.kernels import Bytes, Int64s, lean_kernel

DEEPEST = 100
TRACE, EVENT, OF_TRACE, OF_EVENT, STRAY_EVENT = range(5)  # what an element is
FINE, UNFINISHED, INVALID, DOCTYPE, TOO_DEEP = range(5)  # how a scan or a tag ends
_LESS, _MORE, _SLASH, _BANG, _QUERY, _EQUALS, _QUOTE, _APOSTROPHE, _SPACE = b"<>/!?=\"' "
_DASH, _BRACKET, _CLOSE_BRACKET, _COLON = b"-[]:"
_KEY, _VALUE, _TRACE, _EVENT = (
    np.frombuffer(word, np.uint8) for word in (b"key", b"value", b"trace", b"event")
)
_ENDS_NAME = np.isin(np.arange(256), [*range(_SPACE + 1), *b"<>/=\"'"])


class Scanned(NamedTuple):
    """The whole children of <log> that some bytes begin with."""

    elements: Int64s  # a row each: what it is, and the start and stop of its key and its value
    used: int  # bytes; the next scan goes on from there
    outcome: int
    at: int  # where the tag begins that the outcome is about


def scan(text: Bytes) -> Scanned:
    """`text` lies within <log>, and ends in an added <. FINE means that the log has ended."""
    elements = np.empty((len(text) // 7 + 1, 5), np.int64)  # none is shorter than <event>
    count, used, outcome, at = _scan(text, elements, np.zeros((DEEPEST, 3), np.int64))
    return Scanned(elements[:count], used, outcome, at)


@lean_kernel
def _scan(text: Bytes, elements: Int64s, above: Int64s) -> tuple[int, int, int, int]:
    """`above` has, for each open element, its name's start and stop, and what it is."""
    at = depth = count = whole_count = used = 0
    end = len(text) - 1
    while True:
        while text[at] != _LESS:
            at += 1
        if depth == 0:
            whole_count, used = count, at
        tag, outcome = at, FINE
        if at + 2 >= end:
            outcome = UNFINISHED
        elif text[at + 1] == _BANG or text[at + 1] == _QUERY:
            at, outcome = _after_aside(text, at, end)
        elif text[at + 1] == _SLASH:
            stop = _after_name(text, at + 2)
            at = _after_spaces(text, stop)
            if text[at] != _MORE:
                outcome = UNFINISHED if at == end else INVALID
            elif depth == 0:
                return count, tag, FINE, tag
            elif not _same(text[tag + 2 : stop], text[above[depth - 1, 0] : above[depth - 1, 1]]):
                outcome = INVALID
            depth -= 1
        elif depth == DEEPEST:
            outcome = TOO_DEEP
        else:
            stop = local = _after_name(text, at + 1)
            while local > at + 1 and text[local - 1] != _COLON:
                local -= 1
            row, name, parent = elements[count], text[local:stop], above[max(depth - 1, 0), 2]
            at, outcome = _after_attributes(text, stop, end, row)
            row[0] = -1
            if depth == 0 or (depth == 1 and parent == TRACE):
                if _same(name, _EVENT):
                    row[0] = EVENT if depth else STRAY_EVENT
                elif depth == 0 and _same(name, _TRACE):
                    row[0] = TRACE
                elif depth == 1 and row[1]:
                    row[0] = OF_TRACE
            elif parent == EVENT and row[1]:
                row[0] = OF_EVENT
            above[depth, 0], above[depth, 1], above[depth, 2] = tag + 1, stop, row[0]
            count, depth = count + int(row[0] >= 0), depth + int(text[at - 1] != _SLASH)
            if outcome == FINE and stop == tag + 1:
                outcome = INVALID
        if outcome != FINE:
            return whole_count, used, outcome, tag


@lean_kernel
def _after_attributes(text: Bytes, at: int, end: int, row: Int64s) -> tuple[int, int]:
    """Where the tag's > is. The key and the value are noted in `row`."""
    row[1] = row[2] = row[3] = row[4] = 0
    while True:
        start = at = _after_spaces(text, at)
        at += int(text[at] == _SLASH)
        if text[at] == _MORE:
            return at, FINE
        if at > start:
            break
        at = _after_name(text, at)
        name, at = text[start:at], _after_spaces(text, at)
        if text[at] != _EQUALS or not len(name):
            break
        opening = at = _after_spaces(text, at + 1)
        if text[at] != _QUOTE and text[at] != _APOSTROPHE:
            break
        at += 1
        while text[at] != text[opening] and text[at] != _LESS:
            at += 1
        if text[at] == _LESS:
            break
        if _same(name, _KEY):
            row[1], row[2] = opening + 1, at
        elif _same(name, _VALUE):
            row[3], row[4] = opening + 1, at
        at += 1
    return at, UNFINISHED if at == end else INVALID


@lean_kernel
def _after_aside(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The end of a comment, a CDATA section or a processing instruction."""
    is_instruction, third = text[at + 1] == _QUERY, text[at + 2]
    if not is_instruction and third != _DASH and third != _BRACKET:
        return at, DOCTYPE
    mark = _QUERY if is_instruction else _DASH if third == _DASH else _CLOSE_BRACKET
    for stop in range(at + (3 if is_instruction else 6), end):
        closes = text[stop] == _MORE and text[stop - 1] == mark
        if closes and (is_instruction or text[stop - 2] == mark):
            return stop, FINE
    return at, UNFINISHED


@lean_kernel
def _after_name(text: Bytes, at: int) -> int:
    while not _ENDS_NAME[text[at]]:
        at += 1
    return at


@lean_kernel
def _after_spaces(text: Bytes, at: int) -> int:
    while text[at] <= _SPACE:
        at += 1
    return at


@lean_kernel
def _same(one: Bytes, other: Bytes) -> bool:
    at = 0
    while len(one) == len(other) > at and one[at] == other[at]:
        at += 1
    return at == len(one) == len(other)
