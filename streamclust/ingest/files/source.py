"""Several files as one source of events. Positions number the records of them all."""

import bisect
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from streamclust.engine.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.delimited import Delimited
from streamclust.ingest.files.jsonl import JsonLines
from streamclust.ingest.files.table import Table, find_field, open_bytes
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import Ledger, Records
from streamclust.settings import Settings

_HEAD_BYTES = 1 << 20


class _File(NamedTuple):
    table: Table
    key: str
    item: str
    time: str | None


class FileSource:
    def __init__(self, paths: list[Path], settings: Settings) -> None:
        self.ledger = Ledger()
        self._mapping = Mapping(settings)
        self._files = [_open(path, settings) for path in paths]
        self._firsts: list[int] = []
        self.timed = any(file.time for file in self._files)
        for file in self._files:
            if file.time is None and (self.timed or settings.given("time") or settings.gap):
                raise _missing("time", settings.time, file.table)

    def events(self) -> Iterator[Events]:
        """Raises at the end if not one record was usable."""
        for table, key, item, time in self._files:
            self._firsts.append(self.ledger.read)
            with _reading(table.path):
                for columns, flaws in table.read(
                    list(dict.fromkeys(filter(None, (key, item, time))))
                ):
                    records = Records(
                        texts_from(columns[key]),
                        texts_from(columns[item]),
                        texts_from(columns[time]) if time else None,
                        self.ledger.read + np.arange(len(flaws)),
                        flaws,
                    )
                    events = self._mapping.events(records, self.ledger)
                    if events.size:
                        yield events
        if not self.ledger.events:
            raise StreamclustError(
                f"no usable record: {'; '.join(self.skips()) or 'there are none'}"
            )

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Every record again, with all its fields."""
        for file in self._files:
            with _reading(file.table.path):
                yield from file.table.read_all()

    def skips(self) -> list[str]:
        return [
            f"{count:,} {reason} (first: {self._place(self.ledger.first_skipped[reason])})"
            for reason, count in self.ledger.skipped.most_common()
        ]

    def _place(self, position: int) -> str:
        index = bisect.bisect_right(self._firsts, position) - 1
        table = self._files[index].table
        return f"{table.path}, {table.place(position - self._firsts[index])}"


def _open(path: Path, settings: Settings) -> _File:
    with _reading(path):
        table = _table(path, settings)
    key, item, time = (
        find_field(name, table.fields) for name in (settings.key, settings.item, settings.time)
    )
    if key is None:
        raise _missing("key", settings.key, table)
    if item is None:
        raise _missing("item", settings.item, table)
    for field in key, item, time:
        if field and table.fields.count(field) > 1:
            raise StreamclustError(f"{path} has more than one column named {field!r}")
    return _File(table, key, item, time)


def _table(path: Path, settings: Settings) -> Table:
    head = open_bytes(path).read(_HEAD_BYTES)
    if not head.strip():
        raise StreamclustError(f"{path} is empty")
    if head.startswith(b"PAR1"):
        from streamclust.ingest.files.parquet import Parquet  # slow to import

        return Parquet(path)
    if b"\0" in head[:100]:
        raise StreamclustError(f"{path} is not UTF-8 text: save it as CSV or JSON Lines in UTF-8")
    if {".jsonl", ".ndjson", ".json"} & set(path.suffixes) or head.lstrip().startswith(b"{"):
        return JsonLines(path, head, settings.threads)
    return Delimited(path, head, [settings.key, settings.item, settings.time])


def _missing(role: str, name: str, table: Table) -> StreamclustError:
    found = ", ".join(repr(field[:60]) for field in table.fields[:60]) or "no fields"
    return StreamclustError(f"{table.path} has no column {name!r} (set --{role}); found {found}")


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamclustError(f"cannot read {path}: {error.strerror or error}") from None
    except (pa.ArrowException, duckdb.Error) as error:
        raise StreamclustError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
