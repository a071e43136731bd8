"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamclust.ingest.files.table import BATCH_ROWS, Block, compression_of, open_bytes


class Parquet:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Parquet is read by seeking, which a file compressed as a whole does not allow.
        source = pa.BufferReader(open_bytes(path).read()) if compression_of(path) else path
        self._file = pq.ParquetFile(source)
        self.fields: list[str] = self._file.schema_arrow.names

    def read(self, fields: list[str]) -> Iterator[Block]:
        for batch in self._file.iter_batches(BATCH_ROWS, columns=fields):
            columns = [_text(batch[field]) for field in fields]
            yield Block(pa.record_batch(columns, fields), np.zeros(batch.num_rows, np.int8))

    def read_all(self) -> Iterator[pa.RecordBatch]:
        yield from self._file.iter_batches(BATCH_ROWS)

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def _text(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # stored as UTC whatever its zone
    return column.cast(pa.large_string())
