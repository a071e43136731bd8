"""Several files as one source of events. Positions number the records of them all."""

import bisect
import functools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from streamclust.columns.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest.columns import distinct
from streamclust.ingest.files.binding import BoundFile
from streamclust.ingest.files.formats import reading
from streamclust.ingest.files.table import find_field
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import Ledger, Records, advice, listed
from streamclust.ingest.times.dates import settle_order
from streamclust.ingest.times.reader import TimeReader
from streamclust.settings import Settings, flag_for
from streamclust.settings.input import NONE

_LIFECYCLE = "lifecycle:transition"
_NEED_TIMES = "gap", "max_duration", "since", "until"


class FileSource:
    """Reads files one after another, and maps their records to events."""

    def __init__(self, paths: list[Path], settings: Settings) -> None:
        self.ledger = Ledger()
        self._settings, self._mapping = settings, Mapping(settings)
        self.fields = self._mapping.fields
        self._files = [BoundFile(path, self._mapping, settings, len(paths) > 1) for path in paths]
        self._firsts: list[int] = []
        self.timed = any(file.timed for file in self._files)
        timed_by = next((name for name in _NEED_TIMES if getattr(settings, name)), None)
        for file in self._files:
            if not file.timed and (self.timed or timed_by) and settings.time != NONE:
                raise file.lacks("time", settings.time)
        if timed_by and not self.timed:
            raise StreamclustError(f"{flag_for(timed_by)} needs times, and --time is {NONE}")

    def events(self) -> Iterator[Events]:
        """Raises at the end if not one record was usable."""
        return (events for _, events in self.records_and_events())

    def records_and_events(self) -> Iterator[tuple[Records, Events]]:
        for file in self._files:
            self._firsts.append(self.ledger.read)
            times = TimeReader(self._settings, lambda: self._date_order) if self.timed else None
            for records in file.records(self.ledger.read):
                with reading(file.table.path):
                    events = self._mapping.events(records, self.ledger, times)
                if events.size:
                    yield records, events
        if not self.ledger.events:
            why = "; ".join(self.skips()) or "there are none"
            raise StreamclustError(f"no usable record: {why}. Fields seen: {listed(self._seen())}")

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Every record again, with all its fields."""
        for file in self._files:
            with reading(file.table.path):
                yield from file.table.read_all()

    def skips(self) -> list[str]:
        return [
            f"{count:,} {reason} (first: {self._place(self.ledger.first_skipped[reason])})"
            + advice(reason)
            for reason, count in self.ledger.skipped.most_common()
        ]

    def notes(self) -> list[str]:
        choices = (
            ", ".join(f"--{role} {column!r}" for role, column in file.chosen.items())
            for file in self._files
        )
        notes = [f"Chosen from the columns: {each}." for each in dict.fromkeys(choices) if each]
        if not self.timed:
            notes.append("No time column: events were taken in row order (see --time).")
        if "_date_order" in vars(self):
            notes.append(f"Chosen from the dates: --date-order {self._date_order}.")
        if find_field(_LIFECYCLE, self._seen()) and _LIFECYCLE not in self.fields:
            notes.append("Every lifecycle transition is an event; --preset xes keeps completions.")
        return [*notes, *self._mapping.notes(), *filter(None, [self.ledger.trouble(self._seen())])]

    @functools.cached_property
    def _date_order(self) -> str:
        time = self._mapping.time
        assert time
        batches = (records for file in self._files for records in file.records(0))
        return settle_order(text for each in batches for text in distinct(time(each))[0].to_list())

    def _seen(self) -> list[str]:
        return list(dict.fromkeys(field for file in self._files for field in file.table.fields))

    def _place(self, position: int) -> str:
        index = bisect.bisect_right(self._firsts, position) - 1
        table = self._files[index].table
        return f"{table.path}, {table.place(position - self._firsts[index])}"
