"""Several files as one source of events. Positions number the records of them all."""

import bisect
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamclust import s3
from streamclust.columns.details import TIME
from streamclust.columns.events import Events
from streamclust.errors import StreamclustError
from streamclust.ingest import columns
from streamclust.ingest.files.advice import fitting_preset, lacking
from streamclust.ingest.files.binding import ROLES, BoundFile
from streamclust.ingest.files.choosing import USUAL_NAMES
from streamclust.ingest.files.content import reading
from streamclust.ingest.files.finding import find_files
from streamclust.ingest.files.formats import EmptyFileError, open_table
from streamclust.ingest.files.rows import whole_rows
from streamclust.ingest.files.table import Table, find_field, in_parallel
from streamclust.ingest.mapping import Mapping
from streamclust.ingest.records import Ledger, Records, advice, listed
from streamclust.ingest.times.dates import settle_order
from streamclust.ingest.times.reader import TimeReader
from streamclust.settings import Settings, flag_for
from streamclust.settings.input import NONE
from streamclust.settings.outcomes import PERIODS

_LIFECYCLE = "lifecycle:transition"
_NEED_TIMES = "gap", "max_duration", "since", "until"
_MOST_NAMED = 3  # files, in a report
_DOWNLOADS = 8  # at once
_SHORT = 20  # bytes a value; a column of longer ones holds no numbers
_ROUNDED = r"^\d([.,]\d{1,8})?E\+\d\d$"  # as a spreadsheet saves a long number


