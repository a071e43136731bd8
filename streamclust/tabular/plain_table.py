"""A file that is a plain table, a record to a row, read whole into typed columns."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.errors import StreamclustError
from streamclust.ingest.amounts import pattern_of_numbers, plainly
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.content import reading
from streamclust.ingest.files.formats import open_table
from streamclust.ingest.files.table import find_field
from streamclust.ingest.records import FLAW, USABLE, listed
from streamclust.settings import Settings
from streamclust.tabular.detectives.typed import MISSING_WORDS, NUMERIC_SHARE, TypedTable

_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


class PlainTable:
    """A file's cells as text, with notes for the user on how they were read."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._settings = settings
        self.notes: list[str] = []
        with reading(path):
            self._file = open_table(path, settings)
            fields = list(dict.fromkeys(self._file.fields))
            for field in filter(None, Counter(self._file.fields) - Counter(fields)):
                raise StreamclustError(f"{path} has more than one column named {field!r}")
            blocks = list(self._file.read(fields)) if fields else []
        flaws = np.concatenate([np.zeros(0, np.int8), *(block.flaws for block in blocks)])
        self._usable = flaws == USABLE
        if not self._usable.any():
            raise StreamclustError(f"{path} has no rows below its header")
        if len(broken := np.flatnonzero(~self._usable & (flaws != FLAW["blank"]))):
            place = self._file.place(int(broken[0]))
            self.notes.append(f"{len(broken):,} malformed rows are left out (first: {place})")
        if all(_is_number(pa.array(fields), ".").to_pylist()):
            self.notes.append("the first row holds only numbers, and is taken as the header")
        cells = pa.Table.from_batches([block.columns for block in blocks]).filter(self._usable)
        if cells.num_rows > 1 and _TOTAL.fullmatch(cells[0][-1].as_py() or ""):
            last = int(np.flatnonzero(self._usable)[-1])
            self._usable[last], cells = False, cells[:-1]
            self.notes.append(f"{self._file.place(last)} is left out, as it holds totals")
        self._cells = {field: cells[field].combine_chunks() for field in fields}

    def field(self, name: str, flag: str) -> str:
        """The column that a setting names."""
        field = find_field(name, self._cells)
        if field is None:
            path, found = self._file.path, listed(self._cells)
            raise StreamclustError(f"{path} has no column {name!r} (see {flag}); found {found}")
        return field

    def typed(self) -> TypedTable:
        settings = self._settings
        ignored = {self.field(name, "--ignore") for name in settings.ignore}
        categorical = {self.field(name, "--categorical") for name in settings.categorical}
        missing = pa.array([*MISSING_WORDS, *settings.missing])
        if "" in self._cells:
            self.notes.append("columns without a name are left out")
        cells = {
            name: pc.if_else(pc.is_in(column, missing), None, column)
            for name, column in self._cells.items()
            if name and name not in ignored and not self._holds_others(name)
        }
        numbers = {name: cells[name] for name in cells if name not in categorical}
        mark = settings.decimal or self._decimal_mark(numbers)
        cells |= {name: _plain_numbers(column, mark) for name, column in numbers.items()}
        table = TypedTable.of({name: texts_from(cells[name]) for name in cells}, categorical)
        self.notes += table.schema.notes
        return table

    def row_names(self, besides: list[str]) -> list[str] | None:
        """The first column, if it is none of these and tells the rows apart."""
        name, column = next(iter(self._cells.items()))
        distinct = name not in besides and len(column.unique()) == len(column)
        return column.to_pylist() if distinct else None

    def rows(self) -> Iterator[pa.RecordBatch]:
        """The rows again, in the file's own types."""
        done = 0
        with reading(self._file.path):
            for batch in self._file.read_all():
                yield batch.filter(self._usable[done : done + batch.num_rows])
                done += batch.num_rows

    def _holds_others(self, name: str) -> bool:
        """A nested field, whose parts are columns already."""
        nested = pc.match_substring_regex(self._cells[name], r"^[{\[]").true_count
        return bool(nested) and any(other.startswith(f"{name}.") for other in self._cells)

    def _decimal_mark(self, cells: dict[str, pa.Array]) -> str:
        """The mark that more cells are numbers with. A lone 1,234 could be either."""
        lead, doubt = 0, None
        for name, column in cells.items():
            point, comma = (_is_number(column, mark) for mark in ".,")
            if _mostly(point) or _mostly(comma):
                lead += point.true_count - comma.true_count
                both = pc.and_(pc.and_(point, comma), pc.match_substring(column, ","))
                if both.true_count and not doubt:
                    doubt = name, column.filter(both)[0].as_py()
        if doubt and not lead:
            raise StreamclustError(
                f"{self._file.path}, column {doubt[0]!r}: the comma in {doubt[1]!r} could mark "
                "decimals or thousands; give --decimal , or --decimal ."
            )
        return "," if lead < 0 else "."


def _is_number(column: pa.Array, mark: str) -> pa.Array:
    """Which cells are numbers with this decimal mark; null where a cell is missing."""
    return pc.match_substring_regex(column, pattern_of_numbers(mark))


def _mostly(is_number: pa.Array) -> bool:
    return bool(is_number.true_count >= NUMERIC_SHARE * (len(is_number) - is_number.null_count))


def _plain_numbers(column: pa.Array, mark: str) -> pa.Array:
    """A column of numbers as a program would spell them. Any other stays as it is."""
    is_number = _is_number(column, mark)
    return pc.if_else(is_number, plainly(column, mark), column) if _mostly(is_number) else column
