"""Tables with a row for each sequence and a column for each step, as TraMineR takes them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.arrow import batch_of, texts_from
from streamclust.ingest.files.table import Block, Table, find_field
from streamclust.ingest.records import FLAW, USABLE


class Wide(Table):
    """A record for each cell, with its column's name as `step`.

    Columns that the settings name describe the row. Without a key, a row's number is its key.
    """

    def __init__(self, rows: Table, wanted: Sequence[str], key_prefix: str) -> None:
        self.path, self._rows, self._prefix = rows.path, rows, key_prefix
        if len(set(rows.fields)) < len(rows.fields):
            raise ValueError("two of its columns have one name")
        named = {find_field(name, rows.fields) for name in [*wanted, "id", ""]}
        self._kept = [field for field in rows.fields if field in named]
        self._steps = [field for field in rows.fields if field not in named]
        if not self._steps:
            raise ValueError("it has no column that could be a step")
        self._key = find_field("id", self._kept)
        self.fields = list(dict.fromkeys([*self._kept, "key", "item", "step"]))

    def read(self, fields: list[str]) -> Iterator[Block]:
        first, width = 0, len(self._steps)
        for block in self._rows.read(self._kept + self._steps):
            size = len(block.flaws)
            steps, rows = np.tile(np.arange(width), size), np.repeat(np.arange(size), width)
            cells = Texts.join([texts_from(block.columns[step]) for step in self._steps])
            numbers = Texts.of(f"{self._prefix}{first + row + 1}" for row in range(size))
            found = {
                "key": (texts_from(block.columns[self._key]) if self._key else numbers).take(rows),
                "item": cells.take(steps * size + rows),
                "step": Texts.of(self._steps).take(steps),
            } | {name: texts_from(block.columns[name]).take(rows) for name in self._kept}
            flaws, first = block.flaws[rows], first + size
            flaws[(flaws == USABLE) & ~columns.present(found["item"])] = FLAW["blank"]
            yield Block(batch_of(found).select(fields), flaws)

    def read_all(self) -> Iterator[pa.RecordBatch]:
        return (block.columns for block in self.read(self.fields))

    def place(self, row: int) -> str:
        row, step = divmod(row, len(self._steps))
        return f"{self._rows.place(row)}, column {self._steps[step]!r}"

    def notes(self) -> list[str]:
        return [
            f"The steps are {len(self._steps):,} columns, {self._steps[0]!r} to "
            f"{self._steps[-1]!r}. To leave some out: --drop-if step=NAME,NAME"
        ]
