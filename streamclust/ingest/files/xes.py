"""XES event logs. Fields are named as in pm4py's exports: those of a trace start with case:"""

import codecs
import html
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.arrow import batch_of
from streamclust.ingest.files import xes_scan
from streamclust.ingest.files.content import MAX_LINE_BYTES, Content
from streamclust.ingest.files.table import Block, Table
from streamclust.ingest.files.xes_scan import EVENT, OF_EVENT, OF_TRACE, STRAY_EVENT, TRACE
from streamclust.kernels import Bytes, Int64s

_TRACE_NAME = "case:concept:name"
_ASIDES = rb"(?:\s|<\?.*?\?>|<!--.*?-->)*+"
_ROOT = re.compile(
    _ASIDES + rb"""<(!DOCTYPE|[^\s<>/!?]++)(?:(?:[^<>"']|"[^"]*"|'[^']*')*+>)?""", re.DOTALL
)
_END = re.compile(rb"</(?:[^\s<>:]+:)?log\s*>" + _ASIDES, re.DOTALL)
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_REFERENCE = re.compile(r"&(?:#\d{1,8}|#x[\da-fA-F]{1,8}|amp|lt|gt|quot|apos);")
_HAS_DOCTYPE = "it has a DOCTYPE, whose entities could name files or expand without end"
_FAULTS = {
    xes_scan.DOCTYPE: _HAS_DOCTYPE,
    xes_scan.TOO_DEEP: f"its elements are nested more than {xes_scan.DEEPEST} deep",
}


class Xes(Table):
    """A table of a log's events, each with the attributes of its trace.

    A trace is one case whatever its name, so a missing or repeated name gets the trace's number.
    """

    sampled = True

    def __init__(self, content: Content, key_prefix: str) -> None:
        self.path, self._content, self._prefix = content.path, content, key_prefix
        self._renamed = 0
        if not content.recoded and (declared := _DECLARED.match(content.head)):
            _recode(content, declared[1].decode())
        batches = (each for each in self._batches() if len(each.traces_of_events))
        self.fields = next((each.fields() for each in batches), [_TRACE_NAME])

    def survey(self) -> None:
        self.fields = list(dict.fromkeys(f for each in self._batches() for f in each.fields()))

    def read(self, fields: list[str]) -> Iterator[Block]:
        names: Counter[str] = Counter()
        for batch in self._batches():
            found = {field: batch.column(field) for field in fields if field != _TRACE_NAME}
            if _TRACE_NAME in fields:
                found[_TRACE_NAME] = batch.spread(self._told_apart(batch, names))
            if size := len(batch.traces_of_events):
                yield Block(batch_of(found).select(fields), np.zeros(size, np.int8))
        self._renamed = names.total() - len(names) + ("" in names)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        self.survey()
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        return f"event {row + 1}"

    def notes(self) -> list[str]:
        return [
            f"{self._renamed:,} traces in {self.path} share a name with an earlier one, or have "
            "none. They are kept apart, with # and a number in their keys."
        ] * bool(self._renamed)

    def _told_apart(self, batch: "_Batch", seen: Counter[str]) -> Texts:
        names = batch.of_traces(_TRACE_NAME).to_list()
        for at, name in enumerate(names):
            seen[name] += 1
            if seen[name] > 1 or not name:
                names[at] = f"{name or self._prefix}#{seen[name]}"
        return Texts.of(names)

    def _batches(self) -> Iterator["_Batch"]:
        chunks = self._content.chunks()
        rest = next(chunks, b"")
        root = _root(rest)
        used, rest = root.end(), rest[root.end() :]
        ended = root[0].endswith(b"/>")
        while not ended:
            text = np.frombuffer(bytearray().join([rest, b"<"]), np.uint8)
            elements, done, outcome, at = xes_scan.scan(text)
            if outcome > xes_scan.UNFINISHED:
                raise ValueError(_FAULTS.get(outcome) or self._invalid(used + at))
            if len(rest) - at > MAX_LINE_BYTES:
                raise ValueError(f"an element is longer than {MAX_LINE_BYTES >> 20} MB")
            if not columns.valid_utf8(Texts(text[:done], np.array([0, done]))).all():
                self._content.check_text()
            yield _Batch(text, elements)
            used, rest, ended = used + done, rest[done:], outcome == xes_scan.FINE
            more = _at_least(len(rest), chunks)  # so that a long trace is not scanned too often
            if (not ended and not more) or (ended and not _END.fullmatch(rest + more)):
                raise ValueError(self._invalid(used - done + at))
            rest += more

    def _invalid(self, offset: int) -> str:
        row = 0
        for chunk in self._content.chunks():
            row, offset = row + chunk.count(b"\n", 0, max(offset, 0)), offset - len(chunk)
        return f"it is not valid XML, or is cut short, at {self._content.line_place(row)}"


