"""CSV and TSV."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import bools_from
from streamclust.ingest.files.content import Content
from streamclust.ingest.files.header import LONGEST_ROW, WITHIN_LINES, cells_of, find_header
from streamclust.ingest.files.table import Block, Table
from streamclust.ingest.records import FLAW


class Delimited(Table):
    """A table of separated text, parsed by Arrow, whose rows may be ragged."""

    def __init__(self, content: Content, wanted: Iterable[str]) -> None:
        self.path, self._content = content.path, content
        # Arrow would print a traceback on meeting another encoding in a ragged row.
        content.check_text()
        head = content.head
        top = head.splitlines()[:WITHIN_LINES]
        lines = [line.decode(errors="ignore") for line in top]  # the last may be cut short
        self._header_line, self._separator = find_header(lines, wanted)
        self.fields = [cell.strip() for cell in cells_of(lines[self._header_line], self._separator)]
        # Rows may be wider than their header; those that match the first take the fast path.
        below = next((line for line in lines[self._header_line + 1 :] if line), "")
        self._width = max(len(self.fields), len(cells_of(below, self._separator)))
        self._spaced_quotes = f'{self._separator} "'.encode() in head
        self._empty = not any(lines[self._header_line + 1 :]) and len(lines) < WITHIN_LINES

    def read(self, fields: list[str]) -> Iterator[Block]:
        places = [self.fields.index(field) for field in fields]
        for block in self._blocks(places):
            columns = [self._tidied(column) for column in block.columns.columns]
            sizes = pc.max_element_wise(*map(pc.binary_length, columns))
            blank = np.frombuffer(sizes.buffers()[1], np.int32, len(sizes)) == 0
            block.flaws[blank & (block.flaws == 0)] = FLAW["blank"]
            yield Block(pa.record_batch(columns, fields), block.flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        for block in self._blocks(list(range(len(self.fields)))):
            yield block.columns.rename_columns(self.fields)

    def place(self, row: int) -> str:
        return f"row {self._content.skipped_lines + self._header_line + row + 2}"

    def _tidied(self, column: pa.Array) -> pa.Array:
        if self._spaced_quotes:  # which Arrow takes for part of the text
            column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
        return pc.utf8_trim_whitespace(column)

    def _blocks(self, places: list[int]) -> Iterator[Block]:
        if self._empty:
            return
        ragged: deque[tuple[int, str]] = deque()

        def set_aside(row: Any) -> str:
            ragged.append((row.number - self._header_line - 2, row.text))
            return "skip"

        done = 0
        for batch in self._batches(set_aside):
            block = self._with_ragged(batch, ragged, done)
            if len(block.flaws):
                self._check_batch(block.columns, done)
                yield Block(block.columns.select(places), block.flaws)
            done += len(block.flaws)

    def _batches(self, set_aside: Callable[[Any], str]) -> Iterator[pa.RecordBatch]:
        """Every column, as an unclosed quote could hide in any. The last batch is empty."""
        names = [str(place) for place in range(self._width)]
        try:
            yield from pyarrow.csv.open_csv(
                self._content.open(),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=LONGEST_ROW,
                    skip_rows=self._header_line + 1,
                    column_names=names,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                longest = f"{LONGEST_ROW >> 20} MB"
                raise ValueError(f"a row is longer than {longest}, or a quote is open") from None
            raise
        yield pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(names), names)

    def _with_ragged(
        self, batch: pa.RecordBatch, ragged: deque[tuple[int, str]], done: int
    ) -> Block:
        """Put back rows of another width. Short ones are padded; overfull ones are malformed."""
        rows: dict[int, list[str]] = {}
        while ragged and ragged[0][0] <= done + batch.num_rows + len(rows):
            row, text = ragged.popleft()
            cells = rows[row - done] = cells_of(text, self._separator)
            for cell in cells[self._width :]:
                self._check_quotes(cell, row)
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

    def _check_batch(self, batch: pa.RecordBatch, done: int) -> None:
        for column in batch.columns:
            if b"\n" in column.buffers()[2].to_pybytes():
                for row in np.flatnonzero(bools_from(pc.match_substring(column, "\n"))).tolist():
                    self._check_quotes(column[row].as_py(), done + row)

    def _check_quotes(self, cell: str, row: int) -> None:
        """An open quote runs to the next one, which it leaves stray, or to the end of the file."""
        separators = max(len(self.fields) - 1, 1)
        stray = cell.endswith('"') and cell.count(self._separator) >= separators
        below = cell.partition("\n")[2]
        if below and (stray or below.partition("\n")[0].count(self._separator) >= separators):
            raise StreamclustError(
                f"{self.path}, {self.place(row)}: a quote is not closed and swallows the rows below"
            )
