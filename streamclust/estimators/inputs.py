"""Sequences as Python callers hold them: lists, strings, a column of lists, a frame of events."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import ValidationError

from streamclust.columns.batch import SequenceBatch
from streamclust.columns.ragged import row_numbers, starts_of
from streamclust.columns.sequences import Sequences
from streamclust.columns.texts import Texts
from streamclust.errors import StreamclustError
from streamclust.ingest.files.binding import ROLES
from streamclust.ingest.files.choosing import choose
from streamclust.ingest.files.frames import Frame
from streamclust.ingest.files.table import BATCH_ROWS, find_field
from streamclust.kernels import Int64s
from streamclust.sequencing import steps
from streamclust.settings.input import InputSettings

_SETS = (list, tuple, set, frozenset, np.ndarray)
_TIMES = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.float64())


class Columns(NamedTuple):
    """How a frame of events is read."""

    key: str = "key"
    item: str = "item"
    time: str | None = "ts"
    ties: str = "sets"


class Given(NamedTuple):
    """A caller's sequences, and what it takes to answer in the caller's terms."""

    batch: SequenceBatch  # canonical
    items: dict[str, Any]  # the caller's own object for each name
    itemsets: bool  # whether every step is to be written as a set
    keys: list[Any] | None = None  # of a frame's sequences


def read(data: Any, columns: Columns, itemsets: bool = False) -> Given:
    """A frame's events of one time are a set, and so is a list inside a sequence."""
    if columns.ties not in ("sets", "rows"):
        raise ValueError(f"ties={columns.ties!r}: expected 'sets' or 'rows'")
    if hasattr(data, "columns"):
        return _from_frame(data, columns, itemsets)
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise ValueError(f"expected sequences or a frame of events, not {type(data).__name__}")
    if not itemsets and (given := _from_column(data)):
        return given
    rows = data.to_pylist() if hasattr(data, "to_pylist") else list(data)
    if not rows:
        raise ValueError("there is no sequence")
    if not itemsets and set(map(type, rows)) == {str}:
        letters = np.frombuffer("".join(rows).encode("utf-32-le"), "<u4")
        used = np.bincount(letters) > 0
        items = list(map(chr, np.flatnonzero(used)))
        return _given((np.cumsum(used) - 1)[letters], _starts(rows), items)
    return _from_lists(rows, itemsets)


@contextlib.contextmanager
def as_value_errors(renamed: Mapping[str, str]) -> Iterator[None]:
    """`renamed` gives the parameter for each setting that is called something else here."""
    try:
        yield
    except StreamclustError as error:
        raise ValueError(str(error)) from None
    except ValidationError as error:
        problem = error.errors()[0]
        name, message = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        raise ValueError(f"{renamed.get(name, name)}={problem['input']!r}: {message}") from None


def _from_lists(rows: list[Any], itemsets: bool) -> Given:
    for number, row in enumerate(rows):
        if not isinstance(row, list):
            if isinstance(row, set | frozenset | Mapping) or not isinstance(row, Iterable):
                raise ValueError(f"sequence {number} is {row!r:.60}, not a list of items")
            rows[number] = row.tolist() if isinstance(row, np.ndarray) else list(row)
    flat, starts, times = list(itertools.chain.from_iterable(rows)), _starts(rows), None
    if itemsets or any(issubclass(kind, _SETS) for kind in set(map(type, flat))):
        sets = [each if isinstance(each, _SETS) else [each] for each in flat]
        flat, bounds = list(itertools.chain.from_iterable(sets)), _starts(sets)
        starts, times = bounds[starts], np.repeat(np.arange(len(sets)), np.diff(bounds))
    try:
        numbers = {item: number for number, item in enumerate(dict.fromkeys(flat))}
    except TypeError as error:
        raise ValueError(f"an item must be text or a number: {error}") from None
    codes = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    return _given(codes, starts, list(numbers), times)


def _from_column(data: Any) -> Given | None:
    """An Arrow or polars column of lists needs no Python object for each event."""
    if not (isinstance(data, pa.Array | pa.ChunkedArray) or hasattr(data, "to_arrow")):
        return None
    column = _arrow(data)
    lists = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    if not lists or pa.types.is_nested(column.type.value_type):
        return None
    if column.null_count or not len(column):
        return None
    codes, items = _numbered(column.flatten())
    return _given(codes, starts_of(column.value_lengths().to_numpy()), items)