class FileSource:
    """Reads files one after another, and maps their records to events."""

    def __init__(self, paths: list[Path] | Table, settings: Settings) -> None:
        """A path may also be a folder or a pattern, here or in S3. A frame comes as a table."""
        self.name, self.ledger = _name_of(paths), Ledger()
        self._settings, self._mapping = settings, Mapping(settings)
        self.fields = self._mapping.fields
        self._empty: list[Path] = []
        tables = [paths] if isinstance(paths, Table) else self._open(find_files(paths))
        files = [BoundFile(table, self._mapping, settings) for table in tables]
        # A header without rows cannot show which column has the times, and need not.
        self._files = [file for file in files if file.has_roles or file.has_records()] or files
        self._firsts: list[int] = []
        self._rounded: dict[str, str] = {}  # an example, by setting
        self.timed = any(file.timed for file in self._files)
        self.has_sets = not self.timed and any(file.table.has_sets for file in self._files)
        self._check_fields()

    def events(self) -> Iterator[Events]:
        """Raises at the end if not one record was usable."""
        return (events for _, events in self.records_and_events())

    def records_and_events(self) -> Iterator[tuple[Records, Events]]:
        for file in self._files:
            self._firsts.append(self.ledger.read)
            times = TimeReader(self._settings, lambda: self._date_order) if self.timed else None
            for records, block in file.records(self.ledger.read):
                self._note_rounding(records)
                with reading(file.table.path):
                    events = self._mapping.events(records, self.ledger, times)
                if events.size and block.steps is not None:
                    first = records.positions[0]
                    events = events._replace(times=first + block.steps[events.positions - first])
                if events.size:
                    yield records, events
        self.require_usable()

    def require_usable(self) -> None:
        if not self.ledger.events:
            why = "; ".join(self.skips()) or "there are none"
            causes = " ".join(
                [f"{why}.", *self._mapping.filter_to_blame(self._seen()), *self._better_preset()]
            )
            raise StreamclustError(
                f"no usable record: {causes} Fields seen: {listed(self._seen())}"
            )

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Every record again, with all its fields."""
        return whole_rows(self._files)

    def skips(self) -> list[str]:
        is_log = "remote_addr" in self._seen() and not self._files[0].table.sampled
        return [
            f"{count:,} {reason} (first: {self._place(self.ledger.first_skipped[reason])})"
            + (
                ": see --log-format and --encoding"
                if is_log and reason == "malformed"
                else advice(reason)
            )
            for reason, count in self.ledger.skipped.most_common()
        ]

    def notes(self) -> list[str]:
        choices = (
            ", ".join(f"--{role} {column!r}" for role, column in file.chosen.items())
            for file in self._files
        )
        notes = [f"Chosen from the columns: {each}." for each in dict.fromkeys(choices) if each]
        if not self.timed and not self.has_sets:
            notes.append("No time column: events were taken in row order (see --time).")
        if "_date_order" in vars(self):
            notes.append(f"Chosen from the dates: --date-order {self._date_order}.")
        if find_field(_LIFECYCLE, self._seen()) and _LIFECYCLE not in self.fields:
            notes.append("Every lifecycle transition is an event; --preset xes keeps completions.")
        if self._empty:
            notes.append(
                f"Empty files passed over: {len(self._empty):,} (first: {self._empty[0]})."
            )
        notes += dict.fromkeys(note for file in self._files for note in file.table.notes())
        notes += [
            f"WARNING: values of {flag_for(name)} are in E notation, such as {example}, and have "
            "lost digits, as when a spreadsheet saves long numbers: export the file again."
            for name, example in self._rounded.items()
        ]
        if trouble := self.ledger.trouble(self._seen()):
            notes += self._better_preset()
        return [*notes, *self._mapping.notes(), *filter(None, [trouble])]

    def _open(self, paths: list[Path]) -> Iterator[Table]:
        def opened(path: Path) -> Table | None:
            try:
                return open_table(path, self._settings, self.fields + USUAL_NAMES, len(paths) > 1)
            except EmptyFileError:
                return None

        remote = any(map(s3.is_s3, paths))
        tables = in_parallel(opened, paths, _DOWNLOADS) if remote else map(opened, paths)
        for path, table in zip(paths, tables, strict=True):
            if table:
                yield table
            else:
                self._empty.append(path)
        if len(self._empty) == len(paths):
            raise StreamclustError(
                f"{paths[0]} is empty" + ", as are the others" * (len(paths) > 1)
            )

    def _check_fields(self) -> None:
        """Every file needs the key, the item and the time. Any one may have another field."""
        settings, files = self._settings, self._files
        for name, text, need in self._mapping.needs:
            # A preset names all that its feeds may have, and one file may rightly have none of it.
            if settings.from_preset(name, text):
                continue
            if name in ROLES:
                asked = (file for file in files if file.timed or name != "time")
                without = next((file for file in asked if not file.answers(need)), None)
            else:
                without = None if any(file.answers(need) for file in files) else files[0]
            if without:
                raise lacking(without, name, text, settings)
        timed_by = next((name for name in _NEED_TIMES if getattr(settings, name)), None)
        for file in files:
            if not file.timed and (self.timed or timed_by) and settings.time != NONE:
                raise lacking(file, "time", settings.time, settings)
        if timed_by and not self.timed:
            raise StreamclustError(f"{flag_for(timed_by)} needs times, and --time is {NONE}")
        if not self.timed:
            for name in (n for n, each in settings.outcomes.items() if each.kind == TIME):
                raise StreamclustError(f"the outcome {name} needs times: see --time")
            for period in (each for each in settings.by if each in PERIODS):
                raise StreamclustError(
                    f"--by {period} needs times; for a field of that name, give '{{{period}}}'"
                )

    def _better_preset(self) -> list[str]:
        preset = fitting_preset(self._seen())
        return [f"The fields fit --preset {preset}."] * (
            preset not in (None, self._settings.preset)
        )

    def _note_rounding(self, records: Records) -> None:
        for name, _, need in self._mapping.needs:
            if name in (*ROLES, "event_id") and name not in self._rounded:
                for texts in map(records.column, need.fields()):
                    data = texts.data.tobytes() if len(texts.data) < _SHORT * texts.size else b""
                    if (
                        b"+" in data and b"E" in data
                    ):  # one byte is far quicker to look for than two
                        rows = np.flatnonzero(columns.matching(texts, _ROUNDED))
                        for example in texts.take(rows[:1]).to_list():
                            self._rounded[name] = example

    @functools.cached_property
    def _date_order(self) -> str:
        time = self._mapping.time
        assert time
        batches = (time(records) for file in self._files for records, _ in file.records(0))
        return settle_order(
            text for each in batches for text in columns.distinct(each)[0].to_list()
        )

    def _seen(self) -> list[str]:
        return list(dict.fromkeys(field for file in self._files for field in file.fields))

    def _place(self, position: int) -> str:
        index = bisect.bisect_right(self._firsts, position) - 1
        table = self._files[index].table
        return f"{table.path}, {table.place(position - self._firsts[index])}"


def _name_of(paths: list[Path] | Table) -> str:
    """Many files are only counted: an export may have one for each patient, named after them."""
    if isinstance(paths, Table):
        return "a frame"
    names = ("standard input" if str(path) == "-" else path.name or "a folder" for path in paths)
    return ", ".join(names) if len(paths) <= _MOST_NAMED else f"{len(paths):,} files"
