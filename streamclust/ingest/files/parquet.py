"""Parquet."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamclust.ingest.arrow import as_strings, strings_from
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import BATCH_ROWS, Block, Table
from streamclust.kernels.cores import usable_cores


class Parquet(Table):
    """A table in Parquet, whose nested fields are named by paths."""

    def __init__(self, content: Content) -> None:
        self.path, self._content = content.path, content
        pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
        with self._open() as file:
            columns = list(file.schema_arrow)
        nested = [(path, top.name) for top in columns for path in _paths_below(top.name, top.type)]
        self._column_of = dict(nested) | {top.name: top.name for top in columns}
        self.fields: list[str] = [top.name for top in columns] + [path for path, _ in nested]

    def read(self, fields: list[str]) -> Iterator[Block]:
        needed = list({self._column_of[field] for field in fields})
        for batch in self._batches(needed):
            columns = [_text(batch, self._column_of[field], field) for field in fields]
            yield Block(pa.record_batch(columns, fields), np.zeros(batch.num_rows, np.int8))

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return self._batches(None)

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def _batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            yield from file.iter_batches(BATCH_ROWS, columns=columns)

    def _open(self) -> pq.ParquetFile:
        """Parquet is read by seeking, which a file compressed as a whole does not allow."""
        content = self._content
        whole = pa.BufferReader(b"".join(content.chunks())) if content.compression else None
        source = whole or pa.OSFile(str(content.location))
        return pq.ParquetFile(source, pre_buffer=False)  # which would keep all it has read


def _paths_below(path: str, kind: pa.DataType) -> Iterator[str]:
    inner = []
    if pa.types.is_struct(kind):
        inner = [(field.name, field.type) for field in kind]
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = [("0", kind.value_type)]
    for name, inner_kind in inner:
        yield f"{path}.{name}"
        yield from _paths_below(f"{path}.{name}", inner_kind)


def _text(batch: pa.RecordBatch, name: str, path: str) -> pa.Array:
    column = batch[name]
    if pa.types.is_nested(column.type):
        return strings_from(as_texts(values_at(batch.select([name]).to_pylist(), path)))
    if pa.types.is_floating(column.type):  # pandas' way to say that a number is missing
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(len(column), column.type))
    if pa.types.is_timestamp(column.type) and column.type.tz:  # stored as UTC whatever its zone
        text = column.cast(pa.timestamp(column.type.unit)).cast(pa.large_string())
        return pc.binary_replace_slice(text, 99, 99, "Z")
    return as_strings(column)
