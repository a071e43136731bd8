"""Assignments as lines of JSON, for topics and for files."""

import functools
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.columns.batch import OPEN, REASONS
from streamclust.columns.events import SECOND
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.arrow import bools_from, texts_from
from streamclust.kernels import Bools, Bytes, Int64s, lean_kernel
from streamclust.kernels.intrinsics import copy
from streamclust.model.assignments import Answers, Assignments
from streamclust.output.fields import optional_fields

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_QUOTE, _BACKSLASH, _ZERO, _POINT, _U, _Z = b'"\\0.uZ'
_DATE_MARKS = np.frombuffer(b"--T::", np.uint8)
_LONGEST_LINE = 300  # without its key and its optional fields
_LONGEST_TIME = len("2026-03-02T09:30:00.000001Z")

_WORDS = Texts.of(
    [
        '{"sequence":"',
        '","key":"',
        '","start":',
        ',"end":',
        ',"length":',
        ',"cluster":',
        ',"score":',
        "null",
        "}\n",
        ',"late":true}\n',
    ]
)
_SEQUENCE, _KEY, _START, _END, _LENGTH, _CLUSTER, _SCORE, _NULL, _CLOSE, _LATE = range(_WORDS.size)


def json_lines(assignments: Assignments, timed: bool = True) -> Texts:
    """One line each, ending in a newline. Input without times has null for start and end."""
    traces, answers = assignments.traces, assignments.answers
    endings = _endings(assignments.final, assignments.model)
    fields = [_member(f",{_name(n)}", each) for n, each in optional_fields(assignments).items()]
    names = _names(tuple(assignments.names.values())).take(name_rows(assignments))
    tails = columns.side_by_side([names, *fields])
    room = _LONGEST_LINE * traces.size + 6 * len(traces.keys.data) + len(tails.data)
    lines = Texts(np.empty(room, np.uint8), np.zeros(traces.size + 1, np.int64))
    _write_lines(traces.keys, traces.facts, answers, timed, _WORDS, endings, tails, lines)
    return Texts(lines.data[: lines.starts[-1]], lines.starts)


def json_messages(assignments: Assignments, timed: bool = True) -> list[bytes]:
    return json_lines(assignments, timed).data.tobytes().split(b"\n")[:-1]


def name_rows(assignments: Assignments) -> Int64s:
    """The place of each cluster's name among the model's; one past them if it has none."""
    names, clusters = assignments.names, assignments.answers.clusters
    places = np.full(max(names, default=0) + 2, len(names))  # the last is for -1 and unknown ids
    places[list(names)] = np.arange(len(names))
    return places[np.minimum(clusters, len(places) - 1)]


def iso_times(times: Int64s) -> Texts:
    """Microseconds since 1970, spelt as in the lines."""
    room = _LONGEST_TIME * len(times)
    texts = Texts(np.empty(room, np.uint8), np.zeros(len(times) + 1, np.int64))
    _write_times(times.copy(), texts)
    return Texts(texts.data[: texts.starts[-1]], texts.starts)


def _name(name: str) -> str:
    return f"{orjson.dumps(name).decode()}:"


def _member(prefix: str, column: pa.Array) -> Texts:
    """Each value as JSON, after the prefix."""
    kind, size = column.type, len(column)
    if pa.types.is_dictionary(kind):
        members = Texts.join([_member(prefix, column.dictionary), Texts.of([f"{prefix}null"])])
        which = np.full(size, members.size - 1)
        which[bools_from(column.indices.is_valid())] = np.from_dlpack(column.indices.drop_null())
        return members.take(which)
    if pa.types.is_struct(kind):
        names = (f"{',' if n else '{'}{_name(field.name)}" for n, field in enumerate(kind))
        parts = map(_member, names, column.flatten())
        values = columns.side_by_side([*parts, columns.repeated("}", size)])
    elif pa.types.is_nested(kind):
        values = Texts.of(orjson.dumps(value).decode() for value in column.to_pylist())
    elif pa.types.is_primitive(kind):
        values = texts_from(column.cast(pa.string()))
    else:
        return _quoted(prefix, column)
    if column.null_count:
        values = columns.where(
            bools_from(column.is_valid()), values, columns.repeated("null", size)
        )
    return columns.side_by_side([columns.repeated(prefix, size), values])


def _quoted(prefix: str, column: pa.Array) -> Texts:
    texts, words = texts_from(column), Texts.of([prefix, "null"])
    present = bools_from(column.is_valid()) if column.null_count else np.ones(texts.size, np.bool_)
    room = 6 * len(texts.data) + len(words.data) * texts.size
    quoted = Texts(np.empty(room, np.uint8), np.zeros(texts.size + 1, np.int64))
    _write_quoted(texts, present, words, quoted)
    return Texts(quoted.data[: quoted.starts[-1]], quoted.starts)


@functools.lru_cache(4)
def _names(names: tuple[str, ...]) -> Texts:
    return Texts.of(f',"name":{orjson.dumps(name).decode()}' for name in (*names, None))


