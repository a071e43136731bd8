"""Rows written as JSON Lines, CSV or Parquet, by the name of the file."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import as_strings, strings_from
from streamclust.model.assignments import Assignments
from streamclust.output.assignments import assignment_table
from streamclust.output.atomic import STANDARD_OUTPUT, writing
from streamclust.output.lines import json_lines

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_FORMULA = r"^([=+\-@\t\r])"
_NUMBER = r"^[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?$"


class TableWriter:
    """An open output file, which takes rows a batch at a time."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self._file, self._kind = file, kind
        self._writer: Any = None
        self._schema: Any = None

    def write_assignments(
        self, assignments: Assignments, timed: bool, marks_late: bool = False
    ) -> None:
        if self._kind == "jsonl":
            self._file.write(json_lines(assignments, timed).data.data)
        else:
            self.write(assignment_table(assignments, timed, self._kind == "csv", marks_late))

    def write(self, table: pa.Table) -> None:
        if self._kind == "jsonl":
            self._file.writelines(_json_rows(table))
            return
        if self._kind == "csv":
            table = _each_column(table, _for_spreadsheet)
            header = _for_spreadsheet(strings_from(Texts.of(table.column_names)))
            table = table.rename_columns(header.to_pylist())
        if self._writer is None:
            from pyarrow.parquet import ParquetWriter  # slow to import

            start = pyarrow.csv.CSVWriter if self._kind == "csv" else ParquetWriter
            self._writer, self._schema = start(self._file, table.schema), table.schema
        if table.schema != self._schema:
            raise StreamclustError("the files have different columns: write their rows as .jsonl")
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


@contextlib.contextmanager
def table_writer(target: str) -> Iterator[TableWriter]:
    kind = "jsonl" if target == STANDARD_OUTPUT else FORMATS.get(Path(target).suffix.lower())
    if kind is None:
        raise StreamclustError(
            f"cannot write {target}: name it .jsonl, .csv or .parquet, or give -"
        )
    with writing(target) as file, contextlib.closing(TableWriter(file, kind)) as writer:
        yield writer


def with_columns(rows: pa.RecordBatch, added: dict[str, pa.Array]) -> pa.Table:
    """A column of the input that has one of our names is kept under another."""
    names = [f"input_{name}" if name in added else name for name in rows.schema.names]
    return pa.Table.from_arrays([*rows.columns, *added.values()], [*names, *added])


def _each_column(table: pa.Table, change: Callable[[Any], Any]) -> pa.Table:
    return pa.Table.from_arrays([change(column) for column in table.columns], table.column_names)


def _for_spreadsheet(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    if pa.types.is_nested(column.type):
        column = pa.array([_json(value).decode() for value in column.to_pylist()], pa.string())
    column = as_strings(column)
    if not pc.any(pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    guarded = pc.replace_substring_regex(column, _FORMULA, r"'\1")
    return pc.if_else(pc.match_substring_regex(column, _NUMBER), column, guarded)


def _json_rows(table: pa.Table) -> Iterator[bytes]:
    columns = [
        [value and orjson.Fragment(value) for value in column.to_pylist()]
        if isinstance(column.type, pa.JsonType)
        else (as_strings(column) if _is_binary(column.type) else column).to_pylist()
        for column in table.columns
    ]
    names = table.column_names
    for row in zip(*columns, strict=True):
        yield _json(dict(zip(names, row, strict=True))) + b"\n"


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _json(value: Any) -> bytes:
    return orjson.dumps(value, default=str, option=orjson.OPT_UTC_Z)
