"""What a file format has to provide, and what the formats share."""

import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from streamclust.ingest.records import Flaws
from streamclust.kernels import Int64s
from streamclust.kernels.cores import usable_cores

BATCH_ROWS = 1 << 16
_MOST_THREADS = 8  # more would only wait for the one that maps their records


Part = TypeVar("Part")
Result = TypeVar("Result")


class Block(NamedTuple):
    """Consecutive records of a file."""

    columns: pa.RecordBatch
    flaws: Flaws  # a flawed record keeps its row, so that rows can be counted
    steps: Int64s | None = None  # where a format has sets but no times: the first row of each's set


class Table(ABC):
    """A file of any format, seen as records with named fields."""

    path: Path
    fields: list[str]  # nested ones too, as paths
    sampled = False  # whether `fields` is from some records only, so that others can be read
    has_sets = False  # whether its blocks have steps

    @abstractmethod
    def read(self, fields: list[str]) -> Iterator[Block]:
        """These fields of every record, as text."""

    @abstractmethod
    def read_all(self) -> Iterator[pa.RecordBatch]:
        """The same records with all their fields, in the file's own types."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a person would find this record."""

    def survey(self) -> None:  # noqa: B027
        """Extends sampled `fields` by those found throughout the file, which takes a pass."""

    def notes(self) -> list[str]:
        """After reading, what the user should know of how it was read."""
        return []


def find_field(name: str, fields: Iterable[str]) -> str | None:
    """The field of that name or, failing that, the only one that differs in case or spacing."""
    fields = list(fields)
    if name in fields:
        return name
    alike = [field for field in fields if _folded(field) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def in_parallel(
    work: Callable[[Part], Result], parts: Iterable[Part], threads: int | None
) -> Iterator[Result]:
    """Like `map`, with the next few results being made meanwhile."""
    threads = min(threads or usable_cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
