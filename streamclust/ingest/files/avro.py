"""Avro's container files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.decoders.protocol import Decoded, Document, Fields
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.jsonl import typed_rows
from streamclust.ingest.files.table import Block, Table
from streamclust.ingest.schemas.compiled import needs_extra

_BATCH_BYTES = 1 << 18


class Avro(Table):
    """A table of records that are read just as messages of their schema would be."""

    sampled = True  # for what lies within maps and unions

    def __init__(self, content: Content) -> None:
        self.path, self._content = content.path, content
        self.fields = paths_in(next(self._documents(None), []))

    def read(self, fields: list[str]) -> Iterator[Block]:
        for documents in self._documents(tuple(fields)):
            records = Decoded(documents, np.zeros(len(documents), np.int8))
            yield Block(batch_of({field: records.column(field) for field in fields}), records.flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return typed_rows(lambda: self._documents(None))

    def place(self, row: int) -> str:
        return f"record {row + 1}"

    def _documents(self, fields: Fields) -> Iterator[list[Document]]:
        with needs_extra("avro"):
            from streamclust.ingest.decoders.avro.decoder import AvroDecoder

        blocks = self._blocks()
        decoder = AvroDecoder(next(blocks))
        count, data = 0, bytearray()
        for block in blocks:
            count, data = count + block.num_records, data + block.bytes_.getvalue()
            if len(data) >= _BATCH_BYTES:
                yield decoder.decode_block(count, data, fields)
                count, data = 0, bytearray()
        if count:
            yield decoder.decode_block(count, data, fields)

    def _blocks(self) -> Iterator[Any]:
        """The schema, and then each block."""
        import fastavro

        with self._content.open() as stream:
            try:
                blocks = fastavro.block_reader(stream)
                yield blocks.metadata["avro.schema"]
                yield from blocks
            except Exception as error:  # each codec has its own
                raise ValueError(f"its Avro is cut short or damaged ({error!r:.100})") from None
