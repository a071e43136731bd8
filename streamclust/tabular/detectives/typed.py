"""Tables whose columns are numbers or categories, and how text becomes one."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamclust.columns.texts import Texts, Vocabulary
from streamclust.kernels import Arrays, Bools, Float64s, Int32s, Int64s

MISSING = -1
MISSING_WORDS = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
MAX_CATEGORIES = 1000
LARGEST = 1e100  # beyond it, sums of squares could overflow
NUMERIC_SHARE = 0.95  # of a column's cells must be numbers, for the rest to be taken as missing
_ID_FROM_ROWS = 20
_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z]I[dD]$")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

Cells = Texts | Float64s


class Column(NamedTuple):
    """A column's name, and its categories if it has any."""

    name: str
    categories: tuple[str, ...] | None = None  # sorted; None for a numeric column

    def encode(self, cells: Cells) -> Float64s | Int32s:
        if self.categories is None:
            return _numbers(cells)
        words, which = _distinct(cells)
        codes = {word: code for code, word in enumerate(self.categories)}
        return np.array([codes.get(word, MISSING) for word in words], np.int32)[which]


class Schema(NamedTuple):
    """The columns of a table, by which later rows are encoded in the same way."""

    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()  # what inference left out, for a person to read

    @staticmethod
    def infer(cells: Mapping[str, Cells], categorical: Collection[str] = ()) -> "Schema":
        """Type each column, and leave out those that are empty or only tell rows apart."""
        found = {name: _infer(name, cells[name], name in categorical) for name in cells}
        return Schema(
            tuple(column for column, _ in found.values() if column),
            tuple(f"{name!r} {note}" for name, (_, note) in found.items() if note),
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def numeric(self) -> Bools:
        return np.array([column.categories is None for column in self.columns], bool)

    @property
    def category_counts(self) -> Int64s:
        return np.array([len(column.categories or ()) for column in self.columns], np.int64)

    def encode(self, cells: Mapping[str, Cells]) -> "TypedTable":
        return TypedTable(self, tuple(each.encode(cells[each.name]) for each in self.columns))

    def to_arrays(self) -> Arrays:
        text = orjson.dumps([tuple(column) for column in self.columns])
        return {"schema": np.frombuffer(text, np.uint8)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Schema":
        columns = orjson.loads(arrays["schema"].tobytes())
        return Schema(tuple(Column(name, words and tuple(words)) for name, words in columns))


class TypedTable(NamedTuple):
    """A table whose columns are numbers or category codes."""

    schema: Schema
    columns: tuple[NDArray[Any], ...]  # floats with NaN, or codes with MISSING (also if unseen)

    @staticmethod
    def of(cells: Mapping[str, Cells], categorical: Collection[str] = ()) -> "TypedTable":
        return Schema.infer(cells, categorical).encode(cells)

    @property
    def size(self) -> int:
        return len(self.columns[0])

    def take(self, rows: NDArray[Any]) -> "TypedTable":
        return TypedTable(self.schema, tuple(column[rows] for column in self.columns))

    def matrix(self) -> Float64s:
        """Numbers and codes alike as floats, with NaN for whatever is missing."""
        matrix = np.stack(self.columns, axis=1, dtype=np.float64)
        matrix[(matrix == MISSING) & ~self.schema.numeric] = np.nan
        return matrix


def _infer(name: str, cells: Cells, categorical: bool) -> tuple[Column | None, str]:
    if not isinstance(cells, Texts) and not categorical:
        return _numeric(name, _numbers(cells), strays=0)
    words, which = _distinct(cells)
    counts = np.bincount(which, minlength=len(words))
    counts[[word in MISSING_WORDS for word in words]] = 0
    known, distinct = int(counts.sum()), np.count_nonzero(counts)
    parsed = _parse(words)
    strays = int(counts[np.isnan(parsed)].sum())
    if not known or (not categorical and known - strays >= NUMERIC_SHARE * known):
        return _numeric(name, parsed[which], strays)
    if not categorical and known >= _ID_FROM_ROWS and 2 * distinct > known:
        return None, "is left out: most of its values differ, like ids"
    commonest = sorted(np.flatnonzero(counts), key=lambda at: (-counts[at], words[at]))
    # Codes such as 2 and 10 sort as numbers.
    kept = sorted(commonest[:MAX_CATEGORIES], key=lambda at: words[at] if strays else parsed[at])
    note = f"has {distinct:,} values: all but the commonest {MAX_CATEGORIES:,} count as missing"
    return Column(name, tuple(words[at] for at in kept)), note if distinct > len(kept) else ""


def _numeric(name: str, numbers: Float64s, strays: int) -> tuple[Column | None, str]:
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return None, "is left out: it is empty"
    if len(known) >= _ID_FROM_ROWS and (known == known.round()).all():
        named = _ID_NAME.search(name) and 2 * len(np.unique(known)) > len(known)
        if named or (np.diff(known) == 1).all():
            return None, "is left out: it numbers the rows"
    note = f"is numeric: {strays:,} of its cells are not, and count as missing"
    return Column(name), note if strays else ""


def _distinct(cells: Cells) -> tuple[list[str], Int32s | Int64s]:
    """The different cells as text, and which of them each row has."""
    if isinstance(cells, Texts):
        vocabulary = Vocabulary()
        which = vocabulary.add(cells)
        return [word.strip() for word in vocabulary.texts.to_list()], which
    numbers, places = np.unique(cells.astype(np.float64), return_inverse=True)
    return [str(number).removesuffix(".0") for number in numbers.tolist()], places


def _numbers(cells: Cells) -> Float64s:
    if isinstance(cells, Texts):
        words, which = _distinct(cells)
        return _parse(words)[which]
    numbers = cells.astype(np.float64)
    return np.where(np.abs(numbers) <= LARGEST, numbers, np.nan)


def _parse(words: list[str]) -> Float64s:
    return _numbers(np.array([float(w) if _NUMBER.fullmatch(w) else np.nan for w in words]))
