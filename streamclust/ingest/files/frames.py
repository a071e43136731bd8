"""The frames of pandas, polars and Arrow, read as a file would be. Neither library is imported."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.ingest.files.table import BATCH_ROWS
from streamclust.ingest.files.typed import TypedTable

FRAME = Path("the frame")  # in messages, where a file's name would stand


def library_of(frame: Any) -> str:
    """Whose class it is, or whose class it extends."""
    homes = [kind.__module__.partition(".")[0] for kind in type(frame).__mro__]
    return next((name for name in ("pyspark", "pandas", "polars") if name in homes), "pyarrow")


class Frame(TypedTable):
    """A table in memory, or a lazy one of polars, which is read a batch at a time."""

    def __init__(self, frame: Any) -> None:
        self._lazy = frame if hasattr(frame, "collect_batches") else None
        self._table = _as_arrow(frame if self._lazy is None else frame.clear().collect())
        super().__init__(FRAME, self._table.schema)

    def batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        if self._lazy is None:
            tables = iter([self._table.select(columns) if columns else self._table])
        else:
            needed = self._lazy.select(columns) if columns else self._lazy
            tables = map(_as_arrow, needed.collect_batches(chunk_size=BATCH_ROWS))
        for table in tables:
            for first in range(0, table.num_rows, BATCH_ROWS):
                yield from table.slice(first, BATCH_ROWS).combine_chunks().to_batches()


def _as_arrow(frame: Any) -> pa.Table:
    match library_of(frame):
        case "polars":
            return frame.to_arrow()
        case "pandas":
            index = frame.index
            named = [name for name in index.names if name is not None and name not in frame]
            columns = [*((name, index.get_level_values(name)) for name in named), *frame.items()]
            arrays = [_from_pandas(column) for _, column in columns]
            return pa.table(arrays, [str(name) for name, _ in columns])
    return pa.table(frame)


def _from_pandas(column: Any) -> Any:
    """A column of objects may mix types, such as numbers and text, which Arrow's cannot."""
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)
