"""What a file format has to provide, and what the formats share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 1 << 16
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}


class Block(NamedTuple):
    columns: pa.RecordBatch
    flaws: NDArray[np.int8]  # a flawed record keeps its row, so that rows can be counted


class Table(Protocol):
    path: Path
    fields: list[str]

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


def compression_of(path: Path) -> str | None:
    with path.open("rb") as file:
        return _COMPRESSIONS.get(file.read(2))


def open_bytes(path: Path) -> Any:
    return pa.input_stream(str(path), compression_of(path))
