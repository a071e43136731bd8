"""JSON Lines, parsed on all cores by DuckDB."""

import codecs
import contextlib
import glob
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from streamclust.ingest.files.database import connect, literal
from streamclust.ingest.files.table import BATCH_ROWS, Block, compression_of
from streamclust.ingest.records import FLAW

_INTEGERS = {"BIGINT", "UBIGINT"}


class JsonLines:
    def __init__(self, path: Path, head: bytes, threads: int | None) -> None:
        self.path, self._threads = path, threads
        found: dict[str, None] = {}
        for line in head.removeprefix(codecs.BOM_UTF8).splitlines()[:2000]:
            with contextlib.suppress(orjson.JSONDecodeError, AttributeError):
                found |= dict.fromkeys(orjson.loads(line).keys())
        self.fields = list(found)
        self._source = (
            f"{literal(glob.escape(str(path.resolve())))}, format='newline_delimited', "
            f"compression='{compression_of(path) or 'uncompressed'}', "
            "ignore_errors=true, hive_partitioning=false"
        )

    def read(self, fields: list[str]) -> Iterator[Block]:
        for batch in self._select(dict.fromkeys(fields, "VARCHAR")):
            flaws = np.zeros(batch.num_rows, np.int8)
            if all(column.null_count for column in batch.columns):
                # DuckDB gives a line that it cannot parse as a row of nulls.
                nulls = [np.asarray(column.is_null()) for column in batch.columns]
                flaws[np.logical_and.reduce(nulls)] = FLAW["malformed"]
            yield Block(batch, flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        """A field of one plain type keeps it; any other stays JSON."""
        query = f"""
            SELECT each.key, list(DISTINCT each.type) FILTER (each.type != 'NULL')
            FROM read_json_objects({self._source}) AS line, json_each(line.json) AS each
            WHERE json_type(line.json) = 'OBJECT' GROUP BY ALL ORDER BY min(each.id), each.key"""
        found = connect(self._threads).sql(query).fetchall()
        types = {name: _plain_type(set(kinds or ["VARCHAR"])) for name, kinds in found}
        for batch in self._select(types):
            columns = [
                column.cast(pa.json_()) if kind == "JSON" else column
                for column, kind in zip(batch.columns, types.values(), strict=True)
            ]
            yield pa.record_batch(columns, list(types))

    def place(self, row: int) -> str:
        return f"record {row + 1}"

    def _select(self, types: dict[str, str]) -> Iterator[pa.RecordBatch]:
        columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in types.items())
        with connect(self._threads) as connection:
            query = f"FROM read_json({self._source}, records=true, columns={{{columns}}})"
            yield from connection.sql(query).to_arrow_reader(BATCH_ROWS)


def _plain_type(kinds: set[str]) -> str:
    if kinds <= _INTEGERS:
        return "UBIGINT" if kinds == {"UBIGINT"} else "BIGINT"
    return kinds.pop() if kinds in ({"VARCHAR"}, {"BOOLEAN"}) else "JSON"
