"""Several files as one source of events. Positions number the records of them all."""

import bisect
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.engine.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest.arrow import texts_from
from streamclust.ingest.files.formats import open_table, reading
from streamclust.ingest.files.table import Table, find_field
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import Ledger, Records
from streamclust.settings import Settings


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
            with reading(table.path):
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
            with reading(file.table.path):
                yield from file.table.read_all()

    def skips(self) -> list[str]:
        return [
            f"{count:,} {reason} (first: {self._place(self.ledger.first_skipped[reason])})"
            for reason, count in self.ledger.skipped.most_common()
        ]

    def notes(self) -> list[str]:
        order = None if self.timed else "No time column: events were taken in row order."
        return list(filter(None, (order, self.ledger.trouble())))

    def _place(self, position: int) -> str:
        index = bisect.bisect_right(self._firsts, position) - 1
        table = self._files[index].table
        return f"{table.path}, {table.place(position - self._firsts[index])}"


def _open(path: Path, settings: Settings) -> _File:
    table = open_table(path, settings)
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


def _missing(role: str, name: str, table: Table) -> StreamclustError:
    found = ", ".join(repr(field[:60]) for field in table.fields[:60]) or "no fields"
    return StreamclustError(f"{table.path} has no column {name!r} (set --{role}); found {found}")
