"""CSV and TSV, with the header and separator found by looking for the fields that are wanted."""

import codecs
import csv
import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamclust.errors import StreamclustError
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.table import Block
from streamclust.ingest.records import FLAW

SEPARATORS = ",\t;|"
_HEADER_WITHIN = 50  # lines
_BLOCK_BYTES = 1 << 21  # also the longest that a row may be


class Delimited:
    sampled = False

    def __init__(self, content: Content, wanted: list[str]) -> None:
        self.path, self._content = content.path, content
        top = content.head.splitlines()[:_HEADER_WITHIN]
        lines = [codecs.getincrementaldecoder("utf-8")().decode(line) for line in top]
        names = {name.casefold() for name in wanted}

        def likelihood(choice: tuple[int, str]) -> tuple[int, int]:
            cells = {cell.strip().casefold() for cell in _cells(lines[choice[0]], choice[1])} - {""}
            return len(cells & names), min(len(cells), 2)

        choices = itertools.product(range(len(lines)), SEPARATORS)
        self._header_line, self._separator = max(choices, key=likelihood)
        self.fields = [cell.strip() for cell in _cells(lines[self._header_line], self._separator)]
        # Rows may be wider than their header; those that match the first take the fast path.
        below = next((line for line in lines[self._header_line + 1 :] if line), "")
        self._width = max(len(self.fields), len(_cells(below, self._separator)))
        self._empty = not any(lines[self._header_line + 1 :]) and len(lines) < _HEADER_WITHIN

    def read(self, fields: list[str]) -> Iterator[Block]:
        places = [self.fields.index(field) for field in fields]
        for block in self._blocks(places):
            columns = [pc.utf8_trim_whitespace(column) for column in block.columns.columns]
            sizes = pc.max_element_wise(*map(pc.binary_length, columns))
            blank = np.frombuffer(sizes.buffers()[1], np.int32, len(sizes)) == 0
            block.flaws[blank & (block.flaws == 0)] = FLAW["blank"]
            yield Block(pa.record_batch(columns, fields), block.flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        for block in self._blocks(list(range(len(self.fields)))):
            yield block.columns.rename_columns(self.fields)

    def place(self, row: int) -> str:
        return f"row {self._content.skipped_lines + self._header_line + row + 2}"

    def _blocks(self, places: list[int]) -> Iterator[Block]:
        if self._empty:
            return
        ragged: deque[tuple[int, str]] = deque()

        def set_aside(row: Any) -> str:
            ragged.append((row.number - self._header_line - 2, row.text))
            return "skip"

        # The last column is always read, as that is where an unclosed quote would hide.
        spare = range(len(self.fields), self._width)
        names = [str(place) for place in dict.fromkeys([*places, *spare, self._width - 1])]
        reader = pyarrow.csv.open_csv(
            self._content.open(),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self._header_line + 1,
                column_names=[str(place) for place in range(self._width)],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string())
            ),
        )
        done = 0
        for batch in itertools.chain(
            reader, [pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(names), names)]
        ):
            block = self._with_ragged(batch, ragged, done)
            done += len(block.flaws)
            if len(block.flaws):
                self._check_quotes(block.columns[str(self._width - 1)][-1].as_py(), done - 1)
                yield Block(block.columns.select([str(place) for place in places]), block.flaws)

    def _with_ragged(
        self, batch: pa.RecordBatch, ragged: deque[tuple[int, str]], done: int
    ) -> Block:
        """Put back rows of another width. Short ones are padded; overfull ones are malformed."""
        rows: dict[int, list[str]] = {}
        while ragged and ragged[0][0] <= done + batch.num_rows + len(rows):
            row, text = ragged.popleft()
            cells = rows[row - done] = _cells(text, self._separator)
            if len(cells) < len(self.fields):
                self._check_quotes(cells[-1] if cells else "", row)
        flaws = np.zeros(batch.num_rows + len(rows), np.int8)
        if not rows:
            return Block(batch, flaws)
        flaws[[row for row, cells in rows.items() if any(cells[self._width :])]] = FLAW["malformed"]
        padded = [cells + [""] * self._width for cells in rows.values()]
        extra = {name: [cells[int(name)] for cells in padded] for name in batch.schema.names}
        inserted = np.zeros(len(flaws), bool)
        inserted[list(rows)] = True
        order = np.where(inserted, batch.num_rows + np.cumsum(inserted), np.cumsum(~inserted)) - 1
        return Block(pa.concat_batches([batch, pa.record_batch(extra)]).take(order), flaws)

    def _check_quotes(self, last_cell: str, row: int) -> None:
        if "\n" in last_cell and last_cell.count(self._separator) >= max(len(self.fields) - 1, 1):
            raise StreamclustError(
                f"{self.path}, {self.place(row)}: a quote is not closed and swallows the rows below"
            )


def _cells(text: str, separator: str) -> list[str]:
    csv.field_size_limit(2 * _BLOCK_BYTES)
    return next(csv.reader([text], delimiter=separator), [])
