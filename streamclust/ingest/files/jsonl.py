"""JSON Lines, parsed on all cores by DuckDB."""

import contextlib
import glob
from collections.abc import Iterator

import duckdb
import numpy as np
import orjson
import pyarrow as pa

from streamclust.ingest.arrow import bools_from
from streamclust.ingest.files.content import MAX_LINE_BYTES, Content
from streamclust.ingest.files.database import connect, literal
from streamclust.ingest.files.table import BATCH_ROWS, Block
from streamclust.ingest.nested import paths_in
from streamclust.ingest.records import FLAW, USABLE

_INTEGERS = {"BIGINT", "UBIGINT"}
_SAMPLED_LINES = 2000


class JsonLines:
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
        plain = len(fields) <= 3 and not any("." in field for field in fields)
        return self._read_plain(fields) if plain else self._read_paths(fields)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        """A field of one plain type keeps it; any other stays JSON."""
        query = f"""
            SELECT each.key, list(DISTINCT each.type) FILTER (each.type != 'NULL')
            FROM read_json_objects({self._source}) AS line, json_each(line.json) AS each
            WHERE json_type(line.json) = 'OBJECT' GROUP BY ALL ORDER BY min(each.id), each.key"""
        found = [row.values() for batch in self._batches(query) for row in batch.to_pylist()]
        types = {name: _plain_type(set(kinds or ["VARCHAR"])) for name, kinds in found}
        for batch in self._select(types):
            columns = [
                column.cast(pa.json_()) if kind == "JSON" else column
                for column, kind in zip(batch.columns, types.values(), strict=True)
            ]
            yield pa.record_batch(columns, list(types))

    def place(self, row: int) -> str:
        return f"record {row + 1}"

    def _read_plain(self, fields: list[str]) -> Iterator[Block]:
        """Parses each line once. One that cannot be parsed comes as a row of nulls."""
        for batch in self._select(dict.fromkeys(fields, "VARCHAR")):
            flaws = np.zeros(batch.num_rows, np.int8)
            if all(column.null_count for column in batch.columns):
                nulls = [bools_from(column.is_null()) for column in batch.columns]
                flaws[np.logical_and.reduce(nulls)] = FLAW["malformed"]
            yield Block(batch.rename_columns(fields), flaws)

    def _read_paths(self, fields: list[str]) -> Iterator[Block]:
        """A name with a dot in it is first looked up as it is, and then as a path."""
        pointers: list[str] = []
        values = []
        for field in fields:
            escaped = "/" + field.replace("~", "~0").replace("/", "~1")
            own = list(dict.fromkeys([escaped, escaped.replace(".", "/")]))
            places = range(len(pointers) + 1, len(pointers) + len(own) + 1)
            values.append(f"coalesce({', '.join(f'found[{place}]' for place in places)}, '')")
            pointers += own
        query = f"""
            SELECT {", ".join(values)}, flaw FROM (
                SELECT json_extract_string(json, [{", ".join(map(literal, pointers))}]) AS found,
                    CASE WHEN starts_with(json, '{{') THEN {USABLE}
                         WHEN json::VARCHAR = 'null' THEN {FLAW["null"]}
                         ELSE {FLAW["malformed"]} END AS flaw
                FROM read_json_objects({self._source}))"""
        for batch in self._batches(query):
            *columns, flaws = batch.columns
            yield Block(pa.record_batch(columns, fields), np.from_dlpack(flaws).astype(np.int8))

    def _select(self, types: dict[str, str]) -> Iterator[pa.RecordBatch]:
        columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in types.items())
        return self._batches(f"FROM read_json({self._source}, records=true, columns={{{columns}}})")

    def _batches(self, query: str) -> Iterator[pa.RecordBatch]:
        try:
            with connect(self._threads) as connection:
                connection.execute("SET streaming_buffer_size = '64MB'")  # it parses while we work
                yield from connection.sql(query).to_arrow_reader(BATCH_ROWS)
        except (duckdb.Error, OSError) as error:
            too_long = f"a line is longer than {MAX_LINE_BYTES >> 20} MB"
            raise ValueError(too_long if "maximum_object_size" in str(error) else error) from None


def _plain_type(kinds: set[str]) -> str:
    if kinds <= _INTEGERS:
        return "UBIGINT" if kinds == {"UBIGINT"} else "BIGINT"
    return kinds.pop() if kinds in ({"VARCHAR"}, {"BOOLEAN"}) else "JSON"
