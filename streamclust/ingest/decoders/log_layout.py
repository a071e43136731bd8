"""The layout of a log's lines, written as nginx's log_format or Apache's LogFormat has it."""

import re
from typing import NamedTuple

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import word_at

_VARIABLE = re.compile(r"\$(\w+)|\$\{([^}]+)\}|%[<>]?(?:\{([^}]*)\})?[<>]?([A-Za-z])")
_APACHE = {
    "a": "remote_addr",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "h": "remote_addr",
    "H": "server_protocol",
    "m": "request_method",
    "O": "bytes_sent",
    "p": "server_port",
    "q": "query_string",
    "r": "request",
    "s": "status",
    "t": "time_local",
    "T": "request_time",
    "u": "remote_user",
    "U": "request_uri",
    "v": "server_name",
    "V": "host",
}
_APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": ""}
# What a field's value may hold, besides text up to the next separator.
PLAIN, QUOTED, LIST, TIME, STATUS = range(5)
_KINDS = {"http_x_forwarded_for": LIST, "time_local": TIME, "status": STATUS}
_CELL_MARKS = ("\t", "|", ";", ",")
_WORDS = ("body_bytes_sent", "request_uri", "status")  # which hold no space
_BACKSLASH, _COMMA, _SPACE, _RETURN, _ZERO, _NINE = b"\\, \r09"


class Layout(NamedTuple):
    """Fields, with fixed text before, between and after them. A line may go on past its end."""

    names: list[str]
    separators: Texts
    kinds: Int64s
    last_mark: int  # what ends a last field that no separator follows, besides the line's end

    @staticmethod
    def parse(text: str) -> "Layout":
        """Raises ValueError for a layout whose fields could not be told apart."""
        text = text.replace('\\"', '"').replace("\\t", "\t").replace("%U%q", "%U")
        text = re.sub(r"%t\b", "[%t]", text).replace("$uri$is_args$args", "$request_uri")
        pieces = _VARIABLE.split(text)
        separators = pieces[::5]
        names = [_name(*pieces[at : at + 4]) for at in range(1, len(pieces), 5)]
        if not names:
            raise ValueError("""expected fields, as in '$remote_addr [$time_local] "$request"'""")
        if not all(separators[1:-1]):
            raise ValueError(f"nothing separates {names[separators.index('', 1)]} from the last")
        kinds = [
            QUOTED if before[-1:] == after[:1] == '"' else _KINDS.get(name, PLAIN)
            for name, before, after in zip(names, separators, separators[1:], strict=False)
        ]
        before_last = separators[-2][-1:]
        mark = before_last if before_last in _CELL_MARKS else " " if names[-1] in _WORDS else "\n"
        return Layout(names, Texts.of(separators), np.array(kinds), ord(mark))

    def cut(self, lines: Texts) -> tuple[Int64s, Bools]:
        """Which lines fit, and in each the start and stop of every field, and of what is left."""
        spans = np.zeros((lines.size, len(self.names) + 1, 2), np.int64)
        fits = np.zeros(lines.size, np.bool_)
        _cut_each(lines, self.separators, self.kinds, self.last_mark, spans, fits)
        return spans, fits


def _name(bare: str | None, braced: str | None, argument: str | None, letter: str) -> str:
    if bare or braced:
        return bare or braced or ""
    if argument and letter in _APACHE_PREFIXES:
        return _APACHE_PREFIXES[letter] + argument.lower().replace("-", "_")
    return _APACHE.get(letter, f"%{letter}")


@lean_kernel
def _cut_each(
    lines: Texts, separators: Texts, kinds: Int64s, last_mark: int, spans: Int64s, fits: Bools
) -> None:
    text = lines.data
    for row in range(len(fits)):
        at, end = lines.starts[row], lines.starts[row + 1]
        while end > at and text[end - 1] <= _RETURN and text[end - 1] > _RETURN - 4:
            end -= 1
        fit = _holds(text, at, end, separators, 0)
        at += separators.starts[1]
        for field in range(len(kinds)):
            if not fit:
                break
            stop = _end_of_field(text, at, end, separators, field + 1, kinds[field], last_mark)
            fit = _holds(text, stop, end, separators, field + 1)
            if kinds[field] == STATUS:
                fit &= stop - at == 3 and _ZERO <= text[at] <= _NINE
            spans[row, field, 0], spans[row, field, 1] = at, stop
            at = stop + separators.starts[field + 2] - separators.starts[field + 1]
        spans[row, len(kinds), 0], spans[row, len(kinds), 1] = at, end
        fits[row] = fit


@lean_kernel
def _end_of_field(
    text: Bytes, start: int, end: int, separators: Texts, after: int, kind: int, last_mark: int
) -> int:
    is_last = separators.starts[after] == separators.starts[after + 1]
    mark = last_mark if is_last else separators.data[separators.starts[after]]
    at, spare_space = start, kind == TIME  # before a time's offset
    while at < end:
        while at + 8 < end and not _has_either(word_at(text, at), mark, _BACKSLASH):
            at += 8
        while at < end - 1 and text[at] != mark and text[at] != _BACKSLASH:
            at += 1
        if text[at] == mark:
            if mark == _SPACE and kind == LIST and at > start and text[at - 1] == _COMMA:
                pass
            elif mark == _SPACE and spare_space:
                spare_space = False
            elif is_last or kind == QUOTED or _holds(text, at, end, separators, after):
                return at
        elif text[at] == _BACKSLASH and kind == QUOTED:
            at += 1
        at += 1
    return end


@lean_kernel
def _has_either(word: np.uint64, one: int, other: int) -> bool:
    """Whether any of eight bytes is one of these. Taking 1 from a zero byte sets its top bit."""
    ones = np.uint64(0x0101010101010101)
    first, second = word ^ ones * np.uint64(one), word ^ ones * np.uint64(other)
    return bool(((first - ones) & ~first | (second - ones) & ~second) & ones * np.uint64(0x80))


@lean_kernel
def _holds(text: Bytes, at: int, end: int, separators: Texts, which: int) -> bool:
    first, stop = separators.starts[which], separators.starts[which + 1]
    while first < stop and at < end and text[at] == separators.data[first]:
        first, at = first + 1, at + 1
    return bool(first == stop)