class _Batch:
    """Some whole traces, as the spans of their attributes."""

    def __init__(self, text: Bytes, elements: Int64s) -> None:
        kinds = elements[:, 0]
        is_event, is_trace = (kinds == EVENT) | (kinds == STRAY_EVENT), kinds == TRACE
        events, traces = np.cumsum(is_event) - 1, np.cumsum(is_trace) - 1
        self._traces = int(np.count_nonzero(is_trace))
        # An event of no trace has the row past the last, where nothing is: so it has no key.
        self.traces_of_events = np.where(kinds == STRAY_EVENT, self._traces, traces)[is_event]
        rows = np.flatnonzero((kinds == OF_EVENT) | (kinds == OF_TRACE))
        self._text, self._spans, of_trace = text, elements[rows, 3:], kinds[rows] == OF_TRACE
        self._owners = np.where(of_trace, traces[rows], events[rows])
        keys, which = columns.distinct(columns.spans(text, elements[rows, 1], elements[rows, 2]))
        self._keys, self._which = _unescaped(keys).to_list(), 2 * which + of_trace

    def fields(self) -> list[str]:
        used = dict.fromkeys(self._which.tolist())
        names = ("case:" * (code % 2) + self._keys[code // 2] for code in used)
        return list(dict.fromkeys([_TRACE_NAME, *names]))

    def column(self, field: str) -> Texts:
        own = self._values(field, False, len(self.traces_of_events))
        if not field.startswith("case:"):
            return own
        return columns.where(columns.present(own), own, self.spread(self.of_traces(field)))

    def of_traces(self, field: str) -> Texts:
        return self._values(field.removeprefix("case:"), True, self._traces)

    def spread(self, of_traces: Texts) -> Texts:
        return Texts.join([of_traces, Texts.blank(1)]).take(self.traces_of_events)

    def _values(self, key: str, of_trace: bool, size: int) -> Texts:
        if key not in self._keys:
            return Texts.blank(size)
        rows = np.flatnonzero(self._which == 2 * self._keys.index(key) + of_trace)
        spans = np.zeros((size, 2), np.int64)
        spans[self._owners[rows]] = self._spans[rows]
        return _unescaped(columns.spans(self._text, spans[:, 0], spans[:, 1]))


def _root(start: bytes) -> re.Match[bytes]:
    root = _ROOT.match(start)
    if root and root[1] == b"!DOCTYPE":
        raise ValueError(_HAS_DOCTYPE)
    if not root or not root[0].endswith(b">"):
        raise ValueError("it is not valid XML in its --encoding")
    if (tag := root[1].decode(errors="replace").rpartition(":")[2]) != "log":
        raise ValueError(f"it is XML that starts with <{tag[:80]}>, and XES starts with <log>")
    return root


def _recode(content: Content, encoding: str) -> None:
    try:
        if codecs.lookup(encoding).name not in ("utf-8", "utf-16"):  # or it would not be legible
            content.recode(encoding)
    except LookupError:
        raise ValueError(f"it declares the unknown encoding {encoding}: set --encoding") from None


def _at_least(size: int, chunks: Iterator[bytes]) -> bytes:
    taken = [next(chunks, b"")]
    while taken[-1] and sum(map(len, taken)) < size:
        taken.append(next(chunks, b""))
    return b"".join(taken)


def _unescaped(texts: Texts) -> Texts:
    """XML reads a line break in a value as a space."""
    if not ((texts.data == ord("&")) | (texts.data < ord(" "))).any():
        return texts
    spaced = columns.replaced(texts, r"\r\n|[\t\n\r]", " ")
    return columns.each_distinct(
        spaced, lambda text: _REFERENCE.sub(lambda found: html.unescape(found[0]), text)
    )
