"""Tables whose columns have Arrow's types: Parquet files, and the frames of Python and Spark."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.ingest.arrow import as_strings, strings_from
from streamclust.ingest.decoders.nested import as_texts, values_at
from streamclust.ingest.files.table import Block, Table

Steps = tuple[str, ...]  # a column's name, and then those of the structs' fields inside it


class TypedTable(Table):
    """A table with a schema, whose nested fields are named by paths."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        nested = [each for top in schema for each in _below(top.name, (top.name,), top.type)]
        self.fields = [*schema.names, *(field for field, _ in nested)]
        self.steps = dict(nested) | {name: (name,) for name in schema.names}

    @abstractmethod
    def batches(self, columns: list[str] | None) -> Iterable[pa.RecordBatch]:
        """These columns, or all."""

    def read(self, fields: list[str]) -> Iterator[Block]:
        for batch in self.batches(list(dict.fromkeys(self.steps[field][0] for field in fields))):
            yield self.block([_inner(batch, self.steps[field]) for field in fields], fields)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return iter(self.batches(None))

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def block(self, columns: list[pa.Array], fields: list[str]) -> Block:
        """Each column is what the steps of its field lead to."""
        texts = [_text(each, f, self.steps[f]) for each, f in zip(columns, fields, strict=True)]
        return Block(pa.record_batch(texts, fields), np.zeros(len(columns[0]), np.int8))


def _below(path: str, steps: Steps, kind: pa.DataType) -> Iterator[tuple[str, Steps]]:
    """Steps end at a list, from where a path is followed a record at a time."""
    inner = []
    if pa.types.is_struct(kind):
        inner = [(field.name, field.type) for field in kind]
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = [("0", kind.value_type)]
    for name, inner_kind in inner:
        direct = pa.types.is_struct(kind) and path == ".".join(steps)
        below = f"{path}.{name}", (*steps, name) if direct else steps
        yield below
        yield from _below(*below, inner_kind)


def _inner(batch: pa.RecordBatch, steps: Steps) -> pa.Array:
    return pc.struct_field(batch[steps[0]], list(steps[1:])) if steps[1:] else batch[steps[0]]


def _text(column: pa.Array, field: str, steps: Steps) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_float = pa.types.is_floating(column.type)
    if pa.types.is_nested(column.type) or (is_float and steps[1:]):  # spelt as in JSON
        cells = [{"": cell} for cell in column.to_pylist(maps_as_pydicts="lossy")]
        return strings_from(as_texts(values_at(cells, field.removeprefix(".".join(steps)))))
    if is_float:  # pandas' way to say that a number is missing
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(len(column), column.type))
    if pa.types.is_timestamp(column.type) and column.type.tz:  # stored as UTC whatever its zone
        text = column.cast(pa.timestamp(column.type.unit)).cast(pa.large_string())
        return pc.binary_replace_slice(text, 99, 99, "Z")
    return as_strings(column)
