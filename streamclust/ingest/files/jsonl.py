"""JSON Lines. Each line is read just as a message would be."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.json_objects import WORTH_SCANNING, scanner_for
from streamclust.ingest.decoders.json_parsing import exactly, parse_objects
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.decoders.protocol import Document
from streamclust.ingest.files.content import SET_ENCODING, Content, split_lines
from streamclust.ingest.files.table import Block, Table, in_parallel
from streamclust.ingest.records import FLAW, USABLE

_FIRST_LINES = 100  # all of which are looked at
_SAMPLED_LINES = 2000  # of the head, and of each later chunk
_LONG_NUMBER = re.compile(rb"[:,\[]\s*-?\d{19}")
_PLAIN_TYPES = {str: pa.large_string(), bool: pa.bool_(), int: pa.int64()}


class JsonLines(Table):
    """A table of one JSON object a line."""

    sampled = True

    def __init__(self, content: Content, threads: int | None) -> None:
        self.path, self._content, self._threads = content.path, content, threads
        head = content.head.lstrip()
        first = head.partition(b"\n")[0].strip()
        if first in (b"{", b"[") or (first.startswith(b"[{") and first.endswith((b"}]", b","))):
            raise ValueError("it is one JSON document: write one object a line, as `jq -c` does")
        lines = head.split(b"\n", _SAMPLED_LINES)[:_SAMPLED_LINES]
        self.fields = _fields_in(lines[:_FIRST_LINES] + lines[_FIRST_LINES::10])
        if not self.fields:
            self.survey()
        if not self.fields:
            content.check_text()
            raise ValueError(
                "no usable record, as its lines are not JSON with LF or CRLF between them"
                + (f": {SET_ENCODING}" if b"\0" in head else "")
            )

    def survey(self) -> None:
        for number, chunk in enumerate(self._content.whole_lines()):
            lines = bytes(chunk).split(b"\n")[:-1]
            step = 1 + len(lines) // _SAMPLED_LINES if number else 1
            self.fields = list(dict.fromkeys(self.fields + _fields_in(lines[::-step][::-1])))

    def read(self, fields: list[str]) -> Iterator[Block]:
        scanner = scanner_for(tuple(fields))

        def block(chunk: bytearray) -> Block:
            lines = split_lines(chunk)
            if len(chunk) >= WORTH_SCANNING:
                columns, flaws = scanner.read(lines)
            else:
                decoded = parse_objects(bytes(chunk).split(b"\n")[:-1])
                columns, flaws = {field: decoded.column(field) for field in fields}, decoded.flaws
            for row in np.flatnonzero(flaws == FLAW["malformed"]).tolist():
                if chunk[lines.starts[row] : lines.starts[row + 1]].isspace():
                    flaws[row] = FLAW["blank"]
            return Block(batch_of(columns), flaws)

        return in_parallel(block, self._content.whole_lines(), self._threads)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return typed_rows(self._documents)

    def place(self, row: int) -> str:
        return self._content.line_place(row)

    def _documents(self) -> Iterator[list[Document]]:
        for chunk in self._content.whole_lines():
            lines = bytes(chunk).split(b"\n")[:-1]
            decoded = parse_objects(lines)
            for row, line in enumerate(lines) if _LONG_NUMBER.search(chunk) else ():
                if decoded.flaws[row] == USABLE and _LONG_NUMBER.search(line):
                    decoded.documents[row] = exactly(line) or decoded.documents[row]
            yield decoded.documents


def typed_rows(batches: Callable[[], Iterator[list[Document]]]) -> Iterator[pa.RecordBatch]:
    """A field of one plain type keeps it; any other stays JSON."""
    kinds: dict[str, set[type]] = defaultdict(set)
    for documents in batches():
        for name in dict.fromkeys(name for each in documents for name in each):
            values = [value for each in documents if (value := each.get(name)) is not None]
            kinds[name].update(map(type, values))
            if kinds[name] == {int} and max(map(abs, values), default=0) >= 2**63:
                kinds[name].add(float)
    for documents in batches():
        columns = [_typed([each.get(name) for each in documents], kinds[name]) for name in kinds]
        yield pa.record_batch(columns, list(kinds))


def _fields_in(lines: list[bytes]) -> list[str]:
    """Bytes in another encoding are for `read` to find, which can say where they are."""
    mended = [line.decode(errors="replace").encode() for line in lines]
    return paths_in(parse_objects(mended).documents)


def _typed(values: list[Any], kinds: set[type]) -> pa.Array:
    if len(kinds) <= 1 and (plain := _PLAIN_TYPES.get(next(iter(kinds), str))):
        return pa.array(values, plain)
    texts = [None if value is None else _spelt(value) for value in values]
    return pa.array(texts, pa.string()).cast(pa.json_())


def _spelt(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # an integer past 64 bits, or deep nesting
        try:
            return json.dumps(value, separators=(",", ":"))
        except RecursionError:
            raise ValueError("a record is nested too deeply to be written again") from None
