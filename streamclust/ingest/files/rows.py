"""The records of several files with all their fields, under one set of columns."""

from collections.abc import Iterator

import pyarrow as pa

from streamclust.ingest.arrow import strings_from
from streamclust.ingest.columns import repeated
from streamclust.ingest.files.binding import BoundFile
from streamclust.ingest.files.content import reading


def whole_rows(files: list[BoundFile]) -> Iterator[pa.RecordBatch]:
    schema = _common_schema(files) if len(files) > 1 else None
    for file in files:
        for batch in _rows(file):
            yield batch if schema is None else _widened(batch, schema)


def _rows(file: BoundFile) -> Iterator[pa.RecordBatch]:
    with reading(file.table.path):
        for batch in file.table.read_all():
            for name, value in file.partition.items():
                column = strings_from(repeated(value, batch.num_rows))
                empty = pa.nulls(batch.num_rows, column.type)
                batch = batch.append_column(name, column if value else empty)
            yield batch


def _common_schema(files: list[BoundFile]) -> pa.Schema | None:
    """None if a column has types that nothing holds both of."""
    firsts = (next(_rows(file), None) for file in files)
    schemas = [batch.schema for batch in firsts if batch is not None]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    return pa.schema([field.with_nullable(True) for field in common])


def _widened(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    own = set(batch.schema.names)
    columns = [
        batch[field.name].cast(field.type, safe=False)
        if field.name in own
        else pa.nulls(batch.num_rows, field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
