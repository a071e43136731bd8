"""JSON Lines, parsed on all cores by DuckDB."""

import contextlib
import functools
import glob
from collections.abc import Iterator

import duckdb
import numpy as np
import orjson
import pyarrow as pa

from streamclust.ingest.arrow import bools_from
from streamclust.ingest.decoders.nested import paths_in
from streamclust.ingest.files.content import MAX_LINE_BYTES, Content
from streamclust.ingest.files.database import connect, literal
from streamclust.ingest.files.json_types import pointer, projection, spellings
from streamclust.ingest.files.table import BATCH_ROWS, Block
from streamclust.ingest.records import FLAW, USABLE, Flaws
from streamclust.kernels import Int64s

_INTEGERS = {"BIGINT", "UBIGINT"}
_SAMPLED_LINES = 2000


class JsonLines:
    """A table of one JSON object a line."""

    sampled = True

    def __init__(self, content: Content, threads: int | None) -> None:
        content.drop_mark()
        self.path, self._content, self._threads = content.path, content, threads
        lines = content.head.split(b"\n", _SAMPLED_LINES)
        records = []
        for line in lines[:_SAMPLED_LINES]:
            with contextlib.suppress(orjson.JSONDecodeError):
                records.append(orjson.loads(line.decode(errors="replace")))
        self.fields = paths_in(records)
        first = content.head.lstrip().partition(b"\n")[0].strip()
        if first in (b"{", b"[") or (first.startswith(b"[{") and first.endswith((b"}]", b","))):
            raise ValueError("it is one JSON document: write one object a line, as `jq -c` does")
        if not records:
            raise ValueError("no usable record, as its lines are not JSON with LF or CRLF between")
        self._source = (
            f"{literal(glob.escape(str(content.location.resolve())))}, "
            f"format='newline_delimited', compression='{content.compression or 'uncompressed'}', "
            f"maximum_object_size={MAX_LINE_BYTES}, ignore_errors=true, hive_partitioning=false"
        )

    def read(self, fields: list[str]) -> Iterator[Block]:
        kind, texts = projection([path for field in fields for path in spellings(field)], "line")
        values = (", ".join(texts[path] for path in spellings(field)) for field in fields)
        query = f"""
            SELECT {", ".join(f"coalesce({choices})" for choices in values)}
            FROM read_json({self._source}, records=false, columns={{line: {literal(kind)}}})"""
        first = 0
        for batch in self._batches(query):
            yield Block(batch.rename_columns(fields), self._flaws(batch, first))
            first += batch.num_rows

    def read_all(self) -> Iterator[pa.RecordBatch]:
        """A field of one plain type keeps it; any other stays JSON."""
        query = f"""
            SELECT each.key, list(DISTINCT each.type) FILTER (each.type != 'NULL')
            FROM read_json_objects({self._source}) AS line, json_each(line.json) AS each
            WHERE json_type(line.json) = 'OBJECT' GROUP BY ALL ORDER BY min(each.id), each.key"""
        found = [row.values() for batch in self._batches(query) for row in batch.to_pylist()]
        types = {name: _plain_type(set(kinds or ["VARCHAR"])) for name, kinds in found}
        # By pointer, as DuckDB's columns cannot differ by letter case alone.
        pointers = ", ".join(pointer((name,)) for name in types)
        typed = ", ".join(_typed(f"cells[{n}]", kind) for n, kind in enumerate(types.values(), 1))
        query = f"""
            SELECT {typed} FROM (
                SELECT json_extract(json, [{pointers}]) AS cells
                FROM read_json_objects({self._source}))"""
        for batch in self._batches(query):
            columns = [
                column.cast(pa.json_()) if kind == "JSON" else column
                for column, kind in zip(batch.columns, types.values(), strict=True)
            ]
            yield pa.record_batch(columns, list(types))

    def place(self, row: int) -> str:
        return f"record {row + 1}"

    @functools.cached_property
    def _flawed(self) -> tuple[Int64s, Flaws]:
        """The rows that are not objects, and why. It takes a second pass over the file."""
        query = f"""
            SELECT CASE WHEN starts_with(json, '{{') THEN {USABLE}
                        WHEN json::VARCHAR = 'null' THEN {FLAW["null"]}
                        ELSE {FLAW["malformed"]} END::TINYINT
            FROM read_json_objects({self._source})"""
        rows, reasons, first = [], [], 0
        for batch in self._batches(query):
            flaws = np.from_dlpack(batch[0])
            rows.append(first + np.flatnonzero(flaws))
            reasons.append(flaws[flaws != USABLE])
            first += len(flaws)
        return np.concatenate(rows), np.concatenate(reasons)

    def _flaws(self, batch: pa.RecordBatch, first: int) -> Flaws:
        """A line that is not an object comes as a row of nulls, but so may one that is."""
        flaws = np.zeros(batch.num_rows, np.int8)
        nulls = (bools_from(column.is_null()) for column in batch.columns)
        if all(c.null_count for c in batch.columns) and np.logical_and.reduce(list(nulls)).any():
            rows, reasons = self._flawed
            here = slice(*np.searchsorted(rows, [first, first + len(flaws)]))
            flaws[rows[here] - first] = reasons[here]
        return flaws

    def _batches(self, query: str) -> Iterator[pa.RecordBatch]:
        try:
            with connect(self._threads) as connection:
                connection.execute("SET streaming_buffer_size = '64MB'")  # it parses while we work
                connection.execute("SET arrow_large_buffer_size = true")  # as our texts have it
                yield from connection.sql(query).to_arrow_reader(BATCH_ROWS)
        except (duckdb.Error, OSError) as error:
            too_long = f"a line is longer than {MAX_LINE_BYTES >> 20} MB"
            raise ValueError(too_long if "maximum_object_size" in str(error) else error) from None


def _typed(cell: str, kind: str) -> str:
    return f"nullif({cell}, 'null')" if kind == "JSON" else f"({cell} ->> '$')::{kind}"


def _plain_type(kinds: set[str]) -> str:
    if kinds <= _INTEGERS:
        return "UBIGINT" if kinds == {"UBIGINT"} else "BIGINT"
    return kinds.pop() if kinds in ({"VARCHAR"}, {"BOOLEAN"}) else "JSON"