@functools.lru_cache(4)
def _endings(final: bool, model: int) -> Texts:
    """The last fields have few combinations, so each is spelt out once."""
    return Texts.of(
        f',"outlier":{outlier},"final":{str(final).lower()},"reason":{reason},"model":{model}'
        for outlier in ("false", "true")
        for reason in ("null" if code == OPEN else f'"{name}"' for code, name in enumerate(REASONS))
    )


@lean_kernel
def _write_lines(
    keys: Texts,
    facts: NDArray[Any],
    answers: Answers,
    timed: bool,
    words: Texts,
    endings: Texts,
    tails: Texts,
    lines: Texts,
) -> None:
    out, at = lines.data, 0
    for row in range(len(facts)):
        fact, cluster = facts[row], answers.clusters[row]
        at = _word(out, at, words, _SEQUENCE)
        for shift in range(60, -4, -4):
            out[at] = _HEX[(fact.id >> np.uint64(shift)) & np.uint64(15)]
            at += 1
        at = _escaped(out, _word(out, at, words, _KEY), keys, row)
        for name, time in ((_START, fact.start), (_END, fact.end)):
            at = _word(out, at, words, name)
            at = _quoted_time(out, at, time) if timed else _word(out, at, words, _NULL)
        at = _integer(out, _word(out, at, words, _LENGTH), fact.length, 1)
        at = _word(out, at, words, _CLUSTER)
        at = _integer(out, at, cluster, 1) if cluster >= 0 else _word(out, at, words, _NULL)
        score = int(answers.scores[row] * 1000 + 0.5)
        at = _integer(out, _word(out, at, words, _SCORE), score // 1000, 1)
        out[at] = _POINT
        at = _integer(out, at + 1, score % 1000, 3)
        at = _word(out, at, endings, answers.outliers[row] * len(REASONS) + fact.reason)
        at = _word(out, _word(out, at, tails, row), words, _LATE if fact.late else _CLOSE)
        lines.starts[row + 1] = at


@lean_kernel
def _write_quoted(texts: Texts, present: Bools, words: Texts, quoted: Texts) -> None:
    """The words are what comes before each, and what stands for one that is not present."""
    out = quoted.data
    for row in range(len(present)):
        at = _word(out, quoted.starts[row], words, 0)
        if present[row]:
            end = _escaped(out, at + 1, texts, row)
            out[at] = out[end] = _QUOTE
            quoted.starts[row + 1] = end + 1
        else:
            quoted.starts[row + 1] = _word(out, at, words, 1)


@lean_kernel
def _word(out: Bytes, at: int, words: Texts, index: int) -> int:
    length: int = words.starts[index + 1] - words.starts[index]
    copy(out, at, words.data, words.starts[index], length)
    return at + length


@lean_kernel
def _escaped(out: Bytes, at: int, texts: Texts, row: int) -> int:
    for byte in texts.data[texts.starts[row] : texts.starts[row + 1]]:
        if byte < 32:
            out[at], out[at + 1], out[at + 2], out[at + 3] = _BACKSLASH, _U, _ZERO, _ZERO
            out[at + 4], out[at + 5] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 6
        else:
            out[at] = _BACKSLASH
            at += (byte == _QUOTE) | (byte == _BACKSLASH)
            out[at] = byte
            at += 1
    return at


@lean_kernel
def _integer(out: Bytes, at: int, number: int, digits: int) -> int:
    """A number of at least so many digits."""
    needed, rest = 1, number
    while rest >= 10:
        needed, rest = needed + 1, rest // 10
    end = at + max(needed, digits)
    for place in range(end - 1, at - 1, -1):
        out[place] = _ZERO + number % 10
        number //= 10
    return end


@lean_kernel
def _write_times(times: Int64s, texts: Texts) -> None:
    for row in range(len(times)):
        texts.starts[row + 1] = _time(texts.data, texts.starts[row], times[row])


@lean_kernel
def _quoted_time(out: Bytes, at: int, time: int) -> int:
    end = _time(out, at + 1, time)
    out[at] = out[end] = _QUOTE
    return end + 1


@lean_kernel
def _time(out: Bytes, at: int, time: int) -> int:
    """ISO 8601 in UTC. The calendar is Howard Hinnant's."""
    seconds, fraction = time // SECOND, time % SECOND
    days, clock = seconds // 86_400 + 719_468, seconds % 86_400
    era, day = days // 146_097, days % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    at = _integer(out, at, 400 * era + year + (month >= 10), 4)
    parts = (month + 2) % 12 + 1, day + 1, clock // 3600, clock // 60 % 60, clock % 60
    for index in range(5):
        out[at] = _DATE_MARKS[index]
        out[at + 1], out[at + 2] = _ZERO + parts[index] // 10, _ZERO + parts[index] % 10
        at += 3
    if fraction:
        out[at] = _POINT
        whole_milliseconds = fraction % 1000 == 0
        at = _integer(out, at + 1, fraction // 1000, 3)
        at = at if whole_milliseconds else _integer(out, at, fraction % 1000, 3)
    out[at] = _Z
    return at + 1
