"""What a finite source of events provides, be it files or a topic."""

from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa

from streamclust.columns.events import Events
from streamclust.ingest.records import Ledger


class Source(Protocol):
    """Events that can be read to their end, with an account of every record."""

    name: str  # for a report, so without folders or addresses
    ledger: Ledger
    timed: bool  # if not, an event's time is its position

    def events(self) -> Iterator[Events]:
        """Batches, none of them empty. Raises at the end if not one record was usable."""

    def rows(self) -> Iterator[pa.RecordBatch]:
        """Every record again, with all its fields, in order of position."""

    def skips(self) -> list[str]:
        """After reading, a line for each reason: how many records, and where the first is."""

    def notes(self) -> list[str]:
        """After reading, what was chosen for the user, and a warning if most was skipped."""
