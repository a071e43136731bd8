"""A Spark frame as a source of events.

The driver matches its columns with the settings, once. Each task is sent a copy, through which it
reads its partition, and sends back its account of the records.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from streamclust.columns.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest.files.frames import FRAME
from streamclust.ingest.files.source import FileSource
from streamclust.ingest.files.table import BATCH_ROWS, Block
from streamclust.ingest.files.typed import TypedTable
from streamclust.ingest.records import Ledger
from streamclust.settings import Settings

_ROW_BITS = 40  # a position is a partition's number above a row's
_ROWS_LOOKED_AT = 10_000  # where the schema does not tell which column is which


@dataclass
class Account:
    """What became of the records of some partitions."""

    ledger: Ledger = field(default_factory=Ledger)
    filtered: Counter[tuple[str, str]] = field(default_factory=Counter)
    not_numbers: int = 0
    rounded: dict[str, str] = field(default_factory=dict)

    def merge(self, other: "Account") -> None:
        self.ledger.merge(other.ledger, 0)
        self.filtered += other.filtered
        self.not_numbers += other.not_numbers
        self.rounded |= other.rounded


class _SparkTable(TypedTable):
    """On the driver, the frame's first rows. In a task, a partition, which can be read once."""

    def __init__(self, frame: DataFrame) -> None:
        super().__init__(FRAME, frame.limit(0).toArrow().schema)
        self._frame: DataFrame | None = frame
        self.partition: Iterable[pa.RecordBatch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": None}

    def batches(self, columns: list[str] | None) -> Iterable[pa.RecordBatch]:
        assert self._frame is not None
        needed = self._frame.select(*map(_column, columns)) if columns else self._frame
        return list(needed.limit(_ROWS_LOOKED_AT).toArrow().combine_chunks().to_batches())

    def read(self, fields: list[str]) -> Iterator[Block]:
        if self._frame is not None:
            return super().read(fields)
        batches, self.partition = self.partition, None
        if batches is None:
            raise ValueError("on Spark, dates such as 02/03/2026 need --date-order")
        return (self.block(batch.columns, fields) for batch in _enlarged(batches))

    def place(self, row: int) -> str:
        return f"partition {row >> _ROW_BITS}, {super().place(row % (1 << _ROW_BITS))}"


class SparkSource(FileSource):
    """The events of a frame."""

    def __init__(self, frame: DataFrame, settings: Settings) -> None:
        self._table = _SparkTable(frame)
        super().__init__(self._table, settings)
        if not self.timed:
            raise StreamclustError("on Spark, rows have no order: name their times with --time")

    def columns(self) -> list[Column]:
        """What a task must be given. Spark then reads no other field, even of a struct."""
        paths = (self._table.steps[name] for name in self._files[0].needed)
        return [
            functools.reduce(lambda outer, step: outer.getField(step), inner, _column(top)).alias(
                f"field{number}"
            )
            for number, (top, *inner) in enumerate(paths)
        ]

    def events_of(self, partition: int, batches: Iterable[pa.RecordBatch]) -> Iterator[Events]:
        self._table.partition = batches
        for events in self.events():
            yield events._replace(positions=events.positions + (partition << _ROW_BITS))

    def require_usable(self) -> None:
        """One partition may well have no usable record: see `settle`."""

    def account(self, partition: int) -> Account:
        (ledger := Ledger()).merge(self.ledger, partition << _ROW_BITS)
        return Account(ledger, self._mapping.filtered, self._mapping.not_numbers, self._rounded)

    def settle(self, total: Account) -> None:
        """On the driver, take the account of all partitions."""
        self.ledger, self._rounded, self._firsts = total.ledger, total.rounded, [0]
        self._mapping.filtered, self._mapping.not_numbers = total.filtered, total.not_numbers
        super().require_usable()


def _column(name: str) -> Column:
    return functions.col("`{}`".format(name.replace("`", "``")))


def _enlarged(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's batches are small, and each of ours has a fixed cost."""
    parts: list[pa.RecordBatch] = []
    for batch in batches:
        parts.append(batch)
        if sum(map(len, parts)) >= BATCH_ROWS:
            yield pa.concat_batches(parts)
            parts = []
    if any(map(len, parts)):
        yield pa.concat_batches(parts)
