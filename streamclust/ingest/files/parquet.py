"""Parquet."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import BATCH_ROWS
from streamclust.ingest.files.typed import TypedTable
from streamclust.kernels.cores import usable_cores


class Parquet(TypedTable):
    """A table in a Parquet file."""

    def __init__(self, content: Content) -> None:
        self._content = content
        pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
        with self._open() as file:
            super().__init__(content.path, file.schema_arrow)

    def batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            yield from file.iter_batches(BATCH_ROWS, columns=columns)

    def _open(self) -> pq.ParquetFile:
        """Parquet is read by seeking, which a file compressed as a whole does not allow."""
        content = self._content
        whole = pa.BufferReader(b"".join(content.chunks())) if content.compression else None
        source = whole or pa.OSFile(str(content.location))
        return pq.ParquetFile(source, pre_buffer=False)  # which would keep all it has read
