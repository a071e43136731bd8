"""What a file format has to provide, and what the formats share."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streamclust.ingest.arrow import batch_of
from streamclust.ingest.decoders.nested import as_texts
from streamclust.ingest.records import Flaws

BATCH_ROWS = 1 << 16


class Block(NamedTuple):
    """Consecutive records of a file."""

    columns: pa.RecordBatch
    flaws: Flaws  # a flawed record keeps its row, so that rows can be counted


class Table(Protocol):
    """A file of any format, seen as records with named fields."""

    path: Path
    fields: list[str]  # nested ones too, as paths
    sampled: bool  # whether `fields` is from the first records only, so that others can be read

    def read(self, fields: list[str]) -> Iterator[Block]:
        """These fields of every record, as text."""

    def read_all(self) -> Iterator[pa.RecordBatch]:
        """The same records with all their fields, in the file's own types."""

    def place(self, row: int) -> str:
        """Where a person would find this record."""


def find_field(name: str, fields: Iterable[str]) -> str | None:
    """The field of that name or, failing that, the only one that differs in case or spacing."""
    fields = list(fields)
    if name in fields:
        return name
    alike = [field for field in fields if field.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def blocks_of(records: Iterator[tuple[dict[str, str], Any]], fields: list[str]) -> Iterator[Block]:
    """For readers that make one record at a time, each with its flaw."""
    while rows := list(itertools.islice(records, BATCH_ROWS // 8)):
        found, flaws = zip(*rows, strict=True)
        columns = {name: as_texts([record.get(name, "") for record in found]) for name in fields}
        yield Block(batch_of(columns), np.array(flaws, np.int8))
