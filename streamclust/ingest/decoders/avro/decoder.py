"""Avro records of one schema, one a body."""

import functools
import io
import itertools
from collections.abc import Sequence
from typing import Any

import fastavro
import msgspec
import numpy as np
import orjson
from fastavro.schema import SchemaParseException

from streamclust.columns import generic
from streamclust.columns.byte_strings import Lines
from streamclust.ingest.columns import ended_lines
from streamclust.ingest.decoders.avro.compiler import Compiler
from streamclust.ingest.decoders.avro.machine import STACK, Program, transcode
from streamclust.ingest.decoders.protocol import Columns, Decoded, Document, Fields, selection_of
from streamclust.ingest.records import FLAW

_AT_ONCE = 1000  # records, whose objects then stay in the processor's cache
_LARGEST_OUTPUT = 1 << 26
_NOT_READ = (ValueError, RecursionError)


class AvroDecoder:
    """Raises ValueError for a bad schema. `references` come before the schemas that use them."""

    def __init__(self, schema: str, references: Sequence[str] = ()) -> None:
        named: dict[str, Any] = {}
        try:
            for text in *references, schema:
                parsed = fastavro.parse_schema(orjson.loads(text), named)
            Compiler(parsed, named, None)
        except (SchemaParseException, LookupError, TypeError, AttributeError) as error:
            raise ValueError(repr(error)) from None
        self._compiled = functools.cache(
            lambda fields, many=False: Compiler(parsed, named, selection_of(fields), many)
        )
        _transcoded(self._compiled(None).program, [b""])  # so that no batch waits for numba

    def decode(self, bodies: Sequence[Any], fields: Fields = None) -> Decoded:
        if fields is None or len(bodies) <= _AT_ONCE:
            return self._documents(bodies, fields)
        lines, flaws, parts = ended_lines(bodies), [], []
        for first in range(0, lines.size, _AT_ONCE):
            some = self._documents(Lines(lines.between(first, first + _AT_ONCE)), fields)
            flaws.append(some.flaws)
            parts.append({field: some.column(field) for field in fields})
        return Columns(generic.join(parts), np.concatenate(flaws))

    def decode_block(self, count: int, data: bytes | bytearray, fields: Fields) -> list[Document]:
        """Records that lie end to end, as in a file. Raises ValueError, as one spoils the rest."""
        fastavro.schemaless_writer(length := io.BytesIO(), "long", count)
        [documents] = _values(self._compiled(fields, True), [length.getvalue() + data + b"\0"])
        if documents is None or any(type(each) is not dict for each in documents):
            raise ValueError("its blocks do not hold records of its schema")
        return list(documents)

    def _documents(self, bodies: Sequence[Any], fields: Fields) -> Decoded:
        documents = _values(self._compiled(fields), bodies)
        flaws = np.zeros(len(bodies), np.int8)
        for row in [row for row, each in enumerate(documents) if type(each) is not dict]:
            documents[row], flaws[row] = {}, FLAW["malformed"]
        return Decoded(documents, flaws)


def _values(compiled: Compiler, bodies: Sequence[bytes]) -> list[Any]:
    """None for a bad body. One that spoils its batch, as with bad UTF-8, is found by halving."""
    unpack = msgspec.msgpack.Decoder(ext_hook=lambda n, raw: compiled.conversions[n](bytes(raw)))
    try:
        return list(unpack.decode(_transcoded(compiled.program, bodies)))
    except _NOT_READ:
        if len(bodies) == 1:
            return [None]
    halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
    return list(itertools.chain(*(_values(compiled, half) for half in halves)))


def _transcoded(program: Program, bodies: Sequence[bytes]) -> memoryview:
    texts = ended_lines(bodies)
    header = b"\xdd" + len(bodies).to_bytes(4)  # an array of them all
    starts, stack = np.full(len(bodies) + 1, len(header)), np.empty(STACK, np.int64)
    size = 2 * len(texts.data) + 128 * len(bodies) + len(program.constants) + 1024
    while not transcode(program, texts, stack, out := np.empty(size, np.uint8), starts):
        if size > _LARGEST_OUTPUT:
            raise ValueError("too large")
        size *= 4
    out[: len(header)] = list(header)
    return out[: starts[-1]].data