def _from_frame(frame: Any, columns: Columns, itemsets: bool) -> Given:
    names = list(getattr(frame, "column_names", frame.columns))
    columns = _with_usual(frame, names, columns)

    def column(role: str) -> pa.Array:
        name = getattr(columns, role)
        if name not in names:
            raise ValueError(f"the frame has no column {name!r} (set {role}=); found {names}")
        try:
            values = _arrow(frame[name])
        except (pa.ArrowException, TypeError) as error:
            raise ValueError(f"cannot read column {name!r}: {error}") from None
        if (row := pc.index(values.is_null(nan_is_null=True), True).as_py()) >= 0:
            raise ValueError(f"column {name!r} has no value in row {row}")
        return values

    if not len(frame):
        raise ValueError("the frame has no event")
    (owners, keys), (codes, items) = _numbered(column("key")), _numbered(column("item"))
    times = np.arange(len(owners))
    # Without any time column, rows are taken in order; one that was asked for must be there.
    if itemsets or columns.time in names or columns.time not in (None, Columns().time):
        times = _ranks(column("time"), columns)
    order = np.lexsort((times, owners))
    starts = starts_of(np.bincount(owners))
    given = _given(codes[order], starts, items, times[order] if columns.ties == "sets" else None)
    return given._replace(keys=keys, itemsets=itemsets)


def _with_usual(frame: Any, names: list[Any], columns: Columns) -> Columns:
    """A column that was left at its default and is not there is found as a file's is."""
    default = Columns()
    for role in ROLES:
        if (name := getattr(columns, role)) == getattr(default, role) and name not in names:
            table = Frame(frame[:BATCH_ROWS])
            try:
                found = find_field(name, table.fields)
                found = found or choose(role, table, table.fields, InputSettings())
            except StreamclustError as error:
                cause = str(error).partition(": set ")[0]
                raise ValueError(f"{cause}: set time=, or time=None for row order") from None
            columns = columns._replace(**{role: found or name})
    return columns


def _ranks(times: pa.Array, columns: Columns) -> Int64s:
    if not (pa.types.is_string(times.type) or pa.types.is_large_string(times.type)):
        return np.asarray(pc.rank(times, tiebreaker="dense"), np.int64)
    for kind in _TIMES:
        with contextlib.suppress(pa.ArrowInvalid):
            return _ranks(times.cast(kind), columns)
    raise ValueError(f"column {columns.time!r} is text but not all ISO 8601: convert it to times")


def _arrow(column: Any) -> pa.Array:
    column = column.to_arrow() if hasattr(column, "to_arrow") else column
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _numbered(values: pa.Array) -> tuple[NDArray[Any], list[Any]]:
    """In order of first appearance, whatever order a categorical column keeps."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    encoded = values.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _starts(rows: list[Any]) -> Int64s:
    return starts_of(np.fromiter(map(len, rows), np.int64, len(rows)))


def _given(
    codes: NDArray[Any], starts: Int64s, items: list[Any], times: Int64s | None = None
) -> Given:
    """Items are known by their text, as they are in files: 7 and "7" are one."""
    for number, item in enumerate(items):
        # NaN and NaT differ from themselves, and pandas' NA will not say.
        if item is None or str(item != item) != "False" or str(item) == "":
            row = np.searchsorted(starts, np.argmax(codes == number), "right") - 1
            raise ValueError(f"sequence {row} has a missing item: {item!r}")
    named = {str(item): item for item in reversed(items)}
    places = {name: place for place, name in enumerate(sorted(named))}
    numbers = np.array([places[str(item)] for item in items], np.int32)
    batch = SequenceBatch.of_items(Sequences(numbers[codes], starts), Texts.of(places))
    if times is None:
        return Given(batch, named, False)
    order = np.lexsort((batch.sequences.items, times, row_numbers(starts)))
    sequences = Sequences(batch.sequences.items[order], starts)
    batch = batch._replace(sequences=sequences, tied=steps.same_as_before(sequences, times))
    return Given(steps.without_repeated_items(batch), named, True)
